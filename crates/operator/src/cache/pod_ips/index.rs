//! A compact map from the address of a pod to its namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::ops::RangeBounds;
use std::sync::Arc;

use plimsoll_ledger::{Name, Uid};
use smallvec::SmallVec;

/// A pod is stored as its [`Uid::to_short_hash`], and an address as a keyed hash of the same size.
#[derive(Default)]
pub(crate) struct PodIpIndex {
    /// By address and pod, since two pods can briefly have one address.
    namespaces: BTreeMap<(u64, u64), Arc<Name>>,
    /// Pairs of a pod and an address.
    addresses: BTreeSet<(u64, u64)>,
    /// Interns the names in `namespaces`.
    names: BTreeSet<Arc<Name>>,
    hasher: RandomState,
}

impl PodIpIndex {
    fn hash_address(&self, address: &IpAddr) -> u64 {
        self.hasher.hash_one(address.to_canonical())
    }

    /// Replaces the addresses of `pod`. A deleted pod has none.
    pub(crate) fn set_pod_addresses(&mut self, pod: Uid, namespace: &Name, addresses: &[IpAddr]) {
        let new = SmallVec::<_, 2>::from_iter(addresses.iter().map(|it| self.hash_address(it)));
        let pod = pod.to_short_hash();
        self.remove_entries((pod, 0)..=(pod, u64::MAX), |(_, address)| !new.contains(address));
        for address in new {
            if self.addresses.insert((pod, address)) {
                let name = self.names.get(namespace).cloned();
                let name = name.unwrap_or_else(|| namespace.clone().into());
                self.names.insert(name.clone());
                self.namespaces.insert((address, pod), name);
            }
        }
    }

    /// Removes every pod whose hash is not in `sorted_pods`.
    pub(crate) fn retain_pods(&mut self, sorted_pods: &[u64]) {
        self.remove_entries(.., |(pod, _)| sorted_pods.binary_search(pod).is_err());
    }

    fn remove_entries(
        &mut self,
        range: impl RangeBounds<(u64, u64)>,
        is_removed: impl Fn(&(u64, u64)) -> bool,
    ) {
        for (pod, address) in self.addresses.extract_if(range, is_removed) {
            let name = self.namespaces.remove(&(address, pod));
            if let Some(last) = name.filter(|it| Arc::strong_count(it) == 2) {
                self.names.remove(&last);
            }
        }
    }

    /// The namespaces of the pods that have this address.
    pub(crate) fn list_namespaces(&self, address: IpAddr) -> impl Iterator<Item = &Name> {
        let address = self.hash_address(&address);
        self.namespaces.range((address, 0)..=(address, u64::MAX)).map(|(_, name)| &**name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_maps_to_the_namespaces_of_the_pods_that_have_it() {
        let (first, second) = (IpAddr::from([127, 1, 0, 1]), IpAddr::from([127, 1, 0, 2]));
        let mut index = PodIpIndex::default();
        let list_owners = |index: &PodIpIndex, address| {
            index.list_namespaces(address).cloned().collect::<Vec<_>>()
        };

        index.set_pod_addresses(Uid::new("old"), &"a".into(), &[first]);
        index.set_pod_addresses(Uid::new("new"), &"b".into(), &[first]);
        index.set_pod_addresses(Uid::new("old"), &"a".into(), &[]);
        assert_eq!(list_owners(&index, "::ffff:127.1.0.1".parse().unwrap()), ["b"]);

        index.set_pod_addresses(Uid::new("new"), &"b".into(), &[second]);
        assert!(list_owners(&index, first).is_empty());
        assert_eq!(list_owners(&index, second), ["b"]);

        index.set_pod_addresses(Uid::new("listed"), &"c".into(), &[first]);
        index.retain_pods(&[Uid::new("listed").to_short_hash()]);
        assert_eq!([list_owners(&index, first), list_owners(&index, second)], [vec!["c"], vec![]]);
        assert_eq!(index.names.len(), 1);
    }
}
