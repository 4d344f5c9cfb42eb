# Three pods of 1 CPU, which is one too many for tenant.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: store-dev
spec:
  replicas: 3
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      containers:
        - name: web
          image: example.invalid/web
          resources:
            requests: { cpu: 1 }
