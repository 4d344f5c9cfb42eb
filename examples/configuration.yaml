# Optional settings for the whole cluster. The name must be `default`.
apiVersion: plimsoll.dev/v1alpha1
kind: PlimsollConfiguration
metadata:
  name: default
spec:
  # Audit stops every policy from refusing or changing anything, whatever its own mode.
  mode: Enforce
  # Never counted or intercepted, so these can start pods while Plimsoll is down.
  # kube-system and Plimsoll's own namespace are always exempt.
  exemptNamespaces:
    - calico-system
    - cert-manager
  overcommit:
    # The classes that `ci` may use. Its team cannot change the label that selects it.
    restrictions:
      - namespaceSelector:
          matchLabels:
            kubernetes.io/metadata.name: ci
        allowedClasses: [dense, steady]
  # Refuse the vertical autoscalers that would fight a horizontal one, or whose pods could never be
  # admitted. By default those only draw warnings.
  autoscalers:
    horizontal: Enforce
    limitRange: Enforce
    quota: Enforce
    capacity: "Off"
