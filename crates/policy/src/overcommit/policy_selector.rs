//! The namespace selectors of overcommit restrictions, for the guard on namespace labels.

use plimsoll_api::Mode;

use super::ClassSet;
use crate::namespace_labels::{PolicyKind, PolicySelector};

impl PolicyKind {
    pub const RESTRICTION: Self = Self {
        rank: 3,
        plural: "plimsollconfigurations",
        display_name: "an overcommit restriction of PlimsollConfiguration",
    };
}

impl<'a> PolicySelector<'a> {
    /// `name` is the name of the PlimsollConfiguration.
    pub fn from_restrictions(classes: &'a ClassSet, name: &'a str) -> impl Iterator<Item = Self> {
        let settings = classes.settings();
        settings.restrictions.iter().filter(|_| !classes.is_empty()).map(move |restriction| Self {
            kind: PolicyKind::RESTRICTION,
            name,
            selectors: std::slice::from_ref(&restriction.selector),
            is_enforced: settings.mode == Mode::Enforce,
        })
    }
}
