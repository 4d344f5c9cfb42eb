use plimsoll_api::Mode;
use serde_json::{Value, json};

use crate::convert::{Conversion, Grouping, convert, convert_grouped};
use crate::{Manifest, parse};

const QUOTAS: &str = "
{apiVersion: v1, kind: ResourceQuota, metadata: {name: compute, namespace: web}, spec: {hard: {cpu: 2, pods: 9}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods, namespace: web}, spec: {hard: {pods: 5}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: compute, namespace: db}, spec: {hard: {requests.cpu: 500m}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: jobs, namespace: db}, spec: {hard: {pods: 1}, scopes: [Terminating]}}
";
const TENANT: &str = "---
{apiVersion: plimsoll.dev/v1alpha1, kind: Tenant, metadata: {name: shop, uid: '1'}, spec: {cordoned: true}}
";

fn parse_manifests(text: &str) -> Vec<Manifest> {
    parse("f", format!("---{text}").as_bytes()).unwrap()
}

fn convert_by_label(manifests: &[Manifest], label: &str, mode: Mode) -> Conversion {
    let values = ["web", "db", "ci"].map(|namespace| (namespace.into(), "shop".into())).into();
    convert_grouped(manifests, mode, Some(&Grouping { label: label.into(), values }))
}

#[test]
fn each_quota_becomes_an_equal_one_for_its_namespace() {
    let Conversion { objects, losses, .. } = convert(&parse_manifests(QUOTAS), Mode::Enforce);
    assert_eq!(losses, []);
    assert_eq!(
        Vec::from_iter(objects.iter().map(Manifest::name)),
        ["web.compute", "web.pods", "db.compute", "db.jobs"]
    );
    let expected = json!({
        "mode": "Enforce",
        "namespaceSelectors": [{"matchLabels": {"kubernetes.io/metadata.name": "db"}}],
        "quota": {"hard": {"pods": 1}, "scopes": ["Terminating"]},
    });
    assert_eq!(objects[3].object["spec"], expected);
}

#[test]
fn grouped_quotas_are_summed_by_scope_and_the_difference_is_a_loss() {
    let Conversion { objects, losses, .. } =
        convert_by_label(&parse_manifests(QUOTAS), "team", Mode::Enforce);
    assert_eq!(
        Vec::from_iter(objects.iter().map(Manifest::name)),
        ["shop.shared", "shop.shared-2"]
    );
    assert_eq!(
        objects[0].object["spec"]["namespaceSelectors"],
        json!([{"matchLabels": {"team": "shop"}}])
    );
    assert_eq!(
        objects[0].object["spec"]["quota"],
        json!({"hard": {"pods": "5", "requests.cpu": "2500m"}})
    );
    for expected in [
        "can use the whole sum",
        "pods had no limit in ci, db,",
        "requests.cpu had no limit in ci,",
    ] {
        assert!(losses[0].message.contains(expected), "{}", losses[0]);
    }
}

#[test]
fn a_tenant_gets_the_sum_as_a_budget_once() {
    let mut manifests = parse_manifests(&format!("{QUOTAS}{TENANT}"));
    let first = convert_by_label(&manifests, "plimsoll.dev/tenant", Mode::Enforce).objects;
    let [tenant] = &first[..] else { panic!("{first:?}") };
    assert_eq!(
        (&tenant.object["metadata"], &tenant.object["spec"]["cordoned"]),
        (&json!({"name": "shop"}), &json!(true))
    );
    assert_eq!(tenant.object["spec"]["rules"][0]["quota"][0]["name"], "shared");

    let audit = convert_by_label(&manifests, "plimsoll.dev/tenant", Mode::Audit).objects;
    assert_eq!(Vec::from_iter(audit.iter().map(Manifest::kind)), ["GlobalResourceQuota"; 2]);

    manifests.splice(4.., first.clone());
    assert_eq!(
        *convert_by_label(&manifests, "plimsoll.dev/tenant", Mode::Enforce).objects[0].object,
        *tenant.object
    );
}

#[test]
fn managed_exempt_and_incomplete_quotas_are_skipped() {
    let convert_metadata = |metadata: Value| {
        let object = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": 1}}});
        let Conversion { objects, losses, notes } =
            convert(&[Manifest::without_lines(object, "f")], Mode::Enforce);
        assert!(objects.is_empty());
        (losses.len(), notes.len())
    };
    let owned_by = |api_version| json!({"name": "a", "namespace": "web", "ownerReferences": [{"apiVersion": api_version}]});
    assert_eq!(convert_metadata(owned_by("capsule.clastix.io/v1beta2")), (0, 0));
    assert_eq!(convert_metadata(json!({"name": "plimsoll-tenant-1", "namespace": "web"})), (0, 0));
    assert_eq!(convert_metadata(owned_by("example.com/v1")), (0, 1));
    assert_eq!(convert_metadata(json!({"name": "a", "namespace": "kube-system"})), (0, 1));
    assert_eq!(convert_metadata(json!({"name": "a"})), (1, 0));
}
