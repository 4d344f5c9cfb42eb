//! Validation of updates.

use plimsoll_api::{GlobalResourceQuotaSpec, Mode};
use serde_json::{Value, json};

use crate::quota::standard::validate_update;
use crate::testing::{assert_contains, build_quota_spec, build_term, parse_quantity};

fn build_team_spec(team: &str, hard: Value) -> GlobalResourceQuotaSpec {
    build_quota_spec(json!([{"matchLabels": {"team": team}}]), json!({"hard": hard}))
}

/// The errors, one on each line, of an update while 1200Mi of memory is committed.
fn validate(old: &GlobalResourceQuotaSpec, new: &GlobalResourceQuotaSpec) -> String {
    let committed = [("memory".to_owned(), parse_quantity("1258291200"))].into();
    let errors = validate_update("limit", Some(old), new, &committed);
    errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_limit_may_be_lowered_only_to_the_committed_amount() {
    let old = build_team_spec("a", json!({"memory": "2Gi", "pods": 5}));
    let update_to = |hard| validate(&old, &build_team_spec("a", hard));
    assert_eq!(update_to(json!({"memory": "1200Mi"})), "");
    assert_contains(
        &update_to(json!({"memory": "1Gi", "pods": 0})),
        "spec.quota.hard[memory]: cannot be lowered from 2048Mi to 1024Mi while 1200Mi is used or held",
    );
    assert_contains(&update_to(json!({"pods": 5})), "cannot be removed while 1200Mi");
}

#[test]
fn a_quota_that_is_over_its_limit_can_still_be_edited() {
    let old = build_team_spec("a", json!({"memory": "1Mi"}));
    assert_eq!(validate(&old, &build_team_spec("a", json!({"memory": "1Mi", "pods": 1}))), "");
    assert_eq!(validate(&old, &build_team_spec("a", json!({"memory": "2Mi"}))), "");
    let mut scoped = old.clone();
    scoped.quota.scopes.push("Terminating".into());
    assert_eq!(validate(&old, &scoped), "");
}

#[test]
fn no_limit_is_lowered_in_the_update_that_changes_selectors() {
    let old = build_team_spec("a", json!({"limits.cpu": 6}));
    for hard in [json!({"limits.cpu": 5}), json!({"pods": 1})] {
        assert_contains(&validate(&old, &build_team_spec("b", hard)), "change the selectors first");
    }
    assert_eq!(validate(&old, &build_team_spec("b", json!({"limits.cpu": "6000m"}))), "");

    let mut rescoped = build_team_spec("a", json!({"limits.cpu": 5}));
    rescoped.quota.scopes.push("Terminating".into());
    assert_contains(&validate(&old, &rescoped), "namespaceSelectors or scopes");

    let equivalent = json!([{"matchExpressions": [build_term("team", "In", &["a"])]}]);
    assert_eq!(
        validate(&old, &build_quota_spec(equivalent, json!({"hard": {"limits.cpu": 5}}))),
        ""
    );
}

#[test]
fn limits_are_lowered_freely_only_while_the_quota_stays_in_audit() {
    let lower_limit = |before: Mode, after: Mode| {
        let old = GlobalResourceQuotaSpec {
            mode: before,
            ..build_team_spec("a", json!({"memory": "2Gi"}))
        };
        validate(
            &old,
            &GlobalResourceQuotaSpec { mode: after, ..build_team_spec("a", json!({"memory": 0})) },
        )
    };
    assert_eq!(lower_limit(Mode::Audit, Mode::Audit), "");
    assert_contains(&lower_limit(Mode::Audit, Mode::Enforce), "cannot be lowered");
    assert_contains(&lower_limit(Mode::Enforce, Mode::Audit), "cannot be lowered");
}

#[test]
fn an_update_is_rejected_only_for_errors_that_it_adds() {
    let invalid = json!({"matchLabels": {"-": "a"}});
    let limits = json!({"hard": {"storage": 1, "pods": 1}});
    let old = build_quota_spec(json!([{}, invalid]), limits.clone());
    assert_eq!(validate_update("limit", None, &old, &Default::default()).len(), 2);
    assert_eq!(validate(&old, &build_quota_spec(json!([invalid]), limits.clone())), "");

    let doubled = validate(&old, &build_quota_spec(json!([invalid, invalid]), limits));
    assert_eq!(doubled.lines().count(), 1);
    assert_contains(&doubled, "not a label key");
}

#[test]
fn a_mistyped_limit_is_one_error_and_not_also_a_removal() {
    let errors = validate(
        &build_team_spec("a", json!({"memory": "2Gi"})),
        &build_team_spec("a", json!({"memory": "3GB"})),
    );
    assert_eq!(errors.lines().count(), 1);
    assert_contains(&errors, "not a valid limit");
}
