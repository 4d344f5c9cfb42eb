//! Helm stores each revision of a release in a Secret, which `helm template` does not print.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use plimsoll_manifest::Manifest;
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::ClusterModel;
use crate::session::{Session, is_forbidden};

const RELEASE_NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
/// The default of `--history-max`. At this many revisions, an upgrade first deletes the oldest.
const MAX_HISTORY: usize = 10;
const SECRETS: &str = "secrets";

#[derive(Default)]
struct Releases {
    /// The namespace and name of each release that the input upgrades.
    installed: BTreeSet<(String, String)>,
    /// The other namespaces that a chart was rendered for. A tool other than Helm may apply the
    /// result.
    rendered_namespaces: BTreeSet<String>,
}

fn is_rendered_by_helm(manifest: &Manifest) -> bool {
    let get_label = |key| manifest.object.get_str(&["metadata", "labels", key]);
    manifest.is_helm_output
        || get_label("app.kubernetes.io/managed-by") == Some("Helm")
        || get_label("helm.sh/chart").is_some()
}

impl ClusterModel {
    fn find_releases(&self) -> Releases {
        let mut releases = Releases::default();
        if !self.limits.iter().any(|it| it.quota.counts_resource(SECRETS)) {
            return releases;
        }
        for entry in self.objects.input().filter(|it| !it.namespace.is_empty()) {
            // Helm adds this annotation when it applies an object, so the input is an export.
            if entry
                .manifest
                .object
                .get_str(&["metadata", "annotations", RELEASE_NAME_ANNOTATION])
                .is_some()
            {
                continue;
            }
            let annotations =
                entry.stored().map_or(&Value::Null, |it| &it["metadata"]["annotations"]);
            let [namespace, name] = [RELEASE_NAMESPACE_ANNOTATION, RELEASE_NAME_ANNOTATION]
                .map(|it| annotations[it].as_str());
            if let Some((namespace, name)) = namespace.zip(name) {
                releases.installed.insert((namespace.into(), name.into()));
            } else if is_rendered_by_helm(&entry.manifest) {
                let is_default_known = self.namespaces.contains_key(&self.default_namespace);
                let namespace =
                    if is_default_known { &self.default_namespace } else { &entry.namespace };
                releases.rendered_namespaces.insert(namespace.clone());
            }
        }
        let Releases { installed, rendered_namespaces } = &mut releases;
        rendered_namespaces.retain(|namespace| !installed.iter().any(|it| it.0 == *namespace));
        releases
    }

    pub(super) fn add_assumed_release_secrets(&mut self) {
        for namespace in self.find_releases().rendered_namespaces {
            self.objects.add_assumed(create_release_secret(&namespace, "RELEASE"));
        }
    }

    pub(super) async fn add_release_secrets(&mut self, session: &Session) -> Result<()> {
        for (namespace, name) in self.find_releases().installed {
            let (filter, mut revision_count) =
                (ListParams::default().labels(&format!("owner=helm,name={name}")), 0);
            let endpoint =
                ResourceEndpoint::for_type::<Secret>().in_namespace(&namespace).metadata_only();
            match session.visit_list(&endpoint, filter, |_: IgnoredAny| revision_count += 1).await {
                Err(error) if !is_forbidden(&error) => return Err(error),
                Ok(_) if revision_count >= MAX_HISTORY => {}
                _ => self.objects.add_derived(create_release_secret(&namespace, &name)),
            }
        }
        self.add_assumed_release_secrets();
        Ok(())
    }
}

fn create_release_secret(namespace: &str, release: &str) -> Value {
    let metadata = json!({
        "name": format!("sh.helm.release.v1.{release} (Helm's record of the new revision)"),
        "namespace": namespace,
        "labels": {"owner": "helm", "name": release},
    });
    json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata})
}
