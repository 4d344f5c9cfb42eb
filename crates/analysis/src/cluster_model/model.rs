//! The state of the model, and the order in which it is compiled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_api::{ClassDefaults, PlimsollConfigurationSpec, PolicyUsage, WorkloadKindRule};
use plimsoll_manifest::Manifest;
use plimsoll_policy::autoscaler::NodeSize;
use plimsoll_policy::forecast::{Classes, Node};
use plimsoll_policy::overcommit::ClassSet;
use plimsoll_policy::{ClusterSettings, Labels};

use super::namespace_model::NamespaceModel;
use super::object_set::ObjectSet;
use super::{Diagnostics, KindDefinitions, Limit, kinds};

#[derive(Default)]
pub struct ClusterModel {
    pub(crate) objects: ObjectSet,
    /// The namespaces that the input defines or has objects in.
    pub(crate) namespaces: BTreeMap<String, NamespaceModel>,
    pub(crate) limits: Vec<Limit>,
    /// The usage of the pools and Tenants that the input affects, before and after the apply.
    pub(crate) allocation_changes: Vec<(PolicyUsage, PolicyUsage)>,
    pub(crate) diagnostics: Diagnostics,
    /// Overrides the number of nodes that a DaemonSet runs on.
    pub node_count: Option<u64>,
    /// The namespace that the operator runs in, if known.
    pub operator_namespace: Option<String>,
    /// True if the cluster's operator enforces no Tenant.
    pub is_tenancy_disabled: bool,
    /// The first rule for a kind applies. Those of the configuration are appended.
    pub workload_kinds: Vec<WorkloadKindRule>,
    /// True if the cluster's operator did not respond, so that any status may be stale.
    pub(crate) is_operator_down: bool,
    pub(super) default_namespace: String,
    pub(super) terminating: BTreeSet<String>,
    /// With a cluster, the namespaces that a Tenant will label with the default Pod Security level.
    pub(super) namespaces_with_default_level: BTreeSet<String>,
    pub(super) classes: Classes,
    pub(super) nodes: Vec<Node>,
    pub(super) node_sizes: Arc<[NodeSize]>,
    pub(super) configuration: PlimsollConfigurationSpec,
    pub(crate) settings: ClusterSettings,
    pub(super) class_defaults: ClassDefaults,
    pub(super) overcommit_classes: ClassSet,
    /// The stored labels of every known namespace, and its labels after the apply.
    pub(super) labels: BTreeMap<String, (Option<Labels>, Labels)>,
    pub(super) is_live: bool,
}

impl ClusterModel {
    /// Manifests with no namespace are assigned to `namespace`.
    pub(crate) fn new(
        manifests: Vec<Manifest>,
        definitions: KindDefinitions,
        namespace: &str,
    ) -> Self {
        let mut diagnostics = Diagnostics::default();
        let objects = ObjectSet::new(manifests, definitions, namespace, &mut diagnostics);
        let names = objects.input().map(|entry| match entry.is_kind(kinds::NAMESPACE) {
            true => entry.manifest.name(),
            false => &entry.namespace,
        });
        // Collecting sorted keys fills the nodes of the map, while inserting leaves half of each empty.
        let names = BTreeSet::from_iter(names.filter(|name| !name.is_empty()));
        let namespaces =
            names.into_iter().map(|name| (name.into(), NamespaceModel::default())).collect();
        Self {
            objects,
            namespaces,
            diagnostics,
            default_namespace: namespace.into(),
            ..Self::default()
        }
    }

    /// Compiles the input with no cluster.
    pub fn compile_offline(&mut self) {
        self.compile_policies();
        self.add_assumed_release_secrets();
    }

    /// Validates the policies, and finds the limits of each namespace.
    pub(super) fn compile_policies(&mut self) {
        self.compile_settings();
        self.compile_namespaces();
        self.compile_tenants();
        self.validate_other_policies();
        self.plan_pools();
        self.compile_classes();
        self.compile_limits();
        self.index_volume_claims();
        self.compile_autoscalers();
        self.add_default_namespace_objects();
    }

    pub(crate) fn iter_namespace_quotas(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = (usize, &Limit)> {
        let indexes = self.namespaces.get(namespace).into_iter().flat_map(|it| &it.limits);
        indexes.map(|&index| (index, &self.limits[index]))
    }

    /// Whether a quota of `namespace` evaluates whole objects, as a custom quota does.
    pub(crate) fn reads_objects_in(&self, namespace: &str) -> bool {
        self.iter_namespace_quotas(namespace)
            .any(|(_, limit)| limit.quota.cost_function.reads_objects())
    }
}
