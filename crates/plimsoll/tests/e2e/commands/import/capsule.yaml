# What a cluster's administrators gave to Capsule.
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: shop
  finalizers: [controller.projectcapsule.dev/finalize]
spec:
  owners: [{kind: User, name: lead, clusterRoles: [admin, capsule-namespace-deleter]}]
  permissions: {allowOwnerPromotion: true}
  limitRanges: {items: [limits: [{type: PersistentVolumeClaim, max: {storage: 5Gi}}]]}
  resourceQuotas: {scope: Tenant, items: [hard: {pods: "1"}]}
---
apiVersion: capsule.clastix.io/v1beta2
kind: CapsuleConfiguration
metadata: {name: default}
spec: {allowServiceAccountPromotion: true}
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: basics
  finalizers: [controller.projectcapsule.dev/finalize]
spec:
  serviceAccount: {name: copier, namespace: default}
  resources:
    - namespacedItems: [{apiVersion: v1, kind: ConfigMap, name: settings, namespace: default}]
      generators:
        - template: |
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: about}
            data:
              where: "{{ $.namespace.metadata.name }} of {{ .tenant.metadata.name }}"
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: default}
data: {level: one}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: copier, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: copier}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: copier, namespace: default}]
---
# These two stand for a Capsule that is running.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provisioner
  labels: {projectcapsule.dev/created-by: rbac-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provisioner}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: capsule}
webhooks:
  - name: namespaces.validating.projectcapsule.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: capsule, namespace: default}}
    rules: []
