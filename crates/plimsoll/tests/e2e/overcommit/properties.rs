//! Random pods under random classes and LimitRanges stay valid for the API server.

use fastrand::Rng;
use plimsoll_quantity::Quantity;

use super::support::*;
use crate::harness::*;

const SEED: u64 = 20_270_102;
const PODS_PER_NAMESPACE: usize = 60;
const RESIZES_PER_NAMESPACE: usize = 8;

const CPU_AMOUNTS: [&str; 9] = ["0", "1m", "7m", "100m", "333m", "1", "1100m", "2", "16"];
const MEMORY_AMOUNTS: [&str; 9] = ["0", "1", "1100Ki", "10M", "64Mi", "0.1Gi", "1G", "1Gi", "9Gi"];

fn generate_resources(rng: &mut Rng) -> Value {
    let mut resources = json!({"limits": {}, "requests": {}});
    for (name, amounts) in [("cpu", CPU_AMOUNTS), ("memory", MEMORY_AMOUNTS)] {
        let limit = rng.usize(..amounts.len()).max(rng.usize(..amounts.len()));
        if rng.u8(..8) > 0 {
            resources["limits"][name] = amounts[limit].into();
        }
        if rng.u8(..3) == 0 {
            resources["requests"][name] =
                amounts[rng.usize(limit.saturating_sub(2)..=limit)].into();
        }
    }
    resources
}

fn generate_pod(rng: &mut Rng) -> Object {
    let generate_container = |rng: &mut Rng, name: String| json!({"name": name, "image": "example.invalid/app", "resources": generate_resources(rng)});
    let apps: Value =
        (0..rng.usize(1..3)).map(|index| generate_container(rng, format!("app-{index}"))).collect();
    let init = (0..rng.usize(..3)).map(|index| {
        let mut init = generate_container(rng, format!("init-{index}"));
        init["restartPolicy"] = rng.bool().then_some("Always").into();
        init
    });
    let init: Value = init.collect();
    let pod_resources = match rng.u8(..8) {
        0 => json!({"limits": {"cpu": "16", "memory": "9Gi"}}),
        1 => json!({"limits": {"cpu": "40"}, "requests": {"cpu": "20"}}),
        2 => json!({"requests": {"cpu": "2", "memory": "1Gi"}}),
        _ => Value::Null,
    };
    let spec = json!({"containers": apps, "initContainers": init, "resources": pod_resources});
    // The scheduling gate keeps the scheduler and the node from updating a stored pod.
    build_pod("")
        .with("spec", spec)
        .with("spec/schedulingGates", json!([{"name": "example.com/test"}]))
        .with("spec/automountServiceAccountToken", false)
}

/// Returns the `resources` field of `pod` and of each container.
fn collect_resources_fields(pod: &mut Value) -> Vec<&mut Value> {
    let mut fields = Vec::new();
    for (field, value) in pod["spec"].as_object_mut().into_iter().flatten() {
        match (field.as_str(), value) {
            ("resources", value) => fields.push(value),
            ("containers" | "initContainers", Value::Array(containers)) => {
                fields.extend(containers.iter_mut().map(|container| &mut container["resources"]));
            }
            _ => {}
        }
    }
    fields
}

/// Checks `scaled` against `unscaled`, and returns whether any request differs.
fn compare_requests(mut unscaled: Value, mut scaled: Value, may_raise: bool) -> Result<bool> {
    let parse_amount = |value: &Value| get_text(value).parse::<Quantity>().ok();
    let mut differs = false;
    for (unscaled, scaled) in collect_resources_fields(&mut unscaled)
        .into_iter()
        .zip(collect_resources_fields(&mut scaled))
    {
        for name in ["cpu", "memory"] {
            let (before, after) = (
                parse_amount(&unscaled["requests"][name]),
                parse_amount(&scaled["requests"][name]),
            );
            ensure!(
                parse_amount(&scaled["limits"][name]).is_none_or(|limit| after <= Some(limit)),
                "above its limit: {scaled}"
            );
            ensure!(may_raise || after <= before, "raised: {unscaled} to {scaled}");
            differs |= before != after;
        }
        (unscaled["requests"], scaled["requests"]) = (Value::Null, Value::Null);
    }
    ensure_equal(&unscaled["spec"], &scaled["spec"]).map(|()| differs)
}

pub(super) async fn random_valid_pods_stay_valid(cluster: &mut Cluster) -> Result<()> {
    let rng = &mut Rng::with_seed(SEED);
    let mut classes = Vec::new();
    for (index, strategy) in
        ["LowerOnly", "Override", "LowerOnly", "Override"].into_iter().enumerate()
    {
        let mut ratio = || f64::from(rng.u16(1..=10_000)) / 10_000.0;
        let spec =
            json!({"cpuOvercommit": ratio(), "memoryOvercommit": ratio(), "strategy": strategy});
        classes.push(build_overcommit_class(&format!("random-{index}")).with("spec", spec));
        cluster.api.create(&classes[index]).await?;
    }
    for class in &classes {
        cluster.wait_for_condition(class, "Succeeded", "").await?;
    }
    let ranges = [
        json!({"type": "Container", "min": {"cpu": "100m", "memory": "10M"}}),
        json!({"type": "Container", "min": {"cpu": "1m"}, "default": {"cpu": "2", "memory": "1Gi"}, "maxLimitRequestRatio": {"cpu": "2007m", "memory": "1100m"}}),
        json!({"type": "Pod", "min": {"cpu": "1"}, "max": {"memory": "20Gi"}, "maxLimitRequestRatio": {"cpu": "3"}}),
        json!({"type": "Container", "min": {"cpu": "1m"}}),
    ];
    let _cpu_permit = acquire_exclusive_cpu().await?;
    for (index, item) in ranges.into_iter().enumerate() {
        let namespace = format!("random-{index}");
        cluster.sandbox.create_namespace(&namespace, &[]).await?;
        cluster.api.create(&build_limit_range(&namespace, item)).await?;
        let too_small = build_pod(&namespace).requests("cpu", "0");
        cluster.api.wait_for_denial(&too_small, "minimum cpu usage").await?;

        let (mut changed_count, mut resized_count) = (0, 0);
        for number in 0..PODS_PER_NAMESPACE {
            let (unlabelled, class) =
                (generate_pod(rng).in_namespace(&namespace), &classes[number % classes.len()]);
            let Ok(unscaled) = cluster.api.dry_run(&unlabelled).await?.ensure_admitted() else {
                continue;
            };
            let pod = unlabelled.label(CLASS_LABEL, class.name());
            let describe_case = || format!("{} on {}", class.json, pod.json);
            let scaled =
                cluster.api.dry_run(&pod).await?.ensure_admitted().with_context(describe_case)?;
            let may_raise = class.json["spec"]["strategy"] == "Override";
            changed_count += usize::from(
                compare_requests(unscaled, scaled.clone(), may_raise)
                    .with_context(describe_case)?,
            );

            let scaled_pod = pod.clone().with("spec", scaled["spec"].clone());
            let scaled_pod =
                scaled_pod.with("metadata/annotations", scaled["metadata"]["annotations"].clone());
            let rescaled = cluster
                .api
                .dry_run(&scaled_pod)
                .await?
                .ensure_admitted()
                .with_context(describe_case)?;
            ensure_equal(
                (&rescaled["spec"], format_annotations(&rescaled)),
                (&scaled["spec"], format_annotations(&scaled)),
            )
            .with_context(describe_case)?;
            if resized_count < RESIZES_PER_NAMESPACE {
                let pod = scaled_pod.named(&format!("pod-{number}"));
                resized_count += usize::from(
                    resize_with_and_without_class(cluster, rng, pod)
                        .await
                        .with_context(describe_case)?,
                );
            }
        }
        ensure!(
            changed_count >= 5 && resized_count >= 3,
            "{namespace}: {changed_count} pods changed, {resized_count} resized"
        );
    }
    Ok(())
}

/// Applies one resize to `pod` and to a copy with no class. Returns false if Kubernetes rejects the
/// resize of the copy.
async fn resize_with_and_without_class(
    cluster: &Cluster,
    rng: &mut Rng,
    pod: Object,
) -> Result<bool> {
    let classless_pod =
        pod.clone().named(&format!("{}-twin", pod.name())).with("metadata/labels", Value::Null);
    let mut containers = cluster.api.create(&classless_pod).await?["spec"]["containers"].take();
    let (resources, amount) =
        (&mut containers[0]["resources"], CPU_AMOUNTS[rng.usize(1..CPU_AMOUNTS.len())]);
    resources["limits"]["cpu"] = amount.into();
    if rng.bool() {
        resources["requests"]["cpu"] = amount.into();
    }
    let patch = json!({"spec": {"containers": containers}});
    if cluster
        .api
        .try_patch(&classless_pod.subresource_path("resize"), patch.clone())
        .await?
        .ensure_admitted()
        .is_err()
    {
        return Ok(false);
    }
    // The pod gets its class label after it is stored, so that the create emits no Event.
    let labels = json!({"metadata": {"labels": pod.json["metadata"]["labels"]}});
    cluster.api.create(&pod.clone().with("metadata/labels", Value::Null)).await?;
    cluster.api.patch(&pod.path(), labels).await?;
    cluster.api.patch(&(pod.subresource_path("resize") + "?dryRun=All"), patch).await.map(|_| true)
}
