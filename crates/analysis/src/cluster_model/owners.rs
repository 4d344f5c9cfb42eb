//! Follows owner references upwards, through objects of any kind.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_policy::forecast::{MAX_OWNER_DEPTH, get_owner};
use plimsoll_policy::objects::Target;

use super::KindDefinitions;
use super::definitions::get_group;
use super::list_request::ListRequest;
use crate::session::{Session, ignore_forbidden};

/// The owners of the objects of some kinds, in one namespace.
#[derive(Default)]
pub(crate) struct OwnerIndex {
    /// By the group and kind of the owned object, and then by its name.
    kinds: BTreeMap<(String, String), BTreeMap<String, Target>>,
}

fn get_kind(target: &Target) -> (String, String) {
    (get_group(target).into(), target.kind.to_string())
}

impl OwnerIndex {
    /// Lists the kinds of `targets`, then the kinds of their owners, and so on. A kind that the
    /// caller may not list ends the chain.
    pub(crate) async fn fetch(
        session: &Session,
        definitions: &mut KindDefinitions,
        namespace: &str,
        targets: impl IntoIterator<Item = &Target>,
    ) -> Result<Self> {
        let mut index = Self::default();
        let mut pending: BTreeSet<_> = targets.into_iter().map(get_kind).collect();
        for _ in 0..MAX_OWNER_DEPTH {
            definitions
                .discover_groups(session, pending.iter().map(|(group, _)| group.as_str()))
                .await?;
            for (group, kind) in pending {
                let mut owners = BTreeMap::new();
                if let Some(definition) =
                    definitions.get(&group, &kind).filter(|it| it.is_namespaced)
                {
                    let request = ListRequest::from_definition(definition, namespace, true);
                    let result = request.visit_objects(session, |object| {
                        let name = object["metadata"]["name"].as_str().map(str::to_owned);
                        owners.extend(name.zip(get_owner(&object)));
                    });
                    ignore_forbidden(result.await)?;
                }
                index.kinds.insert((group, kind), owners);
            }
            let owners = index.kinds.values().flat_map(BTreeMap::values);
            pending = owners.map(get_kind).filter(|it| !index.kinds.contains_key(it)).collect();
        }
        Ok(index)
    }

    pub(crate) fn find_owner(&self, object: &Target) -> Option<Target> {
        self.kinds.get(&get_kind(object))?.get(object.name.as_str()).cloned()
    }

    /// Returns `object`, followed by its chain of owners.
    pub(crate) fn list_chain(&self, object: Target) -> impl Iterator<Item = Target> {
        std::iter::successors(Some(object), |it| self.find_owner(it)).take(MAX_OWNER_DEPTH + 1)
    }

    /// Every indexed object that has an owner.
    pub(crate) fn list_owned(&self) -> impl Iterator<Item = Target> {
        self.kinds.iter().flat_map(|((group, kind), owners)| {
            let group = Some(group.as_str().into());
            owners.keys().map(move |name| Target {
                group: Option::clone(&group),
                kind: kind.as_str().into(),
                name: name.as_str().into(),
            })
        })
    }
}
