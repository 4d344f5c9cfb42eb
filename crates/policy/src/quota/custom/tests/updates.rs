//! Updates of counted objects.

use serde_json::{Value, json};

use super::compile_valid;
use crate::quota::custom::{Evaluation, EvaluationError, set_replicas};

#[test]
fn an_update_may_keep_an_evaluation_error_but_not_add_an_earlier_one() {
    let build_source = |path| json!({"kind": "Pod", "path": path, "whenMissing": "Refuse"});
    let quota = compile_valid(json!([build_source(".a[*]"), build_source(".b[*]")]));
    let evaluate =
        |a: Value, b: Value| quota.evaluate_object(&json!({"kind": "Pod", "a": a, "b": b}));
    let worst_first: [Evaluation; 5] = [
        evaluate(json!([1]), vec![1; 200_000].into()),
        evaluate(json!(7), json!(["x"])),
        evaluate(json!(["x"]), json!(["x"])),
        evaluate(Value::Null, json!(["x"])),
        evaluate(json!([1]), json!(["x"])),
    ];
    assert_eq!(
        worst_first.map(|it| it.error.unwrap().cause),
        [
            EvaluationError::TooCostly,
            EvaluationError::NotAList,
            EvaluationError::NotAQuantity,
            EvaluationError::Missing,
            EvaluationError::NotAQuantity
        ]
    );
    for (from, old) in worst_first.iter().enumerate() {
        for (to, new) in worst_first.iter().enumerate() {
            assert_eq!(new.find_new_error(Some(old)).is_some(), to < from, "from {from} to {to}");
        }
    }
}

#[test]
fn a_scale_path_is_no_deeper_than_an_object() {
    assert_eq!(set_replicas(json!({}), ".spec.n", 3), Some(json!({"spec": {"n": 3}})));
    assert!(set_replicas(json!({}), &".a".repeat(100_000), 3).is_none());
}
