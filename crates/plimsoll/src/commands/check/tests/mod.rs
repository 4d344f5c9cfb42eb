//! Offline checks, from the manifests to the text of the report.

mod coverage;
mod custom_kinds;
mod input;
mod policies;
mod tenants;

use anyhow::Result;
use plimsoll_analysis::check::{Report, build_offline_model, evaluate_model};
use plimsoll_analysis::cluster_model::ClusterModel;
use plimsoll_policy::forecast::Reason;

use super::text::write_report;
use crate::terminal::text_writer::TextWriter;

const POLICY: &str = "\
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {team: shop}}
---
apiVersion: plimsoll.dev/v1alpha1
kind: GlobalResourceQuota
metadata: {name: shop}
spec:
  namespaceSelectors: [{matchLabels: {team: shop}}]
  quota:
    hard: {requests.cpu: 2, requests.memory: 4Gi, configmaps: 2}
";

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: app
          resources:
            requests: {cpu: 750m, memory: 512Mi}
";

fn create_model(policy: &str, app: &str) -> Result<ClusterModel> {
    let mut manifests = plimsoll_manifest::parse("policy.yaml", policy.as_bytes())?;
    manifests.extend(plimsoll_manifest::parse("app.yaml", app.as_bytes())?);
    Ok(build_offline_model(manifests, "shop"))
}

fn run_check(policy: &str, app: &str) -> Result<Report> {
    let mut model = create_model(policy, app)?;
    model.compile_offline();
    evaluate_model(&mut model, false)
}

fn run_strict_check(policy: &str, app: &str) -> Report {
    let mut model = create_model(policy, app).unwrap();
    model.compile_offline();
    evaluate_model(&mut model, true).unwrap()
}

fn render_report(policy: &str, app: &str) -> String {
    TextWriter::render_to_string(None, |writer| {
        write_report(&run_check(policy, app).unwrap(), writer)
    })
}

/// Asserts that the text report contains `expected_text`, and that the result is `expected_passes`.
#[track_caller]
fn assert_report(policy: &str, app: &str, expected_passes: bool, expected_text: &str) {
    let text = render_report(policy, app);
    assert!(text.contains(expected_text), "{expected_text:?} is not in:\n{text}");
    assert_eq!(run_check(policy, app).unwrap().passes, expected_passes, "{text}");
}

fn create_plimsoll_object(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: plimsoll.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n"
    )
}

#[test]
fn report_shows_usage_against_each_limit() {
    let report = "\
GlobalResourceQuota shop
  KEY                                    AFTER  PEAK  LIMIT  SHORT
  configmaps       ##########..........      1     1      2
  requests.cpu     ####################   2.25     3      2   0.25
  requests.memory  ########++..........  1.5Gi   2Gi    4Gi

app.yaml:1: error: Deployment web has room for 2 of 3 pods: GlobalResourceQuota shop is short of \
250m requests.cpu (needs 2250m, 2000m of 2000m free)

Failed: 1 error and 0 warnings in 3 objects, with 1 workload.
";
    assert_eq!(render_report(POLICY, DEPLOYMENT), report);
    let narrow = TextWriter::render_to_string(Some(50), |writer| {
        write_report(&run_check(POLICY, DEPLOYMENT).unwrap(), writer)
    });
    assert!(narrow.lines().all(|line| line.chars().count() <= 50), "{narrow}");
}
