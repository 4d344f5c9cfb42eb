//! The text and the JSON of a usage report.

use plimsoll_analysis::Consumer;
use plimsoll_analysis::usage::{Policy, Report};
use serde_json::{Value, json};

use super::text::{Layout, write_report};
use crate::terminal::text_writer::TextWriter;

const DETAIL: Layout = Layout { is_summary: false, is_wide: false };
const SUMMARY: Layout = Layout { is_summary: true, is_wide: false };

fn create_policy(kind: &str, name: &str, limits: Value) -> Policy {
    let usage = json!({"kind": kind, "name": name, "namespaceCount": 2, "limits": limits});
    let used = serde_json::from_value(json!({"pods": 3, "requests.memory": "1Gi"})).unwrap();
    Policy::new(
        serde_json::from_value(usage).unwrap(),
        [Consumer { name: "Deployment web".into(), used }],
    )
}

fn create_quota() -> Policy {
    let limits = json!([
        {"key": "pods", "hard": 100, "used": 12, "held": 8, "own": 5},
        {"key": "requests.memory", "hard": "8Gi", "used": "7680Mi", "own": "256Mi"},
    ]);
    create_policy("GlobalResourceQuota", "shop", limits)
}

fn render_report(report: &Report, layout: Layout, width: Option<usize>) -> String {
    TextWriter::render_to_string(width, |writer| write_report(report, layout, writer))
}

#[test]
fn a_namespace_shows_its_binding_limit_first_in_one_unit() {
    let policies = vec![create_quota().with_not_ready_message(Some("wiped\u{1b}[2J".into()))];
    let report = Report { namespace: Some("shop-dev".into()), policies, ..Report::default() };
    let expected = "\
Closest to its limit: requests.memory in GlobalResourceQuota shop, with 0.5Gi of 8Gi free.

GlobalResourceQuota shop in 2 namespaces
  Not ready: wiped\\u001b[2J
  KEY                                          USED  HELD   FREE  LIMIT   YOURS
  requests.memory  ###################.  93%  7.5Gi     0  0.5Gi    8Gi  0.25Gi
  pods             ##++................  20%     12     8     80    100       5
  Largest: Deployment web (12% of requests.memory)
";
    assert_eq!(render_report(&report, DETAIL, None), expected);
    let narrow = render_report(&report, DETAIL, Some(70));
    assert!(narrow.contains('█') && narrow.lines().all(|it| it.chars().count() <= 70), "{narrow}");
}

#[test]
fn a_pool_shows_what_is_retained_and_what_defaults_add() {
    let limits = json!([{"key": "pods", "hard": 100, "used": 12, "retained": 8}]);
    let defaults = serde_json::from_value(json!({"pods": 40, "secrets": 6})).unwrap();
    let report = Report {
        policies: vec![Policy { defaults, ..create_policy("ResourcePool", "lab", limits) }],
        ..Report::default()
    };
    let text = render_report(&report, DETAIL, None);
    assert!(text.contains("GRANTED  RETAINED  FREE  LIMIT"), "{text}");
    assert!(text.contains("20%       12         8    80    100"), "{text}");
    assert!(text.contains("Defaults add to the limits: pods=40, secrets=6"), "{text}");
    let summary = render_report(&report, SUMMARY, None);
    assert!(
        summary.contains("The defaults of ResourcePool lab add to its limits: pods=40"),
        "{summary}"
    );
}

#[test]
fn a_summary_has_one_row_for_each_policy_and_one_unit_for_each_key() {
    let limits = json!([{"key": "requests.memory", "hard": "512Mi", "used": "1Gi"}]);
    let policies = vec![
        create_policy("GlobalResourceQuota", "blog", limits)
            .with_not_ready_message(Some("no list".into())),
        create_quota(),
        create_policy("Tenant", "shop", json!([])),
    ];
    let report = Report { policies, ..Report::default() };
    let expected = "\
KIND                 NAME  KEY              USE%    USED   FREE   LIMIT  STATUS
GlobalResourceQuota  blog  requests.memory  200%  1024Mi      0   512Mi  NotReady
GlobalResourceQuota  shop  requests.memory   93%  7680Mi  512Mi  8192Mi  Enforced
Tenant               shop  -                   -       -      -       -  Enforced

GlobalResourceQuota blog is not ready: no list
";
    assert_eq!(render_report(&report, SUMMARY, None), expected);
    let wide = render_report(&report, Layout { is_wide: true, ..SUMMARY }, None);
    assert!(wide.contains("Deployment web (12% of requests.memory)  pods 20%"), "{wide}");
}

#[test]
fn json_keeps_the_order_of_the_limits_and_has_structured_fields() {
    let expected = json!({
        "kind": "GlobalResourceQuota",
        "name": "shop",
        "mode": "Enforce",
        "namespaceCount": 2,
        "isReady": true,
        "bindingKey": "requests.memory",
        "limits": [
            {"key": "pods", "hard": "100", "used": "12", "held": "8", "own": "5", "free": "80"},
            {"key": "requests.memory", "hard": "8Gi", "used": "7680Mi", "held": "0", "own": "256Mi", "free": "512Mi"},
        ],
        "consumers": [{
            "name": "Deployment web",
            "object": {"kind": "Deployment", "name": "web"},
            "used": {"pods": "3", "requests.memory": "1Gi"},
        }],
    });
    assert_eq!(json!(create_quota()), expected);
}
