use plimsoll_api::InventoryEntry;

use super::*;

/// Builds an object with the UID `u` that each of `owners` has applied, as its creator or as an
/// adopter.
fn build_existing(viewer: &Id, owners: &[(&Id, bool)]) -> ExistingObject {
    let mut body = json!({"metadata": {"uid": "u"}});
    for (id, is_creator) in owners {
        body = ownership_metadata::add_ownership_metadata(
            body,
            id,
            &AccountReference::default(),
            !is_creator,
        );
    }
    let managers = owners
        .iter()
        .map(|(id, _)| json!({"manager": ownership_metadata::build_field_manager(id), "operation": "Apply"}));
    body["metadata"]["managedFields"] = managers.collect();
    ExistingObject::new(decode(&body["metadata"]), viewer)
}

fn build_entry(uid: &str) -> InventoryEntry {
    let fields = json!({"apiVersion": "v1", "kind": "Secret", "namespace": "a-0", "name": "s", "tenant": "a", "target": "a-0"});
    InventoryEntry { uid: uid.into(), ..decode(&fields) }
}

#[test]
fn ownership_metadata_is_trusted_only_with_an_inventory_entry() {
    let (own, other) = (Id::new("", "own"), Id::new("ns", "other"));
    let decide = |may_adopt, is_shared, entry: Option<InventoryEntry>, owners: &[(&Id, bool)]| {
        let request = OwnershipRequest {
            id: &own,
            may_adopt,
            is_co_owner: &|id, _| is_shared && *id == other,
        };
        match decide_ownership(&request, entry.as_ref(), Some(&build_existing(&own, owners))) {
            Ok(OwnershipDecision::Update { is_adopted, .. }) => Some(is_adopted),
            _ => None,
        }
    };
    let (created, adopted) = (Some(false), Some(true));
    assert_eq!(decide(false, false, Some(build_entry("u")), &[]), created);
    assert_eq!(decide(false, false, Some(build_entry("")), &[(&own, true)]), created);
    assert_eq!(decide(false, false, Some(build_entry("")), &[]), None);
    assert_eq!(decide(false, false, Some(build_entry("earlier")), &[(&own, true)]), None);
    assert_eq!(decide(false, false, None, &[(&own, true)]), None);
    assert_eq!(decide(true, false, None, &[(&own, true)]), created);
    assert_eq!(decide(true, false, None, &[(&own, false)]), adopted);
    assert_eq!(decide(false, false, None, &[(&other, true)]), None);
    assert_eq!(decide(false, true, None, &[(&other, true)]), created);
}

#[test]
fn a_copy_that_capsule_created_is_adopted_as_created() {
    let id = Id::new("", "own");
    let labels = json!({"projectcapsule.dev/created-by": "replications"});
    let existing = ExistingObject::new(decode(&json!({"uid": "u", "labels": labels})), &id);
    let decide = |may_adopt| {
        decide_ownership(
            &OwnershipRequest { id: &id, may_adopt, is_co_owner: &|_, _| false },
            None,
            Some(&existing),
        )
    };
    assert_eq!(decide(true), Ok(OwnershipDecision::Update { uid: "u".into(), is_adopted: false }));
    assert!(decide(false).unwrap_err().contains("set settings.adopt"));
}

#[test]
fn only_the_last_owner_deletes_and_only_what_it_recorded() {
    let (own, other) = (Id::new("", "own"), Id::new("", "other"));
    let (sole_owned, shared) = (
        build_existing(&own, &[(&own, true)]),
        build_existing(&own, &[(&own, true), (&other, true)]),
    );
    assert_eq!(decide_prune_action(&own, &build_entry("u"), &sole_owned), PruneAction::Delete);
    assert_eq!(decide_prune_action(&own, &build_entry("u"), &shared), PruneAction::RemoveFields);
    assert_eq!(
        decide_prune_action(
            &own,
            &InventoryEntry { adopted: true, ..build_entry("u") },
            &sole_owned
        ),
        PruneAction::RemoveFields
    );
    assert_eq!(decide_prune_action(&own, &build_entry("earlier"), &sole_owned), PruneAction::Skip);
    assert_eq!(
        decide_prune_action(&own, &build_entry(""), &build_existing(&own, &[])),
        PruneAction::Skip
    );
}

#[test]
fn a_failure_a_missing_source_and_a_deleted_tenant_prune_nothing() {
    let (mut tenant_index, copy) =
        (build_tenant_index(), InventoryEntry { source: Some("from".into()), ..build_entry("u") });
    let plan = compile_plan(&build_global(
        "g",
        json!({"resources": [{"namespacedItems": [{"kind": "Secret", "namespace": "from"}]}]}),
    ));
    let (read, _) =
        plan.list_reads(&plan.list_targets(&tenant_index)["a-0"], None).unwrap().remove(0);
    let source = ObjectKey::new(&read.kind, "from", "s");
    assert_eq!(decide_pruning(&copy, Some(None), &tenant_index, true), PruneDecision::Keep);
    assert_eq!(
        decide_pruning(&copy, Some(Some(&[read])), &tenant_index, true),
        PruneDecision::KeepIfMissing(source)
    );
    assert_eq!(decide_pruning(&copy, Some(Some(&[])), &tenant_index, false), PruneDecision::Prune);
    assert_eq!(decide_pruning(&copy, None, &tenant_index, false), PruneDecision::Prune);

    tenant_index.set_tenant("a", None);
    assert_eq!(
        [false, true].map(|prunes| decide_pruning(&copy, None, &tenant_index, prunes)),
        [PruneDecision::Keep, PruneDecision::Prune]
    );
    tenant_index.set_namespace("a-0", Some(Arc::new(build_namespace("b"))));
    assert_eq!(decide_pruning(&copy, None, &tenant_index, false), PruneDecision::Prune);
    tenant_index.set_namespace("a-0", None);
    assert_eq!(decide_pruning(&copy, None, &tenant_index, false), PruneDecision::Forget);
}

#[test]
fn orphaning_deletion_prunes_nothing() {
    let metadata =
        json!({"name": "g", "deletionTimestamp": "2027-01-01T00:00:00Z", "finalizers": ["orphan"]});
    let stored: GlobalTenantResource =
        decode(&json!({"metadata": metadata, "spec": {"resources": [], "pruningOnDelete": true}}));
    assert!(!Replication::from(stored).prunes_on_delete());
}
