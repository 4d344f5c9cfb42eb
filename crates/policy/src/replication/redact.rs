//! Redacts write errors, because the API server and its webhooks quote the values that they reject.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::common::text::format_list;

/// The fragments of a message that are known to contain no field value: an RBAC or quota denial,
/// the name of a webhook or policy, and a field path with its error type.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static SAFE_FRAGMENTS: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r#"User "system:serviceaccount:[-a-z0-9.:]+" cannot \w+ resource "[\w/]+""#,
        r"exceeded quota:? [-a-z0-9.]+",
        r#"(admission|failed calling) webhook "[-a-z0-9.]+""#,
        r"ValidatingAdmissionPolicy '[-a-z0-9.]+'",
        r#"conflicts? with "[-\w./]+""#,
        r"\b(metadata|spec|data|type|immutable)(\.[a-zA-Z]+|\[\d+\])*: (Invalid value|Required value|Forbidden|Too long|Unsupported value)",
        r"field is immutable|illegal base64 data|field not declared in schema",
        r"namespaces .[-a-z0-9]+. not found|because it is being terminated",
    ];
    Regex::new(&parts.join("|")).unwrap()
});

/// Returns the status code and safe fragments of a failed write. An object of any kind can contain
/// a secret.
pub fn redact_error(code: u16, message: &str) -> String {
    let fragments: BTreeSet<_> =
        SAFE_FRAGMENTS.find_iter(message).map(|found| found.as_str()).collect();
    let colon = if fragments.is_empty() { "" } else { ": " };
    format!(
        "the API server answered {code}{colon}{} (the rest is withheld, as it may quote a secret)",
        format_list(fragments, 3)
    )
}
