//! The metadata by which deployment tools recognize their own objects. On a copy, it would make
//! such a tool prune the copy, or report it as out of sync.

use serde_json::Value;

/// Whole keys, since other keys under these prefixes configure an object, as
/// `argocd.argoproj.io/secret-type` does.
const TRACKING_KEYS: [&str; 18] = [
    "app.kubernetes.io/instance",
    "applyset.kubernetes.io/part-of",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/owning-inventory",
    "fluxcd.io/sync-checksum",
    "fluxcd.io/sync-gc-mark",
    "helm.fluxcd.io/antecedent",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kustomize.toolkit.fluxcd.io/checksum",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "resourceset.fluxcd.controlplane.io/name",
    "resourceset.fluxcd.controlplane.io/namespace",
];

/// Removes only top-level metadata, because selectors depend on the labels of a pod template.
pub(super) fn remove_tracking_metadata(object: &mut Value) {
    for path in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(entries) = object.pointer_mut(path).and_then(Value::as_object_mut) {
            entries.retain(|key, value| match key.as_str() {
                "app.kubernetes.io/managed-by" => value != "Helm",
                key => !TRACKING_KEYS.contains(&key),
            });
        }
    }
}
