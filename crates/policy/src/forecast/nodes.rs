//! The nodes for which a DaemonSet creates a pod.

use compact_str::CompactString;
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, Toleration};
use serde::Deserialize;

use super::{Diagnostic, Reason, Workload, decode_at_path};
use crate::objects::cost::Nullable;
use crate::objects::{PackedLabels, PartialObject, WorkloadKind};
use crate::tenant::Tenant;
use crate::{FieldError, Labels};

/// Every pod of a DaemonSet tolerates these, each with one effect.
const DEFAULT_TOLERATIONS: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    ("node.kubernetes.io/unschedulable", "NoSchedule"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    taints: Nullable<Vec<Taint>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Taint {
    key: CompactString,
    value: Nullable<CompactString>,
    effect: CompactString,
}

#[derive(Debug, PartialEq)]
pub struct Node {
    name: CompactString,
    labels: PackedLabels,
    taints: Vec<Taint>,
}

impl Node {
    pub fn from_object(node: &PartialObject<NodeSpec>) -> Self {
        let restricts_scheduling = |taint: &&Taint| {
            taint.effect != "PreferNoSchedule"
                && !DEFAULT_TOLERATIONS.contains(&(&taint.key, &taint.effect))
        };
        let taints = node.spec.taints.iter().filter(restricts_scheduling).cloned().collect();
        Self { name: node.metadata.name.clone(), labels: node.metadata.labels.clone(), taints }
    }

    fn has_labels(&self, selector: &Labels) -> bool {
        selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }
}

/// The nodes for which a DaemonSet's controller creates a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeCount {
    pub total: u64,
    /// The nodes that the Tenant's node selector excludes, whose pods stay Pending.
    pub excluded: u64,
}

impl Workload<'_> {
    /// Counts the `nodes` for which a DaemonSet creates a pod. Its controller ignores the node
    /// selector of `tenant`, which admission adds only to the pods.
    pub fn count_nodes<'n>(
        &self,
        nodes: impl Iterator<Item = &'n Node>,
        tenant: Option<&Tenant>,
    ) -> Result<NodeCount, FieldError> {
        let spec = &self.first_pod_set.template["spec"];
        let placement: Nullable<Placement> = decode_at_path(spec, "spec.template.spec")?;
        let mut count = NodeCount::default();
        for node in nodes.filter(|node| placement.allows(node)) {
            count.total += 1;
            count.excluded +=
                u64::from(tenant.is_some_and(|it| !node.has_labels(it.node_selector())));
        }
        Ok(count)
    }

    /// A warning for a DaemonSet whose pods cannot be scheduled because of the node selector of
    /// `tenant`. `nodes` is None if the nodes are unknown.
    pub fn check_node_selector(
        &self,
        tenant: &Tenant,
        nodes: Option<NodeCount>,
    ) -> Option<Diagnostic> {
        let template_selector = &self.first_pod_set.template["spec"]["nodeSelector"];
        let missing =
            tenant.node_selector().iter().filter(|(key, _)| template_selector[key].is_null());
        let missing: Labels = missing.collect();
        if self.kind != Some(WorkloadKind::DaemonSet) || missing.is_empty() {
            return None;
        }
        let pods = match nodes {
            Some(NodeCount { excluded: 0, .. }) => return None,
            Some(NodeCount { total, excluded }) => format!("{excluded} of its {total} pods"),
            None => "its pods for all other nodes".into(),
        };
        let terms = Vec::from_iter(missing.iter().map(|(key, value)| format!("{key}={value}")));
        let message = format!(
            "{self} lacks the node selector {} of Tenant {}, so {pods} will stay Pending and use \
             quota; add it to spec.template.spec.nodeSelector",
            terms.join(","),
            tenant.name
        );
        Some(Diagnostic::new(Reason::NodeSelector, message).with_policy("Tenant", &tenant.name))
    }
}

/// The fields of a pod's spec that select nodes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    node_name: Nullable<CompactString>,
    node_selector: Nullable<Labels>,
    affinity: Nullable<Affinity>,
    tolerations: Nullable<Vec<Toleration>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Nullable<NodeAffinity>,
}

#[derive(Default, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
}

impl Placement {
    fn allows(&self, node: &Node) -> bool {
        let is_tolerated = |taint| self.tolerations.iter().any(|it| tolerates_taint(it, taint));
        (self.node_name.is_empty() || *self.node_name == node.name)
            && node.has_labels(&self.node_selector)
            && self
                .affinity
                .node_affinity
                .required
                .as_ref()
                .is_none_or(|it| matches_node_selector(it, node))
            && node.taints.iter().all(is_tolerated)
    }
}

fn matches_node_selector(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        let labels =
            term.match_expressions.iter().flatten().map(|it| (it, node.labels.get(&it.key)));
        let fields = term.match_fields.iter().flatten().map(|it| (it, Some(node.name.as_str())));
        let mut requirements = labels.chain(fields).peekable();
        requirements.peek().is_some()
            && requirements.all(|(requirement, value)| meets_requirement(requirement, value))
    })
}

fn meets_requirement(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let parse_numbers =
        || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match requirement.operator.as_str() {
        operator @ ("In" | "NotIn") => {
            values.iter().any(|it| Some(it.as_str()) == value) == (operator == "In")
        }
        operator @ ("Exists" | "DoesNotExist") => value.is_some() == (operator == "Exists"),
        "Gt" => parse_numbers().is_some_and(|(actual, bound)| actual > bound),
        "Lt" => parse_numbers().is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}

fn tolerates_taint(toleration: &Toleration, taint: &Taint) -> bool {
    let Toleration { key, effect, operator, value, .. } = toleration;
    let [key, effect, operator, value] =
        [key, effect, operator, value].map(|text| text.as_deref().unwrap_or_default());
    (key.is_empty() || key == taint.key)
        && (effect.is_empty() || effect == taint.effect)
        && (operator == "Exists" || value == *taint.value)
}
