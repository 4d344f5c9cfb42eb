//! Equivalent forms of a manifest, invalid input, and the cost of each object.

use super::*;

#[test]
fn equivalent_manifests_give_the_same_report() {
    let get_policy_usage =
        |app: &str| serde_json::to_value(run_check(POLICY, app).unwrap().policies).unwrap();
    let json = serde_saphyr::from_str::<serde_json::Value>(DEPLOYMENT).unwrap().to_string();
    let child = "{apiVersion: v1, kind: Pod, metadata: {name: p, ownerReferences: [{apiVersion: \
                 apps/v1, kind: Deployment, name: web, controller: true}]}}";
    for variant in [
        format!("\u{feff}{}", DEPLOYMENT.replace('\n', "\r\n")),
        format!(
            "---\n# nothing\n---\n{DEPLOYMENT}---\n{{apiVersion: a.example/v1, kind: Thing, metadata: {{name: a}}}}\n"
        ),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#),
        format!("{DEPLOYMENT}status: {{replicas: 9}}\n---\n{child}"),
        format!("{DEPLOYMENT}---\n{DEPLOYMENT}"),
        DEPLOYMENT.replace("750m", "0.75").replace("512Mi", "536870912"),
        DEPLOYMENT.replace("requests: {", "limits: &size {") + "            requests: *size\n",
        DEPLOYMENT.replace("requests:", "limits:"),
        DEPLOYMENT
            .replace("  name: web", "  name: web\n  namespace: shop\n  labels:\n  annotations: {}"),
        json,
    ] {
        assert_eq!(get_policy_usage(&variant), get_policy_usage(DEPLOYMENT), "{variant}");
    }
}

#[test]
fn read_error_has_file_line_and_cause() {
    let get_error = |policy: &str, app: &str| run_check(policy, app).err().unwrap().to_string();
    let path = "spec.template.spec.containers[0].resources.requests.memory";
    assert!(
        get_error(POLICY, &DEPLOYMENT.replace("512Mi", "512MB"))
            .starts_with(&format!("app.yaml:12: Deployment web: {path}: "))
    );
    assert!(
        get_error(POLICY, &DEPLOYMENT.replace("3\n", "-3\n"))
            .starts_with("app.yaml:6: Deployment web: spec.replicas: ")
    );
    let policy = format!("{POLICY}  mode: audit\n");
    assert!(
        get_error(&policy, DEPLOYMENT)
            .starts_with("policy.yaml:12: GlobalResourceQuota shop: spec.mode: ")
    );
}

#[test]
fn unknown_fields_kinds_and_namespaces_are_reported() {
    assert_report(
        POLICY,
        &DEPLOYMENT.replace("requests:", "request:"),
        false,
        "resources.request: there is no such field",
    );
    assert_report(
        POLICY,
        &DEPLOYMENT.replace("replicas:", "replica:"),
        true,
        "app.yaml:6: warning: Deployment web: spec.replica:",
    );
    assert_report(
        &POLICY.replace("namespaceSelectors", "selectors"),
        DEPLOYMENT,
        false,
        "spec.selectors: there is no such field",
    );
    assert_report(
        &POLICY.replace("kind: GlobalR", "kind: R"),
        DEPLOYMENT,
        false,
        "has no such kind",
    );
    assert_report(
        &POLICY.replace("requests.cpu", "request.cpu"),
        DEPLOYMENT,
        false,
        "policy.yaml:11: error: GlobalResourceQuota shop is invalid",
    );
    assert_report(
        &POLICY.replace("name: shop, ", "name: other, "),
        DEPLOYMENT,
        true,
        "namespace shop is not in the input",
    );
    assert_report(
        POLICY,
        &DEPLOYMENT.replace("Deployment", "DaemonSet").replace("  replicas: 3\n", ""),
        true,
        "counted for one node",
    );
    assert_report(
        POLICY,
        &DEPLOYMENT.replace("Deployment", "deployment"),
        false,
        "apps/v1 has no such kind",
    );
    assert_report(POLICY, &DEPLOYMENT.replace("apps/v1", "v1"), false, "v1 has no such kind");
    assert_report(DEPLOYMENT, DEPLOYMENT, true, "Passed, but no limit applies");
}

#[test]
fn non_workload_objects_are_counted() {
    let create_config_map =
        |name| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n");
    assert_report(POLICY, &create_config_map("a"), true, "Passed:");
    assert_report(
        POLICY,
        &(create_config_map("a") + &create_config_map("b")),
        false,
        "app.yaml:4: error: ConfigMap b does not fit",
    );
    let pod = "{apiVersion: v1, kind: Pod, metadata: {generateName: p-}, spec: {containers: [{name: a}]}}";
    assert_report(POLICY, pod, false, "Pod p- will be refused: failed quota: shop: must specify");
}

#[test]
fn a_field_at_the_wrong_depth_does_not_pass() {
    let outdented = DEPLOYMENT.replace("spec:\n  replicas: 3\n", "replicas: 3\nspec:\n");
    assert_report(
        POLICY,
        &outdented,
        false,
        "app.yaml:5: error: Deployment web: replicas: there is no such",
    );
    let without_resources = DEPLOYMENT.replace("          resources:\n  ", "");
    assert_report(
        POLICY,
        &without_resources,
        false,
        "containers[0].requests: there is no such field",
    );
    assert_report(
        &POLICY.replace("labels:", "label:"),
        DEPLOYMENT,
        false,
        "Namespace shop: metadata.label: there",
    );
    assert_report(
        &format!("{POLICY}mode: Audit\n"),
        "",
        false,
        "GlobalResourceQuota shop: mode: there",
    );
    let nameless = DEPLOYMENT.replace("  name: web\n", "").replace("750m", "1m");
    assert_report(POLICY, &nameless, false, "app.yaml:3: error: the Deployment has no name");
}

#[test]
fn exported_children_of_a_workload_count_once() {
    let policy = POLICY.replace("configmaps: 2", "persistentvolumeclaims: 9, pods: 9, secrets: 9");
    let get_usage_after = |app: &str, key: &str| {
        let report = run_check(&policy, app).unwrap();
        report.policies[0].limits.iter().find(|it| it.key == key).unwrap().after.to_string()
    };
    let create_object = |kind: &str, metadata: &str| {
        format!("---\n{{apiVersion: v1, kind: {kind}, metadata: {{{metadata}}}}}\n")
    };
    let format_owner_references =
        |owner: &str| format!("ownerReferences: [{{{owner}, controller: true}}]");
    let create_owned_object = |kind, name: &str, owner| {
        create_object(kind, &format!("name: {name}, {}", format_owner_references(owner)))
    };
    let claims = "persistentvolumeclaims";

    let stateful_set = DEPLOYMENT.replace("Deployment", "StatefulSet")
        + "  volumeClaimTemplates: [{metadata: {name: data}}]\n";
    let stateful_set_owner = "apiVersion: apps/v1, kind: StatefulSet, name: web";
    let export = stateful_set
        + &create_object("PersistentVolumeClaim", "name: data-web-0")
        + &create_owned_object("PersistentVolumeClaim", "data-web-1", stateful_set_owner)
        + &create_owned_object("PersistentVolumeClaim", "data-web-7", stateful_set_owner)
        + &create_owned_object("Secret", "key", stateful_set_owner);
    assert_eq!([get_usage_after(&export, claims), get_usage_after(&export, "secrets")], ["4", "1"]);

    let replica_set_owner =
        format_owner_references("apiVersion: apps/v1, kind: ReplicaSet, name: web-5d8f");
    let export = format!(
        "{DEPLOYMENT}      volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{}}}}}}]\n"
    ) + &create_object(
        "Pod",
        &format!("name: p, labels: {{pod-template-hash: 5d8f}}, {replica_set_owner}"),
    ) + &create_owned_object(
        "PersistentVolumeClaim",
        "p-v",
        "apiVersion: v1, kind: Pod, name: p",
    );
    assert_eq!([get_usage_after(&export, "pods"), get_usage_after(&export, claims)], ["3", "3"]);
}

#[test]
fn helm_hooks_count_only_while_they_run() {
    let web = DEPLOYMENT.replace("750m", "500m");
    let create_job = |name: &str, hook: &str, cpu: &str| {
        let metadata = format!("{{name: {name}, annotations: {{helm.sh/hook: '{hook}'}}}}");
        let container = format!("{{name: a, resources: {{requests: {{cpu: {cpu}, memory: 1}}}}}}");
        let spec = format!("{{template: {{spec: {{containers: [{container}]}}}}}}");
        format!("---\n{{apiVersion: batch/v1, kind: Job, metadata: {metadata}, spec: {spec}}}\n")
    };
    let append_jobs = |jobs: &[String]| web.clone() + &jobs.concat();
    let fitting_input = append_jobs(&[
        create_job("a", "test", "9"),
        create_job("b", "pre-delete", "9"),
        create_job("c", "pre-install, pre-upgrade", "2"),
        create_job("d", "post-install", "500m"),
        create_job("e", "post-install", "500m"),
    ]);
    let report = run_check(POLICY, &fitting_input).unwrap();
    let cpu = &report.policies[0].limits[1];
    assert!(report.passes && report.diagnostics.is_empty());
    assert_eq!([cpu.after, cpu.peak].map(|it| it.to_string()), ["1500m", "2"]);
    let post_upgrade_input = append_jobs(&[create_job("late", "pre-install,post-upgrade", "600m")]);
    assert_report(
        POLICY,
        &post_upgrade_input,
        false,
        "Job late, a Helm hook, has room for 0 of 1 pod",
    );
    assert_report(
        POLICY,
        &append_jobs(&[create_job("early", "pre-install", "3")]),
        false,
        "short of 1 requests.cpu",
    );
    let pod = "---\n{apiVersion: v1, kind: Pod, spec: {containers: [{name: a}]}, metadata: \
               {name: probe, annotations: {helm.sh/hook: test-success}}}";
    assert_report(POLICY, &append_jobs(&[pod.into()]), true, "0 errors and 0 warnings");
}
