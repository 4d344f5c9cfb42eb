//! A workload of a built-in or a custom kind, as its manifest describes it.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::strategy::Strategy;
use super::{PodSet, decode_at_path};
use crate::FieldError;
use crate::objects::Target;
use crate::objects::WorkloadKind::{self, CronJob, DaemonSet, ReplicationController, StatefulSet};
use crate::objects::cost::Nullable;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) replicas: Option<u32>,
    pub(super) parallelism: Option<u32>,
    pub(super) completions: Option<u32>,
    pub(super) suspend: Nullable<bool>,
    pub(super) paused: Nullable<bool>,
    #[serde(alias = "updateStrategy")]
    pub(super) strategy: Nullable<Strategy>,
    pub(super) ordinals: Nullable<Ordinals>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Ordinals {
    pub(super) start: Nullable<u32>,
}

pub struct Workload<'a> {
    /// None for a custom kind.
    pub kind: Option<WorkloadKind>,
    pub name: &'a str,
    pub(super) object: &'a Value,
    /// For a CronJob, the spec of its Jobs.
    pub(super) spec: Spec,
    pub(super) first_pod_set: PodSet<'a>,
    /// Empty except for a custom kind.
    pub(super) other_pod_sets: Vec<PodSet<'a>>,
}

impl<'a> Workload<'a> {
    pub fn from_json(kind: WorkloadKind, object: &'a Value) -> Result<Self, FieldError> {
        let (spec, spec_path, path) = match kind {
            CronJob => (
                &object["spec"]["jobTemplate"]["spec"],
                "spec.jobTemplate.spec",
                "spec.jobTemplate.spec.template",
            ),
            _ => (&object["spec"], "spec", "spec.template"),
        };
        if spec.is_null() {
            return Err(FieldError::new(
                spec_path,
                "this field is required, and must contain the pod template",
            ));
        }
        let parent = if kind == StatefulSet { spec } else { &Value::Null };
        let fields: Spec = decode_at_path(spec, spec_path)?;
        let pod_set = PodSet::new(&spec["template"], Some(path.into()), parent, fields.replicas);
        Ok(Self { kind: Some(kind), spec: fields, ..Self::new(object, pod_set) })
    }

    /// For an `object` of a custom kind. None if it has no `pod_sets`.
    pub fn from_pod_sets(object: &'a Value, pod_sets: Vec<PodSet<'a>>) -> Option<Self> {
        let mut pod_sets = pod_sets.into_iter();
        let workload = Self::new(object, pod_sets.next()?);
        Some(Self { other_pod_sets: pod_sets.collect(), ..workload })
    }

    fn new(object: &'a Value, first_pod_set: PodSet<'a>) -> Self {
        let metadata = &object["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
        let (name, spec) = (name.unwrap_or_default(), Spec::default());
        Self { kind: None, name, object, spec, first_pod_set, other_pod_sets: Vec::new() }
    }

    pub fn list_pod_sets(&self) -> impl Iterator<Item = &PodSet<'a>> {
        [&self.first_pod_set].into_iter().chain(&self.other_pod_sets)
    }

    pub fn target(&self) -> Target {
        let get_text = |name: &str| self.object[name].as_str().unwrap_or_default();
        match self.kind {
            Some(kind) => kind.to_target(self.name),
            None => Target::new(get_text("apiVersion"), get_text("kind"), self.name),
        }
    }

    pub fn replicas(&self) -> Option<u64> {
        self.first_pod_set.replicas.map(Into::into)
    }

    /// Whether a single replica count determines the number of pods.
    pub fn is_scalable(&self) -> bool {
        self.kind.map_or(self.other_pod_sets.is_empty(), WorkloadKind::has_replicas)
    }

    /// Whether applying this workload replaces the pods of `stored`. `differs` compares a new pod
    /// template with a stored one.
    pub fn replaces_pods(
        &self,
        stored: &Workload<'_>,
        differs: impl Fn(&Value, &Value) -> bool,
    ) -> bool {
        // Stored pods cannot be assigned to pod sets, so any change counts as replacing all of
        // them.
        self.other_pod_sets.len() != stored.other_pod_sets.len()
            || self.list_pod_sets().zip(stored.list_pod_sets()).any(|(new, old)| {
                differs(&new.template, &old.template)
                    || (!self.other_pod_sets.is_empty() && new.replicas != old.replicas)
            })
    }

    pub fn is_suspended(&self) -> bool {
        self.object["spec"]["suspend"] == true || *self.spec.suspend
    }

    /// A label selector that matches all of the workload's pods, and few others.
    pub fn build_pod_selector(&self) -> String {
        let selector = &self.object["spec"]["selector"];
        let labels = if self.kind == Some(ReplicationController) {
            selector
        } else {
            &selector["matchLabels"]
        };
        let terms = labels.as_object().into_iter().flatten();
        let terms = terms.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
        match self.kind {
            Some(CronJob) => "job-name".into(),
            _ => terms.collect::<Vec<_>>().join(","),
        }
    }

    /// Whether volume claims are created for the workload's pods.
    pub fn creates_claims(&self) -> bool {
        self.count_claims_per_pod() > 0
    }

    fn count_claims_per_pod(&self) -> usize {
        let count_claims = |pod_set: &PodSet<'_>| {
            let volumes = pod_set.template["spec"]["volumes"].as_array().into_iter().flatten();
            pod_set.claim_templates.len() + volumes.filter(|it| it["ephemeral"].is_object()).count()
        };
        self.list_pod_sets().map(count_claims).sum()
    }

    /// Whether a forecast could occupy a thread for too long. The cost of each claim is computed
    /// many times, and each placement rule is tested on every node.
    pub fn is_too_large(&self) -> bool {
        const MAX_CLAIMS: usize = 64;
        const MAX_PLACEMENT_VALUES: usize = 2_000;
        let spec = &self.first_pod_set.template["spec"];
        let placement =
            [&spec["nodeSelector"], &spec["affinity"]["nodeAffinity"], &spec["tolerations"]];
        self.count_claims_per_pod() > MAX_CLAIMS
            || (self.kind == Some(DaemonSet)
                && placement.into_iter().map(count_json_values).sum::<usize>()
                    > MAX_PLACEMENT_VALUES)
    }
}

fn count_json_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count_json_values).sum(),
        Value::Object(fields) => fields.values().map(count_json_values).sum(),
        _ => 0,
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target().fmt(f)
    }
}
