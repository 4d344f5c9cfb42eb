//! Fuzzes the parsers and evaluators with mutations of valid inputs.
//!
//! `PLIMSOLL_FUZZ_INPUTS` sets the number of inputs for each test, and `PLIMSOLL_SEED` the seed.

use std::cell::Cell;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::LazyLock;

use plimsoll_quantity::Quantity;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, TestRunner};
use serde_json::{Value, json};

use super::{build_pod, build_proptest_config, compile_cel, flatten_error, read_env_number};
use crate::cel::{Program, ResultType};
use crate::jsonpath::{FieldSelector, JsonPath};
use crate::{CostLimit, EvaluationError, MAX_STEPS, ParseResult, Sum};

/// Above the length of the longest expression that a quota accepts.
const MAX_INPUT_CHARS: usize = 5000;
/// Longer inputs are not mutated further, which keeps the run time flat.
const MAX_PARENT_BYTES: usize = 200;
const MAX_SPAN_CHARS: usize = 12;
/// A test case is a chain of inputs. Each is a mutation of the last valid one.
const MEAN_INPUTS_PER_CASE: u32 = 25;

const QUANTITY_TOKENS: &str =
    "0 1 9 . + - e E e-9 e21 e2147483648 n m k Ki Gi Ei B 9223372036854775807 é";
const PATH_TOKENS: &str = ". . .. .spec .containers .cpu [*] [ ] [?( @ @.port ) )] * , : - 0 1 \
    -9223372036854775808 9223372036854775807 == != = < ' \" \\ é 😀 { true [0] [1:] [::-1]";
const CEL_TOKENS: &str = "object object.spec .containers .replicas .? [? [ ] ( ) { } , : ? + - * / % \
    ! == < in && || 0 1 1.5 1e308 1e999 0x 9223372036854775807 'a' '1e30' ' \"\"\" r' \\ \\u12 é // \
    null true x .map(x,[x,x]) .map(x, .all(x, .sum() .min() .size() has( quantity( int( string( \
    .split('') .replace('',x) .matches('a') (?u) .flatten() .asInteger() .orValue( \
    u b' \\377 -9223372036854775808 0.0/0.0 type( uint( timestamp( duration( '1h' .getHours( .sort() \
    .substring(1, .charAt( .lastIndexOf('é', .findAll('') .format([ %.9f .slice(0, .optMap(x, .first() \
    .transformMap(k,x, lists.range( optional.of( .join( `";

static POD: LazyLock<Value> = LazyLock::new(build_pod);

type Evaluate<P, T> = fn(&P, &Value, &mut CostLimit) -> Result<T, EvaluationError>;

/// A range of characters that applies to a text of any length.
#[derive(Clone, Debug)]
struct Span {
    start: Index,
    max_length: usize,
}

#[derive(Clone, Debug)]
enum Edit {
    Insert(&'static str),
    Replace(&'static str),
    Delete,
    /// Replaces the span with a span of a seed.
    Splice(&'static str, Span),
    /// Produces long operator chains and deep nesting.
    Repeat(usize),
}

impl Span {
    fn to_range(&self, char_count: usize) -> Range<usize> {
        let start = self.start.index(char_count + 1);
        start..char_count.min(start + self.max_length)
    }
}

fn generate_span() -> impl Strategy<Value = Span> {
    (any::<Index>(), 0..=MAX_SPAN_CHARS).prop_map(|(start, max_length)| Span { start, max_length })
}

fn generate_edit(seeds: &[&'static str], tokens: &'static str) -> BoxedStrategy<Edit> {
    let token = select(Vec::from_iter(tokens.split_whitespace().chain([" ", "\n"])));
    let seed_span = (select(seeds.to_vec()), generate_span());
    prop_oneof![
        6 => token.clone().prop_map(Edit::Insert),
        3 => token.prop_map(Edit::Replace),
        3 => Just(Edit::Delete),
        3 => seed_span.prop_map(|(seed, span)| Edit::Splice(seed, span)),
        1 => (1..10_u8).prop_map(|exponent| Edit::Repeat(1 << exponent)),
    ]
    .boxed()
}

fn apply_edits(text: &str, edits: &[(Span, Edit)]) -> String {
    let mut characters = Vec::from_iter(text.chars());
    for (span, edit) in edits {
        let range = span.to_range(characters.len());
        let (range, replacement) = match edit {
            Edit::Insert(token) => (range.start..range.start, token.chars().collect()),
            Edit::Replace(token) => (range, token.chars().collect()),
            Edit::Delete => (range, Vec::new()),
            Edit::Splice(seed, seed_span) => {
                let seed = Vec::from_iter(seed.chars());
                (range, seed[seed_span.to_range(seed.len())].to_vec())
            }
            Edit::Repeat(count) => (range.clone(), characters[range].repeat(*count)),
        };
        characters.splice(range, replacement);
    }
    characters.into_iter().take(MAX_INPUT_CHARS).collect()
}

/// `check_input` returns whether an input is valid, and panics if it finds a defect.
fn fuzz_parser(seeds: &[&'static str], tokens: &'static str, check_input: fn(&str) -> bool) {
    assert!(seeds.iter().all(|seed| check_input(seed)), "a seed is invalid");
    let case_count = read_env_number("PLIMSOLL_FUZZ_INPUTS", 5000).div_ceil(MEAN_INPUTS_PER_CASE);
    let config = Config { source_file: Some(file!()), ..build_proptest_config(case_count) };
    let mutation = vec((generate_span(), generate_edit(seeds, tokens)), 1..=3);
    let cases = (select(seeds.to_vec()), vec(mutation, 1..2 * MEAN_INPUTS_PER_CASE as usize));
    let (input_count, valid_count) = (Cell::new(0_u64), Cell::new(0_u64));
    let result = TestRunner::new(config).run(&cases, |(seed, mutations)| {
        let mut parent = seed.to_owned();
        for edits in mutations {
            let input = apply_edits(&parent, &edits);
            let is_valid = catch_unwind(|| check_input(&input))
                .map_err(|_| TestCaseError::fail(format!("the input {input:?} caused a panic")))?;
            input_count.update(|count| count + 1);
            valid_count.update(|count| count + u64::from(is_valid));
            if is_valid && input.len() < MAX_PARENT_BYTES {
                parent = input;
            }
        }
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
    let (input_count, valid_count) = (input_count.get(), valid_count.get());
    assert!(
        (input_count / 100..input_count).contains(&valid_count),
        "{valid_count} of {input_count} inputs were valid"
    );
}

/// Asserts that a parse error is one short line.
fn check_parse_error<P>(parsed: ParseResult<P>) -> Option<P> {
    if let Err(message) = &parsed {
        assert!(message.chars().count() < 300 && !message.contains(char::is_control), "{message}");
    }
    parsed.ok()
}

/// Asserts that a valid input gives a non-negative amount that survives a round trip through JSON.
fn check_amount<P>(parsed: ParseResult<P>, evaluate: Evaluate<P, Sum>) -> bool {
    let Some(program) = check_parse_error(parsed) else { return false };
    let amount = flatten_error(evaluate(&program, &POD, &mut CostLimit::new(MAX_STEPS))).amount;
    assert!(!amount.is_negative());
    assert_eq!(serde_json::from_value::<Quantity>(json!(amount)).unwrap(), amount);
    true
}

/// Asserts that a valid input gives the same result twice, as it must on every replica.
fn check_predicate<P>(parsed: ParseResult<P>, evaluate: Evaluate<P, bool>) -> bool {
    let Some(program) = check_parse_error(parsed) else { return false };
    let [first, second] =
        [(); 2].map(|()| evaluate(&program, &POD, &mut CostLimit::new(MAX_STEPS)));
    assert_eq!(first, second);
    true
}

#[test]
fn mutated_quantities_round_trip_or_are_rejected() {
    fuzz_parser(&["1", "500m", "-1.5Gi", "12e-3", "1000E"], QUANTITY_TOKENS, |text| {
        let stored = serde_json::from_value::<Quantity>(text.into());
        let Ok(quantity) = text.parse::<Quantity>() else {
            assert!(!stored.is_ok_and(|it| it.max(-it) <= Quantity::MAX));
            return false;
        };
        assert_eq!((stored.ok(), quantity.to_string().parse()), (Some(quantity), Ok(quantity)));
        true
    });
}

#[test]
fn mutated_paths_evaluate_or_are_rejected() {
    let seeds = [
        ".spec.containers[?(@.port>=443)].cpu",
        ".spec['replicas','ratio']",
        "..[0,-1].*",
        ".spec.containers[1::2].port",
        r".metadata.annotations.example\.com/weight",
    ];
    fuzz_parser(&seeds, PATH_TOKENS, |text| {
        check_amount(JsonPath::parse(text), JsonPath::evaluate_sum)
    });
}

#[test]
fn mutated_field_selectors_evaluate_or_are_rejected() {
    let seeds = [".metadata.name == 'web'", ".spec.containers[?(@.name!='a=b')].port!=80", ".spec"];
    fuzz_parser(&seeds, PATH_TOKENS, |text| {
        check_predicate(FieldSelector::parse(text), FieldSelector::matches)
    });
}

#[test]
fn mutated_cel_amounts_evaluate_or_are_rejected() {
    let seeds = [
        "object.spec.containers.map(c, c.port < 500, quantity(c.?cpu.orValue('2'))).sum()",
        "{'paid': 0x4}[object.metadata.labels.tier] * -2.5e1 % 3",
        "has(object.spec.ratio) ? [[1], [2]].flatten().max() : int('a:1'.split(':')[1])",
        "(timestamp('2024-02-29T23:59:59.5+01:00') + duration('1h2.5m')).getDate('-02:30') + 1u",
        "'é,b'.split(',', 2).sortBy(x, x).transformList(i, x, x.indexOf('é', i) + 1)",
        "size('%s %.2f %x'.format([{1: [b'a']}, 1e3, 'é'.substring(0, 1)]).findAll('.', 9))",
        "quantity('512Mi') * object.spec.replicas / 2",
    ];
    fuzz_parser(&seeds, CEL_TOKENS, |text| {
        check_amount(compile_cel(text, ResultType::Amount), Program::evaluate_sum)
    });
}

#[test]
fn mutated_cel_predicates_evaluate_or_are_rejected() {
    let seeds = [
        r"object.spec.containers.all(x, x.image.matches(r'^r/\w+:\d$'))",
        "'tier' in object.metadata.labels && !([1, [2]] == [1, {}]) || object.a != null",
        r#"" \x41\u00e9".trim().replace('A', r'b') < string(1.5)"#,
    ];
    fuzz_parser(&seeds, CEL_TOKENS, |text| {
        check_predicate(compile_cel(text, ResultType::Bool), Program::evaluate_bool)
    });
}
