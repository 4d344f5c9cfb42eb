# Each line with a comment is a loss, at that path. No other line is.
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: shop
  annotations:
    capsule.clastix.io/unheard-of: "1" # metadata.annotations[capsule.clastix.io/unheard-of]
spec:
  owners:
    - kind: User
      name: lead
      proxySettings: [{kind: Nodes, operations: [List]}] # spec.owners[0].proxySettings
  containerRegistries: {} # spec.containerRegistries
  serviceOptions:
    allowedServices:
      externalName: true
      nodePort: false # spec.serviceOptions.allowedServices.nodePort
    externalIPs: {allowed: []} # spec.serviceOptions.externalIPs
  networkPolicies:
    items:
      - podSelector: {matchLabels: {projectcapsule.dev/tenant: shop}} # spec.networkPolicies.items[0]
  resourceQuotas:
    items:
      - hard: {pods: 1}
        scope: BestEffort # spec.resourceQuotas.items[0].scope
      - hard: {pods: 1, cpu: } # spec.resourceQuotas.items[1].hard.cpu
  rules:
    - namespaceSelector: {matchLabels: {env: test}}
      permissions:
        bindings:
          - {clusterRoleName: edit, subjects: [{kind: User, name: a}]} # spec.rules[0].permissions.bindings[0]
        promotions:
          - clusterRoles: [view] # spec.rules[0].permissions.promotions[0]
      enforce:
        services: {types: [ClusterIP]} # spec.rules[0].enforce.services
        metadata:
          - {kinds: [Pod], labels: {a: {managed: b}}} # spec.rules[0].enforce.metadata[0]
          - kinds: [Namespace]
            labels:
              a: {required: true} # spec.rules[0].enforce.metadata[1].labels.a.required
              b: {managed: "{{ .tenant.spec.data.b }}"} # spec.rules[0].enforce.metadata[1].labels.b.managed
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: basics}
spec: # spec.serviceAccount
  resources:
    - namespacedItems:
        - {kind: Secret, selector: {matchLabels: {copy: "yes"}}} # spec.resources[0].namespacedItems[0]
      generators:
        - template: "{{ range .items }}{{ end }}" # spec.resources[0].generators[0].template
        - template: "a: '{% raw'" # spec.resources[0].generators[1].template
        - template: "kind: ConfigMap"
---
apiVersion: capsule.clastix.io/v1beta2
kind: CustomQuota
metadata: {name: scratch, namespace: shop-web}
spec:
  limit: 1Gi
  sources:
    - kind: Pod
      path: .spec.volumes[*].emptyDir.sizeLimit # spec.sources[0].path
---
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalResourceQuota
metadata: {name: left-out}
spec:
  namespaceSelectors: [matchLabels: {live: true}] # spec.namespaceSelectors[0].matchLabels.live
  quota: {hard: {memory: 4GB}} # spec.quota.hard.memory
---
apiVersion: overcommit.inditex.dev/v1alphav1
kind: OvercommitClass
metadata: {name: left-out}
spec: {cpuOvercommit: 0.5} # spec.memoryOvercommit
---
{apiVersion: capsule.clastix.io/v1beta1, kind: ProxySetting, metadata: {name: left-out}} #
