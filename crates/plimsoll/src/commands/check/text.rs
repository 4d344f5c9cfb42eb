//! Renders the report of a check as text.

use plimsoll_analysis::check::{KeyUsage, Policy, Report};
use plimsoll_analysis::cluster_model::{LocatedDiagnostic, Severity};
use plimsoll_analysis::format_count;
use plimsoll_api::Mode;
use plimsoll_quantity::Quantity;

use crate::commands::format::{create_usage_bar, format_amount, write_policy_heading};
use crate::terminal::text_writer::{Cell, TextStyle, TextWriter};

pub(super) fn write_report(report: &Report, writer: &mut TextWriter) {
    let (mut detailed, unchanged): (Vec<_>, Vec<_>) =
        report.policies.iter().partition(|it| it.has_usage_change);
    match unchanged[..] {
        [] | [_] => detailed.extend(unchanged),
        _ => write_summary_table(unchanged, writer),
    }
    detailed.iter().for_each(|policy| write_policy(policy, writer));
    writer.write_blank_line();
    for LocatedDiagnostic { severity, file, line, diagnostic, .. } in &report.diagnostics {
        let line = line.map(|line| format!("{line}:")).unwrap_or_default();
        let location = file.as_ref().map(|file| format!("{file}:{line}")).unwrap_or_default();
        let severity = match severity {
            Severity::Error => (TextStyle::Error, "error:"),
            Severity::Warning => (TextStyle::Warning, "warning:"),
        };
        writer.write_paragraph(
            0,
            &[(TextStyle::Bold, &location), severity, (TextStyle::Plain, &diagnostic.message)],
        );
    }
    let omitted = report.errors + report.warnings - report.diagnostics.len();
    if omitted > 0 {
        writer.write_paragraph(0, &[(TextStyle::Dim, &format!("{omitted} more are not shown."))]);
    }
    let result = match report.passes {
        true if report.policies.is_empty() => (TextStyle::Warning, "Passed, but no limit applies:"),
        true => (TextStyle::Success, "Passed:"),
        false => (TextStyle::Error, "Failed:"),
    };
    let counts = format!(
        "{} and {} in {}, with {}.",
        format_count(report.errors, "error"),
        format_count(report.warnings, "warning"),
        format_count(report.objects, "object"),
        format_count(report.workloads, "workload"),
    );
    writer.write_blank_line();
    writer.write_paragraph(0, &[result, (TextStyle::Plain, &counts)]);
}

/// Writes one table for the `policies` that the input defines or selects but does not use.
fn write_summary_table(mut policies: Vec<&Policy>, writer: &mut TextWriter) {
    policies.sort_by_key(|it| (&it.namespace, &it.name));
    let mut rows = Vec::new();
    for Policy { kind, name, namespace, mode, limits, .. } in policies {
        let location =
            if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        let audit = if *mode == Mode::Audit { " (Audit)" } else { "" };
        let mut title = format!("{kind} {name}{location}{audit}");
        for KeyUsage { key, hard, after, .. } in limits {
            let [after, hard] =
                [after, hard].map(|amount| Cell::right(format_amount(*amount, *hard)));
            rows.push(vec![Cell::left(std::mem::take(&mut title)), Cell::left(key), after, hard]);
        }
    }
    writer.write_indented_table(&["POLICY", "KEY", "AFTER", "LIMIT"], &rows);
}

fn write_policy(policy: &Policy, writer: &mut TextWriter) {
    let scope = if policy.namespace.is_empty() {
        String::new()
    } else {
        format!("in {}", policy.namespace)
    };
    write_policy_heading(writer, (&policy.kind, &policy.name), policy.mode, &scope);
    let has_usage = policy.limits.iter().any(|it| !it.before.is_zero());
    let has_shortfall = policy.limits.iter().any(|it| it.shortfall.is_positive());
    let create_row = |usage: &KeyUsage| {
        let create_amount_cell = |amount: Quantity, over_limit_style| {
            Cell::Right(
                if amount > usage.hard { over_limit_style } else { TextStyle::Plain },
                format_amount(amount, usage.hard),
            )
        };
        let show_if = |is_shown: bool, cell| if is_shown { cell } else { Cell::right("") };
        vec![
            Cell::left(&usage.key),
            create_usage_bar(usage.after, usage.peak - usage.after, usage.hard),
            show_if(has_usage, create_amount_cell(usage.before, TextStyle::Warning)),
            create_amount_cell(usage.after, TextStyle::Error),
            create_amount_cell(usage.peak, TextStyle::Warning),
            create_amount_cell(usage.hard, TextStyle::Plain),
            show_if(
                usage.shortfall.is_positive(),
                Cell::Right(TextStyle::Error, format_amount(usage.shortfall, usage.hard)),
            ),
        ]
    };
    let (before_title, shortfall_title) =
        (if has_usage { "NOW" } else { "" }, if has_shortfall { "SHORT" } else { "" });
    let rows: Vec<_> = policy.limits.iter().map(create_row).collect();
    writer.write_indented_table(
        &["KEY", "", before_title, "AFTER", "PEAK", "LIMIT", shortfall_title],
        &rows,
    );
}
