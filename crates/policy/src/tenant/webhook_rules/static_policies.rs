//! The ValidatingAdmissionPolicies of the chart. The API server evaluates them itself, so they
//! apply in an outage, under break-glass and with the webhook configurations deleted.
//!
//! They have no parameters. They read a Tenant's constraints from the annotations of its
//! namespaces.

use plimsoll_api::{CORDONED_LABEL, ENFORCE_LABEL, GROUP, TENANT_LABEL};
use serde_json::{Value, json};

use super::callers::build_control_plane_check;
use super::spec::build_label_selector;
use crate::common::administrator::build_update_check;
use crate::common::selector::ValueSet;
use crate::common::well_known::MANAGED_KEYS_ANNOTATION;
use crate::tenant::constraints::ABSENT_VALUE;
use crate::tenant::keys::{
    BUDGET_TERMS_ANNOTATION, DENIED_PRIORITY_CLASSES_ANNOTATION, OPTIONAL_LEVELS_ANNOTATION,
};
use crate::tenant::pod_security::{DESCRIPTIVE_OPENSHIFT_KEYS, MIN_MINOR_VERSION, VERSION_LABEL};
use crate::tenant::{ADMINISTRATOR_VERB, CREATOR_VERB, OPERATOR_KEYS};
use crate::webhook_rules::{CREATE, NAMESPACE_RESOURCES, UPDATE, build_cluster_rule, build_rule};

const PROOF_SELF_LINK: &str = "plimsoll.dev/reviewed";
const PROOF_MANAGER: &str = "plimsoll";

/// The JSON Patch that proves to the policy that the webhook has reviewed a new namespace.
///
/// No client can send both parts. The API server clears `selfLink` in a POST before it calls
/// webhooks, and writes `managedFields` itself in a server-side apply. It stores no `selfLink`.
pub fn build_review_proof(managed_fields: &[Value]) -> Vec<Value> {
    let is_proof =
        |entry: &Value| entry["manager"] == PROOF_MANAGER && entry["operation"] == "Update";
    let mut entries = managed_fields.to_vec();
    if !entries.iter().any(is_proof) {
        entries.push(json!({
            "manager": PROOF_MANAGER, "operation": "Update", "apiVersion": "v1",
            "fieldsType": "FieldsV1", "fieldsV1": {},
        }));
    }
    vec![
        json!({"op": "add", "path": "/metadata/selfLink", "value": PROOF_SELF_LINK}),
        json!({"op": "add", "path": "/metadata/managedFields", "value": entries}),
    ]
}

/// Each policy, followed by its binding.
pub fn build_static_policies() -> Vec<Value> {
    let tenant_namespaces = build_label_selector(&[(TENANT_LABEL, &ValueSet::EXISTS)]);
    let creates = build_cluster_rule(CREATE, ("", "v1"), &["namespaces"]);
    let updates = build_cluster_rule(UPDATE, ("", "v1"), NAMESPACE_RESOURCES);
    let pods = build_rule(CREATE, "", "v1", &["pods"]);
    let policies = [
        ("namespace-creation", json!({"resourceRules": [creates]}), build_creation_spec()),
        (
            "namespace-updates",
            json!({"resourceRules": [updates], "objectSelector": tenant_namespaces}),
            build_update_spec(),
        ),
        (
            "priority-classes",
            json!({"resourceRules": [pods], "namespaceSelector": tenant_namespaces}),
            build_priority_spec(),
        ),
    ];
    let objects = policies.into_iter().flat_map(|(name, constraints, mut spec)| {
        let name = format!("plimsoll-{name}");
        (spec["failurePolicy"], spec["matchConstraints"]) = ("Fail".into(), constraints);
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)].map(
            |(kind, spec)| {
                let api_version = "admissionregistration.k8s.io/v1";
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
            },
        )
    });
    objects.collect()
}

/// The API server evaluates a variable only when it is first read.
fn build_variable(name: &str, expression: impl Into<String>) -> Value {
    json!({"name": name, "expression": expression.into()})
}

fn build_validation(expression: &str, message_expression: &str) -> Value {
    json!({"expression": expression, "messageExpression": message_expression, "reason": "Forbidden"})
}

fn build_tenant_verb_check(verb: &str) -> String {
    format!("authorizer.group('{GROUP}').resource('tenants').check('{verb}').allowed()")
}

/// Defines `isOwner` and `isExempt`. One expression may call the authorizer only twice.
fn build_caller_variables() -> Vec<Value> {
    let get_tenant = |object| format!("{object}.metadata.?labels[?'{TENANT_LABEL}'].orValue('')");
    // Only Plimsoll writes the status of Tenants.
    let is_operator = format!(
        "authorizer.group('{GROUP}').resource('tenants').subresource('status').check('patch').allowed()"
    );
    vec![
        build_variable(
            "oldTenant",
            format!("oldObject == null ? '' : {}", get_tenant("oldObject")),
        ),
        build_variable("newTenant", get_tenant("object")),
        build_variable("isOwner", build_tenant_verb_check(CREATOR_VERB)),
        build_variable(
            "isTrusted",
            format!(
                "{} || {is_operator} || {}",
                build_control_plane_check(),
                build_tenant_verb_check(ADMINISTRATOR_VERB)
            ),
        ),
        build_variable(
            "mayUpdateTenants",
            format!(
                "{} && (variables.newTenant in ['', variables.oldTenant] || variables.oldTenant == '' || {})",
                build_update_check(
                    "tenants",
                    "variables.oldTenant == '' ? variables.newTenant : variables.oldTenant"
                ),
                build_update_check("tenants", "variables.newTenant"),
            ),
        ),
        build_variable("isExempt", "variables.isTrusted || variables.mayUpdateTenants"),
    ]
}

fn build_creation_spec() -> Value {
    let mut variables = build_caller_variables();
    // A caller who has lost the creator role since authorization must still be treated as an owner.
    variables.push(build_variable(
        "isOutsider",
        "!variables.isOwner && authorizer.group('').resource('namespaces').check('create').allowed()",
    ));
    let is_reviewed = format!(
        "object.metadata.?selfLink.orValue('') == '{PROOF_SELF_LINK}' && object.metadata.?managedFields.orValue([])\
         .exists(entry, entry.?manager.orValue('') == '{PROOF_MANAGER}' && entry.?operation.orValue('') == 'Update')"
    );
    let validation = build_validation(
        &format!("({is_reviewed}) || variables.isOutsider || variables.isExempt"),
        "'The webhooks of Plimsoll are suspended or missing, so owners cannot create namespaces now; ask an administrator.'",
    );
    json!({"variables": variables, "validations": [validation]})
}

/// Returns CEL for the `keys` whose values change in `metadata_field`, which is `Labels` or
/// `Annotations`.
fn build_changed_keys_expression(metadata_field: &str, keys: &str) -> String {
    format!(
        "({keys}).filter(key, variables.new{metadata_field}[?key] != variables.old{metadata_field}[?key])"
    )
}

fn build_update_spec() -> Value {
    let mut variables = build_caller_variables();
    let get_annotation = |key| format!("variables.oldAnnotations[?'{key}'].orValue('')");
    let (mut managed_changes, mut openshift_changes) = (Vec::new(), Vec::new());
    for (index, metadata_field) in ["Labels", "Annotations"].into_iter().enumerate() {
        for (state, object) in [("old", "oldObject"), ("new", "object")] {
            let map = format!("{object}.metadata.?{}.orValue({{}})", metadata_field.to_lowercase());
            variables.push(build_variable(&format!("{state}{metadata_field}"), map));
        }
        let recorded = format!(
            "({} + ';').split(';')[{index}].split(',')",
            get_annotation(MANAGED_KEYS_ANNOTATION)
        );
        managed_changes.push(build_changed_keys_expression(
            metadata_field,
            &format!("{:?} + {recorded}", OPERATOR_KEYS[index]),
        ));
        let [old_keys, new_keys] = ["old", "new"].map(|state| {
            format!(
                "variables.{state}{metadata_field}.filter(key, ('.' + string(key)).contains('.openshift.io/') \
                 && !(key in {DESCRIPTIVE_OPENSHIFT_KEYS:?}))"
            )
        });
        openshift_changes.push(build_changed_keys_expression(
            metadata_field,
            &format!("{old_keys} + {new_keys}"),
        ));
    }
    let violated_terms = format!(
        "{}.split(';').filter(term, term != '' && (variables.newLabels[?term.split('=')[0].split('!')[0]]\
         .orValue('{ABSENT_VALUE}') in term.split('=')[1].split(',')) == term.contains('!='))",
        get_annotation(BUDGET_TERMS_ANNOTATION)
    );
    let get_label = |state, key| format!("variables.{state}Labels[?'{key}'].orValue('')");
    variables.extend([
        build_variable("managedLabelChanges", managed_changes[0].clone()),
        build_variable("managedAnnotationChanges", managed_changes[1].clone()),
        build_variable("openShiftChanges", openshift_changes.join(" + ")),
        build_variable("leftTerms", violated_terms),
        build_variable("oldLevel", get_label("old", ENFORCE_LABEL)),
        build_variable("newLevel", get_label("new", ENFORCE_LABEL)),
        build_variable("newVersion", get_label("new", VERSION_LABEL)),
        build_variable(
            "optionalLevels",
            format!("{}.split(',')", get_annotation(OPTIONAL_LEVELS_ANNOTATION)),
        ),
    ]);

    let build_requirement = |condition: &str, denial: &str| {
        let message = format!("'Tenant ' + variables.oldTenant + ' {denial}.'");
        build_validation(&format!("{condition} || variables.isExempt"), &message)
    };
    let validations = [
        build_validation(
            &format!(
                "variables.newLabels[?'{TENANT_LABEL}'] == variables.oldLabels[?'{TENANT_LABEL}'] || variables.isExempt"
            ),
            &format!(
                "'Only an administrator may move namespace ' + request.name + ' into, out of or between Tenants; \
                 leave the label {TENANT_LABEL} as it is.'"
            ),
        ),
        build_requirement(
            &format!("!('{CORDONED_LABEL}' in variables.managedLabelChanges)"),
            "is cordoned; ask an administrator to lift that",
        ),
        build_requirement(
            "size(variables.managedLabelChanges) == 0",
            "manages the label ' + variables.managedLabelChanges[0] + '; leave it as it is",
        ),
        build_requirement(
            "size(variables.managedAnnotationChanges) == 0",
            "manages the annotation ' + variables.managedAnnotationChanges[0] + '; leave it as it is",
        ),
        build_requirement(
            "variables.newLevel in [variables.oldLevel, 'restricted'] || variables.oldLevel == 'privileged' \
             || (variables.newLevel == '' ? 'privileged' : variables.newLevel) in variables.optionalLevels",
            &format!(
                "lets only an administrator lower the label {ENFORCE_LABEL} or set it to privileged; ask an administrator"
            ),
        ),
        build_requirement(
            &format!(
                "variables.newVersion == {} || !variables.newVersion.matches('^v1[.][0-9]{{1,2}}$') \
                 || int(variables.newVersion.substring(3)) >= {MIN_MINOR_VERSION} || 'privileged' in variables.optionalLevels",
                get_label("old", VERSION_LABEL)
            ),
            &format!(
                "lets only an administrator set the label {VERSION_LABEL} below v1.{MIN_MINOR_VERSION}; use latest"
            ),
        ),
        // OpenShift's own controllers write these keys.
        build_requirement(
            "size(variables.openShiftChanges) == 0 || !variables.isOwner",
            "lets only an administrator set, change or remove the OpenShift key ' + variables.openShiftChanges[0] + '; ask an administrator",
        ),
        build_requirement(
            &format!(
                "size(variables.leftTerms) == 0 || {}",
                build_update_check("globalresourcequotas", "''")
            ),
            "has a budget that selects this namespace by the label ' + variables.leftTerms[0].split('=')[0].split('!')[0] \
             + ', and the new labels would take the namespace out of it; ask an administrator",
        ),
    ];
    json!({"variables": variables, "validations": validations})
}

fn build_priority_spec() -> Value {
    let validation = build_validation(
        &format!(
            "object.spec.?priorityClassName.orValue('') == '' || !(object.spec.priorityClassName in \
             namespaceObject.metadata.?annotations[?'{DENIED_PRIORITY_CLASSES_ANNOTATION}'].orValue('').split(','))"
        ),
        &format!(
            "'Tenant ' + namespaceObject.metadata.labels['{TENANT_LABEL}'] + ' does not allow PriorityClass \"' + object.spec.priorityClassName \
             + '\"; use another, or ask an administrator to list it in spec.priorityClasses.allowed.'"
        ),
    );
    json!({"validations": [validation]})
}
