# A budget that the research teams share, and one team's claim on it.
apiVersion: v1
kind: Namespace
metadata:
  name: research-vision
  labels:
    department: research
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePool
metadata:
  name: research
spec:
  selectors:
    - matchLabels:
        department: research
  quota:
    hard:
      requests.cpu: 64
      requests.memory: 256Gi
  # Enough to try something out without a claim.
  defaults:
    requests.cpu: 500m
    requests.memory: 1Gi
  maxPerNamespace:
    requests.cpu: 32
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata:
  name: training
  namespace: research-vision
spec:
  pool: research
  claim:
    requests.cpu: 16
    requests.memory: 64Gi
