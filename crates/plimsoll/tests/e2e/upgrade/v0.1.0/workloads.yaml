# What record.sh applies once the policies are Ready.
# The older claim does not fit in the pool, so the newer one holds the grant.
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata: {name: large, namespace: research-a}
spec: {pool: research, claim: {requests.cpu: 20}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata: {name: training, namespace: research-b}
spec: {pool: research, claim: {requests.cpu: 6}}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: shop, labels: {app: notebook}}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: example.invalid/app, resources: {requests: {cpu: 1}}}]
  volumes: [{name: scratch, emptyDir: {sizeLimit: 8Gi}}]
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: store-prod}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: example.invalid/app, resources: {requests: {cpu: 3}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: build, namespace: ci}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: example.invalid/app, resources: {limits: {cpu: 1, memory: 1Gi}}}]
