//! Match conditions that let an update skip the webhook when it cannot raise a cost.
//!
//! An error in a match condition denies the request. So every field that a valid object may lack is
//! read as optional, and every loop stays below CEL's cost limit.

use k8s_openapi::api::admissionregistration::v1::MatchCondition;

use super::trigger::InterceptedOperation;
use crate::webhook_rules::build_spec_change_condition;

/// Longer lists are not compared in CEL. Their updates always go to the webhook.
const MAX_COMPARED_ITEMS: usize = 64;

pub(super) fn build_cost_increase_condition(
    operation: InterceptedOperation,
) -> Option<MatchCondition> {
    let alternatives = match operation {
        // Converting an object for CEL is slow, and every create needs the call.
        InterceptedOperation::Create => return None,
        InterceptedOperation::Scale => return Some(build_spec_change_condition()),
        InterceptedOperation::LabelUpdate => vec![build_metadata_change_check("labels")],
        InterceptedOperation::ObjectUpdate => vec![
            build_metadata_change_check("labels"),
            build_metadata_change_check("annotations"),
            build_metadata_change_check("ownerReferences"),
            format!("size(object) != size(oldObject) || size(object) > {MAX_COMPARED_ITEMS}"),
            "object.exists(k, k != 'metadata' && (!(k in oldObject) || object[k] != oldObject[k]))"
                .into(),
        ],
        InterceptedOperation::PodResize => vec![
            "has(object.spec.resources)".into(),
            build_container_growth_check("containers"),
            build_container_growth_check("initContainers"),
        ],
        InterceptedOperation::PodDeadline => {
            vec!["has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds)".into()]
        }
        InterceptedOperation::ServiceUpdate => vec![
            "object.spec.type == 'LoadBalancer' && oldObject.spec.type != 'LoadBalancer'".into(),
            format!(
                "{} > {}",
                build_node_port_count("object", "size(object.spec.ports)"),
                build_node_port_count("oldObject", "0")
            ),
        ],
        InterceptedOperation::VolumeClaimUpdate => vec![
            build_growth_check("object.spec", "oldObject.spec", ".?requests.?storage"),
            build_spec_field_change_check("storageClassName"),
            build_spec_field_change_check("volumeAttributesClassName"),
        ],
    };
    Some(MatchCondition {
        name: "may-raise-cost".into(),
        expression: format!("({})", alternatives.join(") || (")),
    })
}

fn build_metadata_change_check(field: &str) -> String {
    format!("object.metadata.?{field} != oldObject.metadata.?{field}")
}

/// Containers are paired by name, which takes quadratic time in their number.
fn build_container_growth_check(field: &str) -> String {
    let [new, old] = ["object", "oldObject"].map(|pod| format!("{pod}.spec.?{field}.orValue([])"));
    let growth_check = build_growth_check("c", "o", "[?side][?name]");
    format!(
        "size({new}) > {MAX_COMPARED_ITEMS} || {new}.exists(c, {old}.exists(o, o.name == c.name && \
         ['requests', 'limits'].exists(side, ['cpu', 'memory'].exists(name, {growth_check}))))"
    )
}

/// Whether the amount at `path` under `resources` is larger in `new` than in `old`.
fn build_growth_check(new: &str, old: &str, path: &str) -> String {
    let [new, old] =
        [new, old].map(|parent| format!("quantity({parent}.?resources{path}.orValue('0'))"));
    format!("{new}.isGreaterThan({old})")
}

fn build_spec_field_change_check(field: &str) -> String {
    format!("object.spec.?{field}.orValue('') != oldObject.spec.?{field}.orValue('')")
}

/// Returns CEL for the number of node ports that `service` is charged for, or `fallback` if it has
/// too many ports to iterate over.
fn build_node_port_count(service: &str, fallback: &str) -> String {
    let spec = format!("{service}.spec");
    format!(
        "(!({spec}.type in ['NodePort', 'LoadBalancer']) || !has({spec}.ports) ? 0 \
         : {spec}.type == 'NodePort' || {spec}.?allocateLoadBalancerNodePorts.orValue(true) ? size({spec}.ports) \
         : size({spec}.ports) > {MAX_COMPARED_ITEMS} ? {fallback} \
         : size({spec}.ports.filter(port, has(port.nodePort))))"
    )
}
