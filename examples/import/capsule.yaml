# A Capsule Tenant to try the import on: plimsoll import -f examples/import
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: shop
spec:
  owners:
    - kind: Group
      name: shop-team
  resourceQuotas:
    scope: Tenant
    items:
      - hard:
          requests.cpu: 10
  containerRegistries:
    allowed: [registry.example]
