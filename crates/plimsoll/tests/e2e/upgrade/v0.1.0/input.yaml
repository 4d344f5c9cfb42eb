# What record.sh applies: one object of every kind that users write, and what those refer to.
apiVersion: plimsoll.dev/v1alpha1
kind: PlimsollConfiguration
metadata: {name: default}
spec:
  exemptNamespaces: [cert-manager]
  impersonation: {tenantDefaultServiceAccount: plimsoll-replicator}
  autoscalers: {horizontal: Enforce}
---
apiVersion: plimsoll.dev/v1alpha1
kind: TenantOwner
metadata: {name: on-call, labels: {role: on-call}}
spec: {kind: Group, name: sre, clusterRoles: [edit]}
---
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata: {name: store, labels: {tier: paid}}
spec:
  owners: [{kind: User, name: store-owner}]
  permissions: {matchOwners: [{matchLabels: {role: on-call}}]}
  data: {logLevel: debug}
  namespaceOptions:
    quota: 2
    additionalMetadataList: [{labels: {cost-centre: "{{tenant.name}}"}}]
  rules: [{quota: [{name: compute, hard: {requests.cpu: 4}}]}]
  limitRanges: {items: [{limits: [{type: Container, defaultRequest: {cpu: 100m}}]}]}
  networkPolicies: {items: [{ingress: [{from: [{podSelector: {}}]}]}]}
  resourceQuotas: {items: [{hard: {services: 5}}]}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: store-dev, labels: {plimsoll.dev/tenant: store}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: store-prod, labels: {plimsoll.dev/tenant: store}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: shop}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: ci, labels: {plimsoll.dev/overcommit-class: dense}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: research-a, labels: {team: research}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: research-b, labels: {team: research}}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata: {name: shop}
spec:
  namespaceSelectors: [{matchLabels: {team: shop}}]
  quota: {hard: {pods: 10, requests.cpu: 4}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalCustomQuota
metadata: {name: scratch}
spec:
  namespaceSelectors: [{matchLabels: {team: shop}}]
  limit: 10Gi
  sources: [{kind: Pod, path: ".spec.volumes[?(@.emptyDir)].emptyDir.sizeLimit"}]
---
apiVersion: plimsoll.dev/v1alpha1
kind: CustomQuota
metadata: {name: notebooks, namespace: shop}
spec:
  limit: 1
  scopeSelectors: [{matchLabels: {app: notebook}}]
  sources: [{kind: Pod, op: count}]
---
apiVersion: plimsoll.dev/v1alpha1
kind: OvercommitClass
metadata: {name: dense}
spec: {cpuOvercommit: 0.2, memoryOvercommit: 0.75}
---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePool
metadata: {name: research}
spec:
  selectors: [{matchLabels: {team: research}}]
  quota: {hard: {requests.cpu: 10}}
  defaults: {requests.cpu: 500m}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: replicate}
rules: [{apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, create, patch, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: replicate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: replicate}
subjects:
  - {kind: ServiceAccount, namespace: default, name: platform}
  - {kind: ServiceAccount, namespace: store-dev, name: plimsoll-replicator}
---
apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: default
  labels:
    purpose: registry
    app.kubernetes.io/instance: platform
    kustomize.toolkit.fluxcd.io/name: platform
    kustomize.toolkit.fluxcd.io/namespace: flux-system
  annotations:
    argocd.argoproj.io/tracking-id: platform:/Secret:default/pull
stringData: {token: example}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalTenantResource
metadata: {name: basics}
spec:
  serviceAccount: {namespace: default, name: platform}
  tenantSelector: {matchLabels: {tier: paid}}
  resources:
    - namespacedItems: [{kind: Secret, namespace: default, name: pull}]
      generators:
        - template: |
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: settings}
            data:
              logLevel: {{ tenant.spec.data.logLevel }}
---
apiVersion: plimsoll.dev/v1alpha1
kind: TenantResource
metadata: {name: contacts, namespace: store-dev}
spec:
  pruningOnDelete: true
  resources:
    - rawItems:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: contacts}, data: {channel: "#{{tenant.name}}"}}
