//! The resource versions that a replica's policy watches have reached.
//!
//! Each replica publishes them as annotations of its Lease. A policy can therefore wait for every
//! replica before it becomes `Ready`, at the cost of one write per replica for any number of edits.

use std::collections::BTreeMap;

use plimsoll_runtime::ResourceVersion;
use plimsoll_runtime::client::parse_resource_version;

const ANNOTATION_PREFIX: &str = "plimsoll.dev/seen-";

/// Identifies one watch: an index into the comma-separated value of a Lease annotation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct VersionKey {
    pub annotation: &'static str,
    pub index: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ObservedVersions(BTreeMap<String, Vec<ResourceVersion>>);

impl ObservedVersions {
    pub(crate) fn from_annotations(annotations: &BTreeMap<String, String>) -> Self {
        let parse_list = |value: &str| {
            value.split(',').map(|it| parse_resource_version(it).unwrap_or_default()).collect()
        };
        let versions = annotations.iter().filter(|(key, _)| key.starts_with(ANNOTATION_PREFIX));
        Self(versions.map(|(key, value)| (key.clone(), parse_list(value))).collect())
    }

    pub(crate) fn to_annotations(&self) -> BTreeMap<String, String> {
        let format_list = |versions: &[_]| {
            Vec::from_iter(versions.iter().map(ResourceVersion::to_string)).join(",")
        };
        self.0.iter().map(|(key, versions)| (key.clone(), format_list(versions))).collect()
    }

    pub(crate) fn set(&mut self, key: VersionKey, version: ResourceVersion) {
        let versions = self.0.entry(key.annotation.into()).or_default();
        versions.resize(versions.len().max(key.index + 1), 0);
        versions[key.index] = version;
    }

    pub(crate) fn has_reached(&self, required: &[(VersionKey, ResourceVersion)]) -> bool {
        required.iter().all(|(key, version)| {
            let observed = self.0.get(key.annotation).and_then(|it| it.get(key.index));
            observed.copied().unwrap_or_default() >= *version
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: VersionKey = VersionKey { annotation: "plimsoll.dev/seen-quotas", index: 0 };
    const THIRD: VersionKey = VersionKey { index: 2, ..FIRST };

    #[test]
    fn versions_survive_a_round_trip_through_annotations() {
        let mut versions = ObservedVersions::default();
        versions.set(THIRD, 7);
        let annotations = versions.to_annotations();
        assert_eq!(annotations[FIRST.annotation], "0,0,7");
        assert_eq!(ObservedVersions::from_annotations(&annotations), versions);
    }

    #[test]
    fn a_missing_version_counts_as_zero() {
        let annotations = [(FIRST.annotation.into(), "5".into())].into();
        let versions = ObservedVersions::from_annotations(&annotations);
        assert!(versions.has_reached(&[(FIRST, 5), (THIRD, 0)]));
        assert!(!versions.has_reached(&[(FIRST, 6)]));
        assert!(!versions.has_reached(&[(THIRD, 1)]));
    }
}
