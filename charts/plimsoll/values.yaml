image:
  # No image is published. Build the Dockerfile, push it, and set its repository here.
  repository: localhost/plimsoll
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:…, which overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release namespace.
  pullSecrets: []

# Every replica serves admission. With only one, requests that a policy governs fail while it is down.
replicas: 2

rbac:
  # Additional kinds that quotas and custom quotas may count, as they are written after `count/`:
  # [secrets, roles.rbac.authorization.k8s.io]. Each gets get, list and watch in all namespaces.
  countedKinds: []
  # Let users with a cluster-wide `view`, `edit` or `admin` role read Plimsoll's kinds, and users
  # with such a role in a namespace read that namespace's usage.
  aggregateToView: true
  # Let users with the `admin` role in a namespace create ResourcePoolClaims there.
  aggregateToAdmin: true

# TenantResources and GlobalTenantResources. Plimsoll applies them only by impersonating these
# service accounts, so whoever controls Plimsoll gains the permissions of each.
replication:
  enabled: false
  # Names that may be impersonated in every namespace, for TenantResources.
  tenantServiceAccounts: [plimsoll-replicator]
  # Individual accounts, for GlobalTenantResources: [{namespace: platform, name: replicator}].
  globalServiceAccounts: []
  # Let users with the `admin` role in a namespace write TenantResources there.
  aggregateToAdmin: false
  # The memory that all TenantResources together may retain. One Tenant may use a quarter.
  # It also limits their number, to 32 for each MiB. Raise resources.limits.memory by 1.25 times
  # as much as this value.
  memoryMiB: 256

tenancy:
  # Enforce Tenants. Plimsoll may then bind any ClusterRole in any namespace, and edit namespaces.
  enabled: false

# Without existingSecret or certManager, Plimsoll generates and renews its own certificate.
tls:
  # A Secret with ca.crt, tls.crt and tls.key, for plimsoll.<namespace>.svc.
  existingSecret: ""
  certManager:
    enabled: false
    # An issuer that fills in ca.crt: {kind: ClusterIssuer, name: …}. Defaults to a self-signed one.
    issuerRef: {}

# Who may call the webhook. By default, anyone but pods outside the exempt namespaces.
callers:
  # A ConfigMap whose ca.crt signs the API server's client certificate. Other callers are rejected.
  clientCAConfigMap: ""
  # The common names to accept on those certificates. Empty accepts any.
  clientNames: []
  # Disable the caller check. Any team could then hold capacity and read other teams' usage.
  allowAny: false

# Restricts ingress. /metrics requires a token regardless. No policy is created with hostNetwork.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that cover every API server: [{ipBlock: {cidr: 10.0.0.0/28}}].
  # Empty allows all sources, and only the caller check protects the webhook.
  webhookFrom: []
  # Peers that may scrape /metrics. Empty allows none.
  metricsFrom: []

# The ports of the pods. The Service's are always 9443 and 8443.
ports:
  webhook: 9443
  # HTTPS, for users who may get the non-resource URL /metrics.
  metrics: 8443
  # Plain HTTP, for the kubelet's probes.
  health: 8080

# Listen on IPv6 as well as IPv4. Needed where pods have only IPv6 addresses.
ipv6: false

log:
  # error, warn, info or debug, globally or per module as in `info,plimsoll_operator=debug`.
  level: info
  # json or text.
  format: json

# How long a stopping replica keeps serving, while it is removed from the Service.
shutdownDelaySeconds: 5

monitoring:
  # Needs the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # Replaces the default, which verifies the replicas against ca.crt of the certificate's Secret.
    tlsConfig: {}
  # A PrometheusRule. It expects the target labels namespace and pod.
  alerts:
    enabled: false
    labels: {}
    # The fraction of a limit at which PlimsollQuotaNearlyFull fires.
    nearlyFull: 0.9
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# No CPU limit, as a throttled webhook delays pod creates. The request covers the largest cluster
# that was measured, and the limit leaves headroom for large templates, reviews and kinds.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

# An existing PriorityClass. By default the chart creates one just below the system classes.
priorityClassName: ""

# The shares of Plimsoll's level in API Priority and Fairness; the built-in levels have 245 in total.
# With 0, no level is created, and a burst of creates can delay the API calls that would admit them.
apiConcurrencyShares: 15

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Set runAsUser and runAsGroup to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# For control planes that cannot reach pod addresses. The restricted profile forbids it.
hostNetwork: false

# topologySpreadConstraints and affinity each replace a default that prefers different nodes and zones.
topologySpreadConstraints: []
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
podAnnotations: {}
podLabels: {}
# Added to every object of the chart.
commonLabels: {}
