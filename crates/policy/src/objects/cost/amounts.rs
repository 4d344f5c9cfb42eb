//! A resource list that does not allocate for cpu and memory.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::CompactString;
use plimsoll_quantity::Quantity;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Nullable;

/// Amounts by resource name. No amount is negative.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ResourceAmounts {
    pub(crate) cpu: Option<Quantity>,
    pub(crate) memory: Option<Quantity>,
    pub(crate) others: BTreeMap<CompactString, Quantity>,
}

/// The `resources` of a container, a pod or a volume claim.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    pub(crate) requests: Nullable<ResourceAmounts>,
    pub(crate) limits: Nullable<ResourceAmounts>,
}

impl ResourceAmounts {
    /// Returns zero for a resource that is not listed.
    pub(crate) fn get(&self, name: &str) -> Quantity {
        self.get_specified(name).unwrap_or_default()
    }

    pub(crate) fn get_specified(&self, name: &str) -> Option<Quantity> {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            _ => self.others.get(name).copied(),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let common = [("cpu", self.cpu), ("memory", self.memory)];
        let common = common.into_iter().filter_map(|(name, amount)| Some((name, amount?)));
        common.chain(self.others.iter().map(|(name, amount)| (name.as_str(), *amount)))
    }

    /// Returns the amount of the resource `name`, after inserting zero if it is not listed.
    pub(crate) fn entry_mut(&mut self, name: &str) -> &mut Quantity {
        match name {
            "cpu" => self.cpu.get_or_insert_default(),
            "memory" => self.memory.get_or_insert_default(),
            _ => self.others.entry(name.into()).or_default(),
        }
    }

    pub(crate) fn add<'a>(&mut self, amounts: impl Iterator<Item = (&'a str, Quantity)>) {
        for (name, amount) in amounts {
            *self.entry_mut(name) += amount;
        }
    }

    /// Inserts the first of `amounts` for each resource that is not listed yet.
    pub(crate) fn insert_missing<'a>(
        &mut self,
        amounts: impl Iterator<Item = (&'a str, Quantity)>,
    ) {
        for (name, amount) in amounts {
            if self.get_specified(name).is_none() {
                *self.entry_mut(name) = amount;
            }
        }
    }

    pub(crate) fn raise_to<'a>(&mut self, amounts: impl Iterator<Item = (&'a str, Quantity)>) {
        for (name, amount) in amounts {
            let entry = self.entry_mut(name);
            *entry = amount.max(*entry);
        }
    }
}

impl<'de> Deserialize<'de> for ResourceAmounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ResourceAmountsVisitor)
    }
}

struct ResourceAmountsVisitor;

impl<'de> Visitor<'de> for ResourceAmountsVisitor {
    type Value = ResourceAmounts;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from resource name to quantity")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ResourceAmounts, A::Error> {
        let mut amounts = ResourceAmounts::default();
        while let Some((name, amount)) = map.next_entry::<CompactString, Nullable<Quantity>>()? {
            // A status may contain negative amounts, which must not offset the cost of other
            // containers.
            *amounts.entry_mut(&name) = (*amount).max(Quantity::ZERO).round_up_to_milli();
        }
        Ok(amounts)
    }
}
