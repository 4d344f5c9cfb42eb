//! Resolves the kind on the command line through API discovery, as kubectl does.

use anyhow::{Result, bail};
use plimsoll_api::GROUP;
use plimsoll_policy::forecast::is_built_in_group;
use plimsoll_policy::objects::WorkloadKind;
use plimsoll_policy::split_group_resource;

use super::claim;
use crate::cluster_model::{KindDefinition, KindDefinitions};
use crate::session::Session;

/// The group and kind of the objects other than workloads that can be explained.
const OTHER_KINDS: [(&str, &str); 3] =
    [("", "Pod"), ("autoscaling", "HorizontalPodAutoscaler"), (GROUP, claim::KIND)];

/// `kind_name` is a kind, a plural or a short name, optionally followed by a dot and the API group.
/// A built-in kind takes precedence over a custom kind of the same name.
pub(super) async fn resolve_kind(
    session: &Session,
    definitions: &mut KindDefinitions,
    kind_name: &str,
) -> Result<KindDefinition> {
    let (name, suffix) = split_group_resource(kind_name);
    let suffix = suffix.strip_prefix("v1.").unwrap_or(suffix);
    let matches_suffix = |group: &str| suffix.is_empty() || suffix == group;

    let workloads = WorkloadKind::ALL
        .map(WorkloadKind::group_kind_plural)
        .map(|(group, kind, _)| (group, kind));
    let built_in_kinds = Vec::from_iter(
        workloads.into_iter().chain(OTHER_KINDS).filter(|(group, _)| matches_suffix(group)),
    );
    definitions.discover_groups(session, built_in_kinds.iter().map(|(group, _)| *group)).await?;
    let mut built_in =
        built_in_kinds.iter().filter_map(|(group, kind)| definitions.get(group, kind));
    if let Some(definition) = built_in.find(|it| it.has_name(name)) {
        return Ok(definition.clone());
    }

    let is_candidate_group = |group: &str| !is_built_in_group(group) && matches_suffix(group);
    let mut first_error = None;
    for group in session.list_groups().await?.iter().filter(|it| is_candidate_group(it)) {
        // An unavailable aggregated API must not prevent a match in another group.
        first_error =
            first_error.or(definitions.discover_groups(session, [group.as_str()]).await.err());
    }
    let candidates = definitions
        .iter()
        .filter(|it| is_candidate_group(&it.group) && it.is_namespaced && it.has_name(name));
    match (&Vec::from_iter(candidates)[..], first_error) {
        ([definition], _) => Ok((*definition).clone()),
        ([], Some(error)) => Err(error.context(format!("cannot find the kind {kind_name}"))),
        ([], None) => bail!(
            "cannot explain a {kind_name}; the kind must be a workload, a namespaced custom kind that \
             the cluster serves, a Pod, a HorizontalPodAutoscaler or a {}",
            claim::KIND
        ),
        (candidates, _) => {
            let names =
                Vec::from_iter(candidates.iter().map(|it| format!("{}.{}", it.plural, it.group)));
            bail!("{kind_name} is ambiguous; use one of {}", names.join(", "))
        }
    }
}
