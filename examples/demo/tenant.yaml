# A team with one namespace and 2 CPUs.
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: store
spec:
  owners:
    - { kind: User, name: store-owner }
  namespaceOptions:
    quota: 1
  rules:
    - quota:
        - name: compute
          hard: { requests.cpu: 2 }
