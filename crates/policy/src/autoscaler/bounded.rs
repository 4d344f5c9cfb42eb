//! Lists and maps that decode only their first `MAX_ENTRIES` entries, because three bytes of JSON
//! can decode to an entry of a kilobyte.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use compact_str::CompactString;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub(super) type BoundedList<T, const MAX_ENTRIES: usize> = Bounded<Vec<T>, MAX_ENTRIES>;
pub(super) type BoundedMap<T, const MAX_ENTRIES: usize> =
    Bounded<BTreeMap<CompactString, T>, MAX_ENTRIES>;

#[derive(Debug, Default)]
pub(super) struct Bounded<C, const MAX_ENTRIES: usize> {
    entries: C,
    is_truncated: bool,
}

impl<C, const MAX_ENTRIES: usize> Bounded<C, MAX_ENTRIES> {
    /// Returns an error message if entries were dropped.
    pub(super) fn describe_overflow(&self) -> Option<String> {
        self.is_truncated.then(|| format!("has more than {MAX_ENTRIES} entries; remove some"))
    }
}

impl<C, const MAX_ENTRIES: usize> Deref for Bounded<C, MAX_ENTRIES> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.entries
    }
}

impl<'de, T: Deserialize<'de>, const MAX_ENTRIES: usize> Visitor<'de>
    for BoundedList<T, MAX_ENTRIES>
{
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while self.entries.len() < MAX_ENTRIES {
            let Some(item) = list.next_element()? else { return Ok(self) };
            self.entries.push(item);
        }
        while list.next_element::<IgnoredAny>()?.is_some() {
            self.is_truncated = true;
        }
        Ok(self)
    }
}

impl<'de, T: Deserialize<'de>, const MAX_ENTRIES: usize> Visitor<'de>
    for BoundedMap<T, MAX_ENTRIES>
{
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while self.entries.len() < MAX_ENTRIES {
            let Some((key, value)) = map.next_entry()? else { return Ok(self) };
            self.entries.insert(key, value);
        }
        while map.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {
            self.is_truncated = true;
        }
        Ok(self)
    }
}

impl<'de, T: Deserialize<'de>, const MAX_ENTRIES: usize> Deserialize<'de>
    for BoundedList<T, MAX_ENTRIES>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self { entries: Vec::new(), is_truncated: false })
    }
}

impl<'de, T: Deserialize<'de>, const MAX_ENTRIES: usize> Deserialize<'de>
    for BoundedMap<T, MAX_ENTRIES>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self { entries: BTreeMap::new(), is_truncated: false })
    }
}
