//! The defaults and checks that a new object in one namespace goes through before the quotas.

use std::borrow::Cow;
use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_api::ClassDefaults;
use plimsoll_quantity::Quantity;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::admission::AdmissionFindings;
use super::{
    AdmissionContext, CostedObject, Diagnostic, Reason, decode_at_path, join_field_path,
    limit_ranges,
};
use crate::objects::cost::{
    CostSource, Nullable, PODS, PodSpec, ResourceAmounts, Resources, VOLUME_CLAIMS,
};
use crate::objects::{ContainerRole, Pod, PodSize, Resource, cost};
use crate::overcommit::{ClassSet, PodContext, decide_pod_with_observer};
use crate::tenant::WorkloadKind;
use crate::{FieldError, Labels};

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub struct NamespaceContext<'a> {
    pub namespace: &'a str,
    pub labels: &'a Labels,
    /// None in a namespace that Plimsoll does not intercept.
    pub overcommit_classes: Option<&'a ClassSet>,
    pub class_defaults: Cow<'a, ClassDefaults>,
    pub overcommit_context: PodContext,
    pub admission: AdmissionContext<'a>,
    /// Whether a custom quota needs whole objects.
    pub keeps_objects: bool,
}

/// Further fields of a pod's spec that affect its cost.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodExtras {
    runtime_class_name: Nullable<CompactString>,
    volumes: Nullable<Vec<Volume>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Volume {
    name: Nullable<String>,
    ephemeral: Option<Value>,
}

/// A new pod and its ephemeral volume claims.
pub(super) struct NewPod {
    pub pod: CostedObject,
    /// Each with the name of its volume.
    pub claims: Vec<(String, CostedObject)>,
}

impl NamespaceContext<'_> {
    /// `template` is a pod or the template of one, and is at `path` in its object. `is_complete`
    /// is false if it has only the pod's resources.
    pub(super) fn admit_pod(
        &self,
        template: &Value,
        path: &str,
        is_complete: bool,
    ) -> Result<NewPod, FieldError> {
        let (template, findings) =
            self.admission.review_object(WorkloadKind::Pod, template, None, path)?;
        let template = &*template;
        let (mut pod, spec_path): (Pod, _) =
            (decode_at_path(template, path)?, join_field_path(path, "spec"));
        if pod.spec.containers.is_empty() {
            return Err(FieldError::new(
                join_field_path(&spec_path, "containers"),
                "a pod needs a container",
            ));
        }
        reject_negative_amounts(&template["spec"], &spec_path)?;
        let extras: PodExtras = decode_at_path(&template["spec"], &spec_path)?;

        let (spec, class_defaults) = (&mut *pod.spec, &*self.class_defaults);
        limit_ranges::apply_defaults(spec, &self.overcommit_context.limit_ranges);
        if spec.priority_class_name.is_empty() {
            *spec.priority_class_name = class_defaults.priority_class.as_str().into();
        }
        let runtime_class =
            Some(extras.runtime_class_name.as_str()).filter(|name| !name.is_empty());
        let overhead =
            class_defaults.overheads.get(runtime_class.unwrap_or(&class_defaults.runtime_class));
        spec.overhead
            .insert_missing(overhead.into_iter().flatten().map(|(name, it)| (name.as_str(), *it)));

        let (mut scaled, mut denial) = (None, None);
        if let Some(overcommit_classes) =
            self.overcommit_classes.filter(|overcommit_classes| !overcommit_classes.is_empty())
        {
            let selection =
                overcommit_classes.select_class(self.namespace, self.labels, &pod.metadata.labels);
            let record_size = |size: &PodSize| scaled = Some(size.clone());
            denial = decide_pod_with_observer(
                &selection,
                &pod,
                None,
                &self.overcommit_context,
                record_size,
            )
            .denial;
        }
        let mut spec = std::mem::take(&mut *pod.spec);
        scaled.iter().for_each(|size| set_requests(&mut spec, size));
        let denial = denial.or_else(|| {
            limit_ranges::find_pod_denial(&spec, &self.overcommit_context.limit_ranges)
        });
        let denial =
            denial.or_else(|| is_complete.then(|| self.admission.find_pod_denial(template))?);
        let findings = merge_findings(denial, findings);

        let object =
            self.keeps_objects.then(|| Arc::new(self.build_pod_object(template, &spec).into()));
        let pod = cost::Pod::from(spec);
        let (group_resource, usage) = (PODS.into(), pod.compute_usage());
        let pod =
            CostedObject { group_resource, usage, object, findings, pod: Some(Arc::new(pod)) };

        let ephemeral = extras.volumes.iter().enumerate().filter_map(|(index, volume)| {
            let template = &volume.ephemeral.as_ref()?["volumeClaimTemplate"];
            let path = format!("{spec_path}.volumes[{index}].ephemeral.volumeClaimTemplate");
            Some(self.admit_claim(template, &path).map(|claim| ((*volume.name).clone(), claim)))
        });
        Ok(NewPod { pod, claims: ephemeral.collect::<Result<_, _>>()? })
    }

    /// `template` is a volume claim or the template of one.
    pub(super) fn admit_claim(
        &self,
        template: &Value,
        path: &str,
    ) -> Result<CostedObject, FieldError> {
        let mut claim = self.instantiate_template(template, "v1", "PersistentVolumeClaim");
        if let Some(spec) = claim["spec"].as_object_mut()
            && spec.get("storageClassName").is_none_or(Value::is_null)
            && !self.class_defaults.storage_class.is_empty()
        {
            spec.insert(
                "storageClassName".into(),
                self.class_defaults.storage_class.clone().into(),
            );
        }
        let (claim, findings) =
            self.admission.review_object(WorkloadKind::VolumeClaim, &claim, None, path)?;
        let item = CostedObject::from_json(VOLUME_CLAIMS, &claim, path, self.keeps_objects)?;
        let resources: Nullable<Resources> = decode_at_path(&claim["spec"]["resources"], path)?;
        let denial = limit_ranges::find_claim_denial(
            &resources.requests,
            &self.overcommit_context.limit_ranges,
        );
        Ok(CostedObject { findings: merge_findings(denial, findings), ..item })
    }

    /// For an `object` that is neither a pod nor a volume claim. `stored` is the one that it updates.
    pub(super) fn admit_object(
        &self,
        group_resource: &str,
        object: &Value,
        stored: Option<&Value>,
    ) -> Result<CostedObject, FieldError> {
        let item = CostedObject::from_json(group_resource, object, "", self.keeps_objects)?;
        let Some(kind) = find_tenant_kind(group_resource) else { return Ok(item) };
        let (_, findings) = self.admission.review_object(kind, object, stored, "")?;
        Ok(CostedObject { findings: merge_findings(None, findings), ..item })
    }

    /// Whether an object of `group_resource` can be denied even if no quota counts it.
    pub fn checks_resource(&self, group_resource: &str) -> bool {
        self.admission
            .tenant
            .zip(find_tenant_kind(group_resource))
            .is_some_and(|(tenant, kind)| tenant.validates(kind))
    }

    /// The object that a controller creates from `template`.
    pub(super) fn instantiate_template(
        &self,
        template: &Value,
        api_version: &str,
        kind: &str,
    ) -> Value {
        let mut metadata = template["metadata"].as_object().cloned().unwrap_or_default();
        metadata.insert("namespace".into(), self.namespace.into());
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": template["spec"]})
    }

    /// The pod as a validating webhook would see it, with the fields that [`Self::admit_pod`] sets.
    fn build_pod_object(&self, template: &Value, spec: &PodSpec) -> Value {
        let mut pod = self.instantiate_template(template, "v1", "Pod");
        pod["status"] = json!({"phase": "Pending"});
        let lists = CONTAINER_LISTS.into_iter().zip([&spec.init_containers, &spec.containers]);
        for (list, containers) in lists {
            let json = pod["spec"].get_mut(list).and_then(Value::as_array_mut);
            for (json, container) in json.into_iter().flatten().zip(containers.iter()) {
                write_resources(json, &container.resources);
            }
        }
        write_resources(&mut pod["spec"], &spec.resources);
        if let Some(json) = pod["spec"].as_object_mut() {
            write_amounts(json, "overhead", &spec.overhead);
            if !spec.priority_class_name.is_empty() {
                json.insert("priorityClassName".into(), spec.priority_class_name.as_str().into());
            }
        }
        pod
    }
}

fn find_tenant_kind(group_resource: &str) -> Option<WorkloadKind> {
    let (plural, group) = crate::split_group_resource(group_resource);
    WorkloadKind::ALL.into_iter().find(|it| it.group_and_plural() == (group, plural))
}

/// The API server's own `denial` precedes that of a Tenant.
fn merge_findings(
    denial: Option<String>,
    tenant_findings: AdmissionFindings,
) -> Option<Box<AdmissionFindings>> {
    let denial = denial.map(|it| Diagnostic::new(Reason::Denied, it)).or(tenant_findings.denial);
    (denial.is_some() || tenant_findings.warning.is_some())
        .then(|| Box::new(AdmissionFindings { denial, warning: tenant_findings.warning }))
}

fn write_resources(parent: &mut Value, resources: &Resources) {
    let mut json = parent["resources"].as_object().cloned().unwrap_or_default();
    write_amounts(&mut json, "requests", &resources.requests);
    write_amounts(&mut json, "limits", &resources.limits);
    if let Some(parent) = parent.as_object_mut().filter(|_| !json.is_empty()) {
        parent.insert("resources".into(), json.into());
    }
}

fn write_amounts(parent: &mut Map<String, Value>, key: &str, amounts: &ResourceAmounts) {
    let list: Map<_, _> = amounts.iter().map(|(name, it)| (name.into(), json!(it))).collect();
    if !list.is_empty() {
        parent.insert(key.into(), list.into());
    }
}

fn set_requests(spec: &mut PodSpec, size: &PodSize) {
    for part in size.containers_and_pod_level() {
        let resources = match part.role {
            ContainerRole::App => &mut spec.containers[part.index].resources,
            ContainerRole::Sidecar | ContainerRole::Init => {
                &mut spec.init_containers[part.index].resources
            }
            ContainerRole::Pod => &mut spec.resources,
        };
        for resource in Resource::ALL {
            if let Some(request) = part.sizes[resource].request {
                *resources.requests.entry_mut(resource.name()) = request;
            }
        }
    }
}

/// Cost functions treat a negative amount as zero, since the API server rejects it. So it is
/// reported here.
fn reject_negative_amounts(spec: &Value, path: &str) -> Result<(), FieldError> {
    for list in CONTAINER_LISTS {
        for (index, container) in spec[list].as_array().into_iter().flatten().enumerate() {
            for requirement_type in ["requests", "limits"] {
                let mut amounts =
                    container["resources"][requirement_type].as_object().into_iter().flatten();
                let is_negative =
                    |amount| Quantity::deserialize(amount).is_ok_and(|it| it.is_negative());
                if let Some((name, _)) = amounts.find(|(_, amount)| is_negative(*amount)) {
                    let parent = format!("{path}.{list}[{index}].resources.{requirement_type}");
                    return Err(FieldError::new(
                        join_field_path(&parent, name),
                        "an amount cannot be negative",
                    ));
                }
            }
        }
    }
    Ok(())
}
