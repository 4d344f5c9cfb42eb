//! Who counts as an administrator of a policy.
//!
//! An administrator is a caller whom RBAC allows to update the policy or whom `spec.administrators`
//! lists, unless `spec.neverAdministrators` lists the caller. The rule exists in Rust for webhook
//! handlers, and in CEL for match conditions, so that administrators skip the webhook and are
//! unaffected by an outage.

use std::collections::BTreeSet;
use std::fmt::Write;

use plimsoll_api::{GROUP, PlimsollConfigurationSpec, Subject, SubjectKind};

/// The user who sent a request.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub username: &'a str,
    pub groups: &'a [String],
}

/// A set of subjects. Users and service accounts match by their full name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subjects {
    usernames: BTreeSet<String>,
    groups: BTreeSet<String>,
}

impl<'a> FromIterator<&'a Subject> for Subjects {
    fn from_iter<I: IntoIterator<Item = &'a Subject>>(subjects: I) -> Self {
        let mut set = Self::default();
        for Subject { kind, name } in subjects {
            let names =
                if *kind == SubjectKind::Group { &mut set.groups } else { &mut set.usernames };
            names.insert(name.clone());
        }
        set
    }
}

impl Subjects {
    pub(crate) fn contains(&self, caller: Caller<'_>) -> bool {
        self.usernames.contains(caller.username)
            || caller.groups.iter().any(|group| self.groups.contains(group))
    }

    /// [`Self::contains`] as a CEL expression for a match condition.
    pub fn to_cel(&self) -> String {
        let by_name = format!("request.userInfo.username in {}", format_cel_list(&self.usernames));
        let by_group = format!(
            "request.userInfo.?groups.orValue([]).exists(g, g in {})",
            format_cel_list(&self.groups)
        );
        match (self.usernames.is_empty(), self.groups.is_empty()) {
            (true, true) => "false".into(),
            (false, true) => format!("({by_name})"),
            (true, false) => by_group,
            (false, false) => format!("({by_name} || {by_group})"),
        }
    }
}

/// How the PlimsollConfiguration classifies a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AdministratorStatus {
    /// Never an administrator, whatever RBAC allows.
    Denied,
    /// An administrator of every policy.
    Listed,
    /// An administrator only of the policies that RBAC allows the caller to update.
    Unlisted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Administrators {
    listed: Subjects,
    denied: Subjects,
}

impl Administrators {
    pub fn new(spec: &PlimsollConfigurationSpec) -> Self {
        Self {
            listed: spec.administrators.iter().collect(),
            denied: spec.never_administrators.iter().collect(),
        }
    }

    pub fn get_status(&self, caller: Caller<'_>) -> AdministratorStatus {
        if self.denied.contains(caller) {
            AdministratorStatus::Denied
        } else if self.listed.contains(caller) {
            AdministratorStatus::Listed
        } else {
            AdministratorStatus::Unlisted
        }
    }

    /// Returns CEL that is true for an administrator. `rbac_check` comes from
    /// [`build_update_check`].
    ///
    /// `neverAdministrators` can match Plimsoll's own service account, so a match condition must
    /// exempt that account separately.
    pub fn build_cel_check(&self, rbac_check: &str) -> String {
        format!("(!{} && ({} || {rbac_check}))", self.denied.to_cel(), self.listed.to_cel())
    }

    /// Returns CEL that is true for a caller in `neverAdministrators`.
    pub(crate) fn build_denied_caller_cel(&self) -> String {
        self.denied.to_cel()
    }
}

/// Returns CEL that is true if RBAC allows the caller to update a policy. `name` is a CEL
/// expression, and `''` checks all policies of the resource `plural`.
///
/// CEL's cost limits allow two authorizer checks in one condition, and seven in one webhook.
pub fn build_update_check(plural: &str, name: &str) -> String {
    format!(
        "authorizer.group('{GROUP}').resource('{plural}').name({name}).check('update').allowed()"
    )
}

/// Returns CEL that is true for the service accounts of `namespace`.
pub fn build_service_account_check(namespace: &str) -> String {
    let prefix = quote_cel_string(&format!("system:serviceaccount:{namespace}:"));
    format!("request.userInfo.username.startsWith({prefix})")
}

/// Returns `text` as a CEL string literal.
pub(crate) fn quote_cel_string(text: &str) -> String {
    let mut literal = String::from('\'');
    for character in text.chars() {
        if matches!(character, ' '..='~') && !matches!(character, '\'' | '\\') {
            literal.push(character);
        } else {
            let _ = write!(literal, "\\U{:08x}", u32::from(character));
        }
    }
    literal + "'"
}

fn format_cel_list(items: &BTreeSet<String>) -> String {
    format!("[{}]", items.iter().map(|text| quote_cel_string(text)).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::decode;

    #[test]
    fn never_administrators_take_precedence_and_names_match_exactly() {
        let account = "system:serviceaccount:ci:deploy";
        let administrators = Administrators::new(&decode(&json!({
            "administrators": [{"kind": "Group", "name": "ops"}, {"kind": "ServiceAccount", "name": account}],
            "neverAdministrators": [{"kind": "User", "name": "gitops"}],
        })));
        let get_status = |username, group: &str| {
            administrators.get_status(Caller { username, groups: &[group.into()] })
        };
        assert_eq!(get_status("someone", "ops"), AdministratorStatus::Listed);
        assert_eq!(get_status("gitops", "ops"), AdministratorStatus::Denied);
        assert_eq!(get_status(account, ""), AdministratorStatus::Listed);
        assert_eq!(
            get_status("system:serviceaccount:other:deploy", ""),
            AdministratorStatus::Unlisted
        );
        assert_eq!(get_status("ops", "gitops"), AdministratorStatus::Unlisted);
    }

    #[test]
    fn quote_cel_string_escapes_special_characters() {
        assert_eq!(quote_cel_string("o'b\\\né"), r"'o\U00000027b\U0000005c\U0000000a\U000000e9'");
    }
}
