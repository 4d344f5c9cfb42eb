//! One quantity for each limit of a quota.

use std::ops::{AddAssign, Deref, DerefMut, SubAssign};

use plimsoll_quantity::{Quantity, ResourceList};
use smallvec::SmallVec;

use crate::limit::Limit;

/// One quantity for each limit, in the order of [`crate::QuotaDefinition::limits`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts(SmallVec<Quantity, 4>);

impl Amounts {
    pub(crate) fn zero(len: usize) -> Self {
        Self(smallvec::from_elem(Quantity::ZERO, len))
    }

    /// Reads the key of each limit from `list`. Other keys belong to another generation of the
    /// quota and are ignored.
    pub(crate) fn from_list(limits: &[Limit], list: &ResourceList) -> Self {
        limits
            .iter()
            .map(|limit| list.get(limit.key.as_str()).copied().unwrap_or_default())
            .collect()
    }

    /// Returns the positive amounts, keyed by their limits' keys.
    pub(crate) fn to_list(&self, limits: &[Limit]) -> ResourceList {
        let to_entry = |(limit_index, amount): (usize, Quantity)| {
            (limits[limit_index].key.to_string(), amount.formatted_like(limits[limit_index].hard))
        };
        self.iter_positive().map(to_entry).collect()
    }

    /// Yields the limit index and value of each positive amount.
    pub(crate) fn iter_positive(&self) -> impl Iterator<Item = (usize, Quantity)> {
        self.iter().copied().enumerate().filter(|(_, amount)| amount.is_positive())
    }

    pub(crate) fn has_positive(&self) -> bool {
        self.iter_positive().next().is_some()
    }

    pub(crate) fn clear(&mut self) {
        self.fill(Quantity::ZERO);
    }

    pub(crate) fn combine(&mut self, other: &Self, merge: impl Fn(Quantity, Quantity) -> Quantity) {
        for (own, other) in self.iter_mut().zip(other.iter()) {
            *own = merge(*own, *other);
        }
    }

    /// Subtracts `other`, and clamps each result to at least zero.
    pub(crate) fn subtract_saturating(&mut self, other: &Self) {
        self.combine(other, |own, other| (own - other).max(Quantity::ZERO));
    }
}

impl Deref for Amounts {
    type Target = [Quantity];

    fn deref(&self) -> &[Quantity] {
        &self.0
    }
}

impl DerefMut for Amounts {
    fn deref_mut(&mut self) -> &mut [Quantity] {
        &mut self.0
    }
}

impl FromIterator<Quantity> for Amounts {
    fn from_iter<I: IntoIterator<Item = Quantity>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}

impl AddAssign<&Self> for Amounts {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, |own, other| own + other);
    }
}

impl SubAssign<&Self> for Amounts {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, |own, other| own - other);
    }
}
