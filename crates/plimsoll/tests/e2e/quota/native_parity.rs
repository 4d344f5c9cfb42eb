//! Usage agrees with Kubernetes' own quota controller, on seeded random objects.

use std::collections::BTreeMap;

use fastrand::Rng;
use plimsoll_quantity::Quantity;

use crate::harness::*;

const SEED_COUNT: u64 = 3;
const COMPUTE_KEYS: &[&str] =
    &["pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];
const VOLUME_CLAIM_KEYS: &[&str] = &["persistentvolumeclaims", "requests.storage"];
const OTHER_KEYS: &[&str] = &[
    "count/pods",
    "ephemeral-storage",
    "limits.ephemeral-storage",
    "hugepages-2Mi",
    "requests.hugepages-2Mi",
    "requests.example.com/gpu",
    "services",
    "services.nodeports",
    "services.loadbalancers",
    "fast.storageclass.storage.k8s.io/requests.storage",
    "slow.storageclass.storage.k8s.io/persistentvolumeclaims",
    "count/resourceclaims.resource.k8s.io",
    "gpu.deviceclass.resource.k8s.io/devices",
    "nic.deviceclass.resource.k8s.io/devices",
];

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![async_test!(usage_agrees_with_the_native_controller)]
}

/// Specs that are valid for both a ResourceQuota and a GlobalResourceQuota.
fn build_quota_specs() -> Vec<Value> {
    let build_limits = |keys: &[&str]| keys.iter().map(|key| (*key, "1P")).collect::<Value>();
    let build_scoped_spec =
        |keys, scopes: &[&str]| json!({"hard": build_limits(keys), "scopes": scopes});
    let build_selector_spec = |keys, scope, operator, values: &[&str]| {
        let term = json!({"scopeName": scope, "operator": operator, "values": values});
        json!({"hard": build_limits(keys), "scopeSelector": {"matchExpressions": [term]}})
    };
    vec![
        build_scoped_spec(&[COMPUTE_KEYS, VOLUME_CLAIM_KEYS, OTHER_KEYS].concat(), &[]),
        build_scoped_spec(COMPUTE_KEYS, &["Terminating"]),
        build_scoped_spec(COMPUTE_KEYS, &["NotTerminating", "NotBestEffort"]),
        build_scoped_spec(&["pods"], &["BestEffort"]),
        build_scoped_spec(COMPUTE_KEYS, &["CrossNamespacePodAffinity"]),
        build_selector_spec(COMPUTE_KEYS, "PriorityClass", "In", &["high"]),
        build_selector_spec(COMPUTE_KEYS, "PriorityClass", "NotIn", &["high"]),
        build_selector_spec(COMPUTE_KEYS, "PriorityClass", "DoesNotExist", &[]),
        build_selector_spec(VOLUME_CLAIM_KEYS, "VolumeAttributesClass", "In", &["fast"]),
        build_selector_spec(VOLUME_CLAIM_KEYS, "VolumeAttributesClass", "DoesNotExist", &[]),
    ]
}

struct ObjectGenerator(Rng);

impl ObjectGenerator {
    fn is_one_in(&mut self, denominator: u8) -> bool {
        self.0.u8(..denominator) == 0
    }

    fn choose<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())].clone()
    }

    fn generate_class(&mut self) -> Value {
        self.choose(&[Some("fast"), Some("slow"), None]).into()
    }

    fn generate_resources(&mut self) -> Value {
        let mut resources = json!({});
        for (name, unit) in [("cpu", "m"), ("memory", "Mi"), ("ephemeral-storage", "k")] {
            let request = self.0.u32(..1000);
            for (field, amount) in [("requests", request), ("limits", request + self.0.u32(..1000))]
            {
                if !self.is_one_in(3) {
                    resources[field][name] = format!("{amount}{unit}").into();
                }
            }
        }
        if self.is_one_in(4) {
            resources["limits"]["example.com/gpu"] = self.0.u8(1..4).into();
        }
        if self.is_one_in(4) && !resources["limits"]["memory"].is_null() {
            resources["limits"]["hugepages-2Mi"] = format!("{}Mi", 2 * self.0.u8(1..9)).into();
        }
        resources
    }

    fn generate_containers(
        &mut self,
        prefix: &str,
        count: usize,
        has_resources: bool,
    ) -> Vec<Value> {
        let generate_container = |index| {
            let resources = if has_resources { self.generate_resources() } else { json!({}) };
            json!({"name": format!("{prefix}{index}"), "image": "app", "resources": resources})
        };
        (0..count).map(generate_container).collect()
    }

    fn generate_pod(&mut self, namespace: &str) -> (Object, Value) {
        let (has_resources, apps, inits) =
            (!self.is_one_in(5), self.0.usize(1..4), self.0.usize(..4));
        let mut inits = self.generate_containers("init", inits, has_resources);
        for init in &mut inits {
            init["restartPolicy"] = self.choose(&[Some("Always"), None]).into();
        }
        let mut pod = build_pod(namespace)
            .with("spec/containers", self.generate_containers("app", apps, has_resources))
            .with("spec/initContainers", inits)
            .with("spec/activeDeadlineSeconds", self.choose(&[Some(600), None]))
            .with("spec/priorityClassName", self.choose(&[Some("high"), Some("low"), None]))
            .with("spec/runtimeClassName", self.choose(&[Some("heavy"), None, None]));
        if self.is_one_in(4) {
            let term = json!({"topologyKey": "zone", "namespaceSelector": self.choose(&[json!({}), Value::Null])});
            let field = self.choose(&["podAffinity", "podAntiAffinity"]);
            let path =
                format!("spec/affinity/{field}/requiredDuringSchedulingIgnoredDuringExecution");
            pod = pod.with(&path, json!([term]));
        }
        if self.is_one_in(5) {
            let (field, name, amount) =
                self.choose(&[("requests", "cpu", "9"), ("limits", "memory", "20Gi")]);
            pod = pod.with(&format!("spec/resources/{field}/{name}"), amount);
        }

        let mut status = json!({"phase": self.choose(&["Running", "Running", "Pending", "Succeeded", "Failed"])});
        if self.is_one_in(3) {
            status["containerStatuses"] = json!([{
                "name": "app0", "image": "app", "imageID": "", "ready": true, "restartCount": 0,
                "resources": self.generate_resources(),
                "allocatedResources": {"cpu": format!("{}m", self.0.u32(..1500))},
            }]);
        }
        (pod, status)
    }

    fn generate_service(&mut self, namespace: &str) -> (Object, Value) {
        let ports =
            (1..=self.0.u8(1..4)).map(|port| json!({"name": format!("p{port}"), "port": port}));
        let service = build_service(namespace).with("spec/ports", ports.collect::<Value>());
        let service = match self.choose(&["ClusterIP", "NodePort", "LoadBalancer"]) {
            kind @ "LoadBalancer" => service
                .with("spec/type", kind)
                .with("spec/allocateLoadBalancerNodePorts", self.0.bool()),
            kind => service.with("spec/type", kind),
        };
        (service, Value::Null)
    }

    fn generate_volume_claim(&mut self, namespace: &str) -> (Object, Value) {
        let size = format!("{}{}", self.0.u32(1..5000), self.choose(&["Mi", "M", ".5", "m"]));
        let claim = build_volume_claim(namespace, &size)
            .with("spec/storageClassName", self.generate_class())
            .with("spec/volumeAttributesClassName", self.generate_class());
        let status = json!({
            "allocatedResources": {"storage": self.choose(&["1", "2Gi"])},
            "currentVolumeAttributesClassName": self.generate_class(),
        });
        (claim, self.choose(&[status, Value::Null]))
    }

    fn generate_device_request(&mut self) -> Value {
        let class = self.choose(&["gpu", "nic"]);
        match self.is_one_in(5) {
            true => json!({"deviceClassName": class, "allocationMode": "All"}),
            false => json!({"deviceClassName": class, "count": self.0.u8(1..5)}),
        }
    }

    fn generate_device_claim(&mut self, namespace: &str) -> (Object, Value) {
        let options = ["a", "b", "c"].map(|name| {
            let mut option = self.generate_device_request();
            option["name"] = name.into();
            option
        });
        let requests = [
            json!({"name": "exact", "exactly": self.generate_device_request()}),
            json!({"name": "either", "firstAvailable": options}),
        ];
        let claim = Object::new("resource.k8s.io/v1", "ResourceClaim").in_namespace(namespace);
        (claim.with("spec/devices/requests", &requests[..self.0.usize(1..3)]), Value::Null)
    }
}

async fn create_random_objects(api: &ApiClient, namespace: &str, seed: u64) -> Result<()> {
    let mut generator = ObjectGenerator(Rng::with_seed(seed));
    let generators = [
        ObjectGenerator::generate_pod,
        ObjectGenerator::generate_service,
        ObjectGenerator::generate_volume_claim,
        ObjectGenerator::generate_device_claim,
    ];
    for (generate, count) in generators.into_iter().zip([60, 10, 15, 10]) {
        for index in 0..count {
            let (object, status) = generate(&mut generator, namespace);
            let object = object.named(&format!("object-{index}"));
            // The first attempt can precede the API server's cache of PriorityClasses and
            // RuntimeClasses.
            wait_until(async || api.create(&object).await).await?;
            if !status.is_null() {
                api.patch(&object.subresource_path("status"), json!({"status": status})).await?;
            }
        }
    }
    Ok(())
}

fn parse_amounts(list: &Value) -> Result<BTreeMap<String, Quantity>> {
    Ok(serde_json::from_value(list.clone())?)
}

async fn usage_agrees_with_the_native_controller() -> Result<()> {
    let cluster = ClusterBuilder::with_replicas(1).start().await?;
    let runtime =
        Object::new("node.k8s.io/v1", "RuntimeClass").named("heavy").with("handler", "vm");
    let runtime = runtime.with("overhead/podFixed", json!({"cpu": "250m", "memory": "120Mi"}));
    cluster
        .api
        .create_all(&[build_priority_class("high", 1), build_priority_class("low", 1), runtime])
        .await?;

    // The objects are created first, because quotas on CPU and memory deny pods without those
    // requests.
    let namespaces = cluster.create_team("random", SEED_COUNT as usize).await?;
    for (seed, namespace) in (0..SEED_COUNT).zip(&namespaces) {
        create_random_objects(&cluster.api, namespace, seed).await?;
    }
    let mut pairs = Vec::new();
    for (index, spec) in build_quota_specs().into_iter().enumerate() {
        let name = format!("spec-{index}");
        let native = Object::new("v1", "ResourceQuota").named(&name).with("spec", spec.clone());
        let native_quotas: Vec<_> =
            namespaces.iter().map(|it| native.clone().in_namespace(it)).collect();
        cluster.api.create_all(&native_quotas).await?;
        cluster
            .api
            .create(&build_quota(&name).selecting_team("random").with("spec/quota", spec))
            .await?;
        pairs.push((name, native_quotas));
    }

    for (name, native_quotas) in pairs {
        let actual = cluster.wait_for_quota_ready(&name).await?;
        let total = parse_amounts(&actual["total"]["used"])?;
        assert!(total.values().all(|used| used.is_positive()), "a key is not exercised: {total:?}");
        for (namespace, native) in namespaces.iter().zip(native_quotas) {
            let actual = parse_amounts(&actual["namespaceUsage"][namespace]["used"])?;
            let check_agreement = async || {
                ensure_equal(
                    &actual,
                    &parse_amounts(&cluster.api.get(&native.path()).await?["status"]["used"])?,
                )
            };
            wait_until(check_agreement).await.with_context(|| format!("{name} in {namespace}"))?;
        }
    }
    Ok(())
}
