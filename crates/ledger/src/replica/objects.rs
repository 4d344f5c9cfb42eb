//! Applies object lists and watch events to the view.

use super::state::Replica;
use crate::quota_definition::QuotaDefinition;
use crate::types::{ResourceVersion, Time};
use crate::view::{ObjectKey, ObjectTable, ObservedObject, Uid};

impl<Q: QuotaDefinition> Replica<Q> {
    /// Adds an object to a list in progress. An unchanged object shares its allocation with the
    /// view.
    pub fn stage_object(
        &self,
        table: &mut ObjectTable<Q::Object>,
        observed: ObservedObject<Q::Object>,
    ) {
        let previous = self.objects.get(&observed.key.group_resource);
        table.insert_deduplicated(observed, previous);
    }

    /// Replaces a resource's objects with a consistent list that was sent at `sent_at`. Returns the
    /// previous table, so that the caller can drop it outside any lock.
    pub fn on_objects_listed(
        &mut self,
        sent_at: Time,
        group_resource: &str,
        watch_version: ResourceVersion,
        objects: ObjectTable<Q::Object>,
    ) -> Option<ObjectTable<Q::Object>> {
        let held_keys = self
            .holds
            .iter()
            .map(|(key, _)| key)
            .filter(|key| key.group_resource == group_resource);
        for key in held_keys.cloned().collect::<Vec<_>>() {
            if let Some(entry) = objects.get(&key) {
                self.holds.confirm_caller(&key, entry.uid);
            }
            self.holds.release(&key, |hold| {
                hold.operation().is_resolved(watch_version, objects.get(&key))
            });
        }
        self.watch_versions.record_list(group_resource, Some(watch_version), sent_at);
        let replaced = self.objects.insert(group_resource.into(), objects);
        self.recount_usage(|definition| definition.counts_resource(group_resource));
        replaced
    }

    /// Reports that a list sent at `sent_at` failed because the resource does not exist or is
    /// forbidden.
    pub fn on_resource_unavailable(&mut self, sent_at: Time, group_resource: &str) {
        self.watch_versions.record_list(group_resource, None, sent_at);
        if self.objects.remove(group_resource).is_some() {
            self.recount_usage(|definition| definition.counts_resource(group_resource));
        }
    }

    /// Removes a resource that is no longer watched.
    pub fn remove_resource(&mut self, group_resource: &str) {
        self.watch_versions.remove(group_resource);
        self.holds.remove_resource(group_resource);
        self.objects.remove(group_resource);
        self.recount_usage(|definition| definition.counts_resource(group_resource));
    }

    pub fn is_counted(&self, group_resource: &str) -> bool {
        self.watch_versions.get(group_resource).is_some()
    }

    /// Reports that the watch has reached the version of a consistent read sent at `sent_at`. This
    /// is equivalent to a relist.
    pub fn on_watch_caught_up(&mut self, sent_at: Time, group_resource: &str) {
        self.watch_versions.record_list(
            group_resource,
            self.watch_versions.get(group_resource),
            sent_at,
        );
        self.mark_all_dirty();
    }

    pub fn on_bookmark(&mut self, now: Time, group_resource: &str, version: ResourceVersion) {
        self.watch_versions.advance(now, group_resource, version);
    }

    pub fn on_object_changed(&mut self, now: Time, observed: ObservedObject<Q::Object>) {
        self.release_holds_on_event(now, &observed.key, observed.uid, observed.version);
        self.upsert_object(observed);
    }

    /// `version` is the resource version of the delete event.
    pub fn on_object_deleted(
        &mut self,
        now: Time,
        key: &ObjectKey,
        uid: Uid,
        version: ResourceVersion,
    ) {
        self.release_holds_on_event(now, key, uid, version);
        self.update_usage(key, None);
        if let Some(objects) = self.objects.get_mut(&key.group_resource) {
            objects.remove(key);
        }
    }

    /// Applies `transform` to the cached object if it is at `version`. Otherwise does nothing,
    /// since the watch has delivered or will deliver the later version.
    pub fn amend_object(
        &mut self,
        key: ObjectKey,
        version: ResourceVersion,
        transform: impl Fn(&Q::Object) -> Q::Object,
    ) {
        let Some(objects) = self.objects.get(&key.group_resource) else { return };
        if let Some(entry) = objects.get(&key).filter(|entry| entry.version == version) {
            let expiry = objects
                .get_expiry(&key)
                .map(|(expires_at, expired)| (*expires_at, transform(expired)));
            let (uid, object) = (entry.uid, transform(&entry.object));
            self.upsert_object(ObservedObject { key, uid, version, object, expiry });
        }
    }

    /// Returns the cached object, if it is at `version`.
    pub fn get_object(&self, key: &ObjectKey, version: ResourceVersion) -> Option<&Q::Object> {
        let entry = self.objects.get(&key.group_resource)?.get(key)?;
        (entry.version == version).then_some(&entry.object)
    }

    /// Yields the name and cached object of each object of one resource in `namespace`, unordered.
    pub fn list_objects(
        &self,
        group_resource: &str,
        namespace: &str,
    ) -> impl Iterator<Item = (&str, &Q::Object)> {
        let entries =
            self.objects.get(group_resource).map(|objects| objects.iter_namespace(namespace));
        entries.into_iter().flatten().map(|(name, entry)| (name, &entry.object))
    }

    fn upsert_object(&mut self, observed: ObservedObject<Q::Object>) {
        self.update_usage(&observed.key, Some(&observed));
        if let Some(objects) = self.objects.get_mut(&observed.key.group_resource) {
            objects.insert(observed);
        }
    }

    pub(super) fn expire_objects(&mut self, now: Time) {
        let expired: Vec<_> =
            self.objects.values_mut().flat_map(|table| table.take_expired(now)).collect();
        expired.into_iter().for_each(|observed| self.upsert_object(observed));
    }

    /// Updates the quotas' usage for replacing the cached object under `key` with `new`.
    fn update_usage(&mut self, key: &ObjectKey, new: Option<&ObservedObject<Q::Object>>) {
        let Some(objects) = self.objects.get(&key.group_resource) else { return };
        let old = objects.get(key).map(|entry| &entry.object);
        for quota in self.namespaces.get(&key.namespace).into_iter().flat_map(|entry| &entry.quotas)
        {
            let state = self.quota_states.get_mut(quota);
            let Some(state) =
                state.filter(|state| state.definition.counts_resource(&key.group_resource))
            else {
                continue;
            };
            let revision = state.revision;
            if old != new.map(|new| &new.object) {
                let compute_cost =
                    |object| state.definition.compute_cost(&key.group_resource, object);
                let mut delta =
                    new.map_or_else(|| state.zero_amounts(), |new| compute_cost(&new.object));
                if let Some(old) = old {
                    delta -= &compute_cost(old);
                }
                let count_unevaluated =
                    |object: Option<&Q::Object>| {
                        isize::from(object.is_some_and(|it| {
                            !state.definition.can_evaluate(&key.group_resource, it)
                        }))
                    };
                let unevaluated_delta =
                    count_unevaluated(new.map(|new| &new.object)) - count_unevaluated(old);
                state.add_usage(&key.namespace, &delta);
                state.add_unevaluated_count(&key.namespace, unevaluated_delta);
                state.revision += u64::from(state.definition.has_per_object_status());
            }
            if let Some(new) = new {
                state.raise_watermark(&key.group_resource, new.version);
            }
            self.queue.mark_dirty_for_quota(quota);
            // Every Tenant's namespace limit receives every Namespace event, and most events do not
            // change its usage.
            if state.revision != revision || !state.pending_requests.is_empty() {
                self.dirty_quotas.insert(quota.clone());
            }
        }
    }
}
