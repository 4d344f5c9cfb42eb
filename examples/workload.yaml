# A workload for `plimsoll check -f examples/team-quota.yaml examples/workload.yaml`.
apiVersion: v1
kind: Namespace
metadata:
  name: shop-preview
  labels:
    team: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop-preview
spec:
  replicas: 4
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: example.invalid/web
          resources:
            requests:
              cpu: 1500m
              memory: 2Gi
