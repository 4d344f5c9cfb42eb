//! Converts the Go templates that have only text and the names of the Tenant and the namespace.

const WHITESPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Converts the template of a generator.
pub(super) fn to_jinja(template: &str) -> Option<String> {
    let jinja = rewrite_template(template, "{{ tenant.name }}", "{{ namespace }}")?;
    // These delimiters are literal text in a Go template, and syntax in Jinja.
    ["{%", "{#", "{{{"].iter().all(|delimiter| !jinja.contains(delimiter)).then_some(jinja)
}

/// Converts the value of a label or an annotation.
pub(super) fn to_placeholders(template: &str) -> Option<String> {
    rewrite_template(template, "{{tenant.name}}", "{{namespace}}")
}

pub(super) fn rewrite_template(mut rest: &str, tenant: &str, namespace: &str) -> Option<String> {
    let mut result = String::new();
    while let Some((before, opened)) = rest.split_once("{{") {
        let (action, after) = opened.split_once("}}")?;
        let trims_before = action.strip_prefix('-').filter(|it| it.starts_with(WHITESPACE));
        let action = trims_before.unwrap_or(action);
        let trims_after = action.strip_suffix('-').filter(|it| it.ends_with(WHITESPACE));
        let action = trims_after.unwrap_or(action).trim_matches(WHITESPACE);
        result += if trims_before.is_some() { before.trim_end_matches(WHITESPACE) } else { before };
        result += match action.strip_prefix('$').unwrap_or(action) {
            ".tenant.metadata.name" => tenant,
            ".namespace.metadata.name" => namespace,
            _ => return None,
        };
        rest = if trims_after.is_some() { after.trim_start_matches(WHITESPACE) } else { after };
    }
    Some(result + rest)
}
