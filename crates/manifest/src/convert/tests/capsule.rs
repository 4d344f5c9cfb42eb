//! Replication policies, tenant labels and rules, as Capsule has them up to 0.16.1.

use plimsoll_api::Mode;
use serde_json::{Value, json};

use crate::Manifest;
use crate::convert::convert;

const API_VERSION: &str = "capsule.clastix.io/v1beta2";

/// The spec of the result, and the text of the losses and of the notes.
fn convert_spec(kind: &str, spec: Value) -> (Value, String, String) {
    let object =
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let conversion = convert(&[Manifest::without_lines(object, "f")], Mode::Enforce);
    let [losses, notes] = [conversion.losses, conversion.notes]
        .map(|diagnostics| diagnostics.iter().map(|it| format!("{it}\n")).collect());
    (
        conversion.objects.first().map(|it| it.object["spec"].clone()).unwrap_or_default(),
        losses,
        notes,
    )
}

fn convert_replication(mut spec: Value) -> (Value, String) {
    spec["serviceAccount"] = json!({"namespace": "platform", "name": "copier"});
    let (spec, losses, _) = convert_spec("GlobalTenantResource", spec);
    (spec, losses)
}

fn build_entry(policy: Value) -> Value {
    json!({"policy": policy, "rawItems": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}}]})
}

fn build_owner() -> Value {
    let spec = json!({"kind": "Group", "name": "robots"});
    json!({"apiVersion": API_VERSION, "kind": "TenantOwner", "metadata": {"name": "{{namespace}}"}, "spec": spec})
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}

#[test]
fn fields_that_hold_only_defaults_are_no_loss() {
    let defaults =
        json!({"creation": "Owner", "force": false, "protect": true, "deletion": "Remove"});
    for policy in [defaults, json!({}), Value::Null] {
        let (spec, losses) = convert_replication(json!({
            "resources": [build_entry(policy)],
            "healthChecks": {"wait": false},
            "triggers": [],
            "triggerMinInterval": "10s",
        }));
        assert_eq!((&spec["pruningOnDelete"], losses.as_str()), (&json!(true), ""));
    }
}

#[test]
fn an_orphaned_entry_turns_pruning_off_and_warns_of_deletion() {
    let orphan = build_entry(json!({"deletion": "Orphan"}));
    for spec in [
        json!({"resources": [orphan]}),
        json!({"resources": [build_entry(json!({})), orphan], "pruningOnDelete": true}),
        json!({"resources": [build_entry(Value::Null)], "pruningOnDelete": false}),
    ] {
        let (spec, losses) = convert_replication(spec);
        assert_eq!(spec["pruningOnDelete"], false);
        assert_contains(&losses, "still DELETES an object when");
    }
}

#[test]
fn policy_supersedes_legacy_settings() {
    let legacy = |policy| json!({"resources": [build_entry(policy)], "pruningOnDelete": false, "settings": {"force": true}});
    let (spec, losses) = convert_replication(legacy(json!({})));
    assert_eq!(
        (&spec["pruningOnDelete"], &spec["settings"], losses.as_str()),
        (&json!(true), &json!({"adopt": true}), "")
    );
    assert_eq!(convert_replication(legacy(Value::Null)).0["settings"]["force"], true);
}

#[test]
fn a_lost_policy_field_deletes_and_overwrites_nothing() {
    let convert_policies = |policies: &[Value]| {
        convert_replication(
            json!({"resources": Vec::from_iter(policies.iter().cloned().map(build_entry))}),
        )
    };
    let (spec, losses) = convert_policies(&[json!({"force": true}), json!({})]);
    assert_eq!(spec["settings"]["force"], Value::Null);
    assert_contains(&losses, "spec.resources[0].policy.force: ");

    let (spec, losses) = convert_policies(&[json!({"condition": "object == null"}), json!({})]);
    assert_eq!(spec["resources"].as_array().map(Vec::len), Some(1));
    assert_contains(&losses, "spec.resources[0].policy.condition: ");

    let (spec, losses) = convert_policies(&[json!({"retention": "Forever"})]);
    assert_eq!(spec["pruningOnDelete"], false);
    assert_contains(&losses, "policy.retention: ");

    assert_contains(&convert_policies(&[json!({"protect": false})]).1, "policy.protect: ");
    assert_eq!(convert_policies(&[json!({"deletion": "orphan"})]).0, Value::Null);
}

#[test]
fn an_added_tenant_label_keeps_an_owner_in_its_tenant() {
    let metadata = json!({"labels": {"projectcapsule.dev/tenant": "{{tenant.name}}"}});
    let expected = json!({"plimsoll.dev/tenant": "{{tenant.name}}"});
    let convert_items = |items: Value| {
        let (spec, losses) = convert_replication(
            json!({"resources": [{"additionalMetadata": metadata, "rawItems": items}]}),
        );
        assert_eq!(losses, "");
        spec["resources"][0].clone()
    };
    assert_eq!(convert_items(json!([build_owner()]))["additionalMetadata"]["labels"], expected);

    // Plimsoll's label on a LimitRange would make the Tenant's controller prune it.
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}});
    let entry = convert_items(json!([build_owner(), range]));
    assert_eq!(entry["rawItems"][0]["metadata"]["labels"], expected);
    assert_eq!((&entry["rawItems"][1], &entry["additionalMetadata"]), (&range, &metadata));
}

#[test]
fn a_generator_with_capsules_labels_becomes_converted_raw_items() {
    let template = "\
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .tenant.metadata.name }}-ci
  labels: {capsule.clastix.io/tenant: {{ .tenant.metadata.name }} }
---
apiVersion: capsule.clastix.io/v1beta2
kind: TenantOwner
metadata: {name: robot, labels: {projectcapsule.dev/tenant: '{{ .tenant.metadata.name }}'}}
spec: {kind: Group, name: robots}
";
    let (spec, losses) = convert_replication(
        json!({"scope": "Tenant", "resources": [{"generators": [{"template": template}]}]}),
    );
    assert_eq!(losses, "");
    let items = &spec["resources"][0]["rawItems"];
    assert_eq!(items[0]["metadata"]["name"], "{{tenant.name}}-ci");
    assert_eq!(items[1]["apiVersion"], "plimsoll.dev/v1alpha1");
    for index in 0..2 {
        assert_eq!(items[index]["metadata"]["labels"]["plimsoll.dev/tenant"], "{{tenant.name}}");
    }
}

#[test]
fn other_changes_of_meaning_in_a_replication_are_losses() {
    let account = |labels: Value| json!([{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a", "labels": labels}}]);
    let promotion = json!({"owner.projectcapsule.dev/promote": "true"});
    for (entry, expected) in [
        (
            json!({"rawItems": account(promotion.clone())}),
            "relies on owner.projectcapsule.dev/promote",
        ),
        (
            json!({"rawItems": account(json!({})), "additionalMetadata": {"labels": promotion}}),
            "relies on owner.",
        ),
        (
            json!({"rawItems": account(json!({"a": "{{ team }}"}))}),
            "{{team}}, which Capsule replaces",
        ),
    ] {
        assert_contains(&convert_replication(json!({"resources": [entry]})).1, expected);
    }
    let spec = json!({"resources": [build_entry(Value::Null)], "healthChecks": {"wait": true}});
    assert_contains(&convert_replication(spec).1, "spec.healthChecks: ");
}

#[test]
fn denied_service_types_become_limits_of_zero() {
    let legacy = |allowed: Value| json!({"serviceOptions": {"allowedServices": allowed}});
    let rule = |action: &str, types: Value| json!({"rules": [{"enforce": {"action": action, "services": {"types": types}}}]});
    let (load_balancers, both) = (
        json!({"services.loadbalancers": 0}),
        json!({"services.loadbalancers": 0, "services.nodeports": 0}),
    );
    for (source, expected_hard, expected_loss) in [
        (legacy(json!({"loadBalancer": false, "nodePort": true})), &load_balancers, None),
        (legacy(json!({"loadBalancer": false, "nodePort": false})), &both, None),
        (
            legacy(json!({"nodePort": false})),
            &Value::Null,
            Some("NodePort Services will be allowed"),
        ),
        (rule("deny", json!(["LoadBalancer"])), &load_balancers, None),
        (rule("allow", json!(["ClusterIP"])), &both, Some("ExternalName Services will be allowed")),
        (rule("audit", json!(["LoadBalancer"])), &Value::Null, Some("no such rules")),
    ] {
        let (spec, losses, _) = convert_spec("Tenant", source);
        assert_eq!(&spec["rules"][0]["quota"][0]["hard"], expected_hard);
        assert_eq!(losses.lines().count(), expected_loss.iter().count(), "{losses}");
        assert_contains(&losses, expected_loss.unwrap_or_default());
    }
}

#[test]
fn only_an_unconditional_class_rule_becomes_a_class_list() {
    let matchers = json!([{"exact": ["a"], "exp": "^b"}, {"exp": "c$", "selector": {"matchLabels": {"tier": "low"}}}]);
    let rule =
        json!({"enforce": {"action": "allow", "workloads": {"classes": {"priority": matchers}}}});
    let (spec, losses, _) = convert_spec("Tenant", json!({"rules": [rule]}));
    let expected =
        json!({"allowed": ["a"], "allowedRegex": "(?:^b)|(?:c$)", "matchLabels": {"tier": "low"}});
    assert_eq!((&spec["priorityClasses"], losses.as_str()), (&expected, ""));

    let edit = |path: &[&str], value: Value| {
        let mut rule = rule.clone();
        *path.iter().fold(&mut rule, |rule, key| &mut rule[key]) = value;
        json!([rule])
    };
    for rules in [
        json!([rule, rule]),
        edit(&["namespaceSelector"], json!({"matchLabels": {"env": "test"}})),
        edit(&["audience"], json!([{"kind": "Group", "name": "a"}])),
        edit(&["enforce", "action"], json!("deny")),
        edit(&["enforce", "conditions"], json!([{"expression": "false"}])),
        edit(&["enforce", "workloads", "targets"], json!(["deployment"])),
        edit(
            &["enforce", "workloads", "classes", "priority"],
            json!([{"exact": ["a"], "negate": true}]),
        ),
    ] {
        let (spec, losses, _) = convert_spec("Tenant", json!({"rules": rules}));
        assert_eq!(spec["priorityClasses"], Value::Null, "{rules}");
        assert_contains(&losses, "spec.rules[0].enforce.workloads");
    }
}

#[test]
fn a_class_list_with_no_criteria_stays_open() {
    let (spec, ..) = convert_spec(
        "Tenant",
        json!({"runtimeClasses": {"default": "sandboxed"}, "deviceClasses": {}}),
    );
    assert_eq!(
        [&spec["runtimeClasses"]["allowedRegex"], &spec["deviceClasses"]["allowedRegex"]],
        [".*"; 2]
    );
}

#[test]
fn stricter_defaults_are_reported_only_where_they_apply() {
    let rule = json!({"namespaceSelector": {"matchLabels": {"env": "test"}}, "quota": [{"name": "a", "hard": {"pods": 1}}]});
    let (_, _, notes) = convert_spec("Tenant", json!({"rules": [rule]}));
    for expected in ["gets baseline", "system-node-critical", "no budget covers"] {
        assert_contains(&notes, expected);
    }
    let (_, _, notes) = convert_spec(
        "Tenant",
        json!({
            "rules": [rule],
            "resourceQuotas": {"items": [{"hard": {"pods": 9}}]},
            "priorityClasses": {"allowed": ["low"]},
            "namespaceOptions": {"additionalMetadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}},
        }),
    );
    assert!(!notes.contains("stricter"), "{notes}");
}
