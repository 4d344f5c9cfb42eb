//! Message text that several analyses write or parse.

/// The prefixes of the denial messages of native quotas and of Plimsoll's quotas.
pub(crate) const QUOTA_DENIAL_PREFIXES: [&str; 2] = ["exceeded quota: ", "failed quota: "];

/// Formats `count` and `noun`, such as `3 pods`.
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
