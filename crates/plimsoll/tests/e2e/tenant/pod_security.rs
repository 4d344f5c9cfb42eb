//! A team cannot run a pod with access to its node unless its Tenant allows that.

use super::support::*;
use crate::harness::*;

pub(super) const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
const LOWERING_DENIAL: &str = "lower the label pod-security.kubernetes.io/enforce";
const BASELINE_DENIAL: &str = "violates PodSecurity \"baseline";
const RESTRICTED_DENIAL: &str = "violates PodSecurity \"restricted";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        scenario!(restricted_default, start_restricted_cluster(), {
            a_stricter_cluster_default_is_not_weakened
            => an_outdated_level_is_raised_to_the_cluster_default,
        }),
        async_test!(a_tenant_is_not_ready_without_pod_security_admission),
    ]
}

fn build_priority_pod(namespace: &str, class: &str) -> Object {
    build_pod(namespace).with("spec/priorityClassName", class)
}

pub(super) async fn host_access_is_denied_by_default(cluster: &mut Cluster) -> Result<()> {
    let owner = create_tenant(cluster, &build_owned_tenant("host")).await?;
    create_provisioned_namespace(&owner, build_namespace("host-1")).await?;
    let host_path = json!([{"name": "root", "hostPath": {"path": "/"}}]);
    for denied in [
        build_privileged_pod("host-1"),
        build_pod("host-1").with("spec/hostNetwork", true),
        build_pod("host-1").with("spec/hostPID", true),
        build_pod("host-1").with("spec/hostIPC", true),
        build_pod("host-1").with("spec/volumes", host_path),
    ] {
        owner.wait_for_denial(&denied, BASELINE_DENIAL).await?;
    }
    owner.create(&build_pod("host-1")).await.map(drop)
}

pub(super) async fn an_owner_can_only_raise_the_pod_security_level(
    cluster: &mut Cluster,
) -> Result<()> {
    let (owner, path) =
        (cluster.impersonate_user("host", &[]).await?, build_namespace("host-1").path());
    owner
        .dry_run(&build_namespace("host-2").label(ENFORCE_LABEL, "privileged"))
        .await?
        .ensure_denied(LOWERING_DENIAL)?;
    for level in [json!("privileged"), Value::Null] {
        owner
            .try_patch(&path, build_labels_patch(json!({ENFORCE_LABEL: level})))
            .await?
            .ensure_denied(LOWERING_DENIAL)?;
    }
    let version_label = format!("{ENFORCE_LABEL}-version");
    owner
        .dry_run(&build_namespace("host-2").label(&version_label, "v1.0"))
        .await?
        .ensure_denied("below v1.25")?;
    owner
        .try_patch(&path, build_labels_patch(json!({&version_label: "v1.0"})))
        .await?
        .ensure_denied("below v1.25")?;
    owner
        .patch(
            &path,
            build_labels_patch(json!({ENFORCE_LABEL: "restricted", &version_label: "v1.30"})),
        )
        .await?;
    owner.wait_for_denial(&build_pod("host-1"), RESTRICTED_DENIAL).await?;
    owner
        .try_patch(&path, build_labels_patch(json!({ENFORCE_LABEL: "baseline"})))
        .await?
        .ensure_denied(LOWERING_DENIAL)
}

pub(super) async fn a_tenant_or_an_administrator_can_allow_privileged_pods(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("host", &[]).await?;
    let is_admitted = async |name: &str| {
        wait_until(async || owner.dry_run(&build_privileged_pod(name)).await?.ensure_admitted())
            .await
    };
    cluster
        .api
        .patch(
            &build_namespace("host-1").path(),
            build_labels_patch(json!({ENFORCE_LABEL: "privileged"})),
        )
        .await?;
    create_provisioned_namespace(&owner, build_namespace("host-2")).await?;
    is_admitted("host-1").await?;

    let metadata = json!({"additionalMetadataList": [{"labels": {ENFORCE_LABEL: "privileged"}}]});
    patch_tenant(cluster, &build_owned_tenant("host"), json!({"namespaceOptions": metadata}))
        .await?;
    is_admitted("host-2").await?;
    patch_tenant(cluster, &build_owned_tenant("host"), json!({"namespaceOptions": null})).await?;
    owner.wait_for_denial(&build_privileged_pod("host-2"), BASELINE_DENIAL).await
}

pub(super) async fn an_attached_namespace_gets_the_pod_security_level(
    cluster: &mut Cluster,
) -> Result<()> {
    cluster.create_team("attached", 1).await?;
    cluster
        .api
        .patch(
            &build_namespace("attached-0").path(),
            build_labels_patch(json!({TENANT_LABEL: "host"})),
        )
        .await?;
    let denied = build_privileged_pod("attached-0");
    cluster.api.wait_for_denial(&denied, BASELINE_DENIAL).await
}

pub(super) async fn reserved_priority_classes_must_be_allowed_by_name(
    cluster: &mut Cluster,
) -> Result<()> {
    let owner = cluster.impersonate_user("host", &[]).await?;
    let check_denial = async |class: &str| {
        let response = owner.dry_run(&build_priority_pod("host-2", class)).await?;
        response.ensure_denied(&format!("Tenant host does not allow PriorityClass \"{class}\""))
    };
    for class in ["plimsoll", "system-cluster-critical", "system-node-critical"] {
        check_denial(class).await?;
    }
    let unlabelled = json!([{"key": "internal", "operator": "DoesNotExist"}]);
    let classes = json!({"allowed": ["system-node-critical"], "matchExpressions": unlabelled});
    patch_tenant(cluster, &build_owned_tenant("host"), json!({"priorityClasses": classes})).await?;
    let allowed = build_priority_pod("host-2", "system-node-critical");
    wait_until(async || owner.dry_run(&allowed).await?.ensure_admitted()).await?;
    check_denial("system-cluster-critical").await
}

pub(super) async fn openshift_keys_are_denied_to_owners(cluster: &mut Cluster) -> Result<()> {
    let (owner, path) =
        (cluster.impersonate_user("host", &[]).await?, build_namespace("host-2").path());
    let uid_range = build_annotations_patch(json!({"openshift.io/sa.scc.uid-range": "0/1"}));
    for change in [
        build_labels_patch(json!({"openshift.io/run-level": "0"})),
        build_labels_patch(json!({"security.openshift.io/scc.podSecurityLabelSync": "false"})),
        uid_range.clone(),
    ] {
        owner.try_patch(&path, change.clone()).await?.ensure_denied("the OpenShift key")?;
        let created = build_namespace("host-3").with("metadata", change["metadata"].clone());
        owner.dry_run(&created.named("host-3")).await?.ensure_denied("the OpenShift key")?;
    }
    owner
        .patch(&path, build_annotations_patch(json!({"openshift.io/display-name": "Shop"})))
        .await?;
    grant_rules(cluster, None, "uid-allocator", build_namespace_rules()).await?;
    cluster.impersonate_user("uid-allocator", &[]).await?.patch(&path, uid_range).await.map(drop)
}

pub(super) async fn audit_only_warns_about_host_access(cluster: &mut Cluster) -> Result<()> {
    let owner =
        create_tenant(cluster, &build_owned_tenant("preview").with("spec/mode", "Audit")).await?;
    let created = create_provisioned_namespace(&owner, build_namespace("preview-1")).await?;
    let privileged = build_privileged_pod("preview-1");
    owner.wait_for_warning(&privileged, "would violate PodSecurity").await?;
    owner.dry_run(&build_priority_pod("preview-1", "plimsoll")).await?.ensure_admitted()?;
    let lowering = build_labels_patch(json!({ENFORCE_LABEL: "privileged"}));
    owner.dry_run_patch(&created.path(), &lowering).await?.ensure_warning(LOWERING_DENIAL)?;
    patch_tenant(cluster, &build_owned_tenant("preview"), json!({"mode": "Enforce"})).await?;
    owner.wait_for_denial(&privileged, BASELINE_DENIAL).await
}

/// The API server reads its admission configuration only when it starts.
async fn start_restricted_cluster() -> Result<Cluster> {
    let directory = plimsoll_sandbox::TempDirectory::new()?;
    let (path, api_version) =
        (directory.path().join("admission.json"), "pod-security.admission.config.k8s.io/v1");
    let defaults = json!({"apiVersion": api_version, "kind": "PodSecurityConfiguration", "defaults": {"enforce": "restricted"}});
    let plugins = json!([{"name": "PodSecurity", "configuration": defaults}]);
    let configuration = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    std::fs::write(&path, configuration.to_string())?;
    let flag = format!("--admission-control-config-file={}", path.display());
    configure_tenancy_cluster(1).with_api_server_flag(&flag).start().await
}

async fn a_stricter_cluster_default_is_not_weakened(cluster: &mut Cluster) -> Result<()> {
    let owner = create_tenant(cluster, &build_owned_tenant("strict")).await?;
    let created = create_provisioned_namespace(&owner, build_namespace("strict-1")).await?;
    owner.wait_for_denial(&build_pod("strict-1"), RESTRICTED_DENIAL).await?;
    owner
        .dry_run(&build_namespace("strict-2").label(ENFORCE_LABEL, "baseline"))
        .await?
        .ensure_denied(LOWERING_DENIAL)?;
    owner
        .try_patch(&created.path(), build_labels_patch(json!({ENFORCE_LABEL: "baseline"})))
        .await?
        .ensure_denied(LOWERING_DENIAL)?;

    Ok(())
}

async fn an_outdated_level_is_raised_to_the_cluster_default(cluster: &mut Cluster) -> Result<()> {
    let created = build_namespace("strict-1");
    // Simulates a label that was set when the cluster's default level was lower.
    let outdated = json!({"metadata": {
        "labels": {ENFORCE_LABEL: "baseline"},
        "annotations": {"plimsoll.dev/default-pod-security": format!("{ENFORCE_LABEL}=baseline")},
    }});
    cluster.api.patch(&created.path(), outdated).await?;
    let label_path = format!("metadata/labels/{}", ENFORCE_LABEL.replace('/', "~1"));
    wait_for_field(cluster, &created, &label_path, json!("restricted")).await
}

async fn a_tenant_is_not_ready_without_pod_security_admission() -> Result<()> {
    let builder = configure_tenancy_cluster(1)
        .with_api_server_flag("--disable-admission-plugins=PodSecurity");
    let cluster = builder.start().await?;
    create_tenant(&cluster, &build_owned_tenant("open"))
        .await?
        .create(&build_namespace("open-1"))
        .await?;
    let message = wait_for_reason(&cluster, &build_owned_tenant("open"), "Ready", "Failed").await?;
    ensure_contains(&message, "Pod Security admission did not evaluate")
}
