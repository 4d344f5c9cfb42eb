# Pods in `ci` request a fifth of their CPU limit and three quarters of their memory limit.
# A pod there may name the class `steady` instead. configuration.yaml shows how to allow no other.
apiVersion: plimsoll.dev/v1alpha1
kind: OvercommitClass
metadata:
  name: dense
spec:
  cpuOvercommit: 0.2
  memoryOvercommit: 0.75
---
apiVersion: plimsoll.dev/v1alpha1
kind: OvercommitClass
metadata:
  name: steady
spec:
  cpuOvercommit: 0.5
  memoryOvercommit: 1
  spareGuaranteed: WholeCores
---
apiVersion: v1
kind: Namespace
metadata:
  name: ci
  labels:
    plimsoll.dev/overcommit-class: dense
