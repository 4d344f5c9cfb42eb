# A pod that states only limits, in the namespace of ../overcommit.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: build
  namespace: ci
spec:
  containers:
    - name: build
      image: example.invalid/build
      resources:
        limits: { cpu: 1500m, memory: 1Gi }
