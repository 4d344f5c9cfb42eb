//! The syntax of Kubernetes names.

const MAX_NAME_LENGTH: usize = 63;
const MAX_SUBDOMAIN_LENGTH: usize = 253;

/// For messages: what [`is_label_value`] and the last part of a qualified name allow.
pub(crate) const NAME_SYNTAX: &str =
    "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_LENGTH
        && text.split('.').all(|part| has_name_characters(part, b"-"))
        && !text.bytes().any(|byte| byte.is_ascii_uppercase())
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH && !text.contains('.') && is_subdomain(text)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

/// Whether `text` is a name with an optional `domain/` prefix, as label keys and quota keys are.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((domain, name)) => is_subdomain(domain) && is_name(name),
        None => is_name(text),
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH && has_name_characters(text, b"-_.")
}

fn has_name_characters(text: &str, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.last().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(byte))
}
