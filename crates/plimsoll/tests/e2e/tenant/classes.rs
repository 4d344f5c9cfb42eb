//! The classes and metadata that a Tenant allows and defaults on the objects in its namespaces.

use super::support::*;
use crate::harness::*;

const GATEWAYS: &str = "gateway.networking.k8s.io";

fn build_claim_with_class(class: &str) -> Object {
    build_volume_claim("art-1", "1Gi").with("spec/storageClassName", class)
}

pub(super) async fn the_status_lists_the_allowed_classes_that_exist(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_runtime_class =
        |name| Object::new("node.k8s.io/v1", "RuntimeClass").named(name).with("handler", "any");
    let default_annotation = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let (default_storage_class, default_priority_class) = (
        build_storage_class("usual").with("metadata/annotations", default_annotation),
        build_priority_class("normal", 5).with("globalDefault", true),
    );
    let spec = json!({
        "owners": [build_user_subject("art")],
        "storageClasses": {"allowed": ["named"], "allowedRegex": "^ssd-", "matchLabels": {"for": "art"}, "default": "own"},
        "priorityClasses": {"default": "low"},
        "runtimeClasses": {"allowed": ["sandboxed"]},
    });
    let tenant = build_owned_tenant("art").with("spec", spec);
    let owner = create_tenant(cluster, &tenant).await?;
    create_provisioned_namespace(&owner, build_namespace("art-1")).await?;
    owner
        .try_create(&build_pod("art-1"))
        .await?
        .ensure_denied("default PriorityClass low, which does not exist")?;
    let classes = [
        default_storage_class.clone(),
        build_storage_class("named"),
        build_storage_class("ssd-1"),
        build_storage_class("chosen").label("for", "art"),
        default_priority_class.clone(),
        build_priority_class("low", -3).with("preemptionPolicy", "Never"),
        build_priority_class("high", 900),
        build_runtime_class("sandboxed"),
        build_runtime_class("raw"),
    ];
    cluster.api.create_all(&classes).await?;
    let listed = json!({"storage": ["chosen", "named", "ssd-1"], "priority": ["low"], "runtime": ["sandboxed"]});
    wait_for_field(cluster, &tenant, "status/classes", listed).await?;
    Ok(())
}

pub(super) async fn storage_classes_are_validated_and_defaulted(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("art", &[]).await?;
    for class in ["named", "ssd-1", "chosen", "own"] {
        owner.dry_run(&build_claim_with_class(class)).await?.ensure_admitted()?;
    }
    owner
        .dry_run(&build_claim_with_class("other"))
        .await?
        .ensure_denied("does not allow StorageClass \"other\"; use one of own, named")?;
    let annotated = build_volume_claim("art-1", "1Gi")
        .with("metadata/annotations", json!({"volume.beta.kubernetes.io/storage-class": "other"}));
    owner.dry_run(&annotated).await?.ensure_denied("does not allow StorageClass \"other\"")?;
    ensure_equal(
        get_text(
            &owner.create(&build_volume_claim("art-1", "1Gi")).await?["spec"]["storageClassName"],
        ),
        "own",
    )?;
    Ok(())
}

pub(super) async fn priority_and_runtime_classes_are_validated_and_defaulted(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("art", &[]).await?;
    let spec = owner.create(&build_pod("art-1")).await?["spec"].take();
    ensure_equal(
        json!([spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]]),
        json!(["low", -3, "Never"]),
    )?;
    let build_pod_with_class = |field: &str, class: &str| {
        build_pod("art-1").with(&format!("spec/{field}ClassName"), class)
    };
    owner
        .wait_for_denial(&build_pod_with_class("priority", "high"), "does not allow PriorityClass")
        .await?;
    owner
        .dry_run(&build_pod_with_class("runtime", "raw"))
        .await?
        .ensure_denied("does not allow RuntimeClass")?;
    owner.dry_run(&build_pod_with_class("runtime", "sandboxed")).await?.ensure_admitted()?;
    Ok(())
}

pub(super) async fn a_removed_default_class_is_no_longer_applied(
    cluster: &mut Cluster,
) -> Result<()> {
    let default_storage_class = build_storage_class("usual");
    let tenant = build_owned_tenant("art");
    let owner = cluster.impersonate_user("art", &[]).await?;
    let default_priority_class = build_priority_class("normal", 5);
    cluster.api.delete(&default_storage_class.path()).await?;
    cluster.api.delete(&build_storage_class("chosen").path()).await?;
    patch_tenant(
        cluster,
        &tenant,
        json!({"storageClasses": {"default": null}, "priorityClasses": {"default": null}}),
    )
    .await?;
    wait_for_field(cluster, &tenant, "status/classes/storage", json!(["named", "ssd-1"])).await?;
    owner.dry_run(&build_claim_with_class("")).await?.ensure_denied("needs a StorageClass")?;
    ensure_equal(
        get_text(&owner.create(&build_pod("art-1")).await?["spec"]["priorityClassName"]),
        "normal",
    )?;
    cluster.api.delete(&default_priority_class.path()).await.map(drop)
}

fn build_gateway_object(kind: &str) -> Object {
    Object::new(&format!("{GATEWAYS}/v1"), kind)
}

pub(super) async fn class_kinds_are_watched_once_their_crds_exist(
    cluster: &mut Cluster,
) -> Result<()> {
    let spec = json!({
        "owners": [build_user_subject("edge")],
        "gatewayOptions": {"allowedClasses": {"allowed": ["missing"], "default": "inner"}},
        "deviceClasses": {"allowed": ["gpu"]},
    });
    let tenant = build_owned_tenant("edge").with("spec", spec);
    let owner = create_tenant(cluster, &tenant).await?;
    create_provisioned_namespace(&owner, build_namespace("edge-1")).await?;
    // The Gateway CRDs are created after the Tenant.
    let approved = json!({"api-approved.kubernetes.io": "unapproved, for a test"});
    let build_gateway_crd =
        |kind| build_crd(GATEWAYS, kind, &["v1"]).with("metadata/annotations", approved.clone());
    let class_crd = build_gateway_crd("GatewayClass").named(&format!("gatewayclasses.{GATEWAYS}"));
    let class_crd =
        class_crd.with("spec/scope", "Cluster").with("spec/names/plural", "gatewayclasses");
    // An uncountable quota key on GatewayClasses must not stop the Tenants' watch of that kind.
    let uncountable_quota =
        build_quota("futile").hard(&format!("count/gatewayclasses.{GATEWAYS}"), 1);
    cluster.api.create(&uncountable_quota).await?;
    cluster.api.create_all(&[build_gateway_crd("Gateway"), class_crd]).await?;
    cluster.sandbox.wait_for_crds().await?;
    wait_until(async || {
        let status = cluster.api.get(&uncountable_quota.path()).await?["status"].to_string();
        ensure_contains(&status, "belong to no namespace")
    })
    .await?;
    let build_device_class =
        |name| Object::new("resource.k8s.io/v1", "DeviceClass").named(name).with("spec", json!({}));
    cluster
        .api
        .create_all(&[
            build_gateway_object("GatewayClass").named("inner"),
            build_gateway_object("GatewayClass").named("outer"),
            build_device_class("gpu"),
            build_device_class("tpu"),
        ])
        .await?;
    wait_for_field(
        cluster,
        &tenant,
        "status/classes",
        json!({"gateway": ["inner"], "device": ["gpu"]}),
    )
    .await?;
    Ok(())
}

pub(super) async fn gateway_classes_are_validated_and_defaulted(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("edge", &[]).await?;
    grant_rules(cluster, Some("edge-1"), "edge", build_wildcard_rules(GATEWAYS, &["gateways"]))
        .await?;
    let gateway = build_gateway_object("Gateway")
        .in_namespace("edge-1")
        .named("door")
        .with("spec", json!({}));
    let build_gateway_with_class =
        |class: &str| gateway.clone().with("spec/gatewayClassName", class);
    owner
        .try_create(&build_gateway_with_class("missing"))
        .await?
        .ensure_denied("finds no GatewayClass")?;
    ensure_equal(get_text(&owner.create(&gateway).await?["spec"]["gatewayClassName"]), "inner")?;
    owner
        .update(&build_gateway_with_class("outer"))
        .await?
        .ensure_denied("does not allow GatewayClass")?;
    Ok(())
}

pub(super) async fn device_classes_are_validated(cluster: &mut Cluster) -> Result<()> {
    let owner = cluster.impersonate_user("edge", &[]).await?;
    grant_rules(
        cluster,
        Some("edge-1"),
        "edge",
        build_wildcard_rules("resource.k8s.io", &["resourceclaims", "resourceclaimtemplates"]),
    )
    .await?;
    let build_exact_request =
        |name: &str, class: &str| json!({"name": name, "exactly": {"deviceClassName": class}});
    let first_available_request = json!({"name": "b", "firstAvailable": [{"name": "x", "deviceClassName": "gpu"}, {"name": "y", "deviceClassName": "tpu"}]});
    for (kind, path) in [("ResourceClaim", "spec"), ("ResourceClaimTemplate", "spec/spec")] {
        let build_device_claim = |second: Value| {
            let claim = Object::new("resource.k8s.io/v1", kind).in_namespace("edge-1");
            claim.with(
                &format!("{path}/devices/requests"),
                json!([build_exact_request("a", "gpu"), second]),
            )
        };
        owner.create(&build_device_claim(build_exact_request("b", "gpu"))).await?;
        for second in [build_exact_request("b", "tpu"), first_available_request.clone()] {
            owner
                .try_create(&build_device_claim(second))
                .await?
                .ensure_denied("does not allow DeviceClass \"tpu\"")?;
        }
    }
    Ok(())
}

fn build_metadata_options(metadata: Value) -> Value {
    json!({"podOptions": {"additionalMetadata": metadata}, "serviceOptions": {"additionalMetadata": metadata}})
}

fn build_labelled_objects() -> [Object; 3] {
    let slice = Object::new("discovery.k8s.io/v1", "EndpointSlice")
        .in_namespace("mesh-1")
        .with("addressType", "IPv4");
    [build_pod("mesh-1"), build_service("mesh-1"), slice]
        .map(|it| it.label("own", "x").label("zone", "theirs"))
}

pub(super) async fn new_and_existing_pods_and_services_get_their_metadata(
    cluster: &mut Cluster,
) -> Result<()> {
    let kinds = build_labelled_objects();
    let tenant = build_owned_tenant("mesh");
    let owner = create_tenant(cluster, &tenant).await?;
    create_provisioned_namespace(&owner, build_namespace("mesh-1")).await?;
    let earlier = kinds.clone().map(|it| it.named("earlier"));
    cluster.api.create_all(&earlier).await?;
    patch_tenant(
        cluster,
        &tenant,
        build_metadata_options(
            json!({"labels": {"zone": "inner", "old": "x"}, "annotations": {"note": "x"}}),
        ),
    )
    .await?;
    let expected = json!({"own": "x", "zone": "inner", "old": "x"});
    for (new, earlier) in kinds.iter().zip(&earlier) {
        let stored = cluster.api.create(&new.clone().named("later")).await?["metadata"].take();
        ensure_equal(
            (&stored["labels"], get_text(&stored["annotations"]["note"])),
            (&expected, "x"),
        )?;
        wait_for_field(cluster, earlier, "metadata/labels", expected.clone()).await?;
    }
    Ok(())
}

pub(super) async fn an_owner_cannot_remove_propagated_metadata(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("mesh", &[]).await?;
    let earlier = build_labelled_objects().map(|object| object.named("earlier"));
    let expected = json!({"own": "x", "zone": "inner", "old": "x"});
    owner
        .patch(
            &earlier[0].path(),
            build_annotations_patch(json!({"plimsoll.dev/managed-keys": null})),
        )
        .await?;
    let relabelled =
        owner.patch(&earlier[0].path(), build_labels_patch(json!({"zone": null}))).await?;
    ensure_equal(&relabelled["metadata"]["labels"], &expected)?;
    Ok(())
}

pub(super) async fn removed_metadata_is_removed_from_pods_and_services(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("mesh");
    let earlier = build_labelled_objects().map(|object| object.named("earlier"));
    let tenant_namespace = build_namespace("mesh-1");
    patch_tenant(cluster, &tenant, build_metadata_options(json!({"labels": {"old": null}})))
        .await?;
    for object in &earlier {
        wait_for_field(cluster, object, "metadata/labels", json!({"own": "x", "zone": "inner"}))
            .await?;
    }
    patch_tenant(cluster, &tenant, json!({"podOptions": null, "serviceOptions": null})).await?;
    for object in &earlier {
        wait_for_field(cluster, object, "metadata/annotations", Value::Null).await?;
    }
    for key in ["managed-kinds", "retained-spec"] {
        let path = format!("metadata/annotations/plimsoll.dev~1{key}");
        wait_for_field(cluster, &tenant_namespace, &path, Value::Null).await?;
    }
    wait_for_field(cluster, &earlier[0], "metadata/labels", json!({"own": "x"})).await
}
