use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::objects::{LimitRange, Workload};
use crate::testing::{assert_contains, decode};

fn build_autoscaler(kind: Kind, mut spec: Value) -> Autoscaler {
    let target = json!({"kind": "Deployment", "name": "web"});
    spec.as_object_mut().unwrap().entry("targetRef").or_insert(target);
    Autoscaler::from_object(kind, &decode(&json!({"metadata": {"name": "web"}, "spec": spec})))
}

fn build_policy_spec(mut fields: Value) -> Value {
    fields.as_object_mut().unwrap().entry("containerName").or_insert("app".into());
    json!({"resourcePolicy": {"containerPolicies": [fields]}})
}

fn format_findings(
    autoscaler: &Autoscaler,
    context: &AutoscalerContext,
    is_warning: bool,
) -> String {
    let findings =
        autoscaler.validate(context).into_iter().filter(|it| it.is_warning == is_warning);
    findings.map(|it| it.error.to_string()).collect::<Vec<_>>().join("\n")
}

fn build_context(pod: Value) -> AutoscalerContext {
    let workload = Workload::from_object(&decode(
        &json!({"spec": {"replicas": 3, "template": {"spec": pod}}}),
    ));
    AutoscalerContext {
        workload: TargetLookup::Found(workload.into()),
        ..AutoscalerContext::default()
    }
}

fn build_container(name: &str, request: &str, limit: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"memory": request}, "limits": {"memory": limit}}})
}

#[test]
fn each_invalid_field_is_an_error_with_its_path() {
    let boost = |cpu: Value| json!({"startupBoost": {"cpu": cpu}});
    let update = |field: &str| json!({"updatePolicy": {"updateMode": "Initial", field: 0}});
    for (spec, error) in [
        (json!({"targetRef": {"name": "web"}}), "spec.targetRef.kind: is empty"),
        (json!({"targetRef": {"kind": "Job"}}), "spec.targetRef.name: is empty"),
        (update("minReplicas"), "minReplicas: 0 is too low"),
        (update("evictAfterOOMSeconds"), "evictAfterOOMSeconds: 0 is too low"),
        (json!({"recommenders": [{}, {}]}), "spec.recommenders: only one"),
        (boost(json!({})), "spec.startupBoost.cpu.type: is missing"),
        (boost(json!({"type": "Factor"})), "factor: is missing"),
        (boost(json!({"type": "Factor", "factor": 0})), "factor: 0 is too low"),
        (boost(json!({"type": "Quantity"})), "quantity: is missing"),
        (boost(json!({"type": "Quantity", "quantity": "1500u"})), "not whole millicores"),
        (
            build_policy_spec(boost(json!({"type": "Factor", "factor": 2, "durationSeconds": -1}))),
            "[0].startupBoost.cpu.durationSeconds",
        ),
        (
            build_policy_spec(json!({"mode": "Off", "controlledValues": "RequestsAndLimits"})),
            "controlledValues: cannot be",
        ),
        (build_policy_spec(json!({"oomBumpUpRatio": "0.9"})), "oomBumpUpRatio: 900m is too low"),
        (build_policy_spec(json!({"oomMinBumpUp": -1})), "oomMinBumpUp: -1 is negative"),
        (
            build_policy_spec(json!({"memoryAggregationIntervalSeconds": 0})),
            "IntervalSeconds: 0 is too low",
        ),
        (
            build_policy_spec(json!({"memoryAggregationIntervalCount": 0})),
            "IntervalCount: 0 is too low",
        ),
        (
            build_policy_spec(json!({"minAllowed": {"cpu": "lots"}})),
            "minAllowed[cpu]: \"lots\" is not a quantity",
        ),
        (
            build_policy_spec(
                json!({"minAllowed": {"a.io/gpu": 2}, "maxAllowed": {"a.io/gpu": 1}}),
            ),
            "[a.io/gpu]: 2 is above",
        ),
    ] {
        let actual = format_findings(
            &build_autoscaler(Kind::Upstream, spec),
            &AutoscalerContext::default(),
            false,
        );
        assert_contains(&actual, error);
        assert_eq!(actual.lines().count(), 1, "{actual}");
    }
}

#[test]
fn modes_and_fields_of_later_versions_pass() {
    let mut spec =
        build_policy_spec(json!({"mode": "Novel", "controlledValues": "Novel", "novel": 1}));
    spec["updatePolicy"] = json!({"updateMode": "Novel"});
    assert_eq!(build_autoscaler(Kind::Upstream, spec).validate(&AutoscalerContext::default()), []);
}

#[test]
fn settings_with_no_effect_cause_warnings() {
    let matching = json!({"podMatchingStrategy": "PodMatchingStrategyForFreshPod"});
    for (spec, expected_warning) in [
        (json!({}), "spec.updatePolicy: is missing"),
        (json!({"updatePolicy": {"podUpdatingStrategy": "Recreate"}}), "rejects Recreate"),
        (json!({"updatePolicy": matching}), "does not know this value"),
        (build_policy_spec(json!({"containerName": "*"})), "matches no container with *"),
        (
            build_policy_spec(json!({"maxAllowed": {"memory": "1Gi"}})),
            "maxAllowed[memory]: has no effect",
        ),
    ] {
        assert_contains(
            &format_findings(
                &build_autoscaler(Kind::Katalyst, spec),
                &AutoscalerContext::default(),
                true,
            ),
            expected_warning,
        );
    }
}

#[test]
fn a_container_follows_its_own_policy_then_the_wildcard_then_the_default() {
    let policies = json!([
        {"containerName": "*", "controlledResources": ["memory"]},
        {"containerName": "app", "controlledResources": ["cpu"]},
        {"containerName": "proxy", "mode": "Off"},
    ]);
    let list_written_requests = |kind, spec: &Value, name| {
        Resource::ALL
            .map(|resource| build_autoscaler(kind, spec.clone()).writes_request(name, resource))
    };
    let spec = json!({"resourcePolicy": {"containerPolicies": policies}});
    assert_eq!(list_written_requests(Kind::Upstream, &spec, "app"), [true, false]);
    assert_eq!(list_written_requests(Kind::Upstream, &spec, "other"), [false, true]);
    assert_eq!(list_written_requests(Kind::Upstream, &spec, "proxy"), [false, false]);
    assert_eq!(list_written_requests(Kind::Katalyst, &spec, "other"), [true, false]);
    assert_eq!(list_written_requests(Kind::Upstream, &json!({}), "app"), [true, true]);

    let mut off = json!({"updatePolicy": {"updateMode": "Off"}});
    assert_eq!(list_written_requests(Kind::Upstream, &off, "app"), [false, false]);
    assert!(!build_autoscaler(Kind::Upstream, off.clone()).is_active());
    off["startupBoost"] = json!({"cpu": {"type": "Factor", "factor": 2}});
    assert_eq!(list_written_requests(Kind::Upstream, &off, "app"), [true, false]);
    assert!(build_autoscaler(Kind::Upstream, off).is_active());
}

#[test]
fn a_limit_range_is_checked_with_the_limits_that_pods_would_get() {
    let item = json!({"type": "Container", "min": {"memory": "50Mi"}, "max": {"memory": "2Gi"}, "maxLimitRequestRatio": {"memory": 4}});
    let range = LimitRange::from_object(&decode(
        &json!({"metadata": {"name": "lr"}, "spec": {"limits": [item]}}),
    ));
    let pod = json!({"containers": [build_container("app", "256Mi", "1Gi")]});
    let context = AutoscalerContext { limit_ranges: vec![range.into()], ..build_context(pod) };
    let requests_only =
        |min: &str| json!({"controlledValues": "RequestsOnly", "minAllowed": {"memory": min}});
    for (fields, is_warning, expected_message) in [
        (
            json!({"maxAllowed": {"memory": "40Mi"}}),
            false,
            "below the Container min of LimitRange lr, 50Mi",
        ),
        (
            json!({"minAllowed": {"memory": "1Gi"}}),
            true,
            "could reach about 4Gi, above the Container max",
        ),
        (requests_only("1536Mi"), true, "1536Mi is above the container's limit, 1024Mi"),
        (
            requests_only("100Mi"),
            true,
            "limit of 1024Mi, a memory request below 256Mi breaks the maxLimitRequestRatio",
        ),
    ] {
        assert_contains(
            &format_findings(
                &build_autoscaler(Kind::Upstream, build_policy_spec(fields)),
                &context,
                is_warning,
            ),
            expected_message,
        );
    }
    assert_eq!(
        build_autoscaler(Kind::Upstream, build_policy_spec(requests_only("256Mi")))
            .validate(&context),
        []
    );
}

#[test]
fn a_quota_counts_the_whole_pod_and_only_in_its_scopes() {
    let mut sidecar = build_container("proxy", "1Gi", "1Gi");
    sidecar["restartPolicy"] = "Always".into();
    let pod = json!({"priorityClassName": "high", "initContainers": [sidecar], "containers": [{"name": "app"}]});
    let get_errors = |scope: Value| {
        let spec =
            json!({"hard": {"memory": "4Gi"}, "scopeSelector": {"matchExpressions": [scope]}});
        let quota = NativeQuota::from_object::<()>(&decode(
            &json!({"metadata": {"name": "q"}, "spec": spec}),
        ));
        let mut context = build_context(pod.clone());
        context.quota_limits =
            QuotaLimit::list_applicable("ResourceQuota", &quota.0, &context.workload).collect();
        format_findings(
            &build_autoscaler(
                Kind::Upstream,
                build_policy_spec(json!({"minAllowed": {"memory": "4Gi"}})),
            ),
            &context,
            false,
        )
    };
    let class = |name| json!({"scopeName": "PriorityClass", "operator": "In", "values": [name]});
    assert_contains(
        &get_errors(class("high")),
        "at least 5Gi, above memory of ResourceQuota q, 4Gi",
    );
    assert_eq!(get_errors(class("low")), "");
}

#[test]
fn a_container_metric_conflicts_only_for_that_container() {
    let source = json!({"name": "cpu", "container": "proxy", "target": {"type": "Utilization"}});
    let metrics =
        json!([{"type": "External"}, {"type": "ContainerResource", "containerResource": source}]);
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "metrics": metrics});
    let horizontal = HorizontalAutoscaler::from_object(&decode(&json!({"spec": spec})));
    let paths = |off: &str| {
        let vertical = build_autoscaler(
            Kind::Upstream,
            build_policy_spec(json!({"containerName": off, "mode": "Off"})),
        );
        let pod = json!({"containers": [{"name": "app"}, {"name": "proxy"}]});
        let context =
            AutoscalerContext { autoscalers: vec![Arc::new(vertical)], ..build_context(pod) };
        horizontal.validate(&context).into_iter().map(|it| it.error.path).collect::<Vec<_>>()
    };
    assert_eq!(paths("app"), ["spec.metrics[1]"]);
    assert!(paths("proxy").is_empty());
}

#[test]
fn the_result_is_bounded_for_any_number_of_errors() {
    let spec = json!({"resourcePolicy": {"containerPolicies": vec![json!({}); 256]}});
    let findings = build_autoscaler(Kind::Upstream, spec).validate(&AutoscalerContext::default());
    assert_eq!(Rules::default().evaluate(&[], &findings).errors.len(), 100);
    let unchanged = Rules::default().evaluate(&findings, &findings);
    assert_eq!((unchanged.errors.len(), unchanged.warnings.len()), (0, 17));
    assert_eq!(unchanged.warnings[16], "and 240 more warnings");
}

#[test]
fn a_pod_with_very_many_containers_is_not_compared_with_anything() {
    let get_warnings = |containers: usize| {
        let pod = json!({"containers": vec![json!({"name": "other"}); containers]});
        format_findings(
            &build_autoscaler(Kind::Upstream, build_policy_spec(json!({}))),
            &build_context(pod),
            true,
        )
    };
    assert_contains(&get_warnings(MAX_CONTAINERS), "has no container");
    assert_eq!(get_warnings(MAX_CONTAINERS + 1), "");
}

#[test]
fn lists_maps_and_targets_are_errors_only_above_their_limits() {
    let empty_context = AutoscalerContext::default();
    for extra_count in [0, 1] {
        let bounds: Value = (0..16 + extra_count).map(|it| (format!("a.io/r{it}"), 1)).collect();
        let target = |field: &str, value: String| json!({"targetRef": {field: value}});
        for (spec, error) in [
            (
                json!({"resourcePolicy": {"containerPolicies": vec![json!({}); 256 + extra_count]}}),
                "containerPolicies: has more than 256",
            ),
            (build_policy_spec(json!({"minAllowed": bounds})), "minAllowed: has more than 16"),
            (build_policy_spec(json!({"maxAllowed": bounds})), "maxAllowed: has more than 16"),
            (
                build_policy_spec(json!({"controlledResources": vec!["cpu"; 16 + extra_count]})),
                "controlledResources: has more than 16",
            ),
            (
                build_policy_spec(
                    json!({"controlledResourcesPolicies": vec![json!({}); 16 + extra_count]}),
                ),
                "controlledResourcesPolicies: has more than 16",
            ),
            (target("kind", "k".repeat(63 + extra_count)), "kind: is too long"),
            (target("name", "n".repeat(253 + extra_count)), "name: is too long"),
            (
                target("apiVersion", "g".repeat(253 + extra_count) + "/v1"),
                "apiVersion: is too long",
            ),
        ] {
            let actual = build_autoscaler(Kind::Upstream, spec);
            assert!(actual.policies.len() <= 256);
            assert_eq!(
                format_findings(&actual, &empty_context, false).contains(error),
                extra_count == 1,
                "{error}"
            );
        }
        let metrics = json!({"spec": {"metrics": vec![json!({}); 256 + extra_count]}});
        assert_eq!(
            HorizontalAutoscaler::from_object(&decode(&metrics)).validate(&empty_context).len(),
            extra_count
        );
    }
}

#[test]
fn a_limit_range_finding_uses_one_unit() {
    let pod = json!({"containers": [build_container("app", "300Mi", "1Gi")]});
    for (limit_type, bound, amount, field, requested, expected) in [
        (
            "Container",
            "max",
            "1Gi",
            "minAllowed",
            "1536Mi",
            "1536Mi is above the Container max of LimitRange lr, 1024Mi",
        ),
        (
            "Container",
            "min",
            "1Gi",
            "maxAllowed",
            "512Mi",
            "512Mi is below the Container min of LimitRange lr, 1024Mi",
        ),
        (
            "Pod",
            "max",
            "512Mi",
            "minAllowed",
            "1Gi",
            "1024Mi of memory, above the Pod max of LimitRange lr, 512Mi",
        ),
        (
            "Container",
            "max",
            "2Gi",
            "maxAllowed",
            "1Gi",
            "about 3495Mi, above the Container max of LimitRange lr, 2048Mi",
        ),
        (
            "Container",
            "max",
            "2G",
            "maxAllowed",
            "1Gi",
            "about 3665M, above the Container max of LimitRange lr, 2000M",
        ),
        (
            "Container",
            "max",
            "10Gi",
            "maxAllowed",
            "3Gi",
            "about 10485Mi, above the Container max of LimitRange lr, 10240Mi",
        ),
    ] {
        let limits = json!([{"type": limit_type, bound: {"memory": amount}}]);
        let range = json!({"metadata": {"name": "lr"}, "spec": {"limits": limits}});
        let limit_ranges = vec![LimitRange::from_object(&decode(&range)).into()];
        let context = AutoscalerContext { limit_ranges, ..build_context(pod.clone()) };
        let spec = build_policy_spec(json!({field: {"memory": requested}}));
        let findings = build_autoscaler(Kind::Upstream, spec).validate(&context);
        assert_contains(&findings[0].error.message, expected);
    }
}

#[test]
fn a_quota_finding_uses_one_unit() {
    let pod = json!({"containers": [build_container("app", "256Mi", "1Gi")]});
    for (key, min_allowed, expected) in [
        (
            "requests.memory",
            "2560Mi",
            "at least 2560Mi, above requests.memory of ResourceQuota q, 2048Mi",
        ),
        (
            "requests.memory",
            "800Mi",
            "at least 2400Mi, above requests.memory of ResourceQuota q, 2048Mi",
        ),
        ("limits.memory", "600Mi", "about 2400Mi, above limits.memory of ResourceQuota q, 2048Mi"),
    ] {
        let object = json!({"metadata": {"name": "q"}, "spec": {"hard": {key: "2Gi"}}});
        let quota = NativeQuota::from_object::<()>(&decode(&object));
        let mut context = build_context(pod.clone());
        context.quota_limits =
            QuotaLimit::list_applicable("ResourceQuota", &quota.0, &context.workload).collect();
        let spec = build_policy_spec(json!({"minAllowed": {"memory": min_allowed}}));
        let findings = build_autoscaler(Kind::Upstream, spec).validate(&context);
        assert_contains(&findings[0].error.message, expected);
    }
}

#[test]
fn inverted_bounds_are_reported_in_one_unit() {
    let spec = build_policy_spec(json!({"minAllowed": {"cpu": 2}, "maxAllowed": {"cpu": "500m"}}));
    let findings = build_autoscaler(Kind::Upstream, spec).validate(&AutoscalerContext::default());
    assert_eq!(findings[0].error.message, "2000m is above maxAllowed, 500m");
}
