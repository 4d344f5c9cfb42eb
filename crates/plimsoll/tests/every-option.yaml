# Chart values that differ from the defaults wherever they can do so together.
image:
  repository: registry.example:5000/plimsoll
  tag: next
  pullPolicy: Always
  pullSecrets: [registry]
replicas: 5
rbac:
  countedKinds: [secrets, ingresses.networking.k8s.io]
  aggregateToView: false
  aggregateToAdmin: false
replication:
  memoryMiB: 512
  enabled: true
  tenantServiceAccounts: [default, "123"]
  globalServiceAccounts:
    - { namespace: default, name: one }
    - { namespace: default, name: two }
  aggregateToAdmin: true
tenancy:
  enabled: true
tls:
  certManager: { enabled: true }
callers:
  clientCAConfigMap: api-server-ca
  clientNames: ["kube: apiserver"]
networkPolicy:
  enabled: true
  webhookFrom:
    - ipBlock: { cidr: 192.0.2.0/28 }
  metricsFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
ports: { webhook: 10250, metrics: 9090, health: 9091 }
ipv6: true
log: { level: "warn,plimsoll_operator=debug", format: text }
shutdownDelaySeconds: 20
monitoring:
  serviceMonitor: { enabled: true, interval: 1m, labels: { release: prometheus } }
  alerts: { enabled: true, nearlyFull: 0.75, labels: { release: prometheus } }
  dashboard: { enabled: true }
resources:
  limits: { memory: 2Gi }
priorityClassName: system-cluster-critical
podDisruptionBudget: { maxUnavailable: 2 }
podSecurityContext: { runAsUser: null, runAsGroup: null }
topologySpreadConstraints:
  - { topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule }
nodeSelector: { pool: system }
affinity: { nodeAffinity: {} }
tolerations:
  - { key: system, operator: Exists }
podAnnotations: { note: "1" }
podLabels: { tier: platform, app.kubernetes.io/name: would-break-the-selector }
commonLabels: { owner: platform }
