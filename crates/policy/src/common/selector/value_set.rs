//! The values that one label may have. Every selector term is such a set.

use std::collections::BTreeSet;

use compact_str::CompactString;

use crate::common::text::quote_text;

/// A finite set of strings or the complement of one, which may also match an absent label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueSet {
    /// If true, the set has every value except the listed ones.
    is_inverted: bool,
    listed: BTreeSet<CompactString>,
    allows_absent: bool,
}

impl ValueSet {
    pub(crate) const ANY: Self =
        Self { is_inverted: true, listed: BTreeSet::new(), allows_absent: true };
    pub(crate) const NONE: Self =
        Self { is_inverted: false, listed: BTreeSet::new(), allows_absent: false };
    pub(crate) const EXISTS: Self =
        Self { is_inverted: true, listed: BTreeSet::new(), allows_absent: false };
    pub(crate) const ABSENT: Self =
        Self { is_inverted: false, listed: BTreeSet::new(), allows_absent: true };

    pub(crate) fn one_of(values: &[String]) -> Self {
        Self {
            is_inverted: false,
            listed: values.iter().map(Into::into).collect(),
            allows_absent: false,
        }
    }

    /// Parses a term. An error is the name of the invalid field, and a message.
    pub(crate) fn parse(operator: &str, values: &[String]) -> Result<Self, (&'static str, String)> {
        match (operator, values.is_empty()) {
            ("In", false) => Ok(Self::one_of(values)),
            ("NotIn", false) => Ok(Self::one_of(values).complement()),
            ("Exists", true) => Ok(Self::EXISTS),
            ("DoesNotExist", true) => Ok(Self::ABSENT),
            ("In" | "NotIn", true) => {
                Err(("values", format!("{operator} needs at least one value")))
            }
            ("Exists" | "DoesNotExist", false) => Err((
                "values",
                format!("{operator} takes no values; remove them, or use In or NotIn"),
            )),
            _ => Err((
                "operator",
                format!(
                    "{} is not an operator; use In, NotIn, Exists or DoesNotExist",
                    quote_text(operator)
                ),
            )),
        }
    }

    pub(crate) fn contains(&self, value: Option<&str>) -> bool {
        value.map_or(self.allows_absent, |value| self.listed.contains(value) != self.is_inverted)
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &str> {
        self.listed.iter().map(CompactString::as_str)
    }

    /// Whether the set contains only the listed values.
    pub(crate) fn is_finite(&self) -> bool {
        !self.is_inverted && !self.allows_absent
    }

    pub(crate) fn complement(self) -> Self {
        Self {
            is_inverted: !self.is_inverted,
            listed: self.listed,
            allows_absent: !self.allows_absent,
        }
    }

    pub(crate) fn intersection(self, other: &Self) -> Self {
        self.intersect_with_fields(other.is_inverted, &other.listed, other.allows_absent)
    }

    pub(crate) fn difference(self, other: &Self) -> Self {
        self.intersect_with_fields(!other.is_inverted, &other.listed, !other.allows_absent)
    }

    pub(crate) fn union(self, other: &Self) -> Self {
        self.complement().difference(other).complement()
    }

    /// The intersection with a set given by its fields, so that a large set is never copied.
    fn intersect_with_fields(
        mut self,
        is_inverted: bool,
        listed: &BTreeSet<CompactString>,
        allows_absent: bool,
    ) -> Self {
        match (self.is_inverted, is_inverted) {
            (false, _) => self.listed.retain(|value| listed.contains(value) != is_inverted),
            (true, true) => self.listed.extend(listed.iter().cloned()),
            (true, false) => self.listed = listed - &self.listed,
        }
        Self {
            is_inverted: self.is_inverted && is_inverted,
            listed: self.listed,
            allows_absent: self.allows_absent && allows_absent,
        }
    }

    /// Splits the set into non-empty parts that selector terms can express. No term expresses
    /// "absent or one of these values".
    pub(crate) fn into_expressible_parts(self) -> impl Iterator<Item = Self> {
        let parts = if self.allows_absent && !self.is_inverted {
            [Self { allows_absent: false, ..self }, Self::ABSENT]
        } else {
            [self, Self::NONE]
        };
        parts.into_iter().filter(|part| *part != Self::NONE)
    }

    /// The operators and values of the terms that express a set from
    /// [`Self::into_expressible_parts`].
    pub(crate) fn to_requirements(
        &self,
    ) -> impl Iterator<Item = (&'static str, Option<Vec<String>>)> {
        let presence = match (self.is_inverted, self.allows_absent) {
            (true, false) => Some("Exists"),
            (false, true) => Some("DoesNotExist"),
            _ => None,
        };
        let membership = (!self.listed.is_empty()).then(|| {
            let operator = if self.is_inverted { "NotIn" } else { "In" };
            (operator, Some(self.listed().map(str::to_owned).collect()))
        });
        presence.map(|operator| (operator, None)).into_iter().chain(membership)
    }
}
