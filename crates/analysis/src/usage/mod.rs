//! Reports the utilization of quotas, pools and Tenants, and their largest consumers.

mod collect;
mod orphans;
mod report;

use anyhow::{Context, Result};
use plimsoll_api::GROUP;
use plimsoll_policy::split_group_resource;

use crate::cluster_model::KindDefinitions;
use crate::session::Session;

pub use report::{ConsumerUsage, Limit, ObjectReference, OrphanedNamespace, Policy, Report};

const KINDS: [&str; 6] = [
    "Tenant",
    "GlobalResourceQuota",
    "GlobalCustomQuota",
    "CustomQuota",
    "ResourcePool",
    "ResourceQuota",
];

/// Selects the policies of a report.
pub struct Query<'a> {
    /// If false, the report is for the session's namespace.
    pub is_cluster_wide: bool,
    /// A kind, a plural or a short name.
    pub kind: Option<&'a str>,
    /// The name of a policy. Without `kind`, it may instead name a kind.
    pub name: Option<&'a str>,
    pub selector: Option<&'a str>,
}

/// Returns the item of `KINDS` that `name` is the kind, the plural or a short name of.
async fn resolve_kind(session: &Session, name: &str) -> Result<Option<&'static str>> {
    let (mut definitions, (name, _)) = (KindDefinitions::default(), split_group_resource(name));
    definitions.discover_groups(session, ["", GROUP]).await?;
    let mut matches = definitions.iter().filter(|it| it.has_name(name));
    Ok(matches.find_map(|definition| KINDS.into_iter().find(|kind| *kind == definition.kind)))
}

impl Query<'_> {
    /// Moves `name` to `kind` if it turns out to name a kind.
    pub async fn read_report(&mut self, session: &Session) -> Result<Report> {
        let mut report = match self.is_cluster_wide {
            true => collect::collect_cluster_usage(session, self.selector).await?,
            false => collect::collect_namespace_usage(session).await?,
        };
        let kind = match (self.kind, self.name) {
            (Some(name), _) => {
                Some(resolve_kind(session, name).await?.with_context(|| {
                    format!("{name} is not one of the kinds {}", KINDS.join(", "))
                })?)
            }
            // A single word is a kind only if no policy has that name.
            (None, Some(name)) if !report.policies.iter().any(|it| it.matches_name(None, name)) => {
                let kind = resolve_kind(session, name).await?;
                kind.inspect(|_| (self.kind, self.name) = (Some(name), None))
            }
            (None, _) => None,
        };
        report.policies.retain(|policy| match self.name {
            Some(name) => policy.matches_name(kind, name),
            None => kind.is_none_or(|kind| kind == policy.kind),
        });
        report.orphaned_namespaces.retain(|orphan| {
            self.name.is_none_or(|name| name == orphan.tenant)
                && kind.is_none_or(|kind| kind == "Tenant")
        });
        Ok(report)
    }
}
