//! Builds the pods and AdmissionReviews that the benchmarks send.

use anyhow::Result;
use plimsoll_sandbox::{Endpoint, HttpRequest};
use serde_json::{Value, json};

use super::namespaces::format_namespace_name;

/// The placeholder for a pod's number in a rendered template. It has twelve digits, like the last
/// group of a UID.
const NUMBER_PLACEHOLDER: &str = "999999999999";

#[derive(Clone, Copy)]
pub(crate) enum PodSize {
    Tiny,
    /// About 2 KB in a create request, and 4 KB in a list response.
    Typical,
    /// About 8 KB, like the pod of a Deployment with a sidecar.
    Large,
    /// Requests more CPU than any of the quotas allows.
    Oversized,
}

/// A template for numbered pods, assigned to namespaces round-robin. It is rendered once, since
/// building JSON is slow.
pub(crate) struct PodTemplate {
    template: String,
    namespace_count: usize,
}

impl PodTemplate {
    pub(crate) fn new(size: PodSize, namespace_count: usize) -> Self {
        let mut pod = match size {
            PodSize::Tiny => build_tiny_pod("10m"),
            PodSize::Oversized => build_tiny_pod("2M"),
            PodSize::Typical => build_typical_pod(),
            PodSize::Large => build_large_pod(),
        };
        pod["metadata"]["name"] = format!("pod-{NUMBER_PLACEHOLDER}").into();
        Self { template: pod.to_string(), namespace_count }
    }

    /// Adds one label, and replaces each container's resources with `limits`.
    pub(crate) fn with_limits(
        self,
        (key, value): (&str, &str),
        limits: &[(&str, &str)],
    ) -> Result<Self> {
        let mut pod: Value = serde_json::from_str(&self.template)?;
        pod["metadata"]["labels"][key] = value.into();
        for field in ["initContainers", "containers"] {
            for container in
                pod["spec"].get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
            {
                container["resources"] =
                    json!({"limits": Value::from_iter(limits.iter().copied())});
            }
        }
        Ok(Self { template: pod.to_string(), ..self })
    }

    pub(crate) fn build_create_request(&self, number: usize) -> HttpRequest {
        HttpRequest::post(
            self.get_collection_path(number),
            substitute_number(&self.template, number),
        )
    }

    pub(crate) fn build_dry_run_request(&self, number: usize) -> HttpRequest {
        HttpRequest {
            path: self.get_collection_path(number) + "?dryRun=All",
            ..self.build_create_request(number)
        }
    }

    pub(crate) fn build_delete_request(&self, number: usize) -> HttpRequest {
        HttpRequest::delete(format!("{}/pod-{number:012}", self.get_collection_path(number)))
    }

    fn get_collection_path(&self, number: usize) -> String {
        format!("/api/v1/namespaces/{}/pods", format_namespace_name(number % self.namespace_count))
    }

    /// Builds AdmissionReviews of these pods as the API server sends them, including defaults and
    /// managed fields.
    pub(crate) async fn build_reviews(
        &self,
        api_server: &Endpoint,
        path: &str,
    ) -> Result<ReviewTemplates> {
        // This number maps to the first namespace, and to a name that no stored pod has.
        let defaulted = api_server
            .send(self.build_dry_run_request(self.namespace_count * 1_000_000))
            .await?
            .error_for_status()?;
        let mut pod: Value = serde_json::from_slice(&defaulted.body)?;
        let name = format!("pod-{NUMBER_PLACEHOLDER}");
        pod["metadata"]["name"] = name.as_str().into();
        pod["metadata"]["uid"] = format!("00000000-0000-4000-8000-{NUMBER_PLACEHOLDER}").into();
        let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
        let resource = json!({"group": "", "version": "v1", "resource": "pods"});
        let user = json!({"username": "sandbox-admin", "groups": ["system:masters", "system:authenticated"]});
        let options = json!({"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"});
        // A literal keeps the API server's field order, which a parser may be optimized for.
        let review = format!(
            r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"uid":"11111111-0000-4000-8000-{NUMBER_PLACEHOLDER}","kind":{kind},"resource":{resource},"requestKind":{kind},"requestResource":{resource},"name":"{name}","namespace":"{}","operation":"CREATE","userInfo":{user},"object":{pod},"oldObject":null,"dryRun":false,"options":{options}}}}}"#,
            format_namespace_name(0)
        );
        let templates = (0..self.namespace_count)
            .map(|index| review.replace(&format_namespace_name(0), &format_namespace_name(index)));
        Ok(ReviewTemplates { templates: templates.collect(), path: format!("{path}?timeout=30s") })
    }
}

pub(crate) struct ReviewTemplates {
    templates: Vec<String>,
    path: String,
}

impl ReviewTemplates {
    /// Prepends `path`, for templates that were built with an empty path.
    pub(crate) fn with_path_prefix(self, path: &str) -> Self {
        Self { path: format!("{path}{}", self.path), ..self }
    }

    pub(crate) fn build_request(&self, number: usize) -> HttpRequest {
        HttpRequest::post(
            &self.path,
            substitute_number(&self.templates[number % self.templates.len()], number),
        )
    }
}

fn substitute_number(template: &str, number: usize) -> Vec<u8> {
    let (mut bytes, digits) = (template.as_bytes().to_vec(), format!("{number:012}"));
    for start in memchr::memmem::find_iter(template.as_bytes(), NUMBER_PLACEHOLDER) {
        bytes[start..start + NUMBER_PLACEHOLDER.len()]
            .copy_from_slice(&digits.as_bytes()[..NUMBER_PLACEHOLDER.len()]);
    }
    bytes
}

fn build_tiny_pod(cpu: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu, "memory": "16Mi"}});
    let container = json!({"name": "app", "image": "example.com/app:1", "resources": resources});
    json!({"metadata": {}, "spec": {"automountServiceAccountToken": false, "containers": [container]}})
}

pub(crate) fn build_typical_pod() -> Value {
    let mut pod = build_large_pod();
    pod["metadata"]["annotations"].take();
    pod["spec"] = json!({"containers": [add_probes(build_container("app", 5))], "volumes": pod["spec"]["volumes"]});
    pod
}

fn build_large_pod() -> Value {
    let build_pairs = |prefix: &str, count: usize| -> Value {
        (0..count)
            .map(|index| {
                (
                    format!("example.com/{prefix}-{index}"),
                    format!("checkout-service-{prefix}-{index}"),
                )
            })
            .collect()
    };
    let volumes = (0..4).map(
        |index| json!({"name": format!("config-{index}"), "configMap": {"name": format!("checkout-{index}")}}),
    );
    let spread = json!({
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": build_pairs("label", 2)},
    });
    json!({
        "metadata": {"labels": build_pairs("label", 8), "annotations": build_pairs("annotation", 10)},
        "spec": {
            "initContainers": [build_container("migrate", 6)],
            "containers": [add_probes(build_container("app", 34)), add_probes(build_container("proxy", 12))],
            "volumes": volumes.collect::<Value>(),
            "topologySpreadConstraints": [spread],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    })
}

fn build_container(name: &str, env_count: usize) -> Value {
    let build_env_var = |index| json!({"name": format!("CHECKOUT_SETTING_{index}"), "value": format!("https://backend-{index}.example.com/v1")});
    let build_mount = |index| json!({"name": format!("config-{index}"), "mountPath": format!("/etc/checkout/{index}"), "readOnly": true});
    json!({
        "name": name,
        "image": format!("example.com/checkout/{name}@sha256:{}", "0123456789abcdef".repeat(4)),
        "args": ["--config=/etc/checkout/0/settings.yaml", "--log-format=json"],
        "env": (0..env_count).map(build_env_var).collect::<Value>(),
        "volumeMounts": (0..4).map(build_mount).collect::<Value>(),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

fn add_probes(mut container: Value) -> Value {
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        container[probe] =
            json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    }
    container
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_pod_is_about_8_kb_and_named_by_its_number() {
        let pods = PodTemplate::new(PodSize::Large, 50);
        let create = pods.build_create_request(51);
        assert!((7_500..8_700).contains(&create.body.len()), "{}", create.body.len());
        let pod: Value = serde_json::from_slice(&create.body).unwrap();
        let name = pod["metadata"]["name"].as_str().unwrap();
        assert_eq!(
            pods.build_delete_request(51).path,
            format!("/api/v1/namespaces/{}/pods/{name}", format_namespace_name(1))
        );
    }
}
