# The three teams of docs/walkthrough.md. Real owners would be groups: { kind: Group, name: … }.

# The shop has one budget for all its namespaces.
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
spec:
  owners:
    - { kind: User, name: shop-owner }
  forceTenantPrefix: true
  namespaceOptions:
    quota: 3
  rules:
    - quota:
        - name: compute
          hard: { requests.cpu: 2, requests.memory: 4Gi }
  # A budget on CPU and memory refuses pods that state neither, as Helm's test pods often do.
  limitRanges:
    items:
      - limits:
          - type: Container
            defaultRequest: { cpu: 100m, memory: 64Mi }
---
# Research claims what it needs from a pool.
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: research
spec:
  owners:
    - { kind: User, name: research-owner }
  forceTenantPrefix: true
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePool
metadata:
  name: batch
spec:
  selectors:
    - matchLabels: { plimsoll.dev/tenant: research }
  quota:
    hard: { requests.cpu: 16, requests.memory: 64Gi }
---
# The pods of CI are idle for much of their time, so they request a part of their limits.
apiVersion: plimsoll.dev/v1alpha1
kind: OvercommitClass
metadata:
  name: bursty
spec:
  cpuOvercommit: 0.25
  memoryOvercommit: 0.5
---
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: ci
spec:
  owners:
    - { kind: User, name: ci-owner }
  forceTenantPrefix: true
  namespaceOptions:
    additionalMetadataList:
      - labels: { plimsoll.dev/overcommit-class: bursty }
  rules:
    - quota:
        - name: compute
          hard: { requests.cpu: 4, requests.memory: 8Gi }
