//! Which change triggers which reconcile, and how many writes result.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::promotion::PROMOTE_LABEL;
use super::support::*;
use crate::harness::*;

/// Longer than the minimum interval between status writes.
const IDLE_PERIOD: Duration = Duration::from_millis(1300);

/// The name of a reconcile counter, a label, and the label's values.
type Counter = (&'static str, &'static str, &'static [&'static str]);
type ReconcileCounts = BTreeMap<&'static str, f64>;

pub(super) const TENANT_COUNTERS: &[Counter] = &[(
    "tenant_passes_total",
    "work",
    &["namespace", "status", "budgets", "creators", "pods", "services"],
)];
const QUOTA_COUNTERS: &[Counter] = &[
    ("quota_passes_total", "kind", &["GlobalResourceQuota", "CustomQuota", "GlobalCustomQuota"]),
    ("pool_passes_total", "scope", &["plan", "namespace"]),
];

pub(super) async fn count_reconciles(
    cluster: &Cluster,
    counters: &[Counter],
) -> Result<ReconcileCounts> {
    let mut counts = ReconcileCounts::new();
    for &(name, label, label_values) in counters {
        for &label_value in label_values {
            counts.insert(label_value, cluster.sum_metric(name, &[(label, label_value)]).await?);
        }
    }
    Ok(counts)
}

/// Returns the counts once they are unchanged for `IDLE_PERIOD`. No condition can show the absence
/// of a reconcile, so this sleeps.
pub(super) async fn wait_until_idle(
    cluster: &Cluster,
    counters: &[Counter],
) -> Result<ReconcileCounts> {
    wait_until(async || {
        let before = count_reconciles(cluster, counters).await?;
        tokio::time::sleep(IDLE_PERIOD).await;
        ensure_equal(&count_reconciles(cluster, counters).await?, &before).map(|()| before)
    })
    .await
}

/// Each change has a path, a patch (null for a delete), the reconciles that it must trigger, and
/// those that it may trigger. Any other reconcile fails the check.
async fn check_reconcile_triggers(
    cluster: &Cluster,
    (counters, mut before): (&[Counter], ReconcileCounts),
    changes: impl IntoIterator<Item = (String, Value, &str, &str)>,
) -> Result<()> {
    let mut failures = Vec::new();
    for (path, patch, required, optional) in changes {
        match &patch {
            Value::Null => cluster.api.delete(&path).await,
            patch => cluster.api.patch(&path, patch.clone()).await,
        }?;
        let find_triggered = |counts: &ReconcileCounts| {
            BTreeSet::from_iter(counts.keys().copied().filter(|it| counts[it] > before[it]))
        };
        let [required, optional] =
            [required, optional].map(|it| BTreeSet::from_iter(it.split(' ')));
        let check_triggered = async || {
            ensure_equal(
                find_triggered(&count_reconciles(cluster, counters).await?).is_superset(&required),
                true,
            )
        };
        let waited = wait_until_with_timeout(Duration::from_secs(20), check_triggered).await;
        let after = wait_until_idle(cluster, counters).await?;
        if waited.is_err() || !find_triggered(&after).is_subset(&(&required | &optional)) {
            failures.push(format!("{patch} on {path} triggered {:?}", find_triggered(&after)));
        }
        before = after;
    }
    ensure_equal(failures, [""; 0])
}

fn build_metadata(value: &str) -> Value {
    json!({"additionalMetadata": {"labels": {"zone": value}}})
}

pub(super) async fn a_tenant_with_every_managed_kind_becomes_ready(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant =
        with_policies(build_owned_tenant("wake")).with("spec/storageClasses/allowedRegex", "^ssd");
    let tenant = tenant
        .with("spec/podOptions", build_metadata("a"))
        .with("spec/serviceOptions", build_metadata("a"));
    let tenant = tenant.with("spec/permissions/allowOwnerPromotion", true);
    cluster.replace_configuration(json!({"allowServiceAccountPromotion": true})).await?;
    cluster.api.create(&build_owned_tenant("other")).await?;
    let owner = create_tenant(cluster, &tenant).await?;
    let tenant_owner = Object::new(API_VERSION, "TenantOwner")
        .named("spare")
        .with("spec", build_user_subject("spare"));
    let service_account = Object::new("v1", "ServiceAccount").in_namespace("wake-1").named("robot");
    create_provisioned_namespace(&owner, build_namespace("wake-1")).await?;
    let app = build_pod("wake-1").named("app");
    cluster
        .api
        .create_all(&[
            build_storage_class("ssd"),
            app.clone(),
            build_service("wake-1").named("app"),
            build_namespace("plain"),
            build_tenant_namespace("other-1", "other"),
            tenant_owner.clone(),
            service_account.clone(),
        ])
        .await?;
    for tenant in [&tenant, &build_owned_tenant("other")] {
        wait_for_field(cluster, tenant, "status/size", json!(1)).await?;
        wait_for_tenant_ready(cluster, tenant).await?;
    }
    wait_for_field(cluster, &tenant, "status/classes/storage", json!(["ssd"])).await?;
    Ok(())
}

pub(super) async fn irrelevant_changes_trigger_no_tenant_reconcile(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("wake");
    let tenant_namespace = build_namespace("wake-1");
    let service_account = Object::new("v1", "ServiceAccount").in_namespace("wake-1").named("robot");
    let tenant_owner = Object::new(API_VERSION, "TenantOwner").named("spare");
    let app = build_pod("wake-1").named("app");
    let build_spec_patch = |spec: Value| json!({"spec": spec});
    let policies = list_managed_policies(cluster, "wake-1").await?;
    let [_, network, native] = &policies[..] else { anyhow::bail!("{policies:?}") };
    let finalizers = json!({"metadata": {"finalizers": ["example.com/any"]}});
    let condition = json!({"status": {"conditions": [{"type": "Any", "status": "True"}]}});
    let before = wait_until_idle(cluster, TENANT_COUNTERS).await?;
    let irrelevant_changes = [
        (tenant.subresource_path("status"), json!({"status": {"ownerCount": 7}})),
        (tenant.path(), finalizers.clone()),
        (tenant.path(), build_annotations_patch(json!({"any": "note"}))),
        (tenant_namespace.subresource_path("status"), condition.clone()),
        (tenant_namespace.path(), finalizers),
        (build_namespace("plain").path(), build_labels_patch(json!({"any": "label"}))),
        (native.subresource_path("status"), json!({"status": {"used": {"pods": "7"}}})),
        (native.subresource_path("status"), json!({"status": {"hard": {"pods": "21"}}})),
        (service_account.path(), build_labels_patch(json!({"any": "label"}))),
        (build_storage_class("ssd").path(), build_annotations_patch(json!({"any": "note"}))),
        (tenant_owner.path(), build_annotations_patch(json!({"any": "note"}))),
        (app.subresource_path("status"), condition),
        (app.path(), build_labels_patch(json!({"own": "label"}))),
        (
            build_configuration(json!({})).path(),
            build_spec_patch(json!({"forceTenantPrefix": true})),
        ),
    ];
    for (path, patch) in irrelevant_changes {
        cluster.api.patch(&path, patch).await?;
    }
    let unmanaged = network.clone().named("own").with("spec/podSelector", json!({}));
    cluster.api.create_all(&[unmanaged, build_pod("wake-1"), build_pod("plain")]).await?;
    ensure_equal(&wait_until_idle(cluster, TENANT_COUNTERS).await?, &before)
        .context("an irrelevant change triggered a reconcile")?;
    Ok(())
}

pub(super) async fn each_tenant_change_triggers_only_its_reconciles(
    cluster: &mut Cluster,
) -> Result<()> {
    let tenant = build_owned_tenant("wake");
    let build_spec_patch = |spec: Value| json!({"spec": spec});
    let admin = build_owner_binding("wake-1", "admin");
    let tenant_namespace = build_namespace("wake-1");
    let foreign_owner = json!({"apiVersion": "v1", "kind": "Node", "name": "any", "uid": "1"});
    let tenant_owner = Object::new(API_VERSION, "TenantOwner").named("spare");
    let service_account = Object::new("v1", "ServiceAccount").in_namespace("wake-1").named("robot");
    let before = wait_until_idle(cluster, TENANT_COUNTERS).await?;
    let policies = list_managed_policies(cluster, "wake-1").await?;
    let [range, network, native] = &policies[..] else { anyhow::bail!("{policies:?}") };
    let changes = [
        (tenant.path(), build_spec_patch(json!({"data": {"any": 1}})), "status", ""),
        (
            tenant.path(),
            build_spec_patch(json!({"nodeSelector": {"pool": "a"}})),
            "namespace status",
            "",
        ),
        (
            tenant.path(),
            build_spec_patch(json!({"podOptions": build_metadata("b")})),
            "namespace pods status",
            "",
        ),
        (
            tenant.path(),
            build_spec_patch(json!({"serviceOptions": build_metadata("b")})),
            "namespace services status",
            "",
        ),
        (
            tenant.path(),
            build_spec_patch(
                json!({"owners": [build_user_subject("wake"), build_user_subject("more")]}),
            ),
            "namespace creators status",
            "",
        ),
        (
            tenant.path(),
            build_spec_patch(json!({"rules": [{"quota": [{"name": "a", "hard": {"pods": 9}}]}]})),
            "budgets status",
            "namespace",
        ),
        (
            build_storage_class("ssd").path(),
            build_labels_patch(json!({"any": "label"})),
            "status",
            "",
        ),
        (build_storage_class("ssd").path(), Value::Null, "status", ""),
        (range.path(), build_spec_patch(json!({"limits": []})), "namespace", ""),
        (range.path(), Value::Null, "namespace", "status"),
        (admin.path(), build_annotations_patch(json!({"any": "note"})), "namespace", ""),
        (network.path(), build_labels_patch(json!({TENANT_LABEL: "other"})), "namespace", ""),
        (native.path(), build_spec_patch(json!({"hard": {"pods": 1}})), "namespace", "status"),
        (admin.path(), json!({"subjects": []}), "namespace", ""),
        (admin.path(), json!({"metadata": {"ownerReferences": null}}), "namespace", ""),
        (tenant_namespace.path(), build_labels_patch(json!({"any": "label"})), "namespace", ""),
        (tenant_namespace.path(), build_annotations_patch(json!({"any": "note"})), "namespace", ""),
        (
            tenant_namespace.path(),
            json!({"metadata": {"ownerReferences": [foreign_owner]}}),
            "namespace",
            "",
        ),
        (build_namespace("other-1").path(), Value::Null, "namespace", "status"),
        (
            tenant_owner.path(),
            build_labels_patch(json!({TENANT_LABEL: "wake"})),
            "namespace creators status",
            "",
        ),
        (
            service_account.path(),
            build_labels_patch(json!({PROMOTE_LABEL: "true"})),
            "namespace creators status",
            "",
        ),
        (
            build_configuration(json!({})).path(),
            build_spec_patch(json!({"rbac": {"promotionClusterRoles": ["view"]}})),
            "namespace status",
            "",
        ),
        (
            build_configuration(json!({})).path(),
            build_spec_patch(json!({"allowServiceAccountPromotion": false})),
            "namespace creators status",
            "",
        ),
        (
            build_configuration(json!({})).path(),
            build_spec_patch(json!({"users": [build_user_subject("newcomer")]})),
            "creators",
            "",
        ),
        (
            build_configuration(json!({})).path(),
            build_spec_patch(json!({"administrators": [build_user_subject("boss")]})),
            "namespace creators status",
            "",
        ),
        (build_owned_tenant("other").path(), Value::Null, "budgets creators", "namespace status"),
    ];
    check_reconcile_triggers(cluster, (TENANT_COUNTERS, before), changes).await
}

pub(super) async fn irrelevant_changes_trigger_no_quota_or_pool_reconcile(
    cluster: &mut Cluster,
) -> Result<()> {
    let build_service_count_quota = |kind| {
        let services = json!([{"apiVersion": "v1", "kind": "Service", "op": "count"}]);
        Object::new(API_VERSION, kind)
            .named("idle")
            .with("spec", json!({"limit": 9, "sources": services}))
    };
    let (local, global) = (
        build_service_count_quota("CustomQuota").in_namespace("idle-0"),
        build_service_count_quota("GlobalCustomQuota").selecting_team("idle"),
    );
    let pool = build_pool("idle").hard("configmaps", 9);
    let claim = build_claim("idle-0", "idle", json!({"configmaps": 2}));
    cluster.create_team("idle", 2).await?;
    cluster.api.create_all(&[local.clone(), global.clone(), pool.clone(), claim.clone()]).await?;
    for policy in [&local, &global, &pool] {
        wait_for_reason(cluster, policy, "Ready", "Succeeded").await?;
    }
    let native = build_pool_quota("idle-0", "idle");
    wait_for_field(cluster, &native, "status/used", json!({"configmaps": "0"})).await?;
    let (before, tenant_namespace) =
        (wait_until_idle(cluster, QUOTA_COUNTERS).await?, build_namespace("idle-1"));
    let annotation_patch = build_annotations_patch(json!({"any": "note"}));
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "any", "uid": "1"});
    for (path, patch) in [
        (
            tenant_namespace.subresource_path("status"),
            json!({"status": {"conditions": [{"type": "Any", "status": "True"}]}}),
        ),
        (tenant_namespace.path(), json!({"metadata": {"ownerReferences": [owner]}})),
        (tenant_namespace.path(), annotation_patch.clone()),
        (claim.path(), annotation_patch.clone()),
        (native.path(), annotation_patch.clone()),
    ] {
        cluster.api.patch(&path, patch).await?;
    }
    let unmanaged = native.clone().named("own").with("spec/hard", json!({"secrets": 1}));
    cluster.api.create_all(&[unmanaged, build_pod("idle-1")]).await?;
    ensure_equal(&wait_until_idle(cluster, QUOTA_COUNTERS).await?, &before)
        .context("an irrelevant change triggered a reconcile")?;
    Ok(())
}

pub(super) async fn each_quota_or_pool_change_triggers_only_its_reconciles(
    cluster: &mut Cluster,
) -> Result<()> {
    let local = Object::new(API_VERSION, "CustomQuota").in_namespace("idle-0").named("idle");
    let native = build_pool_quota("idle-0", "idle");
    let pool = build_pool("idle").hard("configmaps", 9);
    let annotation_patch = build_annotations_patch(json!({"any": "note"}));
    let tenant_namespace = build_namespace("idle-1");
    let before = wait_until_idle(cluster, QUOTA_COUNTERS).await?;
    let uid = cluster.api.get(&local.path()).await?["metadata"]["uid"].take();
    let ledger =
        Object::new(API_VERSION, "QuantityLedger").in_namespace(NAMESPACE).named(get_text(&uid));
    let changes = [
        (ledger.path(), json!({"spec": {"marks": {"namespaces": "1"}}}), "CustomQuota", ""),
        (
            native.subresource_path("status"),
            json!({"status": {"used": {"configmaps": "1"}}}),
            "namespace",
            "plan",
        ),
        (pool.path(), annotation_patch, "plan", ""),
        (
            tenant_namespace.path(),
            build_labels_patch(json!({"team": null})),
            "GlobalCustomQuota plan namespace",
            "",
        ),
        (pool.path(), Value::Null, "plan namespace", ""),
    ];
    check_reconcile_triggers(cluster, (QUOTA_COUNTERS, before), changes).await
}
