//! The migration steps of docs/migrate.md, on objects like those that Capsule stores.

use super::support::run_import;
use crate::harness::*;

const CAPSULE_GROUP: &str = "capsule.clastix.io";
const CAPSULE_API_VERSION: &str = "capsule.clastix.io/v1beta2";
const TENANT_PATH: &str = "/apis/capsule.clastix.io/v1beta2/tenants/shop";
const KINDS: [&str; 3] = ["Tenant", "CapsuleConfiguration", "GlobalTenantResource"];
const NAMESPACES: [&str; 2] = ["shop-db", "shop-web"];
const COPY_PATH: &str = "/api/v1/namespaces/shop-web/configmaps/settings";
const CONVERSION_FIXTURES_DIRECTORY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../manifest/src/convert/tests");

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(migration_from_capsule, start_cluster(), {
        the_server_accepts_every_converted_kind,
        create_capsule_objects
        => audit_only_warns
        => imported_quotas_are_enforced_beside_capsule
        => detaching_waits_until_capsule_is_stopped
        => undo_returns_old_and_new_namespaces_to_capsule
        => removing_capsule_deletes_only_its_own_objects
        => replication_continues_without_capsule,
    })]
}

async fn start_cluster() -> Result<Cluster> {
    ClusterBuilder::with_replicas(1)
        .with_node()
        .with_value("tenancy.enabled=true")
        .with_value("replication.enabled=true")
        .with_value("rbac.countedKinds={databases.example.com}")
        .with_value("replication.tenantServiceAccounts={copier}")
        .start()
        .await
}

async fn apply_import(cluster: &Cluster, args: &[&str]) -> Result<()> {
    let manifests = run_import(cluster, args, &[]).await?.ensure_exit_code(0)?;
    let apply = ["apply", "--server-side", "-f", "-"];
    cluster.sandbox.run_kubectl_with_input(&apply, &manifests).await.map(drop)
}

/// Runs the script of a migration `step`, and checks that a second run has nothing to change.
async fn run_migration_step(cluster: &Cluster, step: &str) -> Result<()> {
    let args = ["--cluster", "--step", step];
    let script = run_import(cluster, &args, &[]).await?.ensure_exit_code(0)?;
    let mut shell = cluster.sandbox.build_command("/bin/sh");
    shell.env("PATH", cluster.sandbox.binaries().directory());
    run_command(shell, &script).await?.ensure_exit_code(0)?;
    ensure_contains(&run_import(cluster, &args, &[]).await?.stderr, "nothing is left to change")
}

async fn build_owner_references(cluster: &Cluster, path: &str) -> Result<Value> {
    let Value::Object(object) = cluster.api.get(path).await? else { anyhow::bail!("not a map") };
    let (kind, metadata) = (&object["kind"], &object["metadata"]);
    Ok(
        json!([{"apiVersion": CAPSULE_API_VERSION, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]}]),
    )
}

async fn get_owner_references(cluster: &Cluster, name: &str) -> Result<Value> {
    Ok(cluster.api.get(&build_namespace(name).path()).await?["metadata"]["ownerReferences"].take())
}

async fn the_server_accepts_every_converted_kind(cluster: &mut Cluster) -> Result<()> {
    let sources = format!("{CONVERSION_FIXTURES_DIRECTORY}/sources.yaml");
    let sources = std::fs::read_to_string(sources)?.replace("shop-web}", "default}");
    // Omits the Namespace, which needs its Tenant: a dry run does not store the Tenant.
    let policies = sources.split("apiVersion: v1\nkind: Namespace").next().unwrap_or_default();
    for flags in [&["-o", "yaml"][..], &["-o", "json", "--audit"]] {
        let mut command = cluster.sandbox.build_command(BINARY);
        command.args(["import", "-f", "-"]).args(flags);
        let manifests = run_command(command, policies).await?.ensure_exit_code(0)?;
        let create = ["create", "--dry-run=server", "--validate=strict", "-f", "-"];
        cluster.sandbox.run_kubectl_with_input(&create, &manifests).await?;
    }
    Ok(())
}

async fn create_capsule_objects(cluster: &mut Cluster) -> Result<()> {
    for kind in KINDS {
        let crd = build_crd(CAPSULE_GROUP, kind, &["v1beta2"]).with("spec/scope", "Cluster");
        cluster.api.create(&crd.with("spec/versions/0/subresources/status", json!({}))).await?;
    }
    cluster.sandbox.wait_for_crds().await?;
    cluster.sandbox.apply_manifests(include_str!("capsule.yaml")).await?;
    let replication = format!("/apis/{CAPSULE_API_VERSION}/globaltenantresources/basics");
    let tenant = build_owner_references(cluster, TENANT_PATH).await?;
    for name in NAMESPACES {
        let tenant_namespace = build_namespace(name).label("capsule.clastix.io/tenant", "shop");
        let binding = Object::new(RBAC_API_VERSION, "RoleBinding")
            .named("capsule:managed:1")
            .in_namespace(name)
            .with("roleRef", json!({"kind": "ClusterRole", "name": "admin"}))
            .with("subjects", json!([{"kind": "User", "name": "lead"}]));
        let owned = [tenant_namespace, binding]
            .map(|it| it.with("metadata/ownerReferences", tenant.clone()));
        cluster.api.create_all(&owned).await?;
    }
    for name in ["robot", "impostor"] {
        let account = Object::new("v1", "ServiceAccount").named(name).in_namespace("shop-web");
        cluster.api.create(&account.label("owner.projectcapsule.dev/promote", "true")).await?;
    }
    let copy = build_config_map("shop-web").named("settings").with("data/level", "one");
    let copy = copy.label("projectcapsule.dev/created-by", "replications");
    let copy =
        copy.with("metadata/ownerReferences", build_owner_references(cluster, &replication).await?);
    let apply =
        ["apply", "--server-side", "--field-manager=h4sh/shop-web/shop/replica/", "-f", "-"];
    cluster.sandbox.run_kubectl_with_input(&apply, &copy.json.to_string()).await?;
    cluster
        .api
        .patch(COPY_PATH, json!({"metadata": {"annotations": {"original": "true"}}}))
        .await?;
    wait_until(async || cluster.api.create(&build_pod("shop-web")).await).await?;

    let status = json!({"status": {
        "spaces": NAMESPACES.map(|name| json!({"name": name})),
        "owners": [{"kind": "ServiceAccount", "name": "system:serviceaccount:shop-web:robot"}],
    }});
    cluster.api.patch(&format!("{TENANT_PATH}/status"), status).await?;
    let status = json!({"status": {"processedItems": [{"version": "v1", "kind": "ConfigMap"}]}});
    cluster.api.patch(&format!("{replication}/status"), status).await.map(drop)
}

async fn audit_only_warns(cluster: &mut Cluster) -> Result<()> {
    let early = run_import(cluster, &["--cluster", "--step", "label"], &[]).await?;
    early.ensure_failure(2, "Plimsoll has no Tenant shop")?;
    ensure_contains(
        &run_import(cluster, &["--cluster"], &[]).await?.stderr,
        "Tenants own 2 namespaces",
    )?;
    apply_import(cluster, &["--cluster", "--audit"]).await?;
    let expected_message = "exceeded quota: shop.quota-0";
    cluster.api.wait_for_warning(&build_pod("shop-db"), expected_message).await?;
    ensure_equal(
        run_kubectl(cluster, "get limitranges,namespaces -A -l plimsoll.dev/tenant -o name")
            .await?,
        "",
    )
}

async fn imported_quotas_are_enforced_beside_capsule(cluster: &mut Cluster) -> Result<()> {
    run_migration_step(cluster, "label").await?;
    apply_import(cluster, &["--cluster"]).await?;
    run_kubectl(cluster, "delete globalresourcequotas.plimsoll.dev -l plimsoll.dev/audit-of")
        .await?;
    let expected_message = "exceeded quota: shop-quota-0";
    cluster.api.wait_for_denial(&build_pod("shop-db"), expected_message).await
}

async fn detaching_waits_until_capsule_is_stopped(cluster: &mut Cluster) -> Result<()> {
    for (reason, object) in [
        ("still has Capsule's webhooks", "validatingwebhookconfiguration capsule"),
        ("edit every namespace", "clusterrolebinding provisioner"),
    ] {
        run_import(cluster, &["--cluster", "--step", "detach"], &[])
            .await?
            .ensure_failure(2, reason)?;
        run_kubectl(cluster, &format!("delete {object}")).await?;
    }
    run_migration_step(cluster, "detach").await?;
    let tenant = cluster.api.get(TENANT_PATH).await?;
    ensure_equal(
        [&tenant["status"]["spaces"], &tenant["metadata"]["finalizers"]],
        [&Value::Null; 2],
    )?;
    let promoted = run_kubectl(cluster, "get sa -A -l plimsoll.dev/promote=true -o name").await?;
    ensure_equal(promoted.trim(), "serviceaccount/robot")
}

async fn undo_returns_old_and_new_namespaces_to_capsule(cluster: &mut Cluster) -> Result<()> {
    wait_until(async || run_kubectl(cluster, "--as lead create namespace shop-new").await).await?;
    run_migration_step(cluster, "undo").await?;
    for name in ["shop-web", "shop-new"] {
        ensure_equal(
            get_owner_references(cluster, name).await?,
            build_owner_references(cluster, TENANT_PATH).await?,
        )?;
    }
    run_migration_step(cluster, "detach").await
}

async fn removing_capsule_deletes_only_its_own_objects(cluster: &mut Cluster) -> Result<()> {
    // The CRDs are deleted last, because the garbage collector may not have discovered them yet.
    let plurals = KINDS.map(|kind| format!("{}s.{CAPSULE_GROUP}", kind.to_lowercase()));
    run_kubectl(cluster, &format!("delete --all {}", plurals.join(","))).await?;
    for name in NAMESPACES {
        // The deletion of this RoleBinding shows that the garbage collector has run.
        let bindings_path =
            format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{name}/rolebindings");
        wait_until(async || {
            cluster.api.ensure_absent(&format!("{bindings_path}/capsule:managed:1")).await
        })
        .await?;
    }
    run_kubectl(cluster, &format!("delete crd {}", plurals.join(" "))).await?;
    for name in ["shop-db", "shop-web", "shop-new"] {
        let stored = cluster.api.get(&build_namespace(name).path()).await?;
        ensure_equal(&stored["status"]["phase"], "Active")?;
        ensure_equal(get_owner_references(cluster, name).await?, Value::Null)?;
        run_kubectl(cluster, &format!("--as lead -n {name} create configmap mine")).await?;
        cluster
            .api
            .dry_run(&build_pod(name))
            .await?
            .ensure_denied("exceeded quota: shop-quota-0")?;
        cluster
            .api
            .dry_run(&build_volume_claim(name, "6Gi"))
            .await?
            .ensure_denied("maximum storage")?;
    }
    Ok(())
}

async fn replication_continues_without_capsule(cluster: &mut Cluster) -> Result<()> {
    let source = build_config_map("default").named("settings").with("data/level", "two");
    cluster.api.update(&source).await?.ensure_admitted()?;
    wait_until(async || {
        let copy = cluster.api.get(COPY_PATH).await?;
        ensure_equal(&copy["metadata"]["annotations"]["original"], "true")?;
        ensure_equal(&copy["metadata"]["labels"]["plimsoll.dev/replicated"], "true")?;
        ensure_equal(&copy["data"]["level"], "two")?;
        let about = cluster.api.get(&build_config_map("shop-db").named("about").path()).await?;
        ensure_equal(&about["data"]["where"], "shop-db of shop")
    })
    .await
}
