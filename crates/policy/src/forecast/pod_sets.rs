//! Finds the pods that an object of a custom kind describes.

use std::borrow::Cow;

use plimsoll_api::{PodSetRule, WorkloadKindRule};
use serde_json::{Value, json};

use super::field_path::{FieldMatch, select_all, select_field};
use super::may_create_pods;
use super::template_scan::{FoundTemplate, MAX_POD_SETS, TemplateScan, is_pod_template};
use crate::common::text::truncate_text;
use crate::objects::Target;

/// Fields that multiply the `replicas` beside them in widely used kinds.
const MULTIPLIER_FIELDS: [&str; 3] = ["numOfHosts", "shards", "size"];
/// Fields of a spec that suggest pods even where no pod template is found.
const WORKLOAD_FIELDS: [&str; 6] =
    ["image", "imageName", "instances", "podTemplate", "replicas", "template"];

/// A group of identical pods.
pub struct PodSet<'a> {
    pub template: Cow<'a, Value>,
    /// The path of `template` in its object, or None if it was derived or is in another object.
    pub path: Option<Cow<'a, str>>,
    /// None if the manifest leaves the count to an autoscaler or a default.
    pub(super) replicas: Option<u32>,
    /// False if only the resources of the pods are known.
    pub(super) has_full_template: bool,
    pub(super) claim_templates: &'a [Value],
}

/// The `scale` subresource of one version of a CRD.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaleDefinition {
    pub replicas_path: String,
    default_replicas: Option<u32>,
}

/// What is known about an object apart from its own fields.
#[derive(Clone, Copy, Default)]
pub struct KindContext<'a> {
    /// The first rule for a kind applies.
    pub rules: &'a [WorkloadKindRule],
    pub scale: Option<&'a ScaleDefinition>,
    /// Whether a HorizontalPodAutoscaler targets the object.
    pub is_autoscaled: bool,
    /// The object that [`get_template_reference`] names, if it exists.
    pub referenced: Option<&'a Value>,
}

#[derive(Default)]
pub struct PodSets<'a> {
    pub counted: Vec<PodSet<'a>>,
    /// Why the object may create other pods than `counted`.
    pub uncounted_reason: Option<String>,
    /// Whether the object has any field that suggests pods.
    pub has_pod_fields: bool,
    /// Whether the object has a pod template whose count a [`ScaleDefinition`] could give.
    pub needs_scale_path: bool,
}

impl ScaleDefinition {
    /// `version` is an item of a CRD's `spec.versions`.
    pub fn from_crd_version(version: &Value) -> Option<Self> {
        let path = version["subresources"]["scale"]["specReplicasPath"].as_str()?;
        let root = &version["schema"]["openAPIV3Schema"];
        let schema = path.split('.').skip(1).fold(root, |parent, name| &parent["properties"][name]);
        Some(Self { replicas_path: path.into(), default_replicas: read_count(&schema["default"]) })
    }
}

impl<'a> PodSet<'a> {
    /// `parent` is the map that contains `template`.
    pub(super) fn new(
        template: &'a Value,
        path: Option<Cow<'a, str>>,
        parent: &'a Value,
        replicas: Option<u32>,
    ) -> Self {
        let claim_templates = parent["volumeClaimTemplates"].as_array().map_or(&[][..], |it| it);
        let template = Cow::Borrowed(template);
        Self { template, path, replicas, has_full_template: true, claim_templates }
    }
}

pub(super) fn is_argo_rollout(object: &Value) -> bool {
    object["kind"] == "Rollout" && get_group(object) == "argoproj.io"
}

/// The object whose pod template an Argo Rollout uses.
pub fn get_template_reference(object: &Value) -> Option<Target> {
    let reference = is_argo_rollout(object).then(|| &object["spec"]["workloadRef"])?;
    let [api_version, kind] = ["apiVersion", "kind"].map(|it| reference[it].as_str());
    Some(Target::new(api_version.unwrap_or_default(), kind?, reference["name"].as_str()?))
}

fn get_group(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group)
}

fn read_count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

impl<'a> PodSets<'a> {
    /// `object` is of any kind but a built-in workload.
    pub fn find(object: &'a Value, context: &KindContext<'a>) -> Self {
        let (group, kind) = (get_group(object), object["kind"].as_str().unwrap_or_default());
        let mut pod_sets = Self::default();
        if let Some(rule) = context.rules.iter().find(|it| it.group == group && it.kind == kind) {
            pod_sets.has_pod_fields = !rule.pod_sets.is_empty();
            rule.pod_sets.iter().for_each(|pod_set| pod_sets.add_declared(object, pod_set));
        } else if let Some(target) = get_template_reference(object) {
            pod_sets.add_referenced(object, &target, context.referenced);
        } else if may_create_pods(group, kind) {
            pod_sets.add_inferred(object, context);
        } else if group == plimsoll_api::GROUP
            && !TemplateScan::from_object(object).templates.is_empty()
        {
            pod_sets.has_pod_fields = true;
            pod_sets.add_uncounted("what a replication creates is not evaluated".into());
        }
        if pod_sets.counted.len() > MAX_POD_SETS {
            pod_sets.counted.truncate(MAX_POD_SETS);
            pod_sets.add_uncounted(format!("it has more than {MAX_POD_SETS} pod templates"));
        }
        pod_sets
    }

    fn add_uncounted(&mut self, reason: String) {
        self.uncounted_reason.get_or_insert_with(|| truncate_text(&reason, 400));
    }

    fn add_declared(&mut self, object: &'a Value, rule: &PodSetRule) {
        let Some(path) = rule.template_path.as_ref().or(rule.resources_path.as_ref()) else {
            return;
        };
        let counts = rule.replicas_path.as_ref().map(|path| select_all(object, path));
        let matches = select_all(object, path);
        if matches.is_empty() {
            self.add_uncounted(format!("nothing is at its declared path {path}"));
        }
        for (index, FieldMatch { value, parent, path }) in matches.into_iter().enumerate() {
            let replicas = match counts.as_deref() {
                None => Some(1),
                Some([only]) => read_count(only.value),
                Some(counts) => counts.get(index).and_then(|it| read_count(it.value)),
            };
            if let Some(path) = rule.replicas_path.as_ref().filter(|_| replicas.is_none()) {
                self.add_uncounted(format!("{path} is not a count, so one pod is assumed"));
            }
            if rule.template_path.is_some() && is_pod_template(value) {
                self.counted.push(PodSet::new(value, Some(path.into()), parent, replicas));
            } else if rule.template_path.is_some() {
                self.add_uncounted(format!("{path} is not a pod template"));
            } else {
                if value["requests"].is_null() && value["limits"].is_null() {
                    self.add_uncounted(format!("{path} has no requests or limits"));
                }
                let resources = json!({"requests": value["requests"], "limits": value["limits"]});
                let container = json!({"name": path, "resources": resources});
                self.counted.push(PodSet {
                    template: Cow::Owned(json!({"spec": {"containers": [container]}})),
                    has_full_template: false,
                    ..PodSet::new(value, None, &Value::Null, replicas)
                });
            }
        }
    }

    fn add_referenced(
        &mut self,
        object: &'a Value,
        target: &Target,
        referenced: Option<&'a Value>,
    ) {
        self.has_pod_fields = true;
        // A PodTemplate has no spec.
        let templates = referenced.map(|it| [&it["spec"]["template"], &it["template"]]);
        match templates.into_iter().flatten().find(|it| is_pod_template(it)) {
            Some(template) => {
                let replicas = read_count(&object["spec"]["replicas"]);
                self.counted.push(PodSet::new(template, None, &Value::Null, replicas));
            }
            None => self.add_uncounted(format!("its workloadRef, {target}, was not found")),
        }
    }

    fn add_inferred(&mut self, object: &'a Value, context: &KindContext<'_>) {
        let (TemplateScan { templates, other_resources }, spec) =
            (TemplateScan::from_object(object), &object["spec"]);
        self.has_pod_fields = !templates.is_empty()
            || other_resources.is_some()
            || context.scale.is_some()
            || WORKLOAD_FIELDS.iter().any(|name| !spec[name].is_null());
        if templates.is_empty() {
            return self.add_uncounted("it has no pod template".into());
        }
        let scale = context.scale.filter(|_| templates.len() == 1);
        for FoundTemplate { template: FieldMatch { value, parent, path }, is_multiplied } in
            templates
        {
            let is_top_level = std::ptr::eq(parent, spec);
            let replicas = if let Some(ScaleDefinition { replicas_path, default_replicas }) = scale
            {
                let (parent_path, _) = replicas_path.rsplit_once('.').unwrap_or_default();
                if !is_top_level && !std::ptr::eq(select_field(object, parent_path), parent) {
                    self.add_uncounted(format!("{replicas_path} is assumed to apply to {path}"));
                }
                let replicas_value = select_field(object, replicas_path);
                let replicas = read_count(replicas_value).or(*default_replicas);
                (replicas_value.is_null() || read_count(replicas_value).is_some())
                    .then_some(replicas)
            } else if parent["replicas"].is_null() {
                (is_top_level && (context.is_autoscaled || is_argo_rollout(object))).then_some(None)
            } else {
                read_count(&parent["replicas"]).filter(|_| !is_multiplied).map(Some)
            };
            self.needs_scale_path |= replicas.flatten().is_none() && !is_argo_rollout(object);
            let Some(replicas) = replicas else {
                self.add_uncounted(format!("the number of pods of {path} is unknown"));
                continue;
            };
            let is_multiplier = |name: &&&str| {
                parent[**name].as_u64().is_some_and(|it| it > 1)
                    && scale.is_none_or(|it| !it.replicas_path.ends_with(**name))
            };
            if let Some(name) = MULTIPLIER_FIELDS.iter().find(is_multiplier) {
                self.add_uncounted(format!("{name} may multiply the pods of {path}"));
            }
            // The kind's operator merges such a partial template into one of its own.
            let mut containers = value["spec"]["containers"].as_array().into_iter().flatten();
            if !is_top_level && containers.any(|it| it["image"].is_null()) {
                self.add_uncounted(format!("{path} is only a part of a pod template"));
            }
            self.counted.push(PodSet::new(value, Some(path.into()), parent, replicas));
        }
        if let Some(path) = other_resources {
            self.add_uncounted(format!("{path} is outside every pod template"));
        }
    }
}
