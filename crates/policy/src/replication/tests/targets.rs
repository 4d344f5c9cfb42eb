use std::collections::{BTreeMap, BTreeSet};

use super::*;

fn list_target_names(plan: &Plan, tenant_index: &TenantIndex) -> Vec<String> {
    plan.list_targets(tenant_index).keys().map(ToString::to_string).collect()
}

#[test]
fn each_scope_has_its_targets() {
    let (tenant_index, group) = (build_tenant_index(), json!([{}]));
    let list_scope_targets = |scope: &str| {
        list_target_names(
            &compile_plan(&build_global("g", json!({"scope": scope, "resources": group}))),
            &tenant_index,
        )
    };
    assert_eq!(
        [list_scope_targets("Namespace"), list_scope_targets("Tenant"), list_scope_targets("None")],
        [&["a-0", "a-1", "b-0"][..], &["a", "b"], &[""]]
    );
    assert_eq!(
        list_target_names(
            &compile_plan(&build_namespaced("a-1", json!({"resources": group}))),
            &tenant_index
        ),
        ["a-0", "a-1"]
    );
    assert!(
        list_target_names(
            &compile_plan(&build_namespaced("other", json!({"resources": group}))),
            &tenant_index
        )
        .is_empty()
    );
}

/// Any change to a plan's targets or to their render inputs must trigger a reconcile.
#[test]
fn no_relevant_change_is_missed() {
    let selector = json!({"matchLabels": {"is": "a"}});
    let template_group = json!([{"generators": [{"template": "{{ tenant }}{{ namespace }}"}]}]);
    let plans = [
        build_global(
            "g",
            json!({"tenantSelector": selector, "resources": [{"namespaceSelector": selector}]}),
        ),
        build_global(
            "g",
            json!({"tenantSelector": selector, "scope": "Tenant", "resources": [{}]}),
        ),
        build_global("g", json!({"resources": template_group})),
        build_namespaced("n0", json!({"resources": [{"namespaceSelector": selector}]})),
    ];
    let plans = plans.each_ref().map(compile_plan);
    let (mut rng, mut tenant_index, mut skipped_count) =
        (fastrand::Rng::with_seed(8), TenantIndex::default(), 0);
    let (mut tenants, mut namespaces) = (BTreeMap::new(), BTreeMap::new());
    for _ in 0..5000 {
        let before = plans.each_ref().map(|plan| {
            (plan.list_targets(&tenant_index), plan.list_allowed_namespaces(&tenant_index))
        });
        let [selector_value, owner, annotation] = [(); 3].map(|()| ["a", "b"][rng.usize(..2)]);
        let (exists, annotations) = (rng.u8(..5) > 0, build_labels(&[("note", annotation)]));
        let is_affected = if rng.bool() {
            let new = exists.then(|| {
                Arc::new(Tenant {
                    labels: build_labels(&[("is", selector_value)]),
                    annotations,
                    ..Tenant::default()
                })
            });
            let old = tenants.insert(owner, new.clone()).flatten();
            tenant_index.set_tenant(owner, new.clone());
            plans.each_ref().map(|plan| {
                plan.is_affected_by_tenant(&tenant_index, owner, [old.as_deref(), new.as_deref()])
            })
        } else {
            let (name, labels) = (
                format!("n{}", rng.u8(..3)),
                build_labels(&[("is", selector_value), (TENANT_LABEL, owner)]),
            );
            let new = exists.then(|| {
                Arc::new(Namespace { labels, annotations, is_terminating: rng.u8(..5) == 0 })
            });
            let old = namespaces.insert(name.clone(), new.clone()).flatten();
            tenant_index.set_namespace(&name, new.clone());
            plans.each_ref().map(|plan| {
                plan.is_affected_by_namespace(
                    &tenant_index,
                    &name,
                    [old.as_deref(), new.as_deref()],
                )
            })
        };
        for ((plan, (old, allowed_namespaces)), _) in
            plans.iter().zip(before).zip(is_affected).filter(|(_, is_affected)| !is_affected)
        {
            let new = plan.list_targets(&tenant_index);
            assert!(old.keys().eq(new.keys()));
            assert!(
                old.values().zip(new.values()).all(|(old, new)| plan.renders_identically(old, new))
            );
            assert!(
                new.is_empty() || allowed_namespaces == plan.list_allowed_namespaces(&tenant_index)
            );
            skipped_count += 1;
        }
    }
    assert!(skipped_count > 5000, "only {skipped_count} changes woke nobody");
}

#[test]
fn an_object_is_desired_while_any_target_renders_it() {
    let (key, mut desired) = (ObjectKey::default(), DesiredObjects::default());
    let build_objects = |content: &str| BTreeMap::from([(key.clone(), content.into())]);
    desired.set_target_objects("b", build_objects("1"));
    desired.set_target_objects("a", build_objects("2"));
    assert_eq!((desired.get_writer(&key), desired.list_conflicts().count()), (Some("b"), 1));
    desired.set_target_objects("b", build_objects("2"));
    assert_eq!((desired.get_writer(&key), desired.list_conflicts().count()), (Some("b"), 0));
    assert_eq!(desired.set_target_objects("b", BTreeMap::new()), BTreeSet::from(["a".into()]));
    assert!(desired.set_target_objects("a", BTreeMap::new()).is_empty());
    assert_eq!(desired.get_writer(&key), None);
}

#[test]
fn a_dependency_is_ready_only_at_its_current_generation() {
    let build_dependent = |name: &str, dependencies: &[&str]| {
        let dependencies: Vec<_> = dependencies.iter().map(|name| json!({"name": name})).collect();
        let mut replication =
            build_global(name, json!({"resources": [], "dependsOn": dependencies}));
        let status =
            status::StatusInput::default().build_status(&replication, jiff::Timestamp::UNIX_EPOCH);
        replication.status = (&status).into();
        replication
    };
    let get_blocking_message = |replications: &[Replication]| {
        let plan = Plan::compile(&replications[0]).unwrap();
        let summaries = Vec::from_iter(replications.iter().cloned().map(Replication::into_summary));
        find_blocking_dependency(&summaries[0], &plan, summaries.iter()).map(|it| it.1)
    };
    let mut replications =
        [build_dependent("a", &["b"]), build_dependent("b", &["c"]), build_dependent("c", &["b"])];
    assert_eq!(get_blocking_message(&replications), None);
    replications[1].spec.mode = Mode::Audit;
    assert_eq!(
        get_blocking_message(&replications).unwrap(),
        "waiting for b, which is in Audit and so creates nothing"
    );
    replications[1].generation += 1;
    assert_eq!(get_blocking_message(&replications).unwrap(), "waiting for b, which is not Ready");
    replications[2] = build_dependent("c", &["b", "a"]);
    assert_eq!(
        get_blocking_message(&replications).unwrap(),
        "dependsOn has a cycle: a -> b -> c -> a; remove one link"
    );
}

#[test]
fn namespace_membership_changes_with_any_entry_and_with_its_tenant() {
    let select_by = |key: &str| json!({"namespaceSelector": {"matchLabels": {key: "yes"}}});
    let selector = ReplicationSelector::from_replication(&build_global(
        "g",
        json!({"resources": [select_by("x"), select_by("y")]}),
    ))
    .unwrap();
    let get_membership_change = |before: &[(&str, &str)], after: &[(&str, &str)], is_selected| {
        let (before, after) = (build_labels(before), build_labels(after));
        let change = selector
            .to_namespace_selector(Mode::Enforce)
            .find_replication_change([&before, &after], is_selected);
        change.map(|it| it.describe_denial("n", false).contains("n into GlobalTenantResource g"))
    };
    let (a, b, x, y) = ((TENANT_LABEL, "a"), (TENANT_LABEL, "b"), ("x", "yes"), ("y", "yes"));
    assert_eq!(get_membership_change(&[a, x, y], &[a, x], [true; 2]), Some(false));
    assert_eq!(get_membership_change(&[a], &[a, y], [true; 2]), Some(true));
    assert_eq!(get_membership_change(&[a, x], &[b, x], [true; 2]), Some(true));
    assert_eq!(get_membership_change(&[a, x], &[b, x], [true, false]), Some(false));
    assert_eq!(get_membership_change(&[a], &[a, y], [false; 2]), None);
    assert_eq!(get_membership_change(&[], &[x], [true; 2]), None);
    assert_eq!(get_membership_change(&[a, x], &[a, x, ("z", "")], [true; 2]), None);
    let build_selector = |scope| {
        ReplicationSelector::from_replication(&build_global(
            "g",
            json!({"scope": scope, "resources": [{}]}),
        ))
    };
    assert!(
        build_selector("Tenant").unwrap().to_namespace_selector(Mode::Enforce).selectors.is_empty()
    );
    assert_eq!(build_selector("None"), None);
}
