use plimsoll_api::{AccountReference, InventoryEntry, InventoryOwner};
use plimsoll_policy::replication::Id;
use plimsoll_policy::replication::ownership_metadata::add_ownership_metadata;

use serde_json::{Value, json};

use super::count_limit::describe_exceeded_limit;
use super::guard::find_owners;
use super::validation::review_replication;
use crate::admission::RawAdmissionRequest;
use crate::context::Context;
use crate::features::replication::state::Replications;
use crate::features::testing::{TestReview, assert_denied, decode_response, deliver_list};

/// Returns `None` if the owners cannot be determined.
fn find_owner_names(
    replications: &Replications,
    [old, new]: [&Value; 2],
    subresource: Option<&str>,
) -> Option<Vec<String>> {
    let review = TestReview::new("deployments.apps", old.clone(), new.clone());
    let mut request = RawAdmissionRequest::decode(review.at_path("").body).ok().unwrap();
    request.sub_resource = subresource.map(Into::into);
    let owners = find_owners(replications, &request).ok()?;
    Some(owners.iter().map(|id| id.name.to_string()).collect())
}

#[test]
fn the_number_of_tenant_resources_is_limited_for_a_tenant_and_for_the_cluster() {
    let check =
        |tenant_count, total_count| describe_exceeded_limit(256 << 20, tenant_count, total_count);
    assert_eq!([check(2047, 2047), check(64, 6143), check(63, 8191)], [None, None, None]);
    assert!(check(2048, 2048).unwrap().contains("2048 TenantResources, and the limit is 2048"));
    for message in [check(64, 6144), check(0, 8192)] {
        assert!(message.unwrap().contains("the cluster's 8192 TenantResources"));
    }
}

#[tokio::test]
async fn an_invalid_spec_is_rejected_with_its_field_path() {
    let replications = Replications::new(Context::for_test());
    let spec = json!({"resources": [], "dependsOn": [{"name": "settings"}]});
    let object = json!({"metadata": {"name": "settings"}, "spec": spec});
    let review = TestReview::new("globaltenantresources.plimsoll.dev", Value::Null, object);
    let result = review_replication(&replications, review.at_path("").body).await;
    assert_denied(&decode_response(result), 422, "spec.dependsOn[0].name");
}

#[tokio::test]
async fn a_created_object_is_guarded_except_for_its_finalizers() {
    let replications = Replications::new(Context::for_test());
    let account = AccountReference { namespace: "shop".into(), name: "deployer".into() };
    let plain = json!({"metadata": {"name": "settings"}});
    let created = add_ownership_metadata(plain.clone(), &Id::new("shop", "owner"), &account, false);
    let count_owners = |old: &Value, parent: &str, field: &str| {
        let mut new = old.clone();
        new[parent][field] = json!(["changed"]);
        find_owner_names(&replications, [old, &new], None).unwrap().len()
    };
    assert_eq!(count_owners(&created, "spec", "items"), 1);
    assert_eq!(count_owners(&created, "metadata", "finalizers"), 0);
    assert_eq!(count_owners(&plain, "spec", "items"), 0);
}

#[tokio::test]
async fn the_owner_of_a_scale_is_found_by_uid_once_the_inventories_are_listed() {
    let replications = Replications::new(Context::for_test());
    let find_scale_owners = |uid: &str| {
        let scale = json!({"metadata": {"uid": uid}});
        find_owner_names(&replications, [&scale, &scale], Some("scale"))
    };
    assert_eq!(find_scale_owners("1"), None);

    let (api_version, resource) = ("apps/v1".into(), "deployments".into());
    let entry = InventoryEntry { api_version, resource, uid: "1".into(), ..Default::default() };
    let owner = InventoryOwner { name: "owner".into(), ..Default::default() };
    let sink = replications.scalable_objects.sink(|_| ());
    deliver_list(&sink, &[json!({"metadata": {}, "spec": {"owner": owner, "entries": [entry]}})]);
    assert_eq!(find_scale_owners("1").unwrap(), ["owner"]);
    assert!(find_scale_owners("2").unwrap().is_empty());
}
