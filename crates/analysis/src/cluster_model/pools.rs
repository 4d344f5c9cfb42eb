//! Allocates pool claims as the operator would, and derives each namespace's ResourceQuota.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ResourceQuota;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use plimsoll_api::{PolicyUsage, ResourcePool, ResourcePoolClaim};
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::forecast::{Diagnostic, QuotaUsage, Reason};
use plimsoll_policy::pool::{
    self, Claim, EXHAUSTED, NativeQuota, Pool, PoolValidation, build_claim_status, parse_pool_name,
};
use plimsoll_quantity::Quantity;
use serde_json::{Map, Value, json};

use super::kinds::{self, Kind};
use super::{ClusterModel, Entry, Severity};

/// Unless the input has one of these kinds, the stored ResourceQuotas of pools stay unchanged.
pub(super) const POOL_INPUT_KINDS: [Kind; 4] =
    [kinds::POOL, kinds::POOL_CLAIM, kinds::NAMESPACE, kinds::CONFIGURATION];

/// Sets the UID and creation time of a new object. `index` is its position in creation order.
fn set_server_metadata(metadata: &mut ObjectMeta, index: usize, now: Timestamp) {
    let created_at = now.saturating_add(SignedDuration::from_micros(index as i64)).unwrap_or(now);
    metadata.uid.get_or_insert_with(|| format!("new-{index}"));
    metadata.creation_timestamp.get_or_insert(Time(created_at));
}

impl ClusterModel {
    pub(super) fn plan_pools(&mut self) {
        if !self.objects.has_input(&POOL_INPUT_KINDS) {
            return;
        }
        if self.objects.has_input(&[kinds::POOL_CLAIM]) {
            self.derive_pools_from_reviews();
        }
        if [kinds::POOL, kinds::POOL_CLAIM]
            .iter()
            .all(|kind| self.objects.list(*kind).next().is_none())
        {
            return;
        }
        let (now, settings, mode) = (Timestamp::now(), &self.settings, self.settings.mode);
        let (objects, diagnostics) = (&self.objects, &mut self.diagnostics);
        let mut pools = Vec::new();
        for entry in objects.list(kinds::POOL) {
            let Some(mut object) = diagnostics.deserialize_entry::<ResourcePool>(entry) else {
                continue;
            };
            set_server_metadata(&mut object.metadata, pools.len(), now);
            pools.push((entry, object.spec.clone(), Pool::from(object)));
        }
        let all_pools: Vec<_> = pools.iter().map(|(.., pool)| pool).collect();
        for (entry, spec, pool) in pools.iter().filter(|(entry, ..)| entry.is_input()) {
            let old = entry.stored_as::<ResourcePool>().map(Pool::from);
            let PoolValidation { errors, denial, warnings } =
                pool::validate_pool_update(settings, old.as_ref(), (spec, pool), &all_pools);
            diagnostics.add_field_errors(entry, errors);
            if let Some((reason, is_enforced)) = denial {
                let (severity, prefix) = Severity::for_denial(is_enforced);
                let diagnostic =
                    Diagnostic::new(Reason::Invalid, format!("{prefix}{entry}: {reason}"));
                diagnostics.add_for_field(severity, entry, "spec.quota.hard", diagnostic);
            }
            diagnostics.add_warnings(entry, warnings);
        }
        let mut claims = BTreeMap::<String, (&Entry, Claim)>::new();
        for entry in objects.list_by_age(kinds::POOL_CLAIM.group(), kinds::POOL_CLAIM.name) {
            let Some(mut object) = diagnostics.deserialize_entry::<ResourcePoolClaim>(entry) else {
                continue;
            };
            set_server_metadata(&mut object.metadata, claims.len(), now);
            let claim = Claim::from(object);
            claims.insert(claim.uid.clone(), (entry, claim));
        }
        let stored =
            objects.list(kinds::NATIVE_QUOTA).filter_map(Entry::stored_as::<ResourceQuota>);
        let quotas: Vec<NativeQuota> = stored.map(Into::into).collect();
        let namespaces: Vec<_> = (self.labels.iter())
            .map(|(name, (_, labels))| {
                (
                    name,
                    pool::Namespace {
                        labels: labels.clone(),
                        is_terminating: self.terminating.contains(name),
                    },
                )
            })
            .collect();

        let input = pool::PlanInput::new(
            settings,
            all_pools,
            claims.values().map(|(_, claim)| claim),
            &quotas,
            namespaces.iter().map(|(name, it)| (name.as_str(), it)),
        );
        let plan = pool::plan_pools(&input, now);

        let allocations = plan
            .pools
            .iter()
            .flat_map(|it| it.namespace_allocations.values())
            .chain(plan.unassigned_claims.values());
        for (uid, state) in allocations.flat_map(|allocation| &allocation.claims) {
            let Some((entry, claim)) = claims.get(uid) else { continue };
            let conditions = build_claim_status(claim, state, false, None, now).conditions;
            let is_granted = is_true(&conditions, READY) && !is_true(&conditions, EXHAUSTED);
            // Offline and with no pool in the input, a pool in the cluster may still grant the
            // claim.
            let is_certain = state.is_enforced && (self.is_live || !pools.is_empty());
            let severity = if is_certain { Severity::Error } else { Severity::Warning };
            if let Some(ready) = conditions.first().filter(|_| !is_granted) {
                diagnostics.add_for_field(
                    severity,
                    entry,
                    "spec.claim",
                    Diagnostic::new(
                        Reason::ClaimNotGranted,
                        format!("{entry} is not granted. {}", ready.message),
                    ),
                );
            }
        }
        let mut derived = Vec::new();
        for planned in &plan.pools {
            let input_allocations = planned
                .namespace_allocations
                .iter()
                .filter(|(name, _)| self.namespaces.contains_key(*name));
            for (namespace, allocation) in input_allocations.clone() {
                if let Some(desired) =
                    allocation.plan_writes(&planned.pool.uid, 0, &[]).and_then(|step| step.apply)
                {
                    let mut quota = desired.build_manifest(0);
                    quota.metadata.namespace = Some(namespace.clone());
                    derived.push(json!(quota));
                }
            }
            let mut after = planned.pool.clone();
            after.status = planned.status.clone();
            // A pool that is derived from UsageReviews has only part of the real pool's usage, so
            // it is not reported.
            if input_allocations.count() > 0
                && self.namespaces.values().all(|it| it.review.is_none())
            {
                self.allocation_changes
                    .push((planned.pool.build_usage(None, mode), after.build_usage(None, mode)));
            }
        }
        derived.into_iter().for_each(|quota| self.objects.add_derived(quota));
    }

    /// For a caller that may not list pools, derives each pool with the capacity that other
    /// namespaces leave.
    fn derive_pools_from_reviews(&mut self) {
        let mut usages_by_pool = BTreeMap::<&str, Vec<(&String, &PolicyUsage)>>::new();
        for (name, namespace) in &self.namespaces {
            let policies = namespace.review.iter().flat_map(|it| &it.0.policies);
            for usage in policies.filter(|usage| usage.kind == kinds::POOL.name) {
                usages_by_pool.entry(&usage.name).or_default().push((name, usage));
            }
        }
        for (name, usages) in usages_by_pool {
            let get_own_usage = |usage: &PolicyUsage, key: &str| {
                usage
                    .limits
                    .iter()
                    .find(|it| it.key == key)
                    .and_then(|it| it.own)
                    .unwrap_or_default()
            };
            let (first, usage) = usages[0];
            let available = usage.limits.iter().map(|limit| {
                let own_usage: Quantity =
                    usages.iter().map(|(_, usage)| get_own_usage(usage, &limit.key)).sum();
                (
                    limit.key.clone(),
                    json!((limit.hard - limit.sum_committed() + own_usage).max(own_usage)),
                )
            });
            let quota = (self.objects.list(kinds::NATIVE_QUOTA)).find(|entry| {
                entry.namespace == *first && parse_pool_name(entry.manifest.name()) == Some(name)
            });
            let mut spec = quota.map_or(json!({}), |quota| quota.manifest.object["spec"].clone());
            spec["hard"] = Value::Object(available.collect());
            let keys = quota
                .and_then(Entry::stored_as)
                .map(|it| QuotaUsage::from_resource_quota(&it).keys);
            let defaults: Map<_, _> = (keys.into_iter().flatten())
                .map(|key_usage| {
                    (
                        key_usage.key.clone(),
                        json!(
                            (key_usage.hard - get_own_usage(usage, &key_usage.key))
                                .max(Quantity::ZERO)
                        ),
                    )
                })
                .collect();
            let namespace_limits = usage.limits.iter();
            let namespace_limits: BTreeMap<_, _> =
                namespace_limits.filter_map(|it| Some((&it.key, it.max_per_namespace?))).collect();
            let names: BTreeSet<_> = usages.iter().map(|(name, _)| name).collect();
            let term =
                json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
            let spec = json!({
                "mode": usage.mode,
                "selectors": [{"matchExpressions": [term]}],
                "quota": spec,
                "defaults": defaults,
                "maxPerNamespace": namespace_limits,
                "config": {"defaultsZero": false},
            });
            let mut grants = BTreeMap::<_, Vec<_>>::new();
            for claim in self.objects.list(kinds::POOL_CLAIM).filter_map(Entry::stored) {
                let (metadata, status) = (&claim["metadata"], &claim["status"]);
                if status["pool"]["name"] == name && status["granted"].is_object() {
                    let grant = json!({"name": metadata["name"], "uid": metadata["uid"], "claims": status["granted"]});
                    grants
                        .entry(metadata["namespace"].as_str().unwrap_or_default())
                        .or_default()
                        .push(grant);
                }
            }
            let Kind { api_version, name: kind } = kinds::POOL;
            let mut pool =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
            (pool["spec"], pool["status"]) = (spec, json!({"claims": grants}));
            self.objects.add_derived(pool);
        }
    }
}
