# At most five replicas, over all the Deployments of a namespace.
apiVersion: plimsoll.dev/v1alpha1
kind: CustomQuota
metadata:
  name: replicas
  namespace: store-dev
spec:
  limit: 5
  sources:
    - apiVersion: apps/v1
      kind: Deployment
      path: .spec.replicas
