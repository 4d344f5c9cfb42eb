# One of each kind, with the fields that are carried over. expected.yaml is the result.
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: shop
  labels: {tier: gold}
  annotations:
    contact: shop@example.com
    quota.resources.capsule.clastix.io/databases.example.com_v1: "3"
    used.resources.capsule.clastix.io/databases.example.com_v1: "1"
spec:
  owners:
    - {kind: User, name: shop-lead}
    - {kind: Group, name: shop-team, clusterRoles: [edit, remover, capsule-namespace-provisioner]}
  permissions:
    matchOwners: [matchLabels: {projectcapsule.dev/tenant: shared}]
  nodeSelector: {pool: shop}
  namespaceOptions:
    quota: 4
    additionalMetadata: {labels: {cost-centre: "12"}}
    additionalMetadataList:
      - {namespaceSelector: {matchLabels: {env: live}}, annotations: {pager: "{{tenant.name}}"}}
    forbiddenLabels: {denied: [env]}
  ingressOptions: {hostnameCollisionScope: Disabled}
  storageClasses: {allowed: [fast], default: slow}
  limitRanges:
    items: [limits: [{type: Container, default: {cpu: 0.5}}]]
  networkPolicies:
    items:
      - podSelector: {}
        ingress:
          - from: [namespaceSelector: {matchLabels: {capsule.clastix.io/tenant: shop}}]
            ports: [port: 80, port: web]
  resourceQuotas:
    items: [hard: {pods: 10}, {hard: {cpu: "2"}, scopes: [NotTerminating]}]
  rules:
    - namespaceSelector: {matchLabels: {env: test}}
      quota: [{name: quota-0, hard: {services: 2}}]
      enforce:
        action: deny
        metadata:
          - {apiGroups: [v1], kinds: [Namespace], labels: {team: {managed: "t-{{ $.tenant.metadata.name }}"}}}
    - permissions:
        bindings: [{clusterRoleName: view, subjects: [{kind: Group, name: auditors}]}]
      enforce:
        metadata: [{kinds: [Pod], annotations: {backup: {managed: daily, required: false}}}]
---
apiVersion: capsule.clastix.io/v1beta1
kind: Tenant
metadata:
  name: old
  annotations:
    capsule.clastix.io/protected: ""
    capsule.clastix.io/cordon: "true"
    capsule.clastix.io/forbidden-namespace-labels: a,b
    clusterrolenames.capsule.clastix.io/user.lead__AT__example.com: view,remover
spec:
  owners: [{kind: User, name: Lead@example.com}]
  resourceQuotas: {scope: Namespace, items: [hard: {pods: 5}]}
---
apiVersion: capsule.clastix.io/v1beta2
kind: TenantOwner
metadata: {name: robot, labels: {projectcapsule.dev/tenant: shop}}
spec: {kind: Group, name: robots, aggregate: true, clusterRoles: [remover]}
---
apiVersion: capsule.clastix.io/v1beta2
kind: CapsuleConfiguration
metadata: {name: default}
spec:
  users: [{kind: Group, name: tenants}]
  userNames: [guest]
  forceTenantPrefix: true
  enableTLSReconciler: false
  nodeMetadata: {forbiddenLabels: {denied: [], deniedRegex: ""}}
  impersonation: {tenantDefaultServiceAccount: default, caSecretKey: ca.crt}
  rbac: {deleter: remover, promotionClusterRoles: [capsule-namespace-provisioner, remover]}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalResourceQuota
metadata:
  name: teams
  uid: "1"
  labels: {app.kubernetes.io/instance: platform}
  finalizers: [controller.projectcapsule.dev/finalize]
spec:
  namespaceSelectors:
    - {}
    - matchExpressions: [{key: capsule.clastix.io/tenant, operator: Exists}]
  quota: {hard: {requests.cpu: 8}}
status: {namespaceCount: 2}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalResourceQuota
metadata:
  name: shop-quota-0
  ownerReferences: [{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, name: shop, controller: true}]
spec: {quota: {hard: {services: 2}}}
---
apiVersion: capsule.clastix.io/v1beta2
kind: ResourcePool
metadata: {name: common}
spec:
  selectors: [matchLabels: {}]
  quota: {hard: {pods: 20}}
  config: {orderedQueue: true}
---
apiVersion: capsule.clastix.io/v1beta2
kind: ResourcePoolClaim
metadata: {name: web, namespace: shop-web}
spec: {pool: common, claim: {pods: 5}}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalCustomQuota
metadata: {name: disks}
spec:
  limit: 1Ti
  namespaceSelectors: []
  sources:
    - {kind: PersistentVolumeClaim, path: .spec.resources.requests.storage}
    - {kind: Pod, op: count}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: basics}
spec:
  resyncPeriod: 60s
  serviceAccount: {name: copier, namespace: platform}
  resources:
    - namespacedItems: [{kind: Secret, name: registry, namespace: platform}]
      rawItems:
        - apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: same-tenant}
          spec: {ingress: [from: [namespaceSelector: {matchLabels: {capsule.clastix.io/tenant: "{{tenant.name}}"}}]]}
        - apiVersion: capsule.clastix.io/v1beta2
          kind: ResourcePoolClaim
          metadata: {name: "{{namespace}}"}
          spec: {pool: common, claim: {pods: 1}}
      generators:
        - missingKey: error
          template: "name: {{ $.tenant.metadata.name -}}  -in- \n {{- .namespace.metadata.name }}"
---
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {name: settings, namespace: shop-web}
spec:
  resources: [namespacedItems: [{kind: ConfigMap, name: settings}]]
---
apiVersion: overcommit.inditex.dev/v1alphav1
kind: Overcommit
metadata: {name: cluster}
spec: {overcommitLabel: example.com/class, nodeSelector: {role: infra}}
---
apiVersion: overcommit.inditex.dev/v1alphav1
kind: OvercommitClass
metadata: {name: dense}
spec: {cpuOvercommit: 0.2, memoryOvercommit: 1, isDefault: true, excludedNamespaces: ""}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop-web
  labels: {capsule.clastix.io/tenant: shop}
  ownerReferences: [{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, name: shop}]
---
apiVersion: v1
kind: Namespace
metadata: {name: unrelated}
