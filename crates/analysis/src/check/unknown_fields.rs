//! Finds misspelled fields. Otherwise `request:` for `requests:` would pass as a pod with no cost.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    LimitRange, Namespace, PersistentVolumeClaim, Pod, PodTemplateSpec, ReplicationController,
    ResourceQuota, Service,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{GROUP, VERSION};
use plimsoll_manifest::Manifest;
use plimsoll_policy::forecast::{Diagnostic, Reason, is_built_in_group, join_field_path};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::cluster_model::{ClusterModel, Diagnostics, Entry, Severity};

static PLIMSOLL_CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(plimsoll_api::crds);

/// The field names that a value may have.
enum FieldSchema {
    Any,
    Object(BTreeMap<String, FieldSchema>),
    /// A list or a map, with the schema of its items.
    Collection(Box<FieldSchema>),
}

impl FieldSchema {
    fn from_schema(schema: &Value) -> Self {
        let item_schemas = [&schema["items"], &schema["additionalProperties"], &schema["allOf"][0]];
        match (schema["properties"].as_object(), item_schemas.iter().position(|it| it.is_object()))
        {
            _ if schema["x-kubernetes-preserve-unknown-fields"] == true => Self::Any,
            (Some(properties), _) => Self::Object(
                properties.iter().map(|(name, it)| (name.clone(), Self::from_schema(it))).collect(),
            ),
            (None, Some(2)) => Self::from_schema(item_schemas[2]),
            (None, Some(index)) => Self::Collection(Self::from_schema(item_schemas[index]).into()),
            (None, None) => Self::Any,
        }
    }

    fn from_type<Kind: JsonSchema>() -> Self {
        let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
        Self::from_schema(settings.into_generator().into_root_schema_for::<Kind>().as_value())
    }

    /// Returns `None` for a kind that has no schema here.
    fn for_kind(api_version: &str, kind: &str) -> Option<Self> {
        Some(match (api_version, kind) {
            ("apps/v1", "DaemonSet") => Self::from_type::<DaemonSet>(),
            ("apps/v1", "Deployment") => Self::from_type::<Deployment>(),
            ("apps/v1", "ReplicaSet") => Self::from_type::<ReplicaSet>(),
            ("apps/v1", "StatefulSet") => Self::from_type::<StatefulSet>(),
            ("batch/v1", "CronJob") => Self::from_type::<CronJob>(),
            ("batch/v1", "Job") => Self::from_type::<Job>(),
            ("v1", "LimitRange") => Self::from_type::<LimitRange>(),
            ("v1", "Namespace") => Self::from_type::<Namespace>(),
            ("v1", "PersistentVolumeClaim") => Self::from_type::<PersistentVolumeClaim>(),
            ("v1", "Pod") => Self::from_type::<Pod>(),
            ("v1", "ReplicationController") => Self::from_type::<ReplicationController>(),
            ("v1", "ResourceQuota") => Self::from_type::<ResourceQuota>(),
            ("v1", "Service") => Self::from_type::<Service>(),
            _ if api_version.split_once('/') == Some((GROUP, VERSION)) => {
                let crd = PLIMSOLL_CRDS.iter().find(|crd| crd.spec.names.kind == kind)?;
                let schema = json!(crd.spec.versions.first()?.schema);
                let fields = [
                    ("apiVersion", Self::Any),
                    ("kind", Self::Any),
                    ("metadata", Self::from_type::<ObjectMeta>()),
                    ("spec", Self::from_schema(&schema["openAPIV3Schema"]["properties"]["spec"])),
                ];
                Self::Object(fields.map(|(name, it)| (name.into(), it)).into())
            }
            _ => return None,
        })
    }

    /// Appends the path of each unknown field to `unknown_paths`. Calls `path` only for such a
    /// field.
    fn find_unknown_fields(
        &self,
        value: &Value,
        path: &dyn Fn() -> String,
        unknown_paths: &mut Vec<String>,
    ) {
        match (self, value) {
            (Self::Collection(item_schema), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    item_schema.find_unknown_fields(
                        item,
                        &|| format!("{}[{index}]", path()),
                        unknown_paths,
                    );
                }
            }
            (Self::Collection(item_schema), Value::Object(items)) => {
                for (key, item) in items {
                    item_schema.find_unknown_fields(
                        item,
                        &|| join_field_path(&path(), key),
                        unknown_paths,
                    );
                }
            }
            (Self::Object(properties), Value::Object(fields)) => {
                for (name, value) in fields {
                    match properties.get(name) {
                        Some(inner) => inner.find_unknown_fields(
                            value,
                            &|| join_field_path(&path(), name),
                            unknown_paths,
                        ),
                        None => unknown_paths.push(join_field_path(&path(), name)),
                    }
                }
            }
            _ => {}
        }
    }
}

/// Whether `manifest` names a kind that its built-in group lacks. No quota would count such an
/// object.
fn is_unknown_built_in_kind(manifest: &Manifest) -> bool {
    const OTHER_CORE_KINDS: [&str; 9] = [
        "Binding",
        "ConfigMap",
        "Endpoints",
        "Event",
        "Node",
        "PersistentVolume",
        "PodTemplate",
        "Secret",
        "ServiceAccount",
    ];
    match (manifest.api_version(), manifest.kind()) {
        ("v1", kind) => !OTHER_CORE_KINDS.contains(&kind),
        ("apps/v1", "ControllerRevision") => false,
        _ => ["", "apps", "batch", "extensions"].contains(&manifest.group()),
    }
}

/// Whether a newer Kubernetes could have added the field at `path`. That is plausible in a spec,
/// but not inside `resources` or for a name in `AMOUNT_SUFFIXES`.
fn may_be_newer_field(path: &str) -> bool {
    const AMOUNT_SUFFIXES: [&str; 5] =
        [".limits", ".replicas", ".requests", ".resource", ".resources"];
    path.starts_with("spec.")
        && !path.contains(".resources.")
        && !AMOUNT_SUFFIXES.iter().any(|name| path.ends_with(name))
}

#[derive(Default)]
pub(super) struct FieldChecker<'a> {
    /// By `apiVersion` and kind.
    schemas: BTreeMap<(&'a str, &'a str), Option<FieldSchema>>,
    pod_template: Option<FieldSchema>,
}

impl<'a> FieldChecker<'a> {
    /// `object` is the decoded `entry`.
    pub(super) fn check_entry(
        &mut self,
        model: &ClusterModel,
        entry: &'a Entry,
        object: &Value,
        diagnostics: &mut Diagnostics,
    ) {
        if !entry.is_input() {
            return;
        }
        let (api_version, kind) = (entry.manifest.api_version(), entry.manifest.kind());
        let mut report = |severity, path: &str, message: String| {
            diagnostics.add_for_field(
                severity,
                entry,
                path,
                Diagnostic::new(Reason::Invalid, message),
            );
        };
        let (is_plimsoll_kind, mut unknown_paths) = (entry.manifest.group() == GROUP, Vec::new());
        match self
            .schemas
            .entry((api_version, kind))
            .or_insert_with(|| FieldSchema::for_kind(api_version, kind))
        {
            Some(fields) => {
                if entry.manifest.name().is_empty()
                    && !object["metadata"]["generateName"].is_string()
                {
                    report(Severity::Error, "metadata", format!("the {kind} has no name"));
                }
                fields.find_unknown_fields(object, &String::new, &mut unknown_paths);
                // `status` was copied from the stored object, and is not part of the input.
                unknown_paths.retain(|path| path != "status" && !path.starts_with("status."));
            }
            None if is_plimsoll_kind || is_unknown_built_in_kind(&entry.manifest) => {
                report(Severity::Error, "kind", format!("{entry}: {api_version} has no such kind"));
            }
            None if is_built_in_group(entry.manifest.group()) => {}
            None => {
                for pod_set in model.find_pod_sets(entry, object, None).counted {
                    let Some(path) = pod_set.path else { continue };
                    let fields = self
                        .pod_template
                        .get_or_insert_with(FieldSchema::from_type::<PodTemplateSpec>);
                    fields.find_unknown_fields(
                        &pod_set.template,
                        &|| path.to_string(),
                        &mut unknown_paths,
                    );
                }
                // A CRD may extend the pod template, so only the fields that affect the cost count.
                unknown_paths
                    .retain(|path| path.contains("ontainers[") && !may_be_newer_field(path));
            }
        }
        for path in unknown_paths {
            let (severity, message) = match is_plimsoll_kind || !may_be_newer_field(&path) {
                true => (Severity::Error, "there is no such field"),
                false => (Severity::Warning, "Kubernetes 1.34 has no such field"),
            };
            report(severity, &path, format!("{entry}: {path}: {message}"));
        }
    }
}
