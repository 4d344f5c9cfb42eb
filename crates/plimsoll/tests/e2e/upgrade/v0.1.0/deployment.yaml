# Needs more CPU than the quota `shop` has left, so that `check` and `why` have something to report.
apiVersion: apps/v1
kind: Deployment
metadata: {name: large, namespace: shop}
spec:
  selector: {matchLabels: {app: large}}
  template:
    metadata: {labels: {app: large}}
    spec:
      containers: [{name: app, image: example.invalid/app, resources: {requests: {cpu: 4}}}]
