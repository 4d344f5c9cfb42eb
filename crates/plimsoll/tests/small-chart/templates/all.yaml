apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: { app: small }
  ports: [{ port: 80 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: { maxUnavailable: 1 }
  selector:
    matchLabels: { app: small }
  template:
    metadata:
      labels: { app: small }
    spec:
      containers:
        - name: small
          image: example.invalid/small
          resources: {{ toJson .Values.resources }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  containers:
    - { name: test, image: example.invalid/test }
