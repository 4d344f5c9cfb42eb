use super::*;
use crate::testing::assert_contains;

#[test]
fn a_copy_omits_fields_specific_to_its_source() {
    let source = json!({
        "metadata": {
            "name": "s", "namespace": "from", "uid": "1", "resourceVersion": "2", "generation": 3,
            "ownerReferences": [{}], "finalizers": ["x"], "creationTimestamp": "then",
            "labels": {"pick": "a", "kept": "1", TENANT_LABEL: "t", ownership_metadata::REPLICATED_LABEL: "true"},
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}", "replication.plimsoll.dev/x": "y"},
        },
        "spec": {"clusterIP": "127.96.0.9", "ports": []},
        "status": {},
    });
    let reference = json!({"kind": "Service", "namespace": "from", "selector": {"matchLabels": {"pick": "{{tenant.name}}"}}});
    let objects = render_group(json!({"namespacedItems": [reference]}), &[source]).unwrap();
    let metadata = json!({"name": "s", "namespace": "a-0", "labels": {"kept": "1"}});
    let expected =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": []}});
    assert_eq!((&objects[0].body, objects[0].source.as_deref()), (&expected, Some("from")));
}

#[test]
fn string_data_of_a_secret_is_encoded_into_data() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "YQ=="}, "stringData": {"b": "{{namespace}}"}});
    let objects = render_group(json!({"rawItems": [secret]}), &[]).unwrap();
    assert_eq!(
        (&objects[0].body["data"], objects[0].body.get("stringData")),
        (&json!({"a": "YQ==", "b": "YS0w"}), None)
    );
}

#[test]
fn conflicting_items_fail_and_a_missing_source_skips_its_merged_object() {
    let conflicting = json!({"rawItems": [build_config_map("x", json!({"k": "1"})), build_config_map("x", json!({"k": "2"}))]});
    assert_contains(
        &render_group(conflicting, &[]).unwrap_err(),
        "rawItems[1]: another item gives a field of ConfigMap a-0/x",
    );
    let source = json!({"kind": "ConfigMap", "namespace": "from", "name": "x"});
    let merged = json!({"namespacedItems": [source], "rawItems": [build_config_map("x", json!({"k": "1"}))]});
    assert!(render_group(merged, &[]).unwrap().is_empty());
}

#[test]
fn a_selector_becomes_a_query_and_targets_share_a_watch() {
    let terms = json!([
        {"key": "a", "operator": "NotIn", "values": ["1", "2"]},
        {"key": "b", "operator": "DoesNotExist"},
        {"key": "c", "operator": "Exists"},
    ]);
    let source = json!({"kind": "Secret", "selector": {"matchLabels": {"d": "x"}, "matchExpressions": terms}});
    let spec = json!({"resources": [{"context": {"resources": [source]}, "generators": [{"template": ""}]}]});
    for (replication, watch_namespace) in
        [(build_global("g", spec.clone()), ""), (build_namespaced("a-0", spec), "a-1")]
    {
        let plan = compile_plan(&replication);
        let (read, watch) = plan
            .list_reads(&plan.list_targets(&build_tenant_index())["a-1"], None)
            .unwrap()
            .remove(0);
        assert_eq!(read.format_label_selector(), "a notin (1,2),!b,c,d=x");
        assert_eq!((&*read.namespace, &*watch.namespace), ("a-1", watch_namespace));
    }
}

#[test]
fn every_error_has_its_field_path() {
    let group = json!({
        "namespaceSelector": {"matchLabels": {"a": "b"}},
        "namespacedItems": [{"kind": "a/b", "name": "x", "namespace": "{{ typo }}", "selector": {}}],
        "rawItems": [{"kind": "A"}, {"apiVersion": "v1", "kind": "A", "metadata": 3}, build_config_map("{{namespace}}", json!({}))],
        "generators": [{"template": "{% if %}"}, {"template": "{{ namespace }}"}],
        "context": {"resources": [{"index": "tenant", "kind": "A"}]},
        "additionalMetadata": {"labels": {"a": "no spaces", ownership_metadata::REPLICATED_LABEL: "x"}},
    });
    let invalid = build_global("g", json!({"scope": "Tenant", "resources": [group]}));
    let errors = validate_replication(None, &invalid);
    let paths: Vec<_> =
        errors.iter().map(|it| it.path.trim_start_matches("spec.resources[0].")).collect();
    let expected = [
        "namespaceSelector",
        "namespacedItems",
        "namespacedItems[0].kind",
        "namespacedItems[0].namespace",
        "namespacedItems[0].selector",
        "rawItems[0].apiVersion",
        "rawItems[1].metadata.name",
        "rawItems[2]",
        "generators[0].template",
        "generators[1].template",
        "context.resources[0].index",
        "additionalMetadata.labels",
        "additionalMetadata.labels",
    ];
    assert_eq!(paths, expected);
    assert_eq!(validate_replication(Some(&invalid), &invalid), []);
}

#[test]
fn redaction_keeps_only_fragments_without_values() {
    let message = r#"ConfigMap "x" is invalid: [metadata.labels: Invalid value: "hunter2!": a label must be, data[hunter2]: Invalid value]"#;
    let redacted = redact_error(422, message);
    assert_contains(&redacted, "422: metadata.labels: Invalid value (the rest");
    assert!(!redacted.contains("hunter"));
    let denial = r#"admission webhook "check.example.com" denied the request: hunter2 is weak"#;
    assert_contains(
        &redact_error(400, denial),
        r#"400: admission webhook "check.example.com" (the rest"#,
    );
}

#[test]
fn a_copy_has_no_tracking_metadata() {
    let labels = json!({
        "app.kubernetes.io/instance": "platform", "app.kubernetes.io/managed-by": "Helm",
        "kustomize.toolkit.fluxcd.io/name": "platform", "helm.toolkit.fluxcd.io/namespace": "flux",
        "argocd.argoproj.io/secret-type": "repository",
    });
    let annotations =
        json!({"argocd.argoproj.io/tracking-id": "id", "meta.helm.sh/release-name": "r"});
    let template = json!({"metadata": {"labels": {"app.kubernetes.io/instance": "platform"}}});
    let source = json!({
        "metadata": {"name": "s", "namespace": "from", "labels": labels, "annotations": annotations},
        "template": template,
    });
    let group = json!({
        "namespacedItems": [{"kind": "PodTemplate", "namespace": "from", "name": "s"}],
        "additionalMetadata": {"labels": {"app.kubernetes.io/instance": "explicit"}},
    });
    let copy = render_group(group, &[source]).unwrap().remove(0).body;
    let labels = json!({"app.kubernetes.io/instance": "explicit", "argocd.argoproj.io/secret-type": "repository"});
    assert_eq!(copy["metadata"], json!({"name": "s", "namespace": "a-0", "labels": labels}));
    assert_eq!(copy["template"], template);
}

#[test]
fn entries_with_equal_selectors_share_the_size_limit() {
    let list_error_paths = |teams: [&str; 2]| {
        let entries = teams.map(|team| {
            let item = build_config_map("large", json!({"list": vec![1; 80_000]}));
            json!({"namespaceSelector": {"matchLabels": {"team": team}}, "rawItems": [item]})
        });
        let errors = validate_replication(None, &build_global("g", json!({"resources": entries})));
        Vec::from_iter(errors.into_iter().map(|error| error.path))
    };
    assert_eq!(list_error_paths(["a", "a"]), ["spec.resources[1].rawItems"]);
    assert!(list_error_paths(["a", "b"]).is_empty());
}

#[test]
fn oversized_selectors_are_rejected_before_compilation() {
    let terms = json!([{"key": "k", "operator": "In", "values": vec!["!"; 40_000]}]);
    let spec = json!({"resources": [{"namespaceSelector": {"matchExpressions": terms}}]});
    let [error] = &validate_replication(None, &build_global("g", spec))[..] else {
        panic!("expected one error")
    };
    assert_contains(&error.message, "at most 2 MiB");
}

#[test]
fn a_summary_does_not_grow_with_its_object() {
    let long = "x".repeat(100_000);
    let spec = json!({
        "resources": [{"rawItems": [build_config_map("m", json!({"k": long}))], "generators": [{"template": long}]}],
        "dependsOn": [{"name": long}], "serviceAccount": {"name": long}, "cordoned": true,
    });
    let metadata =
        json!({"name": "own", "namespace": "a-0", "annotations": {REQUESTED_AT_ANNOTATION: long}});
    let spec = serde_json::from_str(&spec.to_string()).unwrap();
    let input = status::StatusInput {
        failures: (0..100).map(|index| format!("{index} {long}")).collect(),
        ..Default::default()
    };
    let status = input.build_status(&Replication::default(), jiff::Timestamp::UNIX_EPOCH);
    let stored = Replication::from_stored(decode(&metadata), spec, Some(status.clone()));
    let summary = stored.unwrap().into_summary();
    assert!(summary.status.matches(&status));
    assert!(
        !summary.status.matches(&plimsoll_api::ReplicationStatus { failure_count: 0, ..status })
    );
    assert!(summary.spec.cordoned && format!("{summary:?}").len() < 2000, "{summary:?}");
}
