//! Authorizes a non-administrator's changes to the labels and annotations of a namespace.

use plimsoll_api::{NAME_LABEL, TENANT_LABEL};

use super::authorization::ASK_ADMINISTRATOR;
use super::keys::{LAST_APPLIED_ANNOTATION, NODE_SELECTOR_ANNOTATION};
use super::pod_security::is_openshift_key;
use super::pod_security_level::Level;
use super::{Denial, LabelsAndAnnotations, Namespace, OPERATOR_KEYS, Tenant};
use crate::pool::READY_LABEL;

const MAX_METADATA_BYTES: usize = 16 << 10;

impl Tenant {
    /// Checks each key that a non-administrator changes. `old` is `None` for a create.
    pub(super) fn check_keys(
        &self,
        old: Option<&Namespace>,
        new: &Namespace,
        default_level: Level,
    ) -> Result<(), Denial> {
        let default_label = new.get_default_label().filter(|_| old.is_none());
        let (empty, managed) =
            (LabelsAndAnnotations::default(), self.compute_managed_metadata(new));
        let previously_managed = old
            .map(|old| (old.meta.get_managed_entries(), self.compute_managed_metadata(old)))
            .unwrap_or_default();
        let mut forbidden = None;
        for (field_index, key) in old.map_or(&empty, |old| &old.meta).list_changed_keys(&new.meta) {
            let (field_name, value) = (
                LabelsAndAnnotations::FIELD_NAMES[field_index],
                new.meta.maps()[field_index].get(key),
            );
            let contains_key =
                |meta: &LabelsAndAnnotations| meta.maps()[field_index].contains_key(key);
            let is_operator_key = OPERATOR_KEYS[field_index].contains(&key)
                || (field_index == 0 && default_label.is_some_and(|(label, _)| label == key));
            if value.is_some() && value == managed.maps()[field_index].get(key)
                || (is_operator_key && old.is_none())
            {
                continue;
            }
            let selects_nodes = key == NODE_SELECTOR_ANNOTATION && !self.node_selector.is_empty();
            if is_operator_key
                || selects_nodes
                || contains_key(&managed)
                || contains_key(&previously_managed.0)
                || contains_key(&previously_managed.1)
            {
                return Err(
                    self.deny_always(&format!("manages the {field_name} {key}; leave it as it is"))
                );
            }
            if value.is_some() && !self.allows_unmanaged_key(field_index, key) {
                return Err(self.deny_always(&format!(
                    "has managedMetadataOnly, so the {field_name} {key} cannot be set; {ASK_ADMINISTRATOR}"
                )));
            }
            let is_unrestricted =
                [TENANT_LABEL, NAME_LABEL, READY_LABEL, LAST_APPLIED_ANNOTATION].contains(&key);
            if !is_unrestricted && self.key_rules.forbids(field_index, key) {
                forbidden.get_or_insert(format!(
                    "forbids setting, changing or removing the {field_name} {key}; {ASK_ADMINISTRATOR}"
                ));
            }
        }
        let forbidden =
            forbidden.or_else(|| self.check_pod_security(old, new, &managed, default_level));
        if let Some(old) = old {
            let mut entries =
                self.render_templates(old).into_iter().zip(self.render_templates(new));
            if let Some(index) = entries.position(|(old, new)| old.is_some() && new.is_none()) {
                return Err(self.deny_always(&format!(
                    "selects this namespace in additionalMetadataList[{index}], and the new labels would no longer match that entry; {ASK_ADMINISTRATOR}"
                )));
            }
        }
        let violation = forbidden
            .or_else(|| self.key_rules.find_unmet_requirement(old.map(|old| &old.meta), &new.meta));
        violation.map_or(Ok(()), |reason| Err(self.deny_unless_audit(&reason)))
    }

    /// Limits the size of a namespace's own labels and annotations, because every replica caches
    /// them.
    pub(super) fn check_metadata_size(
        &self,
        old: Option<&Namespace>,
        new: &Namespace,
    ) -> Result<(), Denial> {
        let count_bytes = |namespace: &Namespace| -> usize {
            let managed = namespace.meta.get_managed_entries();
            let maps = namespace.meta.maps().into_iter().zip(managed.maps()).enumerate();
            let entries = maps.flat_map(|(field_index, (entries, managed))| {
                entries.iter().filter(move |(key, _)| {
                    let is_uncached = field_index == 1 && *key == LAST_APPLIED_ANNOTATION;
                    !(is_uncached
                        || managed.contains_key(key)
                        || OPERATOR_KEYS[field_index].contains(key))
                })
            });
            entries.map(|(key, value)| key.len() + value.len()).sum()
        };
        if count_bytes(new) <= MAX_METADATA_BYTES.max(old.map_or(0, count_bytes)) {
            return Ok(());
        }
        Err(self.deny_always(&format!(
            "allows a namespace at most {} KiB of its own labels and annotations; remove some",
            MAX_METADATA_BYTES >> 10
        )))
    }

    /// Denies a tenant member's change of an OpenShift key. OpenShift's controllers write these
    /// keys too, so other callers are not checked.
    pub(super) fn check_openshift_keys(
        &self,
        old: Option<&Namespace>,
        new: &Namespace,
    ) -> Result<(), Denial> {
        let (empty, managed) =
            (LabelsAndAnnotations::default(), self.compute_managed_metadata(new));
        let mut changes = old.map_or(&empty, |old| &old.meta).list_changed_keys(&new.meta);
        let change = changes.find(|&(field_index, key)| {
            is_openshift_key(key) && !managed.maps()[field_index].contains_key(key)
        });
        change.map_or(Ok(()), |(_, key)| {
            Err(self.deny_always(&format!(
                "lets only an administrator set, change or remove the OpenShift key {key}; {ASK_ADMINISTRATOR}"
            )))
        })
    }
}
