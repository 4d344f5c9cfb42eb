replicaCount: 1
resources:
  requests: { cpu: 1m, memory: 16Mi }
