//! Identifies a quota of any kind, in denials and in ledgers.

use std::fmt;

/// The kinds of policy whose limits the share protocol enforces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuotaKind {
    Resource,
    Custom,
    GlobalCustom,
    /// A Tenant's limit on its number of namespaces.
    Tenant,
}

impl QuotaKind {
    pub const ALL: [Self; 4] = [Self::Resource, Self::Custom, Self::GlobalCustom, Self::Tenant];

    /// The kind and its plural.
    fn names(self) -> [&'static str; 2] {
        match self {
            Self::Resource => ["GlobalResourceQuota", "globalresourcequotas"],
            Self::Custom => ["CustomQuota", "customquotas"],
            Self::GlobalCustom => ["GlobalCustomQuota", "globalcustomquotas"],
            Self::Tenant => ["Tenant", "tenants"],
        }
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    pub fn plural(self) -> &'static str {
        self.names()[1]
    }
}

/// Formatted as `KIND/NAMESPACE/NAME` or `KIND/NAME`, and as `NAME` for a GlobalResourceQuota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaReference<'a> {
    pub kind: QuotaKind,
    /// Empty if the kind is cluster-scoped.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> QuotaReference<'a> {
    pub fn parse(text: &'a str) -> Self {
        let with_kind =
            |kind: QuotaKind| Some((kind, text.strip_prefix(kind.name())?.strip_prefix('/')?));
        let (kind, rest) =
            QuotaKind::ALL.into_iter().find_map(with_kind).unwrap_or((QuotaKind::Resource, text));
        let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
        Self { kind, namespace, name }
    }

    /// Returns `NAMESPACE/NAME` or `NAME`, which is unique among the quotas of one kind.
    pub fn to_namespaced_name(self) -> String {
        match self.namespace {
            "" => self.name.into(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for QuotaReference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            QuotaKind::Resource => f.write_str(self.name),
            kind => write!(f, "{}/{}", kind.name(), self.to_namespaced_name()),
        }
    }
}
