//! Finds the Pod Security level of the namespaces that rely on the cluster's default level.
//!
//! No API reports that default, or the namespaces that are exempt from it. The model sends a pod as
//! a dry run. If the caller may not, it uses the level that the operator has recorded on the
//! namespaces of Tenants.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use plimsoll_api::{ENFORCE_LABEL, TENANT_LABEL};
use plimsoll_policy::objects::cost::PODS;
use plimsoll_policy::tenant::pod_security::{DEFAULT_LEVEL_ANNOTATION, Level, PROBE_NAMESPACE};
use plimsoll_runtime::client::ResourceEndpoint;
use serde_json::json;

use super::namespace_model::SecurityLevel;
use super::{ClusterModel, kinds};
use crate::session::{Session, find_status};
use crate::text::QUOTA_DENIAL_PREFIXES;

impl ClusterModel {
    /// Must follow [`Self::compile_with_cluster`].
    pub(crate) async fn probe_security_levels(&mut self, session: &Session) -> Result<()> {
        let with_pods = self.objects.changes().filter(|entry| {
            self.relies_on_default_level(&entry.namespace)
                && (entry.group_resource == PODS || self.is_workload(entry))
        });
        let names = BTreeSet::from_iter(with_pods.map(|entry| entry.namespace.as_str()));
        let names = Vec::from_iter(names.into_iter().map(str::to_owned));
        let probe = async |name| Ok((name, probe_level(session, name).await));
        // A namespace that is new, or that has a label now, cannot show the default level itself.
        let targets = names.iter().map(String::as_str);
        let targets = BTreeSet::from_iter(targets.filter(|it| self.is_stored_without_level(it)));
        let mut levels = BTreeMap::from_iter(
            session.map_concurrently("Probing Pod Security", targets, probe).await?,
        );
        // Neither can one whose LimitRange denies the pod before Pod Security evaluates it.
        let is_unknown = |name: &String| !matches!(levels.get(name.as_str()), Some(Ok(_)));
        let substitute =
            [PROBE_NAMESPACE, "default"].into_iter().find(|it| self.is_stored_without_level(it));
        let default_level = match substitute.filter(|_| names.iter().any(is_unknown)) {
            Some(substitute) => probe_level(session, substitute).await,
            None => Err("no stored namespace is available for a dry run".into()),
        };
        let recorded_level = self.find_recorded_level();
        for name in &names {
            let result = match levels.remove(name.as_str()) {
                Some(result) => result.or_else(|reason| default_level.clone().or(Err(reason))),
                None => default_level.clone(),
            };
            let level = match (result, recorded_level) {
                (Ok(level), _) | (Err(_), Some(level @ Level::Restricted)) => {
                    SecurityLevel::Known(level)
                }
                (Err(reason), max) => {
                    SecurityLevel::Unknown { max: max.unwrap_or(Level::Restricted), reason }
                }
            };
            if let Some(namespace) = self.namespaces.get_mut(name) {
                namespace.contents_mut().default_security_level = Some(level);
            }
        }
        Ok(())
    }

    fn relies_on_default_level(&self, name: &str) -> bool {
        self.namespaces_with_default_level.contains(name)
            || self.get_labels(name).is_some_and(|labels| !labels.contains_key(ENFORCE_LABEL))
    }

    fn is_stored_without_level(&self, name: &str) -> bool {
        let stored_labels = self.labels.get(name).and_then(|(stored, _)| stored.as_ref());
        stored_labels.is_some_and(|labels| !labels.contains_key(ENFORCE_LABEL))
    }

    /// The operator records `restricted` if that is the cluster's default, and else `baseline`.
    fn find_recorded_level(&self) -> Option<Level> {
        let namespaces = self.objects.list(kinds::NAMESPACE).filter_map(|entry| entry.stored());
        let levels = namespaces.map(|it| &it["metadata"]).filter_map(|metadata| {
            metadata["labels"].get(TENANT_LABEL)?;
            let record = metadata["annotations"][DEFAULT_LEVEL_ANNOTATION].as_str()?;
            Level::parse(record.split_once('=')?.1)
        });
        levels.max()
    }
}

/// Returns the level that the API server enforces in `namespace`, or why it is unknown.
async fn probe_level(session: &Session, namespace: &str) -> Result<Level, String> {
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "plimsoll-check-"},
        "spec": {
            "automountServiceAccountToken": false,
            // Only the level `privileged` allows this.
            "securityContext": {"seccompProfile": {"type": "Unconfined"}},
            "containers": [{"name": "dry-run", "image": "dry-run.invalid/none"}],
        },
    });
    let endpoint = ResourceEndpoint::for_type::<Pod>().in_namespace(namespace);
    match session.create_dry_run(&endpoint, &pod).await {
        Ok(Some(_)) => Ok(Level::Privileged),
        Ok(None) => Err(format!("namespace {namespace} no longer exists")),
        Err(error) => find_status(&error)
            .and_then(|status| parse_denial(&status.message))
            .ok_or_else(|| format!("a dry run of a pod failed: {error:#}")),
    }
}

/// Every admission plugin denies with the same status code and reason, so only `message` names the
/// plugin and the level.
fn parse_denial(message: &str) -> Option<Level> {
    match message.split_once("violates PodSecurity \"") {
        Some((_, rest)) => Level::parse(rest.split_once(':')?.0),
        // Quotas are evaluated only after Pod Security has admitted the pod.
        None => {
            QUOTA_DENIAL_PREFIXES.iter().any(|it| message.contains(it)).then_some(Level::Privileged)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pod_security_and_quota_denials_show_the_level() {
        for (cause, expected) in [
            (
                r#"violates PodSecurity "restricted:latest": seccompProfile"#,
                Some(Level::Restricted),
            ),
            (r#"violates PodSecurity "baseline:v1.30": seccompProfile"#, Some(Level::Baseline)),
            ("failed quota: compute: must specify requests.cpu", Some(Level::Privileged)),
            ("exceeded quota: pods, requested: pods=1", Some(Level::Privileged)),
            (r#"User "viewer" cannot create resource "pods""#, None),
            ("minimum cpu usage per Pod is 1", None),
        ] {
            assert_eq!(
                parse_denial(&format!("pods \"a\" is forbidden: {cause}")),
                expected,
                "{cause}"
            );
        }
    }
}
