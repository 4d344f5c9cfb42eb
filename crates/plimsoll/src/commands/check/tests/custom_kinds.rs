//! Workloads of custom kinds, and objects whose pods cannot be counted.

use super::*;
use crate::commands::check::kind_flags::{parse_counted_kind, parse_kind};

const TEMPLATE: &str =
    "{spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]}}";
const LIMITS: &str = "requests.cpu: 4";

fn create_policy() -> String {
    POLICY.replace("requests.cpu: 2, requests.memory: 4Gi, configmaps: 2", LIMITS)
}

/// `TEMPLATE` in `spec` stands for a pod of one CPU.
fn create_object(api_version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace("TEMPLATE", TEMPLATE);
    format!(
        "---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}, spec: {{{spec}}}}}\n"
    )
}

fn create_widget(spec: &str) -> String {
    create_object("example.com/v1", "Widget", spec)
}

fn create_rollout(spec: &str) -> String {
    create_object("argoproj.io/v1alpha1", "Rollout", spec)
}

fn create_crd(replicas_path: &str) -> String {
    let schema = "{properties: {spec: {properties: {size: {default: 3}}}}}";
    let version = format!(
        "{{name: v1, subresources: {{scale: {{specReplicasPath: {replicas_path}}}}}, schema: {{openAPIV3Schema: {schema}}}}}"
    );
    let spec = format!(
        "group: example.com, names: {{kind: Widget, plural: widgets}}, versions: [{version}]"
    );
    create_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &spec)
}

/// The CPUs in the steady state and at the peak, and whether pods are reported as not counted.
fn summarize_report(report: &Report) -> (String, String, bool) {
    let cpu = &report.policies[0].limits[0];
    let is_incomplete =
        report.diagnostics.iter().any(|it| it.diagnostic.reason == Reason::NotEvaluated);
    (cpu.after.to_string(), cpu.peak.to_string(), is_incomplete)
}

#[test]
fn pod_templates_are_counted_by_their_replicas() {
    let autoscaler = create_object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "scaleTargetRef: {apiVersion: example.com/v1, kind: Widget, name: a}, minReplicas: 2, maxReplicas: 3",
    );
    let source = create_object("apps/v1", "Deployment", "replicas: 0, template: TEMPLATE");
    let reference = "replicas: 3, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: a}";
    for (input, after, peak) in [
        (create_widget("replicas: 3, template: TEMPLATE"), "3", "3"),
        (create_widget("replicas: 3, podTemplate: TEMPLATE, suspend: true"), "0", "0"),
        (create_widget("replicas: 2, template: TEMPLATE, updateStrategy: {maxSurge: 1}"), "2", "3"),
        (
            create_widget(
                "roles: {a: {replicas: 1, template: TEMPLATE}, b: {replicas: 2, template: TEMPLATE}}",
            ),
            "3",
            "3",
        ),
        (
            create_widget(
                "tasks: [{replicas: 2, template: TEMPLATE}, {replicas: 2, template: TEMPLATE}]",
            ),
            "4",
            "4",
        ),
        (create_widget("size: 4, template: TEMPLATE") + &create_crd(".spec.size"), "4", "4"),
        (create_widget("template: TEMPLATE") + &create_crd(".spec.size"), "3", "3"),
        (
            create_widget("replicas: 9, scaling: {count: 2}, pod: TEMPLATE")
                + &create_crd(".spec.scaling.count"),
            "2",
            "2",
        ),
        (create_widget("template: TEMPLATE") + &autoscaler, "2", "2"),
        (create_rollout("template: TEMPLATE, strategy: {canary: {}}"), "1", "2"),
        (
            create_rollout(
                "replicas: 2, template: TEMPLATE, strategy: {canary: {maxSurge: 0, maxUnavailable: 1}}",
            ),
            "2",
            "2",
        ),
        (create_rollout("replicas: 2, template: TEMPLATE, strategy: {blueGreen: {}}"), "2", "4"),
        (
            create_rollout(
                "replicas: 2, template: TEMPLATE, strategy: {canary: {trafficRouting: {}}}",
            ),
            "2",
            "4",
        ),
        (create_rollout(reference) + &source, "3", "4"),
    ] {
        let report = run_check(&create_policy(), &input).unwrap();
        assert_eq!(summarize_report(&report), (after.into(), peak.into(), false), "{input}");
    }
}

#[test]
fn a_custom_workload_that_does_not_fit_fails() {
    let policy = create_policy();
    assert_report(
        &policy,
        &create_rollout("replicas: 20, template: TEMPLATE"),
        false,
        "Rollout a has room for 4 of 20 pods",
    );
    let sets =
        create_widget("a: {replicas: 3, template: TEMPLATE}, b: {replicas: 3, template: TEMPLATE}");
    assert_report(&policy, &sets, false, "Widget a has room for 4 of 6 pods");
    let blue_green = create_rollout("replicas: 3, template: TEMPLATE, strategy: {blueGreen: {}}");
    assert_report(&policy, &blue_green, true, "its next rollout will stall");
    let misspelt = create_rollout("template: TEMPLATE").replace("requests:", "request:");
    assert_report(
        &policy,
        &misspelt,
        false,
        "spec.template.spec.containers[0].resources.request: there is no such field",
    );
    let claims = "replicas: 3, template: TEMPLATE, volumeClaimTemplates: [{spec: {resources: {requests: {storage: 1Gi}}}}]";
    assert_report(
        &policy.replace(LIMITS, "requests.storage: 2Gi"),
        &create_widget(claims),
        false,
        "room for 2 of 3 pods",
    );
}

#[test]
fn pods_that_cannot_be_counted_are_reported() {
    for (input, reason) in [
        (
            create_object("postgresql.cnpg.io/v1", "Cluster", "instances: 3"),
            "it has no pod template",
        ),
        (
            create_object(
                "sparkoperator.k8s.io/v1beta2",
                "SparkApplication",
                "executor: {instances: 9}",
            ),
            "it has no pod template",
        ),
        (
            create_object(
                "monitoring.coreos.com/v1",
                "Prometheus",
                "replicas: 2, containers: [{name: a}]",
            ),
            "it has no pod template",
        ),
        (create_widget(""), "it has no pod template"),
        (create_widget("template: TEMPLATE"), "the number of pods of spec.template is unknown"),
        (
            create_widget("replicas: '3', template: TEMPLATE"),
            "the number of pods of spec.template is unknown",
        ),
        (
            create_widget("replicas: 2, group: {replicas: 2, template: TEMPLATE}"),
            "spec.group.template is unknown",
        ),
        (
            create_widget(
                "head: {template: TEMPLATE}, workers: [{replicas: 1, template: TEMPLATE}]",
            ),
            "spec.head.template is unknown",
        ),
        (create_widget("replicas: 1, shards: 3, template: TEMPLATE"), "shards may multiply"),
        (
            create_widget(
                "replicas: 1, template: TEMPLATE, proxy: {resources: {limits: {cpu: 1}}}",
            ),
            "spec.proxy.resources is outside",
        ),
        (
            create_widget("size: 1, group: {template: TEMPLATE}") + &create_crd(".spec.size"),
            "is assumed to apply",
        ),
        (
            create_rollout("workloadRef: {apiVersion: apps/v1, kind: Deployment, name: b}"),
            "its workloadRef, Deployment b, was not found",
        ),
        (
            create_object("example.com/v1", "ClusterAgent", "template: TEMPLATE"),
            "it is in no namespace",
        ),
    ] {
        assert_report(&create_policy(), &input, true, "may create pods that are not counted");
        assert_report(&create_policy(), &input, true, reason);
        assert!(!run_strict_check(&create_policy(), &input).passes, "{input}");
    }
    let several = create_widget("").replace("name: a", "name: b") + &create_widget("");
    assert_report("", &several, true, "Widget b (and 1 more) may create pods");
}

#[test]
fn kinds_that_create_no_pods_pass_strictly() {
    for (api_version, kind) in [
        ("cert-manager.io/v1", "Certificate"),
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("networking.k8s.io/v1", "Ingress"),
        ("policy/v1", "PodDisruptionBudget"),
        ("argoproj.io/v1alpha1", "AnalysisTemplate"),
    ] {
        assert!(
            run_strict_check(&create_policy(), &create_object(api_version, kind, "job: TEMPLATE"))
                .passes,
            "{kind}"
        );
    }
}

#[test]
fn a_declared_kind_is_counted_or_ignored() {
    let widget = create_widget(
        "instances: 3, resources: {limits: {cpu: 500m}}, pools: [{count: 1, pod: TEMPLATE}, {count: 2, pod: TEMPLATE}]",
    );
    for (fields, after, is_incomplete) in [
        ("replicas=.spec.instances,resources=.spec.resources", "1500m", false),
        ("resources=.spec.resources", "500m", false),
        ("replicas=.spec.pools[*].count,template=.spec.pools[*].pod", "3", false),
        ("replicas=.spec.instance,resources=.spec.resources", "500m", true),
        ("template=.spec.pool[*].pod", "0", true),
        ("template=.spec.resources", "0", true),
        ("", "0", false),
    ] {
        let mut model = create_model(&create_policy(), &widget).unwrap();
        let rule = match fields {
            "" => parse_kind("Widget.example.com"),
            _ => parse_counted_kind(&format!("Widget.example.com:{fields}")),
        };
        model.workload_kinds.push(rule.unwrap());
        model.compile_offline();
        let summary = summarize_report(&evaluate_model(&mut model, false).unwrap());
        assert_eq!(summary, (after.into(), after.into(), is_incomplete), "{fields}");
    }
    let create_configuration = |pod_set: &str| {
        let spec = format!(
            "{{workloadKinds: [{{group: example.com, kind: Widget, podSets: [{pod_set}]}}]}}"
        );
        create_policy() + &create_plimsoll_object("PlimsollConfiguration", "default", &spec)
    };
    let pod_set = "{replicasPath: .spec.instances, templatePath: '.spec.pools[*].pod'}";
    assert_report(
        &create_configuration(pod_set),
        &widget,
        false,
        "Widget a has room for 4 of 6 pods",
    );
    assert_report(
        &create_configuration("{replicasPath: .spec.instances}"),
        &widget,
        false,
        "is invalid: spec.workloadKinds[0].podSets[0]",
    );
}

#[test]
fn an_invalid_kind_flag_names_its_error() {
    for (flag, expected) in [
        ("Widget.example.com", "expected a colon"),
        ("widgets.example.com:template=.spec.a", "expected the kind as in a manifest"),
        ("Widget:template=.spec.a", "expected the kind as in a manifest"),
        ("Widget.example.com:replicas=.spec.a", "either the pod template or the resources"),
        ("Widget.example.com:template=spec.a", "is not a path"),
        ("Widget.example.com:pods=.spec.a", "found \"pods\""),
    ] {
        let error = parse_counted_kind(flag).unwrap_err().to_string();
        assert!(error.contains(expected), "{flag}: {error}");
    }
}

#[test]
fn an_exported_child_of_a_custom_workload_counts_once() {
    let owner =
        "ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: a, controller: true}]";
    let child = create_object("apps/v1", "StatefulSet", "replicas: 2, template: TEMPLATE")
        .replacen("name: a", &format!("name: a, {owner}"), 1);
    for parent in ["replicas: 2, template: TEMPLATE", "instances: 2"] {
        let report = run_check(&create_policy(), &(create_widget(parent) + &child)).unwrap();
        assert_eq!(summarize_report(&report).0, "2", "{parent}");
    }
}
