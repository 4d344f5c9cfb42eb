# Needs the chart value tenancy.enabled. Anyone in the group `store-devs` can then run:
#   kubectl create namespace store-dev && kubectl -n store-dev apply -f app.yaml
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: store
spec:
  owners:
    - { kind: Group, name: store-devs }
  permissions:
    matchOwners:
      - matchLabels: { role: on-call }
  forceTenantPrefix: true
  namespaceOptions:
    quota: 5
    additionalMetadataList:
      - labels:
          pod-security.kubernetes.io/enforce: baseline
          cost-centre: "{{tenant.name}}"
    forbiddenLabels:
      deniedRegex: ^pod-security\.kubernetes\.io/
  # One budget for all its namespaces, as the GlobalResourceQuota `store-compute`.
  rules:
    - quota:
        - name: compute
          hard: { requests.cpu: 20, requests.memory: 64Gi }
  limitRanges:
    items:
      - limits:
          - type: Container
            defaultRequest: { cpu: 100m, memory: 128Mi }
  networkPolicies:
    items:
      # Only the Tenant's own pods get in.
      - ingress:
          - from:
              - namespaceSelector:
                  matchLabels: { plimsoll.dev/tenant: store }
  storageClasses:
    default: standard
---
# An owner of every Tenant that selects it.
apiVersion: plimsoll.dev/v1alpha1
kind: TenantOwner
metadata:
  name: on-call
  labels: { role: on-call }
spec:
  kind: Group
  name: sre
  clusterRoles: [edit]
