//! Tests of both languages, and their shared helpers.

mod cel;
mod cel_libraries;
mod fuzz;
mod jsonpath;
mod properties;

use plimsoll_quantity::Quantity;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::cel::{MAX_PATTERNS, Program, ResultType};
use crate::jsonpath::JsonPath;
use crate::{CostLimit, EvaluationError, MAX_STEPS, ParseResult, Sum};

fn build_pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "web",
            "labels": {"tier": "paid"},
            "annotations": {"example.com/weight": "3", "note": " a=b "},
        },
        "spec": {
            "replicas": 3,
            "ratio": 0.1,
            "hostNetwork": false,
            "nothing": null,
            "containers": [
                {"name": "app", "image": "r/app:1", "port": 80, "cpu": "250m"},
                {"name": "bare", "image": "r/bare:2", "port": 443},
                {"name": "log", "image": "r/log:1", "port": 8080, "cpu": "1"},
            ],
        },
    })
}

fn compile_cel(text: &str, result_type: ResultType) -> ParseResult<Program> {
    let mut remaining_patterns = MAX_PATTERNS;
    Program::compile(text, result_type, &mut remaining_patterns)
}

/// Represents a failed evaluation as a sum of zero with its `error`.
fn flatten_error(result: Result<Sum, EvaluationError>) -> Sum {
    result.unwrap_or_else(|error| Sum { error: Some(error), ..Sum::default() })
}

#[track_caller]
fn sum_cel(text: &str, object: &Value) -> Sum {
    let program = compile_cel(text, ResultType::Amount).unwrap();
    flatten_error(program.evaluate_sum(object, &mut CostLimit::new(MAX_STEPS)))
}

#[track_caller]
fn sum_path(text: &str, object: &Value) -> Sum {
    let path = JsonPath::parse(text).unwrap();
    flatten_error(path.evaluate_sum(object, &mut CostLimit::new(MAX_STEPS)))
}

/// Evaluates the boolean CEL expression `text` on [`build_pod`].
#[track_caller]
fn evaluate_predicate(text: &str) -> Result<bool, EvaluationError> {
    let program = compile_cel(text, ResultType::Bool).unwrap();
    program.evaluate_bool(&build_pod(), &mut CostLimit::new(MAX_STEPS))
}

/// Asserts that the CEL expression `text` adds nothing for [`build_pod`], and reports `expected`.
#[track_caller]
fn assert_cel_error(text: &str, expected: EvaluationError) {
    let sum = sum_cel(text, &build_pod());
    assert_eq!((sum.amount, sum.error), (Quantity::ZERO, Some(expected)), "{text}");
}

#[track_caller]
fn assert_parse_error<T: std::fmt::Debug>(result: ParseResult<T>, expected: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(expected), "{expected:?} is not in {message:?}");
}

fn read_env_number(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// A configuration for `case_count` cases, seeded by `PLIMSOLL_SEED`.
fn build_proptest_config(case_count: u32) -> Config {
    let seed = read_env_number("PLIMSOLL_SEED", 1);
    Config { rng_seed: RngSeed::Fixed(seed.into()), ..Config::with_cases(case_count) }
}
