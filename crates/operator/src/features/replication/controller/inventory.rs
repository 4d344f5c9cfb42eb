//! The record of one replication's objects, stored in ReplicationInventory pages.
//! Every write is a compare-and-swap.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use plimsoll_api::{
    AccountReference, InventoryEntry, InventoryOwner, ReplicationInventory,
    ReplicationInventorySpec,
};
use plimsoll_policy::replication::webhook_rules::{GuardedResources, can_guard};
use plimsoll_policy::replication::{Id, ObjectKey, Replication};
use plimsoll_runtime::client::{ApiClient, ApiError, Preconditions, ResourceEndpoint};
use plimsoll_runtime::informer::ListPager;

/// A full page is at most about 300 KiB, which each change of one of its entries rewrites.
const MAX_PAGE_ENTRIES: usize = 250;
const LIST_PAGE_SIZE: usize = 50;
const REPLICATION_LABEL: &str = "plimsoll.dev/replication";

#[derive(Default)]
pub(super) struct Inventory {
    owner: InventoryOwner,
    /// Each entry is paired with the index of its page.
    entries: BTreeMap<ObjectKey, (usize, Box<InventoryEntry>)>,
    pages: BTreeMap<usize, PageState>,
}

#[derive(Default)]
struct PageState {
    /// `None` if the page has not been created.
    resource_version: Option<String>,
    entry_count: usize,
    is_dirty: bool,
}

impl Inventory {
    pub(super) fn owner(&self) -> &InventoryOwner {
        &self.owner
    }

    pub(super) fn set_owner(&mut self, owner: InventoryOwner) {
        if std::mem::replace(&mut self.owner, owner) != self.owner {
            self.pages.values_mut().for_each(|page| page.is_dirty = true);
        }
    }

    pub(super) fn claim_for_replication(
        &mut self,
        replication: &Replication,
        account: &AccountReference,
    ) {
        self.set_owner(InventoryOwner {
            namespace: replication.id.namespace.to_string(),
            name: replication.id.name.to_string(),
            uid: replication.uid.clone(),
            service_account: account.clone(),
            pruning_on_delete: replication.prunes_on_delete(),
            ..InventoryOwner::default()
        });
    }

    /// Copies the deletion policy from a state of the owner, so that an edit of `pruningOnDelete`
    /// takes effect even if the deletion follows before the next reconcile.
    pub(super) fn record_deletion_policy(&mut self, replication: &Replication, is_deleted: bool) {
        if self.owner.uid != replication.uid {
            return;
        }
        // The finalizer of `--cascade=orphan` may be removed before other finalizers.
        let is_pruning_disabled = self.owner.has_ended && !self.owner.pruning_on_delete;
        self.set_owner(InventoryOwner {
            pruning_on_delete: replication.prunes_on_delete() && !is_pruning_disabled,
            has_ended: self.owner.has_ended || is_deleted || replication.is_terminating,
            ..self.owner.clone()
        });
    }

    /// Whether the inventory has pages of a replication other than the one with `current_uid`.
    pub(super) fn is_orphaned(&self, current_uid: Option<&str>) -> bool {
        !self.has_no_pages() && current_uid != Some(&self.owner.uid)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn has_no_pages(&self) -> bool {
        self.pages.is_empty()
    }

    pub(super) fn get(&self, key: &ObjectKey) -> Option<&InventoryEntry> {
        self.entries.get(key).map(|(_, entry)| &**entry)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &InventoryEntry)> {
        self.entries.iter().map(|(key, (_, entry))| (key, &**entry))
    }

    pub(super) fn set_entry(&mut self, key: &ObjectKey, entry: InventoryEntry) {
        if self.get(key) == Some(&entry) {
            return;
        }
        let has_capacity = |page_index: &usize| {
            self.pages.get(page_index).is_none_or(|it| it.entry_count < MAX_PAGE_ENTRIES)
        };
        let current_page_index = self.entries.get(key).map(|(page_index, _)| *page_index);
        let page_index =
            current_page_index.or_else(|| (0..).find(has_capacity)).unwrap_or_default();
        let page = self.pages.entry(page_index).or_default();
        page.is_dirty = true;
        page.entry_count +=
            usize::from(self.entries.insert(key.clone(), (page_index, entry.into())).is_none());
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        if let Some(page) =
            self.entries.remove(key).and_then(|(page_index, _)| self.pages.get_mut(&page_index))
        {
            page.is_dirty = true;
            page.entry_count -= 1;
        }
    }

    pub(super) fn collect_guarded_resources(&self) -> GuardedResources {
        let created_entries = self.iter().filter(|(_, entry)| !entry.adopted);
        let resources =
            created_entries.map(|(key, it)| (&key.group, &it.resource, !key.namespace.is_empty()));
        let resources = BTreeSet::from_iter(resources).into_iter();
        let resources = resources.map(|(group, plural, is_namespaced)| {
            (group.to_string(), plural.clone(), is_namespaced)
        });
        resources.filter(can_guard).collect()
    }

    /// `resource_version` is `None` if the page was deleted.
    pub(super) fn record_page_write(
        &mut self,
        page_index: usize,
        resource_version: Option<String>,
        entry_count: usize,
    ) {
        if resource_version.is_some() {
            self.pages
                .insert(page_index, PageState { resource_version, entry_count, is_dirty: false });
        } else {
            self.pages.remove(&page_index);
        }
    }

    fn add_stored_page(&mut self, ReplicationInventory { metadata, spec }: ReplicationInventory) {
        let name = metadata.name.unwrap_or_default();
        let Some(page_index) = name.rsplit('-').next().and_then(|it| it.parse().ok()) else {
            return;
        };
        // Pages have different owners only after a crash during a change. Pruning then stays enabled
        // only if every page enables it.
        let has_inconsistent_owner = !self.pages.is_empty() && self.owner != spec.owner;
        let pruning_on_delete = spec.owner.pruning_on_delete
            && (!has_inconsistent_owner || self.owner.pruning_on_delete);
        let has_ended = spec.owner.has_ended || self.owner.has_ended;
        self.owner = InventoryOwner { pruning_on_delete, has_ended, ..spec.owner };
        let previous_count = self.entries.len();
        for entry in spec.entries {
            self.entries.entry(ObjectKey::from(&entry)).or_insert((page_index, entry.into()));
        }
        let (resource_version, entry_count) =
            (metadata.resource_version, self.entries.len() - previous_count);
        self.pages.insert(
            page_index,
            PageState { resource_version, entry_count, is_dirty: entry_count == 0 },
        );
        self.pages.values_mut().for_each(|page| page.is_dirty |= has_inconsistent_owner);
    }

    pub(super) fn build_dirty_pages(&self, id: &Id) -> BTreeMap<usize, ReplicationInventory> {
        let dirty =
            self.pages.iter().filter(|(_, page)| page.is_dirty).map(|(page_index, page)| {
                let metadata = ObjectMeta {
                    name: Some(format!("{}-{page_index}", id.compute_hash())),
                    labels: Some([(REPLICATION_LABEL.into(), id.compute_hash())].into()),
                    resource_version: page.resource_version.clone(),
                    ..ObjectMeta::default()
                };
                let spec =
                    ReplicationInventorySpec { owner: self.owner.clone(), entries: Vec::new() };
                (*page_index, ReplicationInventory { metadata, spec })
            });
        let mut dirty: BTreeMap<_, _> = dirty.collect();
        if !dirty.is_empty() {
            for (page_index, entry) in self.entries.values() {
                dirty
                    .entry(*page_index)
                    .and_modify(|page| page.spec.entries.push((**entry).clone()));
            }
        }
        dirty
    }
}

/// Lists all stored inventories, or only that of `replication_id`.
pub(super) async fn list_inventories(
    client: &ApiClient,
    replication_id: Option<&Id>,
) -> Result<BTreeMap<Id, Inventory>, ApiError> {
    let selector = replication_id.map_or(REPLICATION_LABEL.to_owned(), |id| {
        format!("{REPLICATION_LABEL}={}", id.compute_hash())
    });
    let resource = ResourceEndpoint::for_type::<ReplicationInventory>();
    let mut pager = ListPager::new(client, resource, LIST_PAGE_SIZE).with_label_selector(&selector);
    let mut inventories = BTreeMap::<Id, Inventory>::new();
    while let Some(page) = pager.read_batch::<ReplicationInventory>().await? {
        for stored in page {
            let id = Id::new(&stored.spec.owner.namespace, &stored.spec.owner.name);
            inventories.entry(id).or_default().add_stored_page(stored);
        }
    }
    Ok(inventories)
}

/// Returns the new resource version. A page without entries is deleted.
pub(super) async fn write_page(
    client: &ApiClient,
    mut page: ReplicationInventory,
) -> Result<Option<String>, ApiError> {
    let (resource, name) = (ResourceEndpoint::for_type::<ReplicationInventory>(), page.name_any());
    if let Some(resource_version) = page.resource_version() {
        if page.spec.entries.is_empty() {
            let preconditions =
                Preconditions { resource_version: Some(resource_version), uid: None };
            return client.delete_if(&resource, &name, preconditions).await.map(|()| None);
        }
        match client.replace(&resource, &name, &page).await {
            Err(error) if error.is_not_found() => page.metadata.resource_version = None,
            stored => return Ok(stored?.metadata.resource_version),
        }
    }
    match page.spec.entries.is_empty() {
        true => Ok(None),
        false => Ok(client.create(&resource, &page).await?.metadata.resource_version),
    }
}
