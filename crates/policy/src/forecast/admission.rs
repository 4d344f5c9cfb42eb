//! The admission checks that precede the quotas: a Tenant's rules, classes and Pod Security.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plimsoll_api::{ClassDefaults, TenantRules};
use serde_json::{Value, json};

use super::pod_security::find_violation;
use super::{Diagnostic, Reason, decode_at_path};
use crate::common::text::quote_text;
use crate::common::well_known::STORAGE_CLASS_ANNOTATION;
use crate::tenant::pod_security::Level;
use crate::tenant::{Class, ClassKind, Denial, Tenant, Workload, WorkloadDenial, WorkloadKind};
use crate::{AUDIT_PREFIX, FieldError};

/// The classes that are known to exist, by kind and name.
pub type Classes = BTreeMap<(ClassKind, String), Class>;

#[derive(Clone, Copy, Default)]
pub struct AdmissionContext<'a> {
    pub tenant: Option<&'a Tenant>,
    pub classes: Option<&'a Classes>,
    /// Whether a class that is not in `classes` does not exist.
    pub has_all_classes: bool,
    /// The level that the API server enforces.
    pub security_level: Option<Level>,
}

/// The outcome of the checks for one object.
#[derive(Clone, Debug, Default)]
pub(super) struct AdmissionFindings {
    pub denial: Option<Diagnostic>,
    /// A denial in Audit mode, or one that cannot be confirmed.
    pub warning: Option<Diagnostic>,
}

impl AdmissionContext<'_> {
    /// Returns `object` as the Tenant's webhook patches it. `stored` is the object that `object`
    /// updates.
    pub(super) fn review_object<'v>(
        &self,
        kind: WorkloadKind,
        object: &'v Value,
        stored: Option<&Value>,
        path: &str,
    ) -> Result<(Cow<'v, Value>, AdmissionFindings), FieldError> {
        let mut findings = AdmissionFindings::default();
        let has_priority = object["spec"]["priorityClassName"].is_string();
        let Some(tenant) =
            self.tenant.filter(|it| has_priority || it.mutates(kind) || it.validates(kind))
        else {
            return Ok((Cow::Borrowed(object), findings));
        };
        let find_class = |kind, name: &str| {
            self.get_class(kind, name).cloned().or((!self.has_all_classes).then(Class::default))
        };
        let mut patched = remove_nulls(object);
        let stored = stored.and_then(|it| decode_at_path::<Workload>(it, "").ok());
        let patch = match stored {
            Some(_) => Ok(Vec::new()),
            None => tenant.build_create_patch(
                kind,
                &decode_at_path(&patched, path)?,
                false,
                &find_class,
            ),
        };
        patch.iter().flatten().for_each(|operation| apply_add(&mut patched, operation));
        let workload: Workload = decode_at_path(&patched, path)?;
        let result = patch
            .map_err(|denial| WorkloadDenial { denial, denied_class: None })
            .and_then(|_| tenant.check_workload(kind, stored.as_ref(), &workload, &find_class));
        if let Err(WorkloadDenial { denial: Denial { message, is_enforced }, denied_class }) =
            result
        {
            let unverified = denied_class.filter(|&(kind, name)| {
                !self.has_all_classes
                    && self.get_class(kind, name).is_none()
                    && tenant.selects_classes_by_label(kind)
            });
            let create_diagnostic = |reason, message: String| {
                Some(Diagnostic::new(reason, message).with_policy("Tenant", &tenant.name))
            };
            let may_get_default = kind == WorkloadKind::VolumeClaim
                && !self.has_all_classes
                && patched["spec"]["storageClassName"].is_null()
                && patched["metadata"]["annotations"].get(STORAGE_CLASS_ANNOTATION).is_none();
            match unverified {
                None if may_get_default => {
                    let message = format!("no default StorageClass is known, and {message}");
                    findings.warning = create_diagnostic(Reason::NotEvaluated, message);
                }
                Some((kind, name)) => {
                    let message = format!(
                        "Tenant {} allows classes by label, and {} {} was not found, so its \
                         labels are unknown",
                        tenant.name,
                        kind.kind(),
                        quote_text(name)
                    );
                    findings.warning = create_diagnostic(Reason::NotEvaluated, message);
                }
                None if is_enforced => findings.denial = create_diagnostic(Reason::Denied, message),
                None => {
                    findings.warning =
                        create_diagnostic(Reason::Denied, format!("{AUDIT_PREFIX}{message}"))
                }
            }
        }
        Ok((Cow::Owned(patched), findings))
    }

    fn get_class(&self, kind: ClassKind, name: &str) -> Option<&Class> {
        self.classes?.get(&(kind, name.into()))
    }

    /// Why the API server's own admission plugins would deny a pod with this `template`.
    pub(super) fn find_pod_denial(&self, template: &Value) -> Option<String> {
        let fields =
            [(ClassKind::Priority, "priorityClassName"), (ClassKind::Runtime, "runtimeClassName")];
        let mut fields = fields.into_iter().filter(|_| self.has_all_classes);
        let missing = fields.find_map(|(kind, field)| {
            let name = template["spec"][field].as_str().filter(|name| !name.is_empty())?;
            let is_missing = self.get_class(kind, name).is_none();
            is_missing.then(|| format!("{} {} does not exist", kind.kind(), quote_text(name)))
        });
        missing.or_else(|| find_violation(self.security_level?, template))
    }
}

/// A copy without the null fields that the API server drops, down to those of `metadata` and `spec`.
fn remove_nulls(object: &Value) -> Value {
    let copy_fields = |part: &str| {
        let fields = object[part].as_object().into_iter().flatten();
        Value::Object(
            fields
                .filter(|it| !it.1.is_null())
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        )
    };
    let mut copy = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
    (copy["metadata"], copy["spec"]) = (copy_fields("metadata"), copy_fields("spec"));
    copy
}

/// A Tenant's patches only add fields to maps that exist.
fn apply_add(object: &mut Value, operation: &Value) {
    let (parent, name) = operation["path"].as_str().and_then(|it| it.rsplit_once('/')).unzip();
    let parent = parent.and_then(|parent| object.pointer_mut(parent)?.as_object_mut());
    if let Some((parent, name)) = parent.zip(name) {
        parent.insert(name.into(), operation["value"].clone());
    }
}

/// The rules of `tenant` for a UsageReview, whose caller may read neither Tenants nor `classes`.
pub fn export_tenant_rules(tenant: &Tenant, classes: &Classes) -> TenantRules {
    let list_allowed = |kind: ClassKind| {
        let allowed = classes.iter().filter(|((other, name), class)| {
            let is_implicit = kind == ClassKind::Priority
                && class.is_default
                && tenant.get_class_defaults().priority_class.is_empty();
            *other == kind && (is_implicit || tenant.allows_class(kind, name, class))
        });
        (kind.kind().into(), allowed.map(|((_, name), _)| name.clone()).collect())
    };
    let restricted = ClassKind::ALL.into_iter().filter(|kind| tenant.restricts(*kind));
    TenantRules {
        name: tenant.name.clone(),
        mode: tenant.mode,
        node_selector: tenant
            .node_selector()
            .iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
        allowed_classes: restricted.map(list_allowed).collect(),
    }
}

/// Builds a Tenant that admits the same workloads as the one that `rules` were exported from.
pub fn import_tenant_rules(
    rules: &TenantRules,
    defaults: &ClassDefaults,
) -> Result<Tenant, FieldError> {
    let list = |kind: &str, default: &str| {
        rules.allowed_classes.get(kind).map(|names| json!({"allowed": names, "default": default}))
    };
    let spec = json!({
        "mode": rules.mode,
        "nodeSelector": rules.node_selector,
        "priorityClasses": list("PriorityClass", ""),
        "runtimeClasses": list("RuntimeClass", &defaults.runtime_class),
        "storageClasses": list("StorageClass", ""),
        "gatewayOptions": {"allowedClasses": list("GatewayClass", "")},
        "deviceClasses": list("DeviceClass", ""),
    });
    Ok(Tenant::compile(
        &decode_at_path(&json!({"name": rules.name}), "metadata")?,
        &decode_at_path(&spec, "spec")?,
    ))
}
