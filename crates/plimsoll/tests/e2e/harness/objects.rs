//! Builders for test objects.

use plimsoll_sandbox::HttpRequest;

use super::*;

#[derive(Clone, Debug)]
pub(crate) struct Object {
    plural: String,
    pub json: Value,
}

impl Object {
    /// The object has `generateName` until `named` is called.
    pub(crate) fn new(api_version: &str, kind: &str) -> Self {
        let lowercase_kind = kind.to_lowercase();
        Self {
            plural: if lowercase_kind.ends_with('s') {
                lowercase_kind + "es"
            } else {
                (lowercase_kind + "s").replace("policys", "policies")
            },
            json: json!({"apiVersion": api_version, "kind": kind, "metadata": {"generateName": "test-"}}),
        }
    }

    /// Sets the field at a path such as `spec/containers/0/name`.
    pub(crate) fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *self.field_mut(path) = value.into();
        self
    }

    fn field_mut(&mut self, path: &str) -> &mut Value {
        path.split('/').fold(&mut self.json, |parent, segment| match segment.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[segment],
        })
    }

    fn with_entry(mut self, map_path: &str, key: &str, value: impl Into<Value>) -> Self {
        self.field_mut(map_path)[key] = value.into();
        self
    }

    pub(crate) fn named(self, name: &str) -> Self {
        self.with("metadata/name", name).with("metadata/generateName", Value::Null)
    }

    pub(crate) fn in_namespace(self, namespace: &str) -> Self {
        self.with("metadata/namespace", namespace)
    }

    pub(crate) fn label(self, key: &str, value: &str) -> Self {
        self.with_entry("metadata/labels", key, value)
    }

    /// Sets a request of a pod's first container.
    pub(crate) fn requests(self, resource: &str, amount: &str) -> Self {
        self.with_entry("spec/containers/0/resources/requests", resource, amount)
    }

    pub(crate) fn limits(self, resource: &str, amount: &str) -> Self {
        self.with_entry("spec/containers/0/resources/limits", resource, amount)
    }

    /// Sets a workload's pod template to the labels and spec of `pod`.
    pub(crate) fn with_pod_template(self, pod: Object) -> Self {
        self.with("spec/template/metadata/labels", pod.json["metadata"]["labels"].clone())
            .with("spec/template/spec", pod.json["spec"].clone())
    }

    /// Sets a limit of a GlobalResourceQuota or ResourcePool.
    pub(crate) fn hard(self, key: &str, amount: impl Into<Value>) -> Self {
        self.with_entry("spec/quota/hard", key, amount)
    }

    pub(crate) fn selecting_team(self, team: &str) -> Self {
        self.with("spec/namespaceSelectors", json!([{"matchLabels": {"team": team}}]))
    }

    pub(crate) fn name(&self) -> &str {
        get_text(&self.json["metadata"]["name"])
    }

    pub(crate) fn collection_path(&self) -> String {
        let (api_version, plural) = (get_text(&self.json["apiVersion"]), &self.plural);
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match get_text(&self.json["metadata"]["namespace"]) {
            "" => format!("/{root}/{api_version}/{plural}"),
            namespace => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.collection_path(), self.name())
    }

    pub(crate) fn subresource_path(&self, name: &str) -> String {
        format!("{}/{name}", self.path())
    }

    /// Returns the POST request that creates this object.
    pub(crate) fn to_create_call(&self) -> HttpRequest {
        HttpRequest::post(self.collection_path(), self.json.to_string())
    }
}

/// The CRD of a namespaced kind with no schema. The last of `versions` is the storage version.
pub(crate) fn build_crd(group: &str, kind: &str, versions: &[&str]) -> Object {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let build_version = |name| {
        let is_stored = versions.last() == Some(name);
        json!({"name": name, "served": true, "storage": is_stored, "schema": {"openAPIV3Schema": schema}})
    };
    let plural = kind.to_lowercase() + "s";
    Object::new("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        .named(&format!("{plural}.{group}"))
        .with("spec", json!({"group": group, "scope": "Namespaced"}))
        .with("spec/names", json!({"kind": kind, "plural": plural}))
        .with("spec/versions", versions.iter().map(build_version).collect::<Value>())
}

pub(crate) fn build_namespace(name: &str) -> Object {
    Object::new("v1", "Namespace").named(name)
}

pub(crate) fn build_pod(namespace: &str) -> Object {
    let containers = json!([{"name": "app", "image": "example.invalid/app"}]);
    Object::new("v1", "Pod").in_namespace(namespace).with("spec/containers", containers)
}

pub(crate) fn build_service(namespace: &str) -> Object {
    Object::new("v1", "Service").in_namespace(namespace).with("spec/ports", json!([{"port": 80}]))
}

pub(crate) fn build_config_map(namespace: &str) -> Object {
    Object::new("v1", "ConfigMap").in_namespace(namespace)
}

pub(crate) fn build_volume_claim(namespace: &str, size: &str) -> Object {
    Object::new("v1", "PersistentVolumeClaim")
        .in_namespace(namespace)
        .with("spec/accessModes", json!(["ReadWriteOnce"]))
        .with("spec/resources/requests/storage", size)
}

pub(crate) fn build_secret(namespace: &str, name: &str) -> Object {
    Object::new("v1", "Secret").in_namespace(namespace).named(name)
}

pub(crate) fn build_labels_patch(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

pub(crate) fn build_annotations_patch(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

pub(crate) fn build_storage_class(name: &str) -> Object {
    Object::new("storage.k8s.io/v1", "StorageClass")
        .named(name)
        .with("provisioner", "example.com/disk")
}

pub(crate) fn build_privileged_pod(namespace: &str) -> Object {
    build_pod(namespace).with("spec/containers/0/securityContext/privileged", true)
}

pub(crate) fn build_limit_range(namespace: &str, item: Value) -> Object {
    let range = Object::new("v1", "LimitRange").in_namespace(namespace).named("bounds");
    range.with("spec/limits", json!([item]))
}

/// The Deployment `web`, with the namespace and spec of `pod`.
pub(crate) fn build_deployment(pod: &Object, replicas: u32) -> Object {
    let labels = json!({"app": "web"});
    Object::new("apps/v1", "Deployment")
        .in_namespace(get_text(&pod.json["metadata"]["namespace"]))
        .named("web")
        .with("spec", json!({"replicas": replicas, "selector": {"matchLabels": labels}}))
        .with_pod_template(pod.clone().label("app", "web"))
}

/// A pod with only a CPU limit.
pub(crate) fn build_pod_with_cpu_limit(namespace: &str, cpu: &str) -> Object {
    build_pod(namespace).limits("cpu", cpu)
}

pub(crate) fn build_priority_class(name: &str, value: i32) -> Object {
    Object::new("scheduling.k8s.io/v1", "PriorityClass").named(name).with("value", value)
}

pub(crate) fn build_resource_quota(namespace: &str, name: &str, hard: Value) -> Object {
    Object::new("v1", "ResourceQuota").in_namespace(namespace).named(name).with("spec/hard", hard)
}
