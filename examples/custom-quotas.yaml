# Limits on numbers that a ResourceQuota cannot count.
apiVersion: v1
kind: Namespace
metadata:
  name: lab-dev
  labels:
    team: lab
---
# Scratch space and volumes share one budget across the team's namespaces.
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalCustomQuota
metadata:
  name: lab-storage
spec:
  namespaceSelectors:
    - matchLabels:
        team: lab
  limit: 500Gi
  sources:
    - kind: PersistentVolumeClaim
      path: .spec.resources.requests.storage
    - kind: Pod
      path: .spec.volumes[?(@.emptyDir)].emptyDir.sizeLimit
      selectors:
        - fieldSelectors: [.status.phase!=Succeeded, .status.phase!=Failed]
---
# At most five notebooks in one namespace.
apiVersion: plimsoll.dev/v1alpha1
kind: CustomQuota
metadata:
  name: notebooks
  namespace: lab-dev
spec:
  limit: 5
  scopeSelectors:
    - matchLabels:
        app: notebook
  sources:
    - kind: Pod
      op: count
---
# The CPU that Deployments ask for, so that `kubectl scale` is refused and not its pods.
apiVersion: plimsoll.dev/v1alpha1
kind: CustomQuota
metadata:
  name: deployment-cpu
  namespace: lab-dev
spec:
  limit: 20
  sources:
    - apiVersion: apps/v1
      kind: Deployment
      cel: >-
        object.spec.template.spec.containers.map(c,
          quantity(c.resources.requests.cpu) * object.spec.replicas)
