//! Renders usage as text, with one row or one table for each policy.

use std::collections::BTreeMap;

use plimsoll_analysis::format_count;
use plimsoll_analysis::usage::{Limit, Policy, Report};
use plimsoll_api::{LimitUsage, Mode};
use plimsoll_policy::quota::custom::KEY as CUSTOM_KEY;
use plimsoll_quantity::Quantity;

use crate::commands::format::{create_usage_bar, format_amount, write_policy_heading};
use crate::terminal::text_writer::{Cell, TextStyle, TextWriter};

/// Without `-o wide`.
const MAX_LISTED_CONSUMERS: usize = 3;
const MAX_LISTED_NOT_READY: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// One row for each policy, instead of one table.
    pub is_summary: bool,
    pub is_wide: bool,
}

pub(super) fn write_report(report: &Report, layout: Layout, writer: &mut TextWriter) {
    if let Some(message) = &report.outage_message {
        writer.write_paragraph(
            0,
            &[(TextStyle::Error, "This usage may be stale:"), (TextStyle::Plain, message)],
        );
        writer.write_blank_line();
    }
    if report.policies.is_empty() {
        let scope = report.namespace.as_ref().map(|name| format!(" for namespace {name}"));
        let message = format!("No quota, pool or tenant was found{}.", scope.unwrap_or_default());
        writer.write_paragraph(0, &[(TextStyle::Plain, &message)]);
    } else if layout.is_summary {
        write_summary(report, layout.is_wide, writer);
    } else {
        write_binding_limit(report, writer);
        report.policies.iter().for_each(|policy| write_policy(policy, layout.is_wide, writer));
    }
    write_orphaned_namespaces(report, writer);
}

fn format_percentage(fraction: f64) -> String {
    // Rounded down, so that only a full limit shows 100%.
    match fraction.is_finite() {
        true => format!("{}%", (fraction * 100.0 + 1e-9).floor()),
        false => "over".into(),
    }
}

/// Names the limit with the highest utilization in a namespace that has several limits.
fn write_binding_limit(report: &Report, writer: &mut TextWriter) {
    let policies = report.policies.iter().filter(|policy| policy.limits_workloads());
    let limits =
        Vec::from_iter(policies.flat_map(|it| it.limits.iter().map(move |limit| (it, limit))));
    let binding = (limits.iter().rev())
        .max_by(|left, right| left.1.get_utilization().total_cmp(&right.1.get_utilization()))
        .filter(|(_, limit)| limits.len() > 1 && limit.get_utilization() > 0.0);
    if let Some((Policy { kind, name, .. }, Limit { usage, free })) = binding
        && report.namespace.is_some()
    {
        let [free, hard] = [*free, usage.hard].map(|amount| format_amount(amount, usage.hard));
        let message = format!("{} in {kind} {name}, with {free} of {hard} free.", usage.key);
        writer.write_paragraph(
            0,
            &[(TextStyle::Bold, "Closest to its limit:"), (TextStyle::Plain, &message)],
        );
    }
}

fn write_policy(policy: &Policy, is_wide: bool, writer: &mut TextWriter) {
    let Policy { kind, name, mode, namespace, namespace_count, limits, .. } = policy;
    let scope = namespace.clone().unwrap_or_else(|| format_count(*namespace_count, "namespace"));
    write_policy_heading(writer, (kind, name), *mode, &format!("in {scope}"));
    if let Some(message) = &policy.not_ready_message {
        writer.write_paragraph(1, &[(TextStyle::Error, "Not ready:"), (TextStyle::Plain, message)]);
    }
    if limits.is_empty() && kind == "Tenant" {
        writer.write_paragraph(1, &[(TextStyle::Dim, "It may have any number.")]);
    }
    let is_pool = kind == "ResourcePool";
    // A column with no amounts is omitted.
    let has_held = limits.iter().any(|limit| limit.usage.sum_committed() != limit.usage.used);
    let has_own = namespace.is_none() && limits.iter().any(|limit| limit.usage.own.is_some());
    let create_row = |limit: &Limit| {
        let LimitUsage { key, hard, used, held, retained, own, .. } = &limit.usage;
        let held = retained.as_ref().unwrap_or(held);
        let amounts = [
            Some(*used),
            has_held.then_some(*held),
            Some(limit.free),
            Some(*hard),
            own.filter(|_| has_own),
        ];
        let amounts =
            amounts.map(|it| Cell::right(it.map_or_default(|it| format_amount(it, *hard))));
        let percentage = Cell::right(format_percentage(limit.get_utilization()));
        [Cell::left(key), create_usage_bar(*used, *held, *hard), percentage]
            .into_iter()
            .chain(amounts)
            .collect()
    };
    let (used, held) = if is_pool { ("GRANTED", "RETAINED") } else { ("USED", "HELD") };
    let [held, own] = [(held, has_held), ("YOURS", has_own)]
        .map(|(title, is_shown)| if is_shown { title } else { "" });
    let rows = Vec::from_iter(policy.sort_limits().into_iter().map(create_row));
    writer.write_indented_table(&["KEY", "", "", used, held, "FREE", "LIMIT", own], &rows);
    if !policy.defaults.is_empty() {
        writer.write_paragraph(
            1,
            &[
                (TextStyle::Dim, "Defaults add to the limits:"),
                (TextStyle::Plain, &format_defaults(policy)),
            ],
        );
    }
    let consumers =
        format_consumers(policy, if is_wide { usize::MAX } else { MAX_LISTED_CONSUMERS });
    if !consumers.is_empty() {
        writer.write_paragraph(1, &[(TextStyle::Dim, "Largest:"), (TextStyle::Plain, &consumers)]);
    }
}

fn format_defaults(policy: &Policy) -> String {
    let defaults = policy.defaults.iter().map(|(key, amount)| {
        let limit = policy.limits.iter().find(|limit| limit.usage.key == *key);
        format!("{key}={}", format_amount(*amount, limit.map_or(*amount, |limit| limit.usage.hard)))
    });
    Vec::from_iter(defaults).join(", ")
}

fn format_consumers(policy: &Policy, max_count: usize) -> String {
    let limits = Vec::from_iter(policy.limits.iter().map(|limit| limit.usage.clone()));
    let consumers = policy.consumers.iter().take(max_count).filter_map(|usage| {
        let (fraction, limit) = usage.consumer.find_largest_share(&limits)?;
        let key = if limits.len() > 1 { format!(" of {}", limit.key) } else { String::new() };
        Some(format!("{} ({}{key})", usage.consumer.name, format_percentage(fraction)))
    });
    Vec::from_iter(consumers).join(", ")
}

/// For each key, the smallest positive limit among `limits`, whose unit all its rows then use.
fn find_unit_references<'a>(
    limits: impl Iterator<Item = &'a Limit>,
) -> BTreeMap<&'a str, Quantity> {
    let mut references = BTreeMap::new();
    // Custom quotas share one key, but each has its own unit.
    for Limit { usage, .. } in limits.filter(|it| it.usage.key != CUSTOM_KEY) {
        if usage.hard.is_positive() {
            let reference = references.entry(usage.key.as_str()).or_insert(usage.hard);
            *reference = usage.hard.min(*reference);
        }
    }
    references
}

fn format_name(policy: &Policy) -> String {
    let prefix = policy.namespace.as_ref().map(|namespace| format!("{namespace}/"));
    prefix.unwrap_or_default() + &policy.name
}

fn write_summary(report: &Report, is_wide: bool, writer: &mut TextWriter) {
    let binding_limits = report.policies.iter().filter_map(|it| it.sort_limits().first().copied());
    let references = find_unit_references(binding_limits);
    let create_row = |policy: &Policy| {
        let limits = policy.sort_limits();
        let mut row = vec![Cell::left(&policy.kind), Cell::left(format_name(policy))];
        match limits.first() {
            Some(limit @ Limit { usage, free }) => {
                let reference = references.get(usage.key.as_str()).unwrap_or(&usage.hard);
                row.push(Cell::left(&usage.key));
                row.push(Cell::right(format_percentage(limit.get_utilization())));
                row.extend(
                    [usage.used, *free, usage.hard]
                        .map(|it| Cell::right(format_amount(it, *reference))),
                );
            }
            None => {
                row.push(Cell::left("-"));
                row.extend(["-"; 4].map(Cell::right));
            }
        }
        row.push(match policy.mode {
            _ if !policy.is_ready => Cell::Left(TextStyle::Error, "NotReady".into()),
            _ if report.outage_message.is_some() => {
                Cell::Left(TextStyle::Warning, "Unknown".into())
            }
            Mode::Audit => Cell::Left(TextStyle::Warning, "Audit".into()),
            Mode::Enforce => Cell::left("Enforced"),
        });
        if is_wide {
            let other_limits = limits.iter().skip(1).map(|limit| {
                format!("{} {}", limit.usage.key, format_percentage(limit.get_utilization()))
            });
            let texts = [
                policy.tenant.clone().unwrap_or_default(),
                format_consumers(policy, 1),
                Vec::from_iter(other_limits).join(", "),
            ];
            row.push(Cell::right(policy.namespace_count));
            row.extend(texts.map(|text| Cell::left(if text.is_empty() { "-" } else { &text })));
        }
        row
    };
    let mut header = vec!["KIND", "NAME", "KEY", "USE%", "USED", "FREE", "LIMIT", "STATUS"];
    if is_wide {
        header.extend(["NAMESPACES", "TENANT", "LARGEST", "OTHER KEYS"]);
    }
    writer.write_table(0, &header, &Vec::from_iter(report.policies.iter().map(create_row)));
    write_summary_notes(report, writer);
}

/// Writes the text that is too long for a row: why a policy is not Ready, and the defaults of each
/// pool.
fn write_summary_notes(report: &Report, writer: &mut TextWriter) {
    let has_note = |policy: &Policy| !policy.is_ready || !policy.defaults.is_empty();
    if report.policies.iter().any(has_note) {
        writer.write_blank_line();
    }
    let mut not_ready =
        report.policies.iter().filter_map(|it| Some((it, it.not_ready_message.as_ref()?)));
    for (policy, message) in not_ready.by_ref().take(MAX_LISTED_NOT_READY) {
        let subject = format!("{} {} is not ready:", policy.kind, format_name(policy));
        writer.write_paragraph(0, &[(TextStyle::Error, &subject), (TextStyle::Plain, message)]);
    }
    if let count @ 1.. = not_ready.count() {
        writer.write_paragraph(
            0,
            &[(TextStyle::Error, &format!("{count} more are not ready; -o json has each reason."))],
        );
    }
    for pool in report.policies.iter().filter(|policy| !policy.defaults.is_empty()) {
        let subject = format!("The defaults of {} {} add to its limits:", pool.kind, pool.name);
        writer.write_paragraph(
            0,
            &[(TextStyle::Dim, &subject), (TextStyle::Plain, &format_defaults(pool))],
        );
    }
}

fn write_orphaned_namespaces(report: &Report, writer: &mut TextWriter) {
    if report.orphaned_namespaces.is_empty() {
        return;
    }
    writer.write_blank_line();
    writer.write_paragraph(
        0,
        &[
            (TextStyle::Warning, "Orphaned namespaces,"),
            (TextStyle::Plain, "whose Tenant does not exist:"),
        ],
    );
    let rows = report.orphaned_namespaces.iter().map(|orphan| {
        let budgets =
            if orphan.budgets.is_empty() { "none".into() } else { orphan.budgets.join(", ") };
        vec![Cell::left(&orphan.name), Cell::left(&orphan.tenant), Cell::left(budgets)]
    });
    writer
        .write_indented_table(&["NAMESPACE", "TENANT", "REMAINING BUDGETS"], &Vec::from_iter(rows));
}
