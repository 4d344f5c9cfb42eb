use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_api::NAME_LABEL;
use serde_json::{Value, json};

use super::webhook_rules::build_tenant_webhooks;
use super::*;
use crate::common::administrator::Caller;
use crate::testing::{assert_contains, decode};

const ANN: Caller<'static> = Caller { username: "ann", groups: &[] };

pub(super) fn build_tenant(name: &str, mut spec: Value) -> Tenant {
    spec["owners"] = json!([{"kind": "User", "name": "ann"}]);
    Tenant::compile(&decode(&json!({"name": name, "uid": name})), &decode(&spec))
}

pub(super) fn build_registry(tenants: impl IntoIterator<Item = Tenant>) -> TenantRegistry {
    TenantRegistry::default().rebuild(
        Arc::default(),
        tenants.into_iter().map(Arc::new),
        &[],
        &BTreeMap::new(),
    )
}

pub(super) fn build_namespace(labels: Value) -> Namespace {
    decode(&json!({"name": "a-1", "labels": labels}))
}

fn generate_labels(rng: &mut fastrand::Rng) -> Value {
    let entry = |_| (format!("k{}", rng.u8(..4)), json!(format!("v{}", rng.u8(..2))));
    Value::Object((0..2).map(entry).collect())
}

/// Generates a Tenant whose metadata entries select on keys that its entries set.
fn generate_interdependent_tenant(rng: &mut fastrand::Rng) -> Tenant {
    let entry = |_| {
        let (key, operator) =
            (format!("k{}", rng.u8(..4)), ["Exists", "DoesNotExist"][rng.usize(..2)]);
        json!({"namespaceSelector": {"matchExpressions": [{"key": key, "operator": operator}]}, "labels": generate_labels(rng)})
    };
    let list = Vec::from_iter((0..2).map(entry));
    let options = json!({"additionalMetadataList": list, "managedMetadataOnly": rng.bool()});
    build_tenant("a", json!({"namespaceOptions": options, "deleteNamespaces": rng.bool()}))
}

#[test]
fn metadata_converges_and_is_removed_on_detach() {
    for seed in 0..2_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (first, second, provisioned) = (
            generate_interdependent_tenant(&mut rng),
            generate_interdependent_tenant(&mut rng),
            ProvisioningState { has_policies: true, ..ProvisioningState::default() },
        );
        let created = build_namespace(generate_labels(&mut rng)).build_initial_metadata(&first);
        assert_eq!(
            created.build_desired_metadata(Some(&first), provisioned),
            created,
            "seed {seed}"
        );
        assert_eq!(created.build_initial_metadata(&first), created, "seed {seed}");

        // The second Tenant's selectors may see the first Tenant's labels for one reconcile.
        let moved = created
            .build_desired_metadata(Some(&second), provisioned)
            .build_desired_metadata(Some(&second), provisioned);
        assert_eq!(moved.build_desired_metadata(Some(&second), provisioned), moved, "seed {seed}");
        let mut detached = moved.build_desired_metadata(None, provisioned);
        detached.meta.labels.set(plimsoll_api::TENANT_LABEL, None);
        assert!(!detached.has_tenant_metadata(), "seed {seed}: {detached:?}");
    }
}

#[test]
fn no_admitted_update_removes_managed_metadata() {
    let mut admitted_count = 0;
    for seed in 0..2_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let registry = build_registry([generate_interdependent_tenant(&mut rng)]);
        let tenant = &registry.tenants["a"].tenant;
        let old = build_namespace(generate_labels(&mut rng)).build_initial_metadata(tenant);
        let mut new = old.clone();
        new.meta.labels.set(&format!("k{}", rng.u8(..4)), None);
        new.meta.labels.extend(
            build_namespace(generate_labels(&mut rng)).meta.labels.iter().take(rng.usize(..2)),
        );
        if registry.authorize_namespace_change((ANN, true), &old, Some(&new)).is_ok() {
            admitted_count += 1;
            let reconciled = new.build_desired_metadata(Some(tenant), ProvisioningState::default());
            for key in old.meta.get_managed_entries().labels.keys() {
                assert_eq!(new.meta.label(key), old.meta.label(key), "seed {seed}");
                assert!(reconciled.meta.label(key).is_some(), "seed {seed}");
            }
        }
    }
    assert!(admitted_count > 100, "only {admitted_count} edits were admitted");
}

#[test]
fn a_forged_managed_keys_annotation_removes_no_reserved_label() {
    let record = "plimsoll.dev/tenant,kubernetes.io/metadata.name,own;";
    let requested: Namespace = decode(
        &json!({"name": "a-1", "labels": {"own": "x"}, "annotations": {MANAGED_KEYS_ANNOTATION: record}}),
    );
    let created = requested.build_initial_metadata(&build_tenant("a", json!({})));
    assert_eq!((created.tenant(), created.meta.label(NAME_LABEL)), (Some("a"), Some("a-1")));
    assert!(created.meta.annotations.is_empty());
}

#[test]
fn an_invalid_regex_forbids_every_key_and_allows_no_class() {
    let options = json!({"forbiddenAnnotations": {"deniedRegex": "("}, "requiredMetadata": {"labels": {"cost": "("}}});
    let registry = build_registry([build_tenant(
        "a",
        json!({"namespaceOptions": options, "runtimeClasses": {"allowedRegex": "("}}),
    )]);
    let old = build_namespace(json!({"plimsoll.dev/tenant": "a"}));
    for (field_index, key, expected_message) in [(0, "cost", "requires"), (1, "any", "forbids")] {
        let mut new = old.clone();
        new.meta.maps_mut()[field_index].set(key, Some("1"));
        assert_contains(
            &registry
                .authorize_namespace_change((ANN, true), &old, Some(&new))
                .unwrap_err()
                .message,
            expected_message,
        );
    }
    assert!(!registry.tenants["a"].tenant.allows_class(
        ClassKind::Runtime,
        "any",
        &Class::default()
    ));
}

#[test]
fn a_desired_object_matches_only_its_defaulted_stored_form() {
    let limits = json!([{"type": "Container", "max": {"cpu": 0.5}, "min": {"memory": "1024Mi"}}]);
    let ingress =
        json!([{"from": [{"podSelector": {"matchLabels": {}}}], "ports": [{"port": 80}]}]);
    let spec = json!({"limitRanges": {"items": [{"limits": limits}]}, "networkPolicies": {"items": [{"ingress": ingress, "egress": []}]}});
    let tenant = build_tenant("a", spec);
    let matches_stored = |index: usize, spec: Value| {
        let (desired, metadata) =
            (&tenant.policies[index], json!({"labels": {"plimsoll.dev/tenant": "a"}}));
        desired.matches(
            &tenant,
            &ObservedObject::new(desired.kind, decode(&metadata), &json!({"spec": spec})),
        )
    };
    let cpu = json!({"cpu": "500m"});
    let stored = json!({"type": "Container", "max": cpu, "min": {"memory": "1Gi"}, "default": cpu, "defaultRequest": {"cpu": "500m", "memory": "1Gi"}});
    assert!(matches_stored(0, json!({"limits": [stored]})));
    let policy = |peer: Value| {
        let ingress = json!([{"from": [peer], "ports": [{"port": 80, "protocol": "TCP"}]}]);
        json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": ingress})
    };
    assert!(matches_stored(1, policy(json!({"podSelector": {}}))));
    assert!(!matches_stored(1, policy(json!({"podSelector": {}, "namespaceSelector": {}}))));
    assert!(!matches_stored(1, policy(json!({"podSelector": {"matchLabels": {"hard": ""}}}))));
}

#[test]
fn a_rule_cannot_select_another_tenants_namespaces() {
    let rule = json!({"namespaceSelector": {"matchLabels": {"plimsoll.dev/tenant": "b"}}, "quota": [{"name": "x", "hard": {"pods": 1}}]});
    let spec =
        decode(&build_tenant("a", json!({"rules": [rule]})).budgets[0].1.parse_fields()["spec"]);
    let (quota, _) = crate::quota::standard::Quota::compile("a-x", &spec);
    for name in ["a", "b"] {
        assert!(!quota.selects(&crate::testing::build_labels(&[("plimsoll.dev/tenant", name)])));
    }
}

#[test]
fn an_additional_tenant_changes_no_webhook_unless_it_has_workload_rules() {
    let build_webhooks = |specs: &[Value]| {
        let tenants = specs
            .iter()
            .enumerate()
            .map(|(index, spec)| build_tenant(&format!("t{index}"), spec.clone()));
        build_tenant_webhooks(&build_registry(tenants), true, false)
    };
    let baseline = build_webhooks(&[json!({})]);
    assert_eq!(baseline, build_webhooks(&[json!({}), json!({"networkPolicies": {"items": [{}]}})]));
    assert!(!format!("{baseline:?}").contains("\"*"));

    let all_options = json!({
        "cordoned": true, "nodeSelector": {"a": "b"}, "storageClasses": {"default": "a"}, "deviceClasses": {},
        "gatewayOptions": {"allowedClasses": {"default": "a"}},
        "serviceOptions": {"additionalMetadata": {"labels": {"a": "b"}}},
    });
    let all_webhooks = build_webhooks(&[
        all_options,
        json!({"podOptions": {"additionalMetadata": {"labels": {"a": "b"}}}}),
    ]);
    assert_eq!(
        BTreeSet::from_iter(all_webhooks.iter().map(|webhook| &webhook.spec.name)).len(),
        all_webhooks.len()
    );
}

#[test]
fn an_owner_cannot_create_the_namespace_of_a_privileged_service_account() {
    let account = |namespace: &str| json!({"kind": "ServiceAccount", "name": format!("system:serviceaccount:{namespace}:bot")});
    let bound_subjects = json!([{"kind": "ServiceAccount", "name": "bot", "namespace": "bound"}]);
    let spec = json!({
        "owners": [account("ci"), {"kind": "Group", "name": "system:serviceaccounts:robots"}],
        "additionalRoleBindings": [{"clusterRoleName": "view", "subjects": bound_subjects}],
    });
    let other = Tenant::compile(&decode(&json!({"name": "b"})), &decode(&spec));
    let own_bindings = json!([{"clusterRoleName": "view", "subjects": [{"kind": "User", "name": account("own")["name"]}]}]);
    let tenants =
        [build_tenant("a", json!({"additionalRoleBindings": own_bindings})), other].map(Arc::new);
    let settings = decode(&json!({"administrators": [account("flux")]}));
    let settings = Arc::new(Settings::compile(&settings, "plimsoll"));
    let registry = TenantRegistry::default().rebuild(settings, tenants, &[], &BTreeMap::new());
    let create = |caller, name: &str| {
        let requested: Namespace = decode(&json!({"name": name}));
        registry.authorize_namespace_create(
            caller,
            &registry.prepare_namespace(&registry.tenants["a"].tenant, &requested),
        )
    };
    for name in ["ci", "robots", "bound", "flux"] {
        assert!(
            create(Some(ANN), name).unwrap_err().message.contains("have permissions elsewhere")
        );
        assert_eq!(create(None, name), Ok(()));
    }
    assert_eq!((create(Some(ANN), "own"), create(Some(ANN), "ci-2")), (Ok(()), Ok(())));
}

#[test]
fn an_owner_reference_that_reuses_the_tenants_uid_is_denied() {
    let registry = build_registry([build_tenant("a", json!({}))]);
    let owners = json!([{"apiVersion": "v1", "kind": "Node", "name": "any", "uid": "a"}]);
    let requested: Namespace = decode(&json!({"name": "a-1", "ownerReferences": owners}));
    let prepared = registry.prepare_namespace(&registry.tenants["a"].tenant, &requested);
    let denial = registry.authorize_namespace_create(Some(ANN), &prepared);
    assert!(denial.unwrap_err().message.contains("set ownerReferences"));
}

#[test]
fn an_owner_cannot_lower_pod_security_unless_the_tenant_allows_it() {
    let key = "pod-security.kubernetes.io/enforce";
    let get_denial = |options: Value, from: &str, to: &str| {
        let registry = build_registry([build_tenant("a", json!({"namespaceOptions": options}))]);
        let [old, new] = [from, to].map(|level| {
            let labels = if level.is_empty() { json!({}) } else { json!({key: level}) };
            build_namespace(labels).build_initial_metadata(&registry.tenants["a"].tenant)
        });
        let result = registry.authorize_namespace_change((ANN, true), &old, Some(&new));
        if from.is_empty() {
            let prepared = registry.prepare_namespace(&registry.tenants["a"].tenant, &new);
            assert_eq!(registry.authorize_namespace_create(Some(ANN), &prepared), result);
        }
        result.err().map(|it| it.message)
    };
    for (from, to) in [("", "privileged"), ("restricted", "baseline"), ("baseline", "")] {
        assert!(get_denial(json!({}), from, to).unwrap().contains("lower the label"));
    }
    for (from, to) in [("", "baseline"), ("privileged", "privileged"), ("privileged", "")] {
        assert_eq!(get_denial(json!({}), from, to), None);
    }
    let managed_label_options =
        json!({"additionalMetadataList": [{"labels": {key: "privileged"}}]});
    for options in [managed_label_options, json!({"requiredMetadata": {"labels": {key: "."}}})] {
        assert_eq!(get_denial(options, "", "privileged"), None);
    }
}

#[test]
fn a_role_is_newly_granted_to_a_new_subject_or_through_new_labels() {
    let list_grants = |name: &str, team: &str, roles: &[&str]| {
        let spec = json!({"kind": "User", "name": name, "clusterRoles": roles});
        let object = json!({"metadata": {"name": "o", "labels": {"team": team}}, "spec": spec});
        CompiledTenantOwner::compile(&decode(&object)).list_grants()
    };
    let find_added = |new| {
        Vec::from_iter(find_newly_granted_roles(Some(list_grants("ann", "a", &["view"])), new))
    };
    assert!(find_added(list_grants("ann", "a", &["view"])).is_empty());
    assert_eq!(find_added(list_grants("ann", "a", &["view", "edit"])), ["edit"]);
    assert_eq!(find_added(list_grants("bob", "a", &["view"])), [EDITOR_ROLE, "view"]);
    assert_eq!(find_added(list_grants("ann", "b", &["view"])), [EDITOR_ROLE, "view"]);
}

#[test]
fn a_budget_cannot_take_over_or_shrink_a_quota_in_use() {
    let build_with_limit = |pods: u32| {
        build_tenant("a", json!({"rules": [{"quota": [{"name": "x", "hard": {"pods": pods}}]}]}))
    };
    let (old, new) = (build_with_limit(9), build_with_limit(2));
    assert_eq!(old.list_changed_budgets(Some(&old)).count(), 0);
    let budget = new.list_changed_budgets(Some(&old)).next().unwrap();
    let mut stored: plimsoll_api::GlobalResourceQuota =
        decode(&old.budgets[0].1.build_manifest(&old));
    let committed = decode(&json!({"pods": 5}));
    let error = new.validate_budget_update(budget, &stored, &committed).remove(0);
    assert_eq!(error.path, "spec.rules[0].quota[0].hard[pods]");
    stored.metadata.labels = None;
    let error = new.validate_budget_update(budget, &stored, &committed).remove(0);
    assert_contains(&error.message, "a-x is not this Tenant's");
}
