//! Creates classes, and reads and resizes the requests of pods.

use crate::harness::*;

pub(super) const CPU_LIMIT: &str = "/containers/0/resources/limits/cpu";
pub(super) const CPU_REQUEST: &str = "/containers/0/resources/requests/cpu";

/// The configuration spec of most steps. `failurePolicy: Fail` has a longer webhook timeout, which
/// tolerates CPU contention.
pub(super) fn build_fail_closed_spec(mut overcommit: Value) -> Value {
    overcommit["failurePolicy"] = "Fail".into();
    json!({"overcommit": overcommit})
}

/// Creates `class`, and a namespace of the same name that is labelled with it.
pub(super) async fn create_class_and_namespace(cluster: &Cluster, class: Object) -> Result<()> {
    cluster.sandbox.create_namespace(class.name(), &[(CLASS_LABEL, class.name())]).await?;
    cluster.create_ready_class(&class).await
}

/// Formats the CPU and memory requests in the `resources` field of `container`, with `-` for an
/// absent request.
pub(super) fn format_requests(container: &Value) -> String {
    let get_request = |name| container["resources"]["requests"][name].as_str().unwrap_or("-");
    format!("{} {}", get_request("cpu"), get_request("memory"))
}

pub(super) fn format_first_requests(pod: &Value) -> String {
    format_requests(&pod["spec"]["containers"][0])
}

/// Waits until a dry-run create of `pod` gives its first container the `expected` requests.
pub(super) async fn wait_for_requests(
    cluster: &Cluster,
    pod: &Object,
    expected: &str,
) -> Result<ApiResponse> {
    wait_until(async || {
        let response = cluster.api.dry_run(pod).await?;
        ensure!(response.code == 201, "{}", response.message());
        ensure_equal(format_first_requests(&response.body), expected)?;
        Ok(response)
    })
    .await
}

pub(super) fn format_annotations(pod: &Value) -> String {
    let get_annotation =
        |name| get_text(&pod["metadata"]["annotations"][format!("plimsoll.dev/overcommit-{name}")]);
    ["applied", "cpu", "memory"].map(get_annotation).join(" ").trim().to_owned()
}

/// Applies `changes` through `pods/resize`. Each is a JSON pointer below `spec` and an amount.
pub(super) async fn resize_pod(
    cluster: &Cluster,
    pod: &Object,
    query: &str,
    changes: &[(&str, &str)],
) -> Result<ApiResponse> {
    let mut spec = cluster.api.get(&pod.path()).await?["spec"].take();
    for (pointer, amount) in changes {
        *spec.pointer_mut(pointer).context(pointer.to_string())? = (*amount).into();
    }
    let patch = json!({"spec": {"containers": spec["containers"], "initContainers": spec["initContainers"]}});
    cluster.api.try_patch(&(pod.subresource_path("resize") + query), patch).await
}
