//! A cluster in memory, with compare-and-swap writes and Kubernetes' own quota on `requests.cpu`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ResourceQuota, ResourceQuotaStatus};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use plimsoll_api::{ResourcePool, ResourcePoolClaimStatus};
use plimsoll_quantity::Quantity;
use serde_json::{Value, json};

use crate::pool::*;
use crate::testing::{build_labels, decode};

pub(super) const CPU: &str = "requests.cpu";
pub(super) const NAMESPACES: [&str; 3] = ["a", "b", "c"];
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// The cluster state. A clone serves as a leader's cache.
#[derive(Clone, Default)]
pub(super) struct Model {
    pub pools: BTreeMap<String, ResourcePool>,
    pub claims: BTreeMap<String, Claim>,
    pub namespaces: BTreeMap<&'static str, Namespace>,
    /// By namespace and name.
    pub quotas: BTreeMap<(String, String), ResourceQuota>,
    /// The pod count by namespace. Each pod requests one CPU.
    pub pods: BTreeMap<&'static str, i64>,
    pub version: i64,
}

/// The desired state that follows from one pool's stored status.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct PoolDesiredState {
    pub pool: Pool,
    pub namespace_allocations: BTreeMap<String, NamespaceAllocation>,
}

/// Sorts `items` by the element of `sort_keys` at the same index. Empty keys keep the order.
fn permute<T>(items: &mut [T], sort_keys: &[u8]) {
    let mut keys = sort_keys.iter();
    items.sort_by_cached_key(|_| keys.next());
}

impl Model {
    /// Creates a model with one pool, `main`, that selects every namespace.
    pub(super) fn with_pool(cpu: i64, overrides: Value) -> Self {
        let mut model = Self::default();
        NAMESPACES.into_iter().for_each(|name| model.set_namespace_selected(name, true));
        model.apply_pool("main", cpu, overrides);
        model
    }

    fn next_resource_version(&mut self) -> Option<String> {
        self.version += 1;
        Some(self.version.to_string())
    }

    pub(super) fn set_namespace_selected(&mut self, namespace: &'static str, is_selected: bool) {
        let labels = build_labels(if is_selected {
            &[("pool", "yes"), (crate::pool::READY_LABEL, "true")]
        } else {
            &[]
        });
        self.namespaces.insert(namespace, Namespace { labels, is_terminating: false });
    }

    pub(super) fn build_pool(&self, name: &str, cpu: i64, overrides: Value) -> ResourcePool {
        let mut spec =
            json!({"selectors": [{"matchLabels": {"pool": "yes"}}], "quota": {"hard": {CPU: cpu}}});
        spec.as_object_mut().unwrap().extend(overrides.as_object().cloned().unwrap_or_default());
        let metadata = json!({"name": name, "uid": name, "generation": self.version + 1});
        let status = self.pools.get(name).and_then(|pool| pool.status.clone());
        decode(&json!({"metadata": metadata, "spec": spec, "status": status}))
    }

    pub(super) fn apply_pool(&mut self, name: &str, cpu: i64, overrides: Value) {
        let mut pool = self.build_pool(name, cpu, overrides);
        pool.metadata.resource_version = self.next_resource_version();
        self.pools.insert(name.into(), pool);
    }

    pub(super) fn get_pool(&self, name: &str) -> Pool {
        self.pools[name].clone().into()
    }

    /// Creates or updates the claim `name`, whose first character is its namespace.
    pub(super) fn apply_claim(&mut self, name: &str, spec: Value) {
        self.next_resource_version();
        let metadata = json!({
            "namespace": &name[..1], "name": name, "uid": format!("{name}-{}", self.version),
            "generation": self.version, "creationTimestamp": Timestamp::from_second(self.version).unwrap(),
        });
        let mut claim = Claim::from(decode::<plimsoll_api::ResourcePoolClaim>(
            &json!({"metadata": metadata, "spec": spec}),
        ));
        if let Some(old) = self.claims.remove(name) {
            (claim.uid, claim.created_at) = (old.uid, old.created_at);
        }
        self.claims.insert(name.into(), claim);
    }

    pub(super) fn claim_cpu(&mut self, name: &str, cpu: i64) {
        self.apply_claim(name, json!({"claim": {CPU: cpu}}));
    }

    pub(super) fn list_quotas(&self, namespace: &str, pool: &str) -> Vec<NativeQuota> {
        let matching = self.quotas.iter().filter(|((quota_namespace, name), _)| {
            quota_namespace == namespace && parse_pool_name(name) == Some(pool)
        });
        matching.map(|(_, quota)| quota.clone().into()).collect()
    }

    /// Calls `inspect` with the plan, after reordering every input list by `sort_keys`.
    pub(super) fn with_plan<R>(&self, sort_keys: &[u8], inspect: impl FnOnce(Plan<'_>) -> R) -> R {
        let mut pools: Vec<Pool> = self.pools.values().map(|it| it.clone().into()).collect();
        let mut quotas: Vec<NativeQuota> =
            self.quotas.values().map(|it| it.clone().into()).collect();
        let mut claims = Vec::from_iter(self.claims.values());
        permute(&mut pools, sort_keys);
        permute(&mut claims, sort_keys);
        permute(&mut quotas, sort_keys);
        let namespaces = self.namespaces.iter().map(|(name, namespace)| (*name, namespace));
        let settings = crate::ClusterSettings::default();
        let input = PlanInput::new(&settings, &pools, claims, &quotas, namespaces);
        inspect(plan_pools(&input, NOW))
    }

    /// Plans from `view`, writes each status by compare-and-swap, and returns the desired states of
    /// the stored ones.
    pub(super) fn store_plan(&mut self, view: &Self) -> Vec<PoolDesiredState> {
        view.with_plan(&[], |plan| {
            let store =
                |PoolPlan { pool, status, status_change, namespace_allocations }: PoolPlan<'_>| {
                    if status_change == StatusChange::Unchanged {
                        return Some(PoolDesiredState {
                            pool: pool.clone(),
                            namespace_allocations,
                        });
                    }
                    let next = self.next_resource_version();
                    let stored = self.pools.get_mut(pool.name())?;
                    (stored.metadata.resource_version.as_ref() == Some(&pool.resource_version))
                        .then_some(())?;
                    (stored.status, stored.metadata.resource_version) =
                        (Some(decode(&json!(status))), next);
                    Some(PoolDesiredState { pool: stored.clone().into(), namespace_allocations })
                };
            plan.pools.into_iter().filter_map(store).collect()
        })
    }

    /// Writes the quotas of `namespace`, if their resource versions still match `view`.
    pub(super) fn reconcile_namespace(
        &mut self,
        view: &Self,
        PoolDesiredState { pool, namespace_allocations }: &PoolDesiredState,
        namespace: &str,
    ) {
        let (cached_quotas, empty) =
            (view.list_quotas(namespace, pool.name()), NamespaceAllocation::empty());
        let (allocation, cached_quotas) = (
            namespace_allocations.get(namespace).unwrap_or(&empty),
            cached_quotas.iter().collect::<Vec<_>>(),
        );
        let Some(writes) = allocation.plan_writes(&pool.uid, pool.status.revision, &cached_quotas)
        else {
            return;
        };
        let key = |name: &str| (namespace.to_owned(), name.to_owned());
        let version =
            |model: &Self, name| model.quotas.get(&key(name))?.metadata.resource_version.clone();
        if let Some(desired) = writes.apply
            && !cached_quotas.iter().any(|quota| desired.matches(quota))
            && version(self, &desired.name)
                .is_none_or(|it| Some(it) == version(view, &desired.name))
        {
            let mut quota = desired.build_manifest(pool.status.revision);
            (quota.metadata.namespace, quota.metadata.resource_version) =
                (Some(namespace.into()), self.next_resource_version());
            quota.status = self.quotas.remove(&key(&desired.name)).and_then(|old| old.status);
            self.quotas.insert(key(&desired.name), quota);
        }
        for quota in writes.prune {
            if version(self, &quota.name).as_ref() == Some(&quota.resource_version) {
                self.quotas.remove(&key(&quota.name));
            }
        }
    }

    /// Updates `status.used`. Kubernetes' quota controller also updates `status.hard`
    /// (`updates_limits`), whereas admission does not.
    pub(super) fn run_quota_controller(&mut self, namespace: &str, updates_limits: bool) {
        let (used, next) = (self.pods.get(namespace).copied().unwrap_or(0), self.version + 1);
        for (_, quota) in
            self.quotas.iter_mut().filter(|((quota_namespace, _), _)| quota_namespace == namespace)
        {
            let hard = match updates_limits {
                true => quota.spec.clone().unwrap().hard,
                false => quota.status.clone().unwrap_or_default().hard,
            };
            let status = Some(ResourceQuotaStatus {
                hard,
                used: Some([(CPU.into(), Text(used.to_string()))].into()),
            });
            if quota.status != status {
                (quota.status, quota.metadata.resource_version) = (status, Some(next.to_string()));
                self.version = next;
            }
        }
    }

    /// The limit that admission applies for the pool `main`.
    pub(super) fn get_enforced_limit(&self, namespace: &str) -> Option<Quantity> {
        let quota =
            self.quotas.get(&(namespace.into(), self.get_pool("main").build_quota_name()))?;
        quota.status.as_ref()?.hard.as_ref()?.get(CPU)?.0.parse().ok()
    }

    pub(super) fn run_pods(&mut self, namespace: &'static str, count: i64) {
        self.pods.insert(namespace, count);
        self.run_quota_controller(namespace, false);
    }

    /// Runs one leader with an up-to-date cache until it makes no more writes.
    pub(super) fn run_until_stable(&mut self) {
        for _ in 0..20 {
            let before = self.version;
            for desired_state in self.store_plan(&self.clone()) {
                for namespace in NAMESPACES {
                    self.reconcile_namespace(&self.clone(), &desired_state, namespace);
                    self.run_quota_controller(namespace, true);
                }
            }
            if self.version == before {
                return;
            }
        }
        panic!("the pools do not settle");
    }

    pub(super) fn get_claim_status(&self, name: &str) -> ResourcePoolClaimStatus {
        let claim = &self.claims[name];
        self.with_plan(&[], |plan| {
            let namespace_allocations = plan
                .pools
                .iter()
                .map(|it| &it.namespace_allocations)
                .chain([&plan.unassigned_claims]);
            let mut claim_states = namespace_allocations
                .filter_map(|it| it.get(&claim.namespace)?.claims.get(&claim.uid));
            build_claim_status(claim, claim_states.next().unwrap(), false, None, NOW)
        })
    }
}
