# A pool of 8 GPUs, and two claims that do not both fit.
apiVersion: v1
kind: Namespace
metadata:
  name: lab
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePool
metadata:
  name: gpus
spec:
  selectors:
    - matchLabels: { kubernetes.io/metadata.name: lab }
  quota:
    hard: { requests.nvidia.com/gpu: 8 }
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata:
  name: train
  namespace: lab
spec:
  claim: { requests.nvidia.com/gpu: 6 }
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata:
  name: tune
  namespace: lab
spec:
  claim: { requests.nvidia.com/gpu: 4 }
