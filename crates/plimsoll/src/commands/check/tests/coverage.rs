//! Objects that are not evaluated never pass `--strict`, and diagnostics have structured fields.

use serde_json::json;

use super::*;

#[test]
fn strict_fails_if_no_limit_applies_to_a_workload() {
    let small_deployment = DEPLOYMENT.replace("750m", "100m");
    assert!(run_strict_check(POLICY, &small_deployment).passes);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: a}]}}";
    let other_kinds = POLICY.replace("requests.cpu: 2, requests.memory: 4Gi, ", "");
    let other_scope =
        format!("{}    scopes: [Terminating]\n", POLICY.replace(", configmaps: 2", ""));
    let other_team = POLICY.replace("labels: {team: shop}", "labels: {team: blog}");
    for policy in ["", &other_kinds, &other_scope, &other_team] {
        for workload in [&small_deployment, pod] {
            assert_report(policy, workload, true, " web in namespace shop");
            let report = run_strict_check(policy, workload);
            assert!(
                !report.passes && report.diagnostics[0].diagnostic.reason == Reason::NoLimit,
                "{policy}"
            );
        }
    }
}

#[test]
fn an_autoscaler_without_its_target_is_reported() {
    let autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: \
                      {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}}";
    assert_report(POLICY, autoscaler, true, "scales Deployment web, which is not in the input");
}

#[test]
fn rendered_chart_needs_quota_for_release_secret() {
    let policy = POLICY.replace("configmaps: 2", "secrets: 1");
    let create_secret = |metadata: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a, {metadata}}}}}")
    };
    let label = "labels: {app.kubernetes.io/managed-by: Helm}";
    for chart in
        [create_secret(label), format!("---\n# Source: a/templates/a.yaml\n{}", create_secret(""))]
    {
        assert_report(&policy, &chart, true, "warning: Secret sh.helm.release.v1.RELEASE");
        assert!(run_strict_check(&policy.replace("secrets: 1", "secrets: 2"), &chart).passes);
    }
    let export = create_secret(&format!("{label}, annotations: {{meta.helm.sh/release-name: a}}"));
    for other in [create_secret(""), export] {
        assert!(run_strict_check(&policy, &other).passes, "{other}");
    }
}

#[test]
fn diagnostic_has_structured_fields() {
    let mut diagnostic = json!(run_check(POLICY, DEPLOYMENT).unwrap())["notes"][0].take();
    diagnostic["message"].take();
    let expected = json!({
        "severity": "error",
        "file": "app.yaml",
        "line": 1,
        "namespace": "shop",
        "object": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "message": null,
        "reason": "InsufficientQuota",
        "policy": {"kind": "GlobalResourceQuota", "name": "shop"},
        "shortfalls": [{"key": "requests.cpu", "hard": "2", "needed": "2250m", "free": "2", "short": "250m"}],
        "pods": {"desired": 3, "fitting": 2},
    });
    assert_eq!(diagnostic, expected);
}

#[test]
fn diagnostics_past_the_limit_are_counted_and_errors_are_kept() {
    let fields: String = (0..1500).map(|index| format!("  field{index}: 1\n")).collect();
    let report = run_check(POLICY, &format!("{DEPLOYMENT}{fields}")).unwrap();
    assert_eq!((report.errors, report.warnings, report.diagnostics.len()), (1, 1500, 1001));
    assert!(!report.passes);
}

#[test]
fn shortfalls_are_counted_once_on_both_sides_of_the_charge_cache() {
    let config_maps: String = (0..13_000)
        .map(|index| {
            format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{index}}}}}\n")
        })
        .collect();
    // The limit is 2, and the namespace's kube-root-ca.crt counts too.
    let text = render_report(POLICY, &config_maps);
    assert!(text.contains("app.yaml:4: error: ConfigMap c1 does not fit"), "{text}");
    assert!(text.contains("12989 more objects do not fit"), "{text}");
}
