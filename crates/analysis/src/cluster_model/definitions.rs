//! The plural, scope and versions of kinds, from the input's CRDs and a cluster's discovery.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use plimsoll_api::GROUP;
use plimsoll_manifest::Manifest;
use plimsoll_policy::forecast::{ScaleDefinition, is_built_in_group};
use plimsoll_policy::objects::Target;
use plimsoll_policy::{pluralize_kind, split_group_resource};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::client::discovery::DiscoveredResource;
use serde_json::Value;

use super::kinds;
use crate::session::{Session, ignore_forbidden};

/// The names that the commands accept in addition to the short names of Plimsoll's CRDs.
const KIND_ALIASES: [(&str, &str); 2] = [("claim", "ResourcePoolClaim"), ("pool", "ResourcePool")];

#[derive(Clone, Default)]
pub(crate) struct KindDefinition {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub is_namespaced: bool,
    /// The served versions, the preferred one first.
    pub versions: Vec<String>,
    has_scale: bool,
    /// By version.
    scales: BTreeMap<String, ScaleDefinition>,
    /// Whether the kind's CRD is in the input.
    is_input: bool,
}

impl KindDefinition {
    fn get_preferred_version(&self) -> &str {
        self.versions.first().map_or("v1", String::as_str)
    }

    pub(crate) fn get_api_version(&self) -> String {
        let version = self.get_preferred_version();
        if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) }
    }

    /// Returns `None` if `namespace` has no object with this `name`.
    pub(crate) async fn get_object(
        &self,
        session: &Session,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let endpoint =
            ResourceEndpoint::new(&self.group, self.get_preferred_version(), &self.plural);
        let namespace = if self.is_namespaced { namespace } else { "" };
        session.get(&endpoint.in_optional_namespace(namespace), name).await
    }

    /// Whether `name` is the kind, the plural or a short name, in any case.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        let aliases =
            KIND_ALIASES.iter().filter(|(_, kind)| self.group == GROUP && self.kind == *kind);
        let names = [&self.kind, &self.plural].into_iter().chain(&self.short_names);
        names
            .map(String::as_str)
            .chain(aliases.map(|(alias, _)| *alias))
            .any(|it| it.eq_ignore_ascii_case(name))
    }

    fn from_discovery(
        group: &str,
        DiscoveredResource { version, resource, has_scale }: DiscoveredResource,
    ) -> Self {
        Self {
            group: group.into(),
            kind: resource.kind,
            plural: resource.name,
            short_names: resource.short_names.unwrap_or_default(),
            is_namespaced: resource.namespaced,
            versions: vec![version],
            has_scale,
            ..Self::default()
        }
    }

    fn from_crd(crd: &Value) -> Self {
        let spec = &crd["spec"];
        let to_text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions = spec["versions"].as_array().into_iter().flatten();
        let versions: Vec<_> = versions.filter(|it| it["served"] != false).collect();
        let read_scale =
            |it: &&Value| Some((to_text(&it["name"]), ScaleDefinition::from_crd_version(it)?));
        Self {
            group: to_text(&spec["group"]),
            kind: to_text(&spec["names"]["kind"]),
            plural: to_text(&spec["names"]["plural"]),
            is_namespaced: spec["scope"] != "Cluster",
            scales: versions.iter().filter_map(read_scale).collect(),
            versions: versions.iter().map(|it| to_text(&it["name"])).collect(),
            is_input: true,
            ..Self::default()
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct KindDefinitions {
    /// By group, and then by kind.
    groups: BTreeMap<String, BTreeMap<String, KindDefinition>>,
    /// The groups of which every served kind is known.
    discovered_groups: BTreeSet<String>,
}

impl KindDefinitions {
    pub(crate) fn new(manifests: &[Manifest]) -> Self {
        let mut definitions = Self::default();
        for crd in manifests.iter().filter(|it| it.kind() == "CustomResourceDefinition") {
            let definition = KindDefinition::from_crd(&crd.object.decode(&[]));
            let kinds = definitions.groups.entry(definition.group.clone()).or_default();
            kinds.insert(definition.kind.clone(), definition);
        }
        definitions
    }

    pub(crate) fn get(&self, group: &str, kind: &str) -> Option<&KindDefinition> {
        self.groups.get(group)?.get(kind)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &KindDefinition> {
        self.groups.values().flat_map(BTreeMap::values)
    }

    /// `group_resource` is as in a `count/` key, such as `deployments.apps`.
    pub(super) fn find_by_group_resource(&self, group_resource: &str) -> Option<&KindDefinition> {
        let (plural, group) = split_group_resource(group_resource);
        self.groups.get(group)?.values().find(|it| it.plural == plural)
    }

    pub(super) fn get_scale(&self, manifest: &Manifest) -> Option<&ScaleDefinition> {
        self.get(manifest.group(), manifest.kind())?.scales.get(get_version(manifest))
    }

    /// Whether discovery has shown that the cluster lacks the kind or version of `manifest`.
    pub(super) fn is_unserved(&self, manifest: &Manifest) -> bool {
        let definition = self.get(manifest.group(), manifest.kind());
        self.discovered_groups.contains(manifest.group())
            && definition.is_none_or(|it| !it.versions.iter().any(|it| it == get_version(manifest)))
    }

    /// An unknown kind is assumed to be namespaced, unless its name starts with `Cluster`.
    pub(super) fn is_namespaced(&self, manifest: &Manifest) -> bool {
        let (group, kind) = (manifest.group(), manifest.kind());
        match self.get(group, kind) {
            Some(definition) => definition.is_namespaced,
            None if kinds::is_cluster_scoped(group, kind) => false,
            None => {
                manifest.namespace().is_some() || !kind.starts_with("Cluster") || kind == "Cluster"
            }
        }
    }

    pub(super) fn get_plural(&self, group: &str, kind: &str) -> Option<String> {
        Some(self.get(group, kind)?.plural.clone())
    }

    /// Returns the resource and group as in a `count/` key, such as `deployments.apps`.
    pub(super) fn get_group_resource(&self, manifest: &Manifest) -> String {
        let (group, kind) = (manifest.group(), manifest.kind());
        let plural = self.get_plural(group, kind).unwrap_or_else(|| pluralize_kind(kind));
        if group.is_empty() { plural } else { format!("{plural}.{group}") }
    }

    /// Adds the kinds of every version of `groups`. A CRD in the input takes precedence.
    pub(crate) async fn discover_groups(
        &mut self,
        session: &Session,
        groups: impl IntoIterator<Item = &str>,
    ) -> Result<()> {
        let missing = groups.into_iter().filter(|it| !self.discovered_groups.contains(*it));
        let discover =
            async |group: &str| Ok((group.to_owned(), session.list_group_resources(group).await?));
        for (group, resources) in session
            .map_concurrently("Finding kinds", BTreeSet::from_iter(missing), discover)
            .await?
        {
            let kinds = self.groups.entry(group.clone()).or_default();
            for definition in
                resources.into_iter().map(|it| KindDefinition::from_discovery(&group, it))
            {
                match kinds.get_mut(&definition.kind) {
                    Some(existing) if existing.is_input => {}
                    Some(existing) => {
                        existing.versions.extend(definition.versions);
                        existing.has_scale |= definition.has_scale;
                    }
                    None => drop(kinds.insert(definition.kind.clone(), definition)),
                }
            }
            self.discovered_groups.insert(group);
        }
        Ok(())
    }

    /// Discovers these pairs of group and kind, with the `scale` paths of the CRDs that the user
    /// may read.
    pub(crate) async fn discover_kinds(
        &mut self,
        session: &Session,
        kinds: impl IntoIterator<Item = (&str, &str)>,
    ) -> Result<()> {
        let kinds = BTreeSet::from_iter(kinds);
        self.discover_groups(session, kinds.iter().map(|(group, _)| *group)).await?;
        let scalable = kinds.iter().filter_map(|(group, kind)| self.get(group, kind));
        let scalable = scalable
            .filter(|it| it.has_scale && it.scales.is_empty() && !is_built_in_group(&it.group));
        let get_crd = async |definition: &KindDefinition| {
            let name = format!("{}.{}", definition.plural, definition.group);
            let endpoint = ResourceEndpoint::for_type::<CustomResourceDefinition>();
            let crd = ignore_forbidden(session.get::<Value>(&endpoint, &name).await)?;
            Ok(crd.as_ref().map(KindDefinition::from_crd))
        };
        for crd in
            session.map_concurrently("Reading CRDs", scalable, get_crd).await?.into_iter().flatten()
        {
            if let Some(existing) =
                self.groups.get_mut(&crd.group).and_then(|it| it.get_mut(&crd.kind))
            {
                existing.scales = crd.scales;
            }
        }
        Ok(())
    }

    /// The definition of the kind of `target`, or None if the cluster does not serve it.
    pub(crate) async fn resolve_target(
        &mut self,
        session: &Session,
        target: &Target,
    ) -> Result<Option<KindDefinition>> {
        let group = get_group(target);
        self.discover_kinds(session, [(group, target.kind.as_str())]).await?;
        Ok(self.get(group, &target.kind).cloned())
    }
}

/// A reference to a built-in workload may omit its `apiVersion`.
pub(super) fn get_group(target: &Target) -> &str {
    let built_in = || target.workload_kind().map(|kind| kind.group_kind_plural().0);
    target.group.as_deref().or_else(built_in).unwrap_or_default()
}

fn get_version(manifest: &Manifest) -> &str {
    manifest.api_version().rsplit('/').next().unwrap_or_default()
}
