//! Finds the namespaces that each quota applies to, before and after the apply.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_policy::Labels;
use plimsoll_policy::common::selector::{LabelIndex, Selector};
use plimsoll_policy::forecast::{CostFunction, QuotaSource, QuotaUsage};

use super::compiled_quota::{
    CompiledQuota, compile_custom_quota, compile_global_quota, compile_native_quota,
    find_unready_message, report_unready,
};
use super::limit::Membership;
use super::{ClusterModel, Entry, Limit, kinds};

/// With fewer shared quotas, scanning all namespaces is about as fast as building an index of labels.
const MIN_INDEXED_QUOTAS: usize = 4;
const DEFAULT_NAMESPACE_OBJECTS: &str = "\
{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}";

impl ClusterModel {
    pub(super) fn compile_limits(&mut self) {
        let mut limits = self.list_reviewed_limits();
        // Indexes both the stored and the new labels, to find a quota's namespaces before and after
        // the apply.
        let labelled = self.labels.iter().flat_map(|(name, (stored, labels))| {
            stored.iter().chain([labels]).map(move |labels| (name.as_str(), labels))
        });
        let shared_quotas = [kinds::GLOBAL_QUOTA, kinds::GLOBAL_CUSTOM_QUOTA];
        let shared_quota_count =
            shared_quotas.into_iter().flat_map(|it| self.objects.list(it)).count();
        let index = (shared_quota_count >= MIN_INDEXED_QUOTAS).then(|| LabelIndex::new(labelled));
        let find_candidates = |selectors: &[Selector]| match &index {
            Some(index) => index.find_candidates(selectors),
            None => self.labels.keys().map(String::as_str).collect(),
        };
        for kind in [
            kinds::GLOBAL_QUOTA,
            kinds::GLOBAL_CUSTOM_QUOTA,
            kinds::CUSTOM_QUOTA,
            kinds::NATIVE_QUOTA,
        ] {
            for entry in self.objects.list(kind) {
                let compiled = match entry {
                    _ if entry.is_kind(kinds::GLOBAL_QUOTA) => {
                        compile_global_quota(entry, &self.settings, &mut self.diagnostics)
                    }
                    _ if entry.is_kind(kinds::NATIVE_QUOTA) => {
                        compile_native_quota(entry, &mut self.diagnostics)
                    }
                    _ => compile_custom_quota(
                        entry,
                        &self.settings,
                        &self.objects.definitions,
                        &mut self.diagnostics,
                    ),
                };
                let Some((limit, members)) =
                    compiled.and_then(|it| self.build_limit(entry, it, find_candidates))
                else {
                    continue;
                };
                if let Some(reason) =
                    find_unready_reason(entry, &limit).filter(|_| !members.is_empty())
                {
                    report_unready(&limit.quota, Some(&reason), &mut self.diagnostics);
                }
                limits.push((limit, members));
            }
        }
        for (limit, members) in limits {
            for name in members {
                self.namespaces.entry(name).or_default().limits.push(self.limits.len());
            }
            self.limits.push(limit);
        }
    }

    /// Returns the limit and the input namespaces that it selects, or `None` if the input does not
    /// affect it.
    fn build_limit<'a>(
        &self,
        entry: &Entry,
        compiled: CompiledQuota,
        find_candidates: impl Fn(&[Selector]) -> BTreeSet<&'a str>,
    ) -> Option<(Limit, Vec<String>)> {
        let CompiledQuota { mut quota, stored_cost_function, has_current_status } = compiled;
        let (cost_function, namespace) = (&quota.cost_function, entry.namespace.clone());
        if quota.source != QuotaSource::ResourceQuota && self.settings.is_exempt(&namespace) {
            return None;
        }
        let covers =
            |cost_function: &CostFunction, name: &str, labels: &Labels| match namespace.as_str() {
                "" => cost_function.selects(labels) && !self.settings.is_exempt(name),
                own_namespace => own_namespace == name,
            };
        let candidates = |cost_function: &CostFunction| {
            let names = match namespace.as_str() {
                "" => find_candidates(cost_function.selectors()),
                own_namespace => [own_namespace].into(),
            };
            names.into_iter().filter_map(|name| self.labels.get_key_value(name))
        };
        let members: Vec<_> = candidates(cost_function)
            .filter(|(name, it)| covers(cost_function, name, &it.1))
            .collect();
        let input_members =
            members.iter().map(|it| it.0).filter(|name| self.namespaces.contains_key(*name));
        let input_members: Vec<_> = input_members.cloned().collect();
        let is_changed = stored_cost_function.as_ref() != Some(cost_function);
        if input_members.is_empty() && !entry.is_input() && !is_changed {
            return None;
        }
        let stored: BTreeSet<_> =
            members.iter().filter(|it| it.1.0.is_some()).map(|it| it.0).collect();
        let old_cost_function = stored_cost_function.as_ref().unwrap_or(cost_function);
        let before = candidates(old_cost_function).filter(|(name, it)| {
            // A relabelled namespace gets a new quota from the Tenant or pool that it joins.
            let is_joining =
                stored_cost_function.is_none() && !namespace.is_empty() && self.is_relabelled(name);
            !is_joining
                && it.0.as_ref().is_some_and(|labels| covers(old_cost_function, name, labels))
        });
        let before: BTreeSet<_> = before.map(|it| it.0).collect();
        let is_reported = has_current_status
            && !self.is_operator_down
            && cost_function.has_same_usage_as(old_cost_function)
            && before == stored;
        let classify = |name: &&String| {
            let membership = match (before.contains(name), stored.contains(name)) {
                (false, _) => Membership::Joins,
                (_, false) => Membership::Leaves,
                _ => Membership::Unchanged,
            };
            (name.to_string(), membership)
        };
        let uncounted = before.union(&stored).filter(|_| !is_reported).map(classify).collect();
        let is_new_kind = |kind: &&str| {
            !stored_cost_function
                .iter()
                .flat_map(CostFunction::list_group_resources)
                .any(|old| old == *kind)
        };
        let new_kinds =
            cost_function.list_group_resources().filter(is_new_kind).map(Into::into).collect();
        if !is_reported {
            quota.keys.iter_mut().for_each(|key_usage| key_usage.used = Default::default());
        }
        Some((
            Limit {
                is_changed,
                new_kinds,
                namespaces_to_recount: uncounted,
                ..Limit::new(quota, namespace)
            },
            input_members,
        ))
    }

    /// Returns the shared limits from the UsageReviews. Namespaced quotas are listed directly.
    fn list_reviewed_limits(&mut self) -> Vec<(Limit, Vec<String>)> {
        let mut limits = BTreeMap::new();
        let get_plural = |group: &str, kind: &str| self.objects.definitions.get_plural(group, kind);
        for (name, namespace) in &self.namespaces {
            let Some((review, _)) = namespace.review.as_deref() else { continue };
            let quotas = review
                .policies
                .iter()
                .filter_map(|it| QuotaUsage::from_policy_usage_with_plurals(it, get_plural));
            for quota in quotas.filter(|it| !it.source.is_namespaced()) {
                let key = (quota.source, quota.name.clone());
                let mut unready = review.unready_policies.iter();
                if !limits.contains_key(&key)
                    && unready.any(|it| it.kind == key.0.kind() && it.name == key.1)
                {
                    report_unready(&quota, None, &mut self.diagnostics);
                }
                limits
                    .entry(key)
                    .or_insert((Limit::new(quota, String::new()), Vec::new()))
                    .1
                    .push(name.clone());
            }
        }
        limits.into_values().collect()
    }

    /// Adds the objects that Kubernetes creates in every new namespace, since quotas count them.
    pub(super) fn add_default_namespace_objects(&mut self) {
        // Clones of a parsed manifest share its content, while each `Value` would take over 1 KiB.
        let manifests =
            plimsoll_manifest::parse("Kubernetes", DEFAULT_NAMESPACE_OBJECTS.as_bytes());
        for template in manifests.unwrap_or_default() {
            let group_resource = self.objects.definitions.get_group_resource(&template);
            for (namespace, _) in self.labels.iter().filter(|(_, (stored, _))| stored.is_none()) {
                if self
                    .iter_namespace_quotas(namespace)
                    .any(|(_, it)| it.quota.counts_resource(&group_resource))
                {
                    let mut manifest = template.clone();
                    manifest.object.set_namespace(namespace);
                    self.objects.add_derived_manifest(manifest);
                }
            }
        }
    }
}

/// Returns why the stored quota of `entry` is not Ready, unless the input may change that.
fn find_unready_reason(entry: &Entry, Limit { quota, is_changed, .. }: &Limit) -> Option<String> {
    let stored = entry.stored().filter(|_| quota.source != QuotaSource::ResourceQuota)?;
    if !is_changed {
        return find_unready_message(stored);
    }
    let mut unenforced = stored["status"]["unenforcedKeys"].as_array()?.iter();
    let unenforced_key =
        unenforced.find(|it| quota.keys.iter().any(|key_usage| it["key"] == key_usage.key))?;
    unenforced_key["reason"].as_str().map(Into::into)
}
