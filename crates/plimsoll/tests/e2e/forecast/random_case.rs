//! A seeded random workload, with its namespace, LimitRange and quota.

use fastrand::Rng;
use plimsoll_sandbox::UNMANAGED_POD_KEY;

use crate::harness::*;

const KINDS: [&str; 7] =
    ["Deployment", "Deployment", "Deployment", "StatefulSet", "ReplicaSet", "Job", "DaemonSet"];

pub(super) struct Case {
    pub(super) name: String,
    pub(super) rng: Rng,
    pub(super) environment: Vec<Object>,
    pub(super) workload: Object,
    pub(super) desired_pod_count: u64,
    /// The diagnostics that `check` printed for the last write of `workload`.
    pub(super) diagnostics: Vec<String>,
}

pub(super) fn build_cluster_objects() -> [Object; 3] {
    let runtime =
        Object::new("node.k8s.io/v1", "RuntimeClass").named("boxed").with("handler", "boxed");
    let priority = build_priority_class("usual", 1);
    [
        build_overcommit_class("tight"),
        runtime.with("overhead/podFixed", json!({"cpu": "150m", "memory": "32Mi"})),
        priority.with("globalDefault", true),
    ]
}

fn generate_resources(rng: &mut Rng) -> Value {
    let mut resources = json!({});
    for (name, unit) in [("cpu", "00m"), ("memory", "00Mi")] {
        let (request, field_selection) = (rng.u32(1..6), rng.u8(..8));
        if field_selection >= 3 {
            resources["requests"][name] = format!("{request}{unit}").into();
        }
        if (1..7).contains(&field_selection) {
            resources["limits"][name] = format!("{}{unit}", request + rng.u32(..5)).into();
        }
    }
    resources
}

pub(super) fn generate_pod_spec(rng: &mut Rng) -> Value {
    let mut generate_containers = |prefix: &str, count: std::ops::Range<usize>| -> Vec<_> {
        let generate_container = |index| {
            let mut generate_container =
                json!({"name": format!("{prefix}-{index}"), "image": "example.invalid/app"});
            generate_container["resources"] = generate_resources(rng);
            generate_container["restartPolicy"] =
                json!((prefix == "init" && rng.bool()).then_some("Always"));
            generate_container
        };
        count.map(generate_container).collect()
    };
    let (apps, inits) = (generate_containers("app", 0..2), generate_containers("init", 0..2));
    let mut spec =
        json!({"containers": apps[..rng.usize(1..3)], "initContainers": inits[..rng.usize(..3)]});
    spec["runtimeClassName"] = json!((rng.u8(..4) == 0).then_some("boxed"));
    spec["resources"] = json!((rng.u8(..8) == 0).then(|| json!({"limits": {"cpu": "2500m"}})));
    spec
}

impl Case {
    pub(super) fn new(seed: u64) -> Self {
        let (name, mut rng) = (format!("case-{seed}"), Rng::with_seed(seed));
        let mut namespace = build_namespace(&name).label("team", &name);
        if rng.u8(..3) == 0 {
            namespace = namespace.label(CLASS_LABEL, "tight");
        }
        let mut quota = build_quota(&name).hard("pods", rng.u32(2..12));
        for (key, unit) in
            [("requests.cpu", "00m"), ("limits.cpu", "00m"), ("requests.memory", "00Mi")]
        {
            if rng.bool() {
                quota = quota.hard(key, format!("{}{unit}", rng.u32(5..60)));
            }
        }
        if rng.u8(..4) == 0 {
            let term = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]});
            quota = quota.with("spec/quota/scopeSelector/matchExpressions", json!([term]));
        }
        let ranges = [
            json!({"type": "Container", "default": {"cpu": "500m", "memory": "500Mi"}}),
            json!({"type": "Container", "max": {"cpu": "800m", "memory": "1Gi"}, "defaultRequest": {"cpu": "200m"}}),
            json!({"type": "Container", "min": {"cpu": "150m"}, "default": {"cpu": "600m", "memory": "600Mi"}}),
            json!({"type": "Pod", "max": {"cpu": "1200m"}}),
        ];
        let range = ranges
            .get([0, 0, 1, 1, 2, 3, 4][rng.usize(..7)])
            .map(|it| build_limit_range(&name, it.clone()));
        let environment = [namespace].into_iter().chain(range).chain([quota]).collect();

        let kind = KINDS[rng.usize(..KINDS.len())];
        let desired_pod_count = if kind == "DaemonSet" { 1 } else { rng.u64(1..6) };
        let labels = json!({"app": "web"});
        let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": generate_pod_spec(&mut rng)}});
        if kind == "Job" {
            (spec["parallelism"], spec["template"]["spec"]["restartPolicy"]) =
                (desired_pod_count.into(), "Never".into());
            spec["template"]["metadata"]["labels"][UNMANAGED_POD_KEY] = "true".into();
        } else {
            (spec["replicas"], spec["selector"]) =
                (desired_pod_count.into(), json!({"matchLabels": labels}));
            spec.as_object_mut()
                .filter(|_| kind == "DaemonSet")
                .map(|spec| spec.remove("replicas"));
        }
        let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
        let workload =
            Object::new(api_version, kind).in_namespace(&name).named("web").with("spec", spec);
        Self { name, rng, environment, workload, desired_pod_count, diagnostics: Vec::new() }
    }

    pub(super) fn predicts(&self, substring: &str) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.contains(substring))
    }

    /// The predicted pod count, or `None` if no shortfall or denial is predicted.
    pub(super) fn parse_fitting_pod_count(&self) -> Option<u64> {
        let parse_count = |diagnostic: &String| {
            diagnostic.split_once("has room for ")?.1.split(' ').next()?.parse().ok()
        };
        self.diagnostics.iter().find_map(parse_count).or(self.predicts("no new pods").then_some(0))
    }

    pub(super) async fn count_pods(&self, cluster: &Cluster) -> Result<u64> {
        Ok(cluster.api.list(&build_pod(&self.name).collection_path()).await?.len() as u64)
    }

    pub(super) async fn ensure_pod_was_denied(&self, cluster: &Cluster) -> Result<()> {
        let events_path =
            format!("/api/v1/namespaces/{}/events?fieldSelector=reason=FailedCreate", self.name);
        ensure!(!cluster.api.list(&events_path).await?.is_empty(), "no FailedCreate Event exists");
        Ok(())
    }

    pub(super) async fn has_rolled_out(&self, cluster: &Cluster) -> Result<bool> {
        let stored = cluster.api.get(&self.workload.path()).await?;
        let is_observed =
            stored["status"]["observedGeneration"] == stored["metadata"]["generation"];
        Ok(is_observed
            && ["replicas", "updatedReplicas"]
                .iter()
                .all(|it| stored["status"][it] == self.desired_pod_count))
    }

    pub(super) fn describe(&self) -> String {
        let objects: Vec<_> =
            self.environment.iter().chain([&self.workload]).map(|it| &it.json).collect();
        format!("{} has the diagnostics {:?}: {}", self.name, self.diagnostics, json!(objects))
    }
}
