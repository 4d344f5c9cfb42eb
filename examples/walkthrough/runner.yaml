# It states only limits, and the overcommit class in teams.yaml sets its requests.
apiVersion: v1
kind: Pod
metadata:
  name: runner
  namespace: ci-builds
spec:
  containers:
    - name: runner
      image: example.invalid/runner
      resources:
        limits: { cpu: 1600m, memory: 4Gi }
