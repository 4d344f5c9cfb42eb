# Needs the chart values replication.enabled=true and
# replication.globalServiceAccounts=[{namespace: platform, name: replicator}].
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: plimsoll.dev/v1alpha1
kind: Tenant
metadata:
  name: maps
  labels:
    tier: paid
spec:
  data:
    logLevel: debug
---
apiVersion: v1
kind: Namespace
metadata:
  name: maps-dev
  labels:
    plimsoll.dev/tenant: maps
---
# The platform's account. Its rights are all that its replications can do.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: replicator
  namespace: platform
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: replicate-config-maps
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: platform-replicator
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: replicate-config-maps }
subjects:
  - { kind: ServiceAccount, namespace: platform, name: replicator }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster
  namespace: platform
data:
  domain: apps.example.com
---
# Gives each namespace of each paying Tenant a copy, and settings of its own.
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalTenantResource
metadata:
  name: basics
spec:
  serviceAccount: { namespace: platform, name: replicator }
  tenantSelector:
    matchLabels:
      tier: paid
  resources:
    - namespacedItems:
        - { kind: ConfigMap, namespace: platform, name: cluster }
      context:
        resources:
          - { index: cluster, kind: ConfigMap, namespace: platform, name: cluster }
      generators:
        - template: |
            apiVersion: v1
            kind: ConfigMap
            metadata:
              name: settings
            data:
              host: {{ namespace }}.{{ cluster[0].data.domain }}
              logLevel: {{ tenant.spec.data.logLevel | default('info') }}
---
# The team's account. It needs this binding in each of the team's namespaces.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-replicator
  namespace: maps-dev
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: plimsoll-replicator
  namespace: maps-dev
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: replicate-config-maps }
subjects:
  - { kind: ServiceAccount, namespace: maps-dev, name: plimsoll-replicator }
---
apiVersion: plimsoll.dev/v1alpha1
kind: TenantResource
metadata:
  name: contacts
  namespace: maps-dev
spec:
  serviceAccount: { name: plimsoll-replicator }
  # Deleting this deletes the ConfigMaps too.
  pruningOnDelete: true
  resources:
    - rawItems:
        - apiVersion: v1
          kind: ConfigMap
          metadata:
            name: contacts
          data:
            channel: "#{{tenant.name}}"
