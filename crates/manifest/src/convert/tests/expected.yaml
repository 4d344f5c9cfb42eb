apiVersion: plimsoll.dev/v1alpha1
kind: PlimsollConfiguration
metadata: {name: default}
spec:
  users: [{kind: Group, name: tenants}, {kind: User, name: guest}]
  forceTenantPrefix: true
  impersonation: {tenantDefaultServiceAccount: default}
  rbac: {promotionClusterRoles: [plimsoll-namespace-owner]}
  overcommit: {classLabel: example.com/class, failurePolicy: Fail}
---
apiVersion: plimsoll.dev/v1alpha1
kind: OvercommitClass
metadata: {name: dense}
spec: {mode: Enforce, cpuOvercommit: 0.2, memoryOvercommit: 1, isDefault: true, excludedNamespaces: ".*", strategy: Override}
---
apiVersion: plimsoll.dev/v1alpha1
kind: TenantOwner
metadata: {name: robot, labels: {plimsoll.dev/tenant: shop}}
spec: {kind: Group, name: robots, clusterRoles: [plimsoll-namespace-owner]}
---
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: shop
  labels: {tier: gold, kubernetes.io/metadata.name: shop}
  annotations: {contact: shop@example.com}
spec:
  mode: Enforce
  owners:
    - {kind: User, name: shop-lead}
    - {kind: Group, name: shop-team, clusterRoles: [edit, plimsoll-namespace-owner]}
  permissions:
    allowOwnerPromotion: true
    matchOwners: [matchLabels: {plimsoll.dev/tenant: shared}]
  additionalRoleBindings: [{clusterRoleName: view, subjects: [{kind: Group, name: auditors}]}]
  nodeSelector: {pool: shop}
  namespaceOptions:
    quota: 4
    additionalMetadataList:
      - labels: {capsule.clastix.io/tenant: "{{tenant.name}}"}
      - {namespaceSelector: {matchLabels: {env: test}}, labels: {team: "t-{{tenant.name}}"}}
      - labels: {cost-centre: "12"}
      - {namespaceSelector: {matchLabels: {env: live}}, annotations: {pager: "{{tenant.name}}"}}
    forbiddenLabels: {denied: [env]}
  podOptions: {additionalMetadata: {annotations: {backup: daily}}}
  storageClasses: {allowed: [fast], default: slow}
  limitRanges:
    items: [limits: [{type: Container, default: {cpu: 0.5}}]]
  networkPolicies:
    items:
      - podSelector: {}
        ingress:
          - from: [namespaceSelector: {matchLabels: {plimsoll.dev/tenant: shop}}]
            ports: [port: 80, port: web]
  rules:
    - namespaceSelector: {matchLabels: {env: test}}
      quota: [{name: quota-0, hard: {services: 2}}]
    - quota:
        - {name: quota-0-2, hard: {pods: 10}}
        - {name: quota-1, hard: {cpu: "2"}, scopes: [NotTerminating]}
        - {name: counts, hard: {count/databases.example.com: "3"}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata: {name: old, labels: {kubernetes.io/metadata.name: old}}
spec:
  mode: Enforce
  owners: [{kind: User, name: Lead@example.com, clusterRoles: [view, plimsoll-namespace-owner]}]
  cordoned: true
  preventDeletion: true
  namespaceOptions:
    additionalMetadataList: [labels: {capsule.clastix.io/tenant: "{{tenant.name}}"}]
    forbiddenLabels: {denied: [a, b]}
  resourceQuotas: {items: [hard: {pods: 5}]}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop-web
  labels: {capsule.clastix.io/tenant: shop, plimsoll.dev/tenant: shop}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata: {name: teams}
spec:
  mode: Enforce
  namespaceSelectors: [matchExpressions: [{key: plimsoll.dev/tenant, operator: Exists}]]
  quota: {hard: {requests.cpu: 8}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalCustomQuota
metadata: {name: disks}
spec:
  mode: Enforce
  limit: 1Ti
  sources:
    - {kind: PersistentVolumeClaim, path: .spec.resources.requests.storage, whenMissing: Refuse}
    - {kind: Pod, op: count}
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePool
metadata: {name: common}
spec:
  mode: Enforce
  selectors: [matchLabels: {}]
  quota: {hard: {pods: 20}}
  config: {orderedQueue: true, defaultsZero: false}
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePoolClaim
metadata: {name: web, namespace: shop-web}
spec: {pool: common, claim: {pods: 5}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalTenantResource
metadata: {name: basics}
spec:
  mode: Enforce
  pruningOnDelete: true
  settings: {adopt: true}
  serviceAccount: {name: copier, namespace: platform}
  resources:
    - namespacedItems: [{kind: Secret, name: registry, namespace: platform}]
      rawItems:
        - apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: same-tenant}
          spec: {ingress: [from: [namespaceSelector: {matchLabels: {plimsoll.dev/tenant: "{{tenant.name}}"}}]]}
        - apiVersion: plimsoll.dev/v1alpha1
          kind: ResourcePoolClaim
          metadata: {name: "{{namespace}}"}
          spec: {pool: common, claim: {pods: 1}}
      generators: [template: "name: {{ tenant.name }}-in-{{ namespace }}"]
---
apiVersion: plimsoll.dev/v1alpha1
kind: TenantResource
metadata: {name: settings, namespace: shop-web}
spec:
  mode: Enforce
  pruningOnDelete: true
  settings: {adopt: true}
  resources: [namespacedItems: [{kind: ConfigMap, name: settings}]]
