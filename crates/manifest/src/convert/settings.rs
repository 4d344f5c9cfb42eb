//! Converts both operators' settings to one PlimsollConfiguration, and converts overcommit classes.

use plimsoll_api::NAMESPACE_OWNER_ROLE;
use serde_json::{Value, json};

use super::field::Field;
use super::{CAPSULE, INDITEX, Schema, build_object, push_item};
use crate::Manifest;

const KIND: &str = "PlimsollConfiguration";
const OPERATOR_SETTING_MESSAGE: &str = "left out, as it sets up the old operator itself";

pub(super) struct Settings<'a> {
    capsule: Option<&'a Manifest>,
    inditex: Option<&'a Manifest>,
    spec: Value,
}

impl<'a> Settings<'a> {
    /// Each operator reads one configuration: the one with the default name, or else the first.
    pub(super) fn from_manifests(manifests: &'a [Manifest]) -> Self {
        let find_active = |group, kind, default_name| {
            let candidates = manifests.iter().filter(|it| it.group() == group && it.kind() == kind);
            candidates.min_by_key(|it| it.name() != default_name)
        };
        Self {
            capsule: find_active(CAPSULE, "CapsuleConfiguration", "default"),
            inditex: find_active(INDITEX, "Overcommit", "cluster"),
            spec: json!({}),
        }
    }

    fn get_capsule_setting(&self, pointer: &str) -> Option<&'a str> {
        self.capsule?.object["spec"].pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn has_default_account(&self, is_global: bool) -> bool {
        let has_setting =
            |key: &str| self.get_capsule_setting(&format!("/impersonation/{key}")).is_some();
        match is_global {
            true => {
                has_setting("globalDefaultServiceAccount")
                    && has_setting("globalDefaultServiceAccountNamespace")
            }
            false => has_setting("tenantDefaultServiceAccount"),
        }
    }

    /// Capsule's ClusterRoles are deleted when it is uninstalled. `roles` is one name or a list.
    pub(super) fn rename_roles(&self, roles: Option<&mut Value>) {
        let deleter =
            self.get_capsule_setting("/rbac/deleter").unwrap_or("capsule-namespace-deleter");
        let provisioner = self
            .get_capsule_setting("/rbac/provisioner")
            .unwrap_or("capsule-namespace-provisioner");
        match roles {
            Some(Value::Array(roles)) => {
                // In Plimsoll, every owner already has the permissions of the provisioner role.
                roles.retain(|role| role != provisioner);
                roles.iter_mut().for_each(|role| self.rename_roles(Some(role)));
            }
            Some(role) if role == deleter => *role = NAMESPACE_OWNER_ROLE.into(),
            _ => {}
        }
    }

    pub(super) fn read_configuration(&mut self, manifest: &Manifest, root: &Field) {
        let is_active =
            |active: Option<&Manifest>| active.is_some_and(|it| std::ptr::eq(it, manifest));
        let spec = if is_active(self.capsule) {
            self.read_capsule(&root.get("spec"))
        } else if is_active(self.inditex) {
            read_inditex(&root.get("spec"))
        } else {
            return root.drop_as_loss("a cluster has one configuration, and another one was taken");
        };
        for key in ["apiVersion", "kind", "status"] {
            root.get(key).skip();
        }
        root.get("metadata")
            .drop_with_note("left out, as the settings go to the PlimsollConfiguration");
        if root.is_valid() {
            for (key, value) in spec.as_object().into_iter().flatten() {
                self.spec[key] = value.clone();
            }
        }
    }

    fn read_capsule(&self, spec: &Field) -> Value {
        let schema = Schema::for_kind(KIND).get("spec");
        for key in ["admission", "cacheInvalidation", "enableTLSReconciler", "events", "overrides"]
        {
            spec.get(key).drop_with_note(OPERATOR_SETTING_MESSAGE);
        }
        spec.get("nodeMetadata").skip_if_blank();
        let cleanup = spec.get("namespaceCleanup");
        cleanup
            .get("retainedFinalizers")
            .drop_with_note("left out, as Plimsoll removes no finalizers");
        cleanup.get("gracePeriod").drop_as_loss(
            "Plimsoll never removes finalizers from a terminating namespace's objects",
        );
        spec.get("rbac").get("deleter").read_string();
        spec.get("rbac").get("provisioner").read_string();
        let impersonation = spec.get("impersonation");
        impersonation.entries().for_each(|(_, field)| field.skip_if_blank());
        impersonation.get("caSecretKey").skip_if("ca.crt");
        impersonation.get("skipTlsVerify").skip_if(false);
        if !self.has_default_account(true) {
            for key in ["globalDefaultServiceAccount", "globalDefaultServiceAccountNamespace"] {
                impersonation
                    .get(key)
                    .drop_as_loss("the account needs both a name and a namespace");
            }
        }

        let mut result = schema.copy_fields(spec);
        for (key, kind) in [("userNames", "User"), ("userGroups", "Group")] {
            for name in spec.get(key).items().iter().filter_map(Field::read_string) {
                push_item(&mut result["users"], json!({"kind": kind, "name": name}));
            }
        }
        for key in ["administrationClusterRoles", "promotionClusterRoles"] {
            self.rename_roles(result.pointer_mut(&format!("/rbac/{key}")));
        }
        result
    }

    pub(super) fn build_configuration(self) -> Option<Manifest> {
        let source = self.capsule.or(self.inditex).filter(|_| self.spec != json!({}))?;
        Some(source.with_object(build_object(KIND, json!({"name": "default"}), self.spec)))
    }
}

/// Both of Inditex's kinds have settings for the operator's own pods.
fn ignore_pod_settings(spec: &Field) {
    for key in ["labels", "annotations", "nodeSelector", "tolerations"] {
        spec.get(key).drop_with_note(OPERATOR_SETTING_MESSAGE);
    }
}

fn read_inditex(spec: &Field) -> Value {
    ignore_pod_settings(spec);
    let label = spec.get("overcommitLabel");
    if !label.exists() {
        label.report_invalid("is required");
    }
    json!({"overcommit": {"classLabel": label.read_string(), "failurePolicy": "Fail"}})
}

pub(super) fn convert_class(root: &Field, schema: Schema, settings: &Settings) -> Option<Value> {
    let spec = root.get("spec");
    ignore_pod_settings(&spec);
    if settings.inditex.is_none() {
        root.report_note(
            "the input has no Overcommit object. Set overcommit.classLabel in the \
             PlimsollConfiguration to the label with which your pods name their class",
        );
    }
    let mut result = schema.copy_fields(&spec);
    if result["excludedNamespaces"] == "" {
        let pattern = spec.get("excludedNamespaces");
        pattern.report_note("an empty pattern excludes every namespace, so it becomes \".*\"");
        result["excludedNamespaces"] = ".*".into();
    }
    result["strategy"] = "Override".into();
    Some(result)
}
