//! Forecasts of built-in workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_api::ClassDefaults;
use serde_json::{Value, json};

use super::*;
use crate::FieldError;
use crate::objects::{LimitRange, WorkloadKind};
use crate::overcommit::{Class, ClassSet, PodContext, Settings};
use crate::testing::{assert_contains, compile_valid_quota, decode as parse, parse_quantity};

#[derive(Default)]
struct Fixture {
    limit_range: Option<Value>,
    overcommit_classes: ClassSet,
    class_defaults: ClassDefaults,
    stored: Option<Value>,
    pods: Vec<LivePod>,
    claims: BTreeMap<String, CostedObject>,
}

impl Fixture {
    fn with_limit_range(item: Value) -> Self {
        let limit_range = json!({"metadata": {"name": "bounds"}, "spec": {"limits": [item]}});
        Self { limit_range: Some(limit_range), ..Self::default() }
    }

    /// A stored workload with `count` pods.
    fn with_running_pods(stored: Value, count: usize) -> Self {
        let pod = LivePod::from_json(&stored["spec"]["template"], false, Timestamp::UNIX_EPOCH);
        Self { pods: vec![pod.unwrap(); count], stored: Some(stored), ..Self::default() }
    }

    fn try_compute_delta(&self, object: &Value) -> Result<UsageDelta, FieldError> {
        let limit_ranges =
            self.limit_range.iter().map(|it| Arc::new(LimitRange::from_object(&parse(it))));
        let context = NamespaceContext {
            namespace: "shop",
            labels: &Default::default(),
            overcommit_classes: Some(&self.overcommit_classes),
            class_defaults: std::borrow::Cow::Borrowed(&self.class_defaults),
            overcommit_context: PodContext {
                limit_ranges: limit_ranges.collect(),
                ..Default::default()
            },
            admission: AdmissionContext::default(),
            keeps_objects: true,
        };
        let kind =
            WorkloadKind::ALL.into_iter().find(|kind| object["kind"] == kind.group_kind_plural().1);
        let stored = self.stored.as_ref();
        let has_other_template =
            stored.is_some_and(|it| it["spec"]["template"] != object["spec"]["template"]);
        let (pods, claims) = (&self.pods[..], Some(&self.claims));
        let live_state = LiveState {
            stored,
            has_template_change: has_other_template,
            pods,
            claims,
            desired_pods: None,
        };
        Workload::from_json(kind.unwrap(), object)?.compute_delta(&context, &live_state)
    }

    fn compute_added(&self, object: &Value, key: &str) -> String {
        let delta = self.try_compute_delta(object).unwrap();
        delta.compute_key_deltas(&build_quota_usage(key, "1", "0"))[0].added.to_string()
    }

    /// The warning under a limit on requested CPU.
    fn describe_findings(&self, object: &Value, hard: &str, used: &str) -> String {
        let (delta, quota) =
            (self.try_compute_delta(object).unwrap(), build_quota_usage("cpu", hard, used));
        delta.list_findings([&quota]).iter().map(|it| it.describe("It", &delta)).collect()
    }
}

fn build_quota_usage(key: &str, hard: &str, used: &str) -> QuotaUsage {
    let quota = Arc::new(compile_valid_quota(json!([{}]), json!({"hard": {key: hard}})));
    QuotaUsage::new(QuotaSource::GlobalResourceQuota, CostFunction::Standard(quota), true, |_| {
        Some(parse_quantity(used))
    })
}

fn build_workload(kind: &str, mut spec: Value, resources: Value) -> Value {
    spec["template"] = json!({"spec": {"containers": [{"name": "app", "resources": resources}]}});
    json!({"kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn build_cpu_request(amount: &str) -> Value {
    json!({"requests": {"cpu": amount}})
}

fn build_deployment(replicas: u32, cpu_per_pod: &str) -> Value {
    build_workload("Deployment", json!({"replicas": replicas}), build_cpu_request(cpu_per_pod))
}

#[test]
fn a_warning_names_the_quota_and_the_shortfall() {
    assert_eq!(
        Fixture::default().describe_findings(&build_deployment(3, "1"), "10", "8"),
        "It has room for 2 of 3 pods: GlobalResourceQuota limit is short of 1 cpu (needs 3, 2 of \
         10 free)"
    );
    assert_eq!(Fixture::default().describe_findings(&build_deployment(3, "1"), "10", "6"), "");
    assert_eq!(Fixture::default().describe_findings(&build_deployment(0, "1"), "10", "20"), "");
    let huge = Fixture::default().describe_findings(&build_deployment(u32::MAX, "1e21"), "10", "0");
    assert_contains(&huge, "room for 0 of 4294967295 pods");
}

#[test]
fn pods_that_exist_are_not_counted_twice() {
    let fixture = Fixture::with_running_pods(build_deployment(4, "1"), 4);
    assert_eq!(fixture.describe_findings(&build_deployment(5, "1"), "5", "4"), "");
    assert_contains(&fixture.describe_findings(&build_deployment(7, "1"), "5", "4"), "5 of 7 pods");
    assert_eq!(fixture.describe_findings(&build_deployment(4, "1"), "1", "4"), "");
    assert_eq!(fixture.describe_findings(&build_deployment(4, "2"), "10", "4"), "");
    assert_contains(
        &fixture.describe_findings(&build_deployment(4, "2"), "7", "4"),
        "short of 1 cpu (needs 8, 7 of",
    );
}

#[test]
fn a_rollout_needs_its_surge() {
    let few = Fixture::with_running_pods(build_deployment(2, "1"), 2);
    assert_contains(
        &few.describe_findings(&build_deployment(2, "900m"), "2", "2"),
        "rollout will stall",
    );
    assert_contains(
        &few.describe_findings(&build_deployment(2, "900m"), "2", "2"),
        "short of 900m cpu",
    );
    assert_eq!(few.describe_findings(&build_deployment(2, "900m"), "2900m", "2"), "");
    assert_contains(
        &few.describe_findings(&build_deployment(2, "1"), "2", "2"),
        "next rollout will stall",
    );
    let spec = json!({"replicas": 2, "strategy": {"type": "Recreate"}});
    assert_eq!(
        few.describe_findings(
            &build_workload("Deployment", spec, build_cpu_request("900m")),
            "2",
            "2"
        ),
        ""
    );

    let many = Fixture::with_running_pods(build_deployment(8, "1"), 8);
    assert_contains(
        &many.describe_findings(&build_deployment(8, "2"), "17", "8"),
        "surge does not",
    );
    assert_eq!(many.describe_findings(&build_deployment(8, "2"), "18", "8"), "");
}

#[test]
fn only_some_controllers_replace_pods_for_a_new_template() {
    let compute_added = |kind: &str, spec: Value| {
        let fixture = Fixture::with_running_pods(
            build_workload(kind, spec.clone(), build_cpu_request("1")),
            3,
        );
        fixture.compute_added(&build_workload(kind, spec, build_cpu_request("2")), "cpu")
    };
    assert_eq!(compute_added("StatefulSet", json!({"replicas": 3})), "6");
    assert_eq!(compute_added("ReplicaSet", json!({"replicas": 4})), "2");
    assert_eq!(compute_added("Deployment", json!({"replicas": 3, "paused": true})), "0");
    let build_spec = |strategy| json!({"replicas": 3, "updateStrategy": strategy});
    assert_eq!(compute_added("StatefulSet", build_spec(json!({"type": "OnDelete"}))), "0");
    assert_eq!(
        compute_added("StatefulSet", build_spec(json!({"rollingUpdate": {"partition": 2}}))),
        "2"
    );
}

#[test]
fn jobs_count_their_concurrent_pods() {
    let count_pods = |spec| {
        Fixture::default()
            .compute_added(&build_workload("Job", spec, build_cpu_request("1")), "pods")
    };
    assert_eq!(count_pods(json!({})), "1");
    assert_eq!(count_pods(json!({"parallelism": 5})), "5");
    assert_eq!(count_pods(json!({"parallelism": 5, "completions": 2})), "2");
    assert_eq!(count_pods(json!({"parallelism": 5, "suspend": true})), "0");
    let job = build_workload("Job", json!({"parallelism": 3}), build_cpu_request("1"));
    let cron = json!({"kind": "CronJob", "spec": {"jobTemplate": job}});
    assert_eq!(Fixture::default().compute_added(&cron, "cpu"), "3");
    assert_eq!(Fixture::default().compute_added(&cron, "count/jobs.batch"), "1");
}

#[test]
fn defaults_and_overcommit_apply_in_the_order_of_admission() {
    let build_single_pod = |resources| build_workload("Deployment", json!({}), resources);
    let item = json!({"type": "Container", "default": {"cpu": 2}, "defaultRequest": {"cpu": 1}});
    let mut fixture = Fixture::with_limit_range(item);
    assert_eq!(fixture.compute_added(&build_single_pod(json!({})), "cpu"), "1");
    assert_eq!(fixture.compute_added(&build_single_pod(json!({"limits": {"cpu": 3}})), "cpu"), "3");
    assert_contains(
        &fixture.describe_findings(&build_single_pod(build_cpu_request("3")), "9", "0"),
        "request of 3, above its limit of 2",
    );

    let spec = json!({"cpuOvercommit": 0.25, "memoryOvercommit": 1, "isDefault": true});
    let class = Class::compile(&parse(&json!({"metadata": {"name": "tight"}, "spec": spec})));
    fixture.overcommit_classes = ClassSet::new([Arc::new(class)], Settings::default());
    fixture.class_defaults.runtime_class = "boxed".into();
    fixture
        .class_defaults
        .overheads
        .insert("boxed".into(), [("cpu".into(), parse_quantity("10m"))].into());
    assert_eq!(fixture.compute_added(&build_single_pod(json!({})), "cpu"), "510m");
    let delta = fixture.try_compute_delta(&build_single_pod(json!({}))).unwrap();
    let source = json!({"kind": "Pod", "path": ".spec.containers[*].resources.requests.cpu"});
    let usage = json!({"kind": "CustomQuota", "custom": {"limit": 1, "sources": [source]}});
    assert_eq!(
        delta.compute_key_deltas(&QuotaUsage::from_policy_usage(&parse(&usage)).unwrap())[0].added,
        parse_quantity("500m")
    );

    let only_max = Fixture::with_limit_range(json!({"type": "Container", "max": {"cpu": 4}}));
    assert_eq!(only_max.compute_added(&build_single_pod(json!({})), "cpu"), "4");
}

#[test]
fn pods_that_are_denied_regardless_of_capacity_are_reported() {
    let bare = build_workload("Deployment", json!({}), json!({}));
    assert_contains(
        &Fixture::default().describe_findings(&bare, "9", "0"),
        "must specify cpu for: app",
    );
    for (item, expected) in [
        (
            json!({"type": "Container", "min": {"cpu": 2}}),
            "at least 2 cpu, and container app has 1",
        ),
        (json!({"type": "Pod", "max": {"cpu": 2}}), "at most 2 cpu, and the pod has no limit"),
        (
            json!({"type": "Container", "max": {"cpu": 4}, "maxLimitRequestRatio": {"cpu": 2}}),
            "2 times",
        ),
    ] {
        assert_contains(
            &Fixture::with_limit_range(item).describe_findings(&build_deployment(1, "1"), "9", "0"),
            expected,
        );
    }
}

#[test]
fn a_stateful_set_is_charged_only_for_missing_claims() {
    let claim = json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}});
    let set = build_workload(
        "StatefulSet",
        json!({"replicas": 4, "volumeClaimTemplates": [claim]}),
        build_cpu_request("1"),
    );
    let mut fixture = Fixture::default();
    fixture.class_defaults.storage_class = "fast".into();
    let stored = CostedObject::from_json("persistentvolumeclaims", &claim, "", false).unwrap();
    let names = ["data-web-0", "data-web-00", "data-web-7", "data-web-x-1", "logs-web-1"];
    fixture.claims = names.map(|name| (name.to_owned(), stored.clone())).into();
    assert_eq!(
        fixture.compute_added(&set, "fast.storageclass.storage.k8s.io/requests.storage"),
        "3Gi"
    );
    let (delta, quota) = (
        fixture.try_compute_delta(&set).unwrap(),
        build_quota_usage("requests.storage", "2Gi", "1Gi"),
    );
    assert_eq!(delta.list_findings([&quota])[0].kind, FindingKind::InsufficientQuota(2));
}

#[test]
fn a_daemon_set_counts_selected_and_tolerated_nodes() {
    let build_node = |labels: Value, taints: Value| {
        Node::from_object(&parse(
            &json!({"metadata": {"labels": labels}, "spec": {"taints": taints}}),
        ))
    };
    let nodes = [
        build_node(json!({"disk": "ssd", "cores": "8"}), json!([])),
        build_node(
            json!({}),
            json!([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
        ),
        build_node(
            json!({"disk": "ssd"}),
            json!([{"key": "gpu", "value": "a", "effect": "NoSchedule"}]),
        ),
    ];
    let count_nodes = |spec: Value| {
        let set = json!({"spec": {"template": {"spec": spec}}});
        Workload::from_json(WorkloadKind::DaemonSet, &set)
            .unwrap()
            .count_nodes(nodes.iter(), None)
            .unwrap()
            .total
    };
    let build_affinity = |term| {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [term]}]});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
    };
    assert_eq!(count_nodes(json!({})), 2);
    assert_eq!(count_nodes(json!({"nodeSelector": {"disk": "ssd"}})), 1);
    assert_eq!(count_nodes(json!({"tolerations": [{"operator": "Exists"}]})), 3);
    assert_eq!(count_nodes(json!({"tolerations": [{"key": "gpu", "value": "b"}]})), 2);
    assert_eq!(
        count_nodes(build_affinity(json!({"key": "cores", "operator": "Gt", "values": ["4"]}))),
        1
    );
    assert_eq!(
        count_nodes(build_affinity(json!({"key": "disk", "operator": "NotIn", "values": ["x"]}))),
        2
    );
}

#[test]
fn an_error_names_its_field() {
    let get_error_path =
        |object: Value| Fixture::default().try_compute_delta(&object).unwrap_err().path;
    let requests = "spec.template.spec.containers[0].resources.requests";
    assert_eq!(get_error_path(build_deployment(1, "1 core")), format!("{requests}.cpu"));
    assert_eq!(get_error_path(build_deployment(1, "-1")), format!("{requests}.cpu"));
    let gpu = json!({"requests": {"example.com/gpu": true}});
    assert_eq!(
        get_error_path(build_workload("Job", json!({}), gpu)),
        format!("{requests}[example.com/gpu]")
    );
    assert_eq!(
        get_error_path(build_workload(
            "Deployment",
            json!({"replicas": "3"}),
            build_cpu_request("1")
        )),
        "spec.replicas"
    );
    let spec = json!({"strategy": {"rollingUpdate": {"maxSurge": "lots"}}});
    assert_eq!(
        get_error_path(build_workload("Deployment", spec, build_cpu_request("1"))),
        "spec.strategy.rollingUpdate.maxSurge"
    );
    assert_eq!(get_error_path(json!({"kind": "Job"})), "spec");
}

#[test]
fn the_smallest_suggested_change_comes_first() {
    let list_suggestions = |hard, used| {
        let delta = Fixture::default().try_compute_delta(&build_deployment(3, "1")).unwrap();
        delta.list_findings([&build_quota_usage("cpu", hard, used)])[0]
            .list_suggestions(Some(WorkloadKind::Deployment), &delta)
    };
    let (raise, shrink) = (
        "Free 1 cpu, or raise cpu to 11 in GlobalResourceQuota limit.",
        "Lower what each pod costs in cpu from 1000m to 666m.",
    );
    assert_eq!(list_suggestions("10", "8"), [raise, "Lower replicas to 2.", shrink]);
    assert_eq!(
        list_suggestions("1500m", "0")[0],
        "Lower what each pod costs in cpu from 1000m to 500m."
    );
}

#[test]
fn a_workload_that_is_slow_to_forecast_is_too_large() {
    let is_too_large = |kind, field: &str, item: &Value, count| {
        let object = json!({"spec": {"template": {"spec": {field: vec![item; count]}}}});
        Workload::from_json(kind, &object).unwrap().is_too_large()
    };
    let (volume, toleration) = (json!({"ephemeral": {}}), json!({"key": "a"}));
    assert!(!is_too_large(WorkloadKind::Job, "volumes", &volume, 64));
    assert!(is_too_large(WorkloadKind::Job, "volumes", &volume, 65));
    assert!(!is_too_large(WorkloadKind::Job, "volumes", &json!({"emptyDir": {}}), 65));
    assert!(!is_too_large(WorkloadKind::DaemonSet, "tolerations", &toleration, 900));
    assert!(is_too_large(WorkloadKind::DaemonSet, "tolerations", &toleration, 1_000));
    assert!(!is_too_large(WorkloadKind::Job, "tolerations", &toleration, 1_000));
}
