# Budgets for some of the objects in a team's namespaces. A request must fit in every quota that
# matches it.

# Pods of the priority class `critical`, so that a team cannot make everything critical.
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata:
  name: research-critical
spec:
  namespaceSelectors:
    - matchLabels:
        team: research
  quota:
    scopeSelector:
      matchExpressions:
        - scopeName: PriorityClass
          operator: In
          values: [critical]
    hard:
      pods: 10
      requests.cpu: 8
---
# Pods with no activeDeadlineSeconds, so that most GPUs stay free for work that ends.
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata:
  name: research-long-running
spec:
  namespaceSelectors:
    - matchLabels:
        team: research
  quota:
    scopes: [NotTerminating]
    hard:
      requests.nvidia.com/gpu: 2
