//! Renders an explanation as text.

use plimsoll_analysis::Consumer;
use plimsoll_analysis::explain::{Cause, Report};

use crate::commands::format::format_amount;
use crate::terminal::text_writer::{Cell, TextStyle, TextWriter};

pub(super) fn write_report(report: &Report, writer: &mut TextWriter) {
    writer.write_paragraph(0, &[(TextStyle::Bold, &report.summary)]);
    report.causes.iter().for_each(|cause| write_cause(cause, writer));
}

fn write_cause(cause: &Cause, writer: &mut TextWriter) {
    writer.write_blank_line();
    writer.write_paragraph(0, &[(TextStyle::Warning, &cause.diagnostic.message)]);
    let create_row = |holder: &Consumer| {
        let amounts = cause.limits.iter().map(|limit| {
            Cell::right(format_amount(
                holder.used.get(&limit.key).copied().unwrap_or_default(),
                limit.hard,
            ))
        });
        [Cell::left(&holder.name)].into_iter().chain(amounts).collect()
    };
    if !cause.holders.is_empty() {
        let keys = cause.limits.iter().map(|limit| limit.key.as_str());
        writer.write_blank_line();
        writer.write_indented_table(
            &["USED BY"].into_iter().chain(keys).collect::<Vec<_>>(),
            &cause.holders.iter().map(create_row).collect::<Vec<_>>(),
        );
        writer.write_blank_line();
    }
    for (index, remedy) in cause.remedies.iter().enumerate() {
        let prefix = if index == 0 {
            (TextStyle::Success, "Smallest change:")
        } else {
            (TextStyle::Dim, "Or:")
        };
        writer.write_paragraph(1, &[prefix, (TextStyle::Plain, remedy)]);
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_policy::forecast::{Diagnostic, Reason};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn explanation_lists_holders_and_remedies() {
        let create_holder = |name: &str, cpu| Consumer {
            name: name.into(),
            used: from_value(json!({"requests.cpu": cpu})).unwrap(),
        };
        let cause = Cause {
            diagnostic: Diagnostic::new(Reason::InsufficientQuota, "The quota is exceeded."),
            limits: from_value(json!([{"key": "requests.cpu", "hard": 10, "used": 10}])).unwrap(),
            holders: vec![create_holder("Job load", 8.5), create_holder("Deployment web", 1.5)],
            remedies: vec!["Free 1 requests.cpu.".into(), "Lower replicas to 2.".into()],
        };
        let report = Report {
            summary: "It has 2 of 3 pods.".into(),
            causes: vec![cause],
            ..Report::default()
        };
        let expected = "\
It has 2 of 3 pods.

The quota is exceeded.

  USED BY         requests.cpu
  Job load                 8.5
  Deployment web           1.5

  Smallest change: Free 1 requests.cpu.
  Or: Lower replicas to 2.
";
        assert_eq!(
            TextWriter::render_to_string(Some(60), |writer| write_report(&report, writer)),
            expected
        );
    }
}
