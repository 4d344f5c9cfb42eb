# The API server and the validation of a Tenant must agree on each of these.
LimitRange:
  valid:
    - limits: [{type: Container, min: {cpu: 100m}, defaultRequest: {cpu: 200m}, default: {cpu: 400m}, max: {cpu: 1}}]
    - limits: [{type: Container, min: {cpu: 100m}, max: {cpu: 300m}, maxLimitRequestRatio: {cpu: 3}}]
    - limits: [{type: Container, min: {cpu: 0}, max: {cpu: 1}, maxLimitRequestRatio: {cpu: 100}}]
    - limits: [{type: Container, max: {example.com/gpu: 2, hugepages-2Mi: 1Gi, ephemeral-storage: 1Gi}}]
    - limits: [{type: Container, min: {example.com/gpu: 1}, max: {example.com/gpu: 2}}]
    - limits: [{type: Pod, max: {memory: 1Gi}}, {type: PersistentVolumeClaim, min: {storage: 1Gi}}]
  invalid:
    - limits: [{type: Container, default: {memory: 256Mi}, defaultRequest: {memory: 512Mi}}]
    - limits: [{type: Container, min: {cpu: 2}, max: {cpu: 1}}]
    - limits: [{type: Container, min: {cpu: 2}, default: {cpu: 1}}]
    - limits: [{type: Container, min: {cpu: 2}, defaultRequest: {cpu: 1}}]
    - limits: [{type: Container, default: {cpu: 2}, max: {cpu: 1}}]
    - limits: [{type: Container, defaultRequest: {cpu: 2}, max: {cpu: 1}}]
    - limits: [{type: Container, maxLimitRequestRatio: {cpu: 500m}}]
    - limits: [{type: Container, min: {cpu: 1}, max: {cpu: 2}, maxLimitRequestRatio: {cpu: 3}}]
    - limits: [{type: Container, defaultRequest: {example.com/gpu: 1}, max: {example.com/gpu: 2}}]
    - limits: [{type: Container, defaultRequest: {hugepages-2Mi: 2Mi}, default: {hugepages-2Mi: 4Mi}}]
    - limits: [{type: Container, max: {gpu: 1}}]
    - limits: [{type: Container, max: {limits.cpu: 1}}]
    - limits: [{type: Container, max: {storage: 1Gi}}]
    - limits: [{type: Container, max: {requests.example.com/gpu: 1}}]
    - limits: [{type: Container, max: {cpu: 1}}, {type: Container, max: {memory: 1Gi}}]
    - limits: [{type: Pod, default: {cpu: 1}}]
    - limits: [{type: Pod, defaultRequest: {cpu: 1}}]
    - limits: [{type: PersistentVolumeClaim}]
    - limits: [{type: PersistentVolumeClaim, max: {storage: 1Gi, size: 1Gi}}]
    - limits: [{type: PersistentVolumeClaim, min: {storage: 2Gi}, max: {storage: 1Gi}}]
    - limits: [{type: container, max: {cpu: 1}}]
NetworkPolicy:
  valid:
    - {podSelector: {}}
    - ingress: [{from: [{podSelector: {}, namespaceSelector: {matchLabels: {team: a}}}], ports: [{port: http-2}]}]
    - egress: [{ports: [{protocol: UDP}, {port: 80, endPort: 80}, {protocol: SCTP, port: 65535}]}]
    - egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [192.0.2.0/24]}}]}]
    - egress: [{to: [{ipBlock: {cidr: "2001:db8::/32", except: ["2001:db8::1/128"]}}]}]
    - egress: [{to: [{ipBlock: {cidr: 192.0.2.1/24}}]}]
  invalid:
    - {policyTypes: [Ingress, Egress, Ingress]}
    - {policyTypes: [ingress]}
    - {podSelector: {matchLabels: {"a b": c}}}
    - ingress: [{from: [{}]}]
    - ingress: [{from: [{podSelector: {}, ipBlock: {cidr: 192.0.2.0/24}}]}]
    - ingress: [{from: [{namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}]}]
    - ingress: [{from: [{podSelector: {matchLabels: {a: "b c"}}}]}]
    - ingress: [{ports: [{port: 0}]}]
    - ingress: [{ports: [{port: 65536}]}]
    - ingress: [{ports: [{port: "80"}]}]
    - ingress: [{ports: [{port: a--b}]}]
    - ingress: [{ports: [{port: a-very-long-port-name}]}]
    - ingress: [{ports: [{port: 80, protocol: tcp}]}]
    - ingress: [{ports: [{port: 80, endPort: 79}]}]
    - ingress: [{ports: [{port: 80, endPort: 65536}]}]
    - ingress: [{ports: [{port: http, endPort: 90}]}]
    - ingress: [{ports: [{endPort: 90}]}]
    - egress: [{to: [{ipBlock: {cidr: 192.0.2.1}}]}]
    - egress: [{to: [{ipBlock: {cidr: 192.0.2.0/33}}]}]
    - egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.0/24]}}]}]
    - egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24, except: [198.51.100.0/25]}}]}]
    - egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: ["2001:db8::/32"]}}]}]
ResourceQuota:
  valid:
    - {hard: {pods: 1, secrets: 1, requests.example.com/gpu: 1}}
    - {hard: {pods: 1}, scopes: [BestEffort]}
  invalid:
    - {hard: {pods: 1500m}}
    - {hard: {requests.cpu: "-1"}}
    - {hard: {cpus: 1}}
    - {hard: {requests.cpu: 1}, scopes: [BestEffort]}
    - {hard: {services: 1}, scopes: [Terminating]}
    - {hard: {requests.ephemeral-storage: 1Gi}, scopes: [Terminating]}
    - {hard: {requests.hugepages-2Mi: 1Gi}, scopes: [Terminating]}
    - {hard: {pods: 1}, scopes: [Terminating, NotTerminating]}
    - {hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In}]}}
    - {hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: BestEffort, operator: DoesNotExist}]}}
Namespace:
  valid:
    - labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn-version: v1.30}
  invalid:
    - labels: {a: "b c"}
    - labels: {pod-security.kubernetes.io/enforce: strict}
    - labels: {pod-security.kubernetes.io/audit-version: "1.30"}
