# Policies and a kind that make the optional metrics and `-o json` keys appear.
apiVersion: plimsoll.dev/v1alpha1
kind: CustomQuota
metadata: {name: exported, namespace: shop}
spec:
  limit: 100
  options: {emitMetricPerClaimUsage: true}
  sources: [{kind: Pod, op: count}]
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata: {name: never-ready}
spec:
  namespaceSelectors: [{matchLabels: {team: none}}]
  quota: {hard: {count/absent.example.com: 1}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: verticalpodautoscalers.autoscaling.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, for tests"}
spec:
  group: autoscaling.k8s.io
  scope: Namespaced
  names: {kind: VerticalPodAutoscaler, plural: verticalpodautoscalers}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
