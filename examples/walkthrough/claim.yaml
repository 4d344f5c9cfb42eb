# A part of the pool in teams.yaml.
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata:
  name: training
  namespace: research-vision
spec:
  claim: { requests.cpu: 12, requests.memory: 32Gi }
