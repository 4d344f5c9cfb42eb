#!/bin/bash
# Writes objects.json. README.md describes the sandbox that it needs.
set -euo pipefail
cd "$(dirname "$0")"
temporary_directory=$(mktemp -d)
trap 'rm -r "$temporary_directory"' EXIT

# Replaces the Secret's one-year certificate with one for the same key that lasts 100 years.
extend_certificate() (
  cd "$temporary_directory"
  kubectl -n plimsoll-system get secret plimsoll-certificate -o json |
    jq -r '.data["tls.key"] | @base64d' >tls.key
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.crt \
    -subj /CN=plimsoll-test-ca -days 36500
  openssl req -x509 -key tls.key -CA ca.crt -CAkey ca.key -out tls.crt -subj /CN=plimsoll -days 36500 \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:plimsoll.plimsoll-system.svc
  kubectl -n plimsoll-system patch secret plimsoll-certificate -p "$(jq -n --rawfile ca ca.crt \
    --rawfile leaf tls.crt '{stringData: {"ca.crt": $ca, "tls.crt": $leaf}}')"
)

get_objects() {
  kubectl get "$@" --show-managed-fields -o json | jq '.items[]? // select(.items == null)'
}

kubectl apply -f input.yaml
kubectl wait --for=condition=Ready --timeout=3m -A --all \
  tenants,globalresourcequotas,globalcustomquotas,customquotas,resourcepools,globaltenantresources,tenantresources
kubectl apply -f workloads.yaml
kubectl -n research-b wait --for=condition=Exhausted=False --timeout=1m resourcepoolclaim/training
# The older claim now fits in an empty pool, so only the stored status keeps the grant where it is.
kubectl -n research-a patch resourcepoolclaim large --type=merge -p '{"spec":{"claim":{"requests.cpu":6}}}'
kubectl -n research-a wait --for=jsonpath=.status.observedGeneration=2 --timeout=1m resourcepoolclaim/large
kubectl wait --for=jsonpath=.status.total.used.pods=1 --timeout=1m globalresourcequota/shop
extend_certificate

{
  get_objects namespaces store-dev store-prod shop ci research-a research-b
  get_objects -A "$(kubectl api-resources --api-group=plimsoll.dev -o name | grep -v usagereviews | paste -sd,)"
  get_objects -A pods,resourcequotas,limitranges,networkpolicies,rolebindings,configmaps,secrets |
    jq 'select(.metadata.namespace | test("^(store-|research-|shop$|ci$)"))'
  get_objects secret pull
  get_objects -n plimsoll-system secret plimsoll-certificate
  get_objects clusterrole/replicate clusterrolebinding/replicate
} | jq -s 'map(select(.metadata.name != "kube-root-ca.crt"))' >objects.json
