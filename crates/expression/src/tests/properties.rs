//! Property tests that compare valid paths and expressions with reference implementations.

use plimsoll_quantity::Quantity;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::{build_pod, build_proptest_config, sum_cel, sum_path};
use crate::EvaluationError;

type CheckedOperation = fn(i64, i64) -> Option<i64>;

/// The symbol, precedence and reference implementation of each operator.
const OPERATORS: &[(char, u8, CheckedOperation)] = &[
    ('+', 1, i64::checked_add),
    ('-', 1, i64::checked_sub),
    ('*', 2, i64::checked_mul),
    ('/', 2, i64::checked_div),
    ('%', 2, i64::checked_rem),
];
const OPERAND_PRECEDENCE: u8 = 3;

/// An integer expression with only the parentheses that precedence requires.
#[derive(Clone, Debug)]
struct Arithmetic {
    text: String,
    precedence: u8,
    /// None after an overflow or a division by zero.
    value: Option<i64>,
}

impl Arithmetic {
    fn from_operand(text: impl Into<String>, value: i64) -> Self {
        Self { text: text.into(), precedence: OPERAND_PRECEDENCE, value: Some(value) }
    }

    fn format_operand(&self, min_precedence: u8) -> String {
        let Self { text, precedence, .. } = self;
        if *precedence < min_precedence { format!("({text})") } else { text.clone() }
    }
}

fn generate_arithmetic() -> impl Strategy<Value = Arithmetic> {
    let operand = prop_oneof![
        10 => (0..10_i64).prop_map(|number| Arithmetic::from_operand(number.to_string(), number)),
        1 => Just(Arithmetic::from_operand("object.spec.absent", 0)),
        1 => Just(Arithmetic::from_operand("-object.spec.replicas", -3)),
        1 => Just(Arithmetic::from_operand("2000000000000", 2_000_000_000_000)),
    ];
    operand.prop_recursive(4, 32, 2, |operand| {
        (operand.clone(), select(OPERATORS), operand).prop_map(|(left, operator, right)| {
            let (symbol, precedence, apply) = operator;
            let operands = [left.format_operand(precedence), right.format_operand(precedence + 1)];
            let value = left.value.zip(right.value).and_then(|(left, right)| apply(left, right));
            Arithmetic { text: operands.join(&format!(" {symbol} ")), precedence, value }
        })
    })
}

proptest! {
    #![proptest_config(build_proptest_config(3000))]

    #[test]
    fn integer_arithmetic_matches_checked_i64(expression in generate_arithmetic()) {
        let expected = match expression.value {
            None => (Quantity::ZERO, Some(EvaluationError::Arithmetic)),
            Some(..0) => (Quantity::ZERO, Some(EvaluationError::Negative)),
            Some(value) => (value.into(), None),
        };
        let sum = sum_cel(&expression.text, &build_pod());
        prop_assert_eq!((sum.amount, sum.error), expected);
    }

    #[test]
    fn a_filtered_sum_matches_a_loop_in_both_languages(
        items in prop::collection::vec((0..4_u8, prop::option::of(0..99_i64)), 0..6),
        min_rank in 0..4_u8,
        has_string_sizes: bool,
    ) {
        let selected = items.iter().filter(|(rank, _)| *rank >= min_rank);
        let expected: i64 = selected.filter_map(|(_, size)| *size).sum();
        let items = Value::from_iter(items.iter().map(|(rank, size)| match size {
            Some(size) if has_string_sizes => json!({"rank": rank, "size": format!("{size}000m")}),
            size => json!({"rank": rank, "size": size}),
        }));
        let object = json!({"spec": {"items": items}});
        for sum in [
            sum_path(&format!(".spec.items[?(@.rank>={min_rank})].size"), &object),
            sum_cel(&format!("object.spec.items.map(i, i.rank >= {min_rank}, i.size)"), &object),
        ] {
            prop_assert_eq!((sum.amount, sum.error), (expected.into(), None));
        }
    }
}
