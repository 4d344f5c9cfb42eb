# Try a budget on a team before it binds. Requests that would be refused get a warning instead,
# and plimsoll_decisions_total counts them as audited. To enforce it, remove `mode`.
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata:
  name: search
spec:
  mode: Audit
  namespaceSelectors:
    - matchLabels:
        team: search
  quota:
    hard:
      requests.cpu: 40
      requests.memory: 160Gi
      requests.storage: 2Ti
