# One budget for all the namespaces of a team.
apiVersion: v1
kind: Namespace
metadata:
  name: shop-dev
  labels:
    team: shop
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop-staging
  labels:
    team: shop
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop-prod
  labels:
    team: shop
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata:
  name: shop
spec:
  namespaceSelectors:
    - matchLabels:
        team: shop
  quota:
    hard:
      pods: 100
      requests.cpu: 10
      requests.memory: 32Gi
      services.loadbalancers: 2
