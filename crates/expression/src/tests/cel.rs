//! The core of CEL: amounts, missing fields, predicates, parse errors and the cost limit.

use super::{
    assert_cel_error, assert_parse_error, build_pod, compile_cel, evaluate_predicate, sum_cel,
};
use crate::EvaluationError;
use crate::cel::ResultType;

#[track_caller]
fn assert_amount(cel: &str, expected: &str) {
    let sum = sum_cel(cel, &build_pod());
    assert_eq!((sum.amount.to_string().as_str(), sum.error), (expected, None), "{cel}");
}

#[test]
fn an_expression_evaluates_to_an_amount() {
    for (cel, expected) in [
        ("1 + 2 * 3 - 8 / 3 % 2", "7"),
        ("0x10 + 2u + .5 + 1e1 // a comment", "28500m"),
        ("object.spec.ratio", "100m"),
        ("object.spec.ratio * 3", "300m"),
        ("1125899906842624.0", "1125899906842624"),
        ("object.spec.containers.map(c, c.cpu).max()", "1"),
        ("['2', '500m', '10'].min()", "500m"),
        ("'1Gi'", "1Gi"),
        ("quantity('512Mi') * object.spec.replicas", "1536Mi"),
        ("quantity('1').add(quantity('500m')).sub(1)", "500m"),
        ("quantity('3k').asInteger() / 1000", "3"),
        ("object.spec.containers.map(c, c.port).max()", "8080"),
        ("object.spec.containers.map(c, c.port < 500, c.port).sum()", "523"),
        ("size(object.spec.containers.filter(c, c.image.endsWith(':1')))", "2"),
        ("object.spec.containers.map(c, [[1], [2]].flatten())", "9"),
        ("{'free': 1, 'paid': 4}[object.metadata.labels.tier]", "4"),
        ("int(object.metadata.annotations['example.com/weight']) + int(2.9)", "5"),
        ("int(object.spec.containers[1].image.split(':')[1])", "2"),
        ("'2x'.replace('x', 'Ki')", "2Ki"),
        ("object.spec.hostNetwork ? 1 : object.spec.replicas > 2 ? 2 : 3", "2"),
    ] {
        assert_amount(cel, expected);
    }
}

#[test]
fn an_invalid_amount_is_an_error() {
    for (cel, expected) in [
        ("-object.spec.replicas", EvaluationError::Negative),
        ("object.metadata.name", EvaluationError::NotAQuantity),
        ("object.metadata.name * 2", EvaluationError::WrongType),
        ("1 / (object.spec.replicas - 3)", EvaluationError::Arithmetic),
        ("9223372036854775807 + object.spec.replicas", EvaluationError::Arithmetic),
    ] {
        assert_cel_error(cel, expected);
    }
}

#[test]
fn a_missing_field_is_zero_and_other_terms_still_count() {
    for (cel, amount, is_optional) in [
        ("object.spec.containers.map(c, quantity(c.cpu))", "1250m", false),
        ("object.spec.containers.map(c, c.cpu).sum()", "1250m", false),
        ("object.spec.replicas + object.spec.more.replicas", "3", false),
        ("object.spec.absent.map(c, 1) + [2]", "2", false),
        ("object.spec.containers.map(c, c.?cpu.orValue('2'))", "3250m", true),
        ("object.?status.deep.er.orValue(4)", "4", true),
        ("has(object.status.size) ? object.status.size : 5", "5", true),
    ] {
        assert_amount(cel, amount);
        assert_eq!(sum_cel(cel, &build_pod()).has_missing_field, !is_optional, "{cel}");
    }
}

#[test]
fn a_predicate_is_true_or_false() {
    for (cel, expected) in [
        (r"object.spec.containers.all(c, c.image.matches(r'^r/\w+:\d$'))", true),
        ("object.spec.containers.exists_one(c, c.port == 80.0)", true),
        ("object.spec.containers.exists(a, object.spec.containers.all(b, a.port > b.port))", false),
        ("'tier' in object.metadata.labels && !(3 in [1, 2])", true),
        ("object.metadata.labels == {'tier': 'paid'} && [1, [2]] != [1, [3]]", true),
        ("object.status.phase != 'Failed' && object.status.phase == null", true),
        ("object.spec.hostNetwork != null && null == object.spec.nothing", true),
        ("[{'emptyDir': {}}, {}].filter(v, v.emptyDir != null).size() == 1", true),
        ("[0, '', [], false].exists(it, it == null)", false),
        ("['b', 'a'].min() == 'a'", true),
        ("object.spec.paused", false),
        ("quantity('1Gi').isGreaterThan(quantity('1G')) && isQuantity('1m')", true),
        (r#"" \x41\u00e9\n".trim().lowerAscii() == '''aé'''"#, true),
        ("1 / 0 == 1 || true", true),
        ("1 / 0 == 1 && false", false),
    ] {
        assert_eq!(evaluate_predicate(cel), Ok(expected), "{cel}");
    }
}

#[test]
fn an_invalid_expression_has_a_specific_error() {
    for (cel, expected) in [
        ("self.spec.replicas", "unknown name self"),
        ("object.a.map(x, x) + x", "unknown name x"),
        ("object.a.shuffle()", "unsupported function shuffle"),
        ("size(1, 2)", "wrong number of arguments"),
        ("object.a +", "at the end"),
        ("500m", "quantity('500m')"),
        ("object.a == 1", "must give a number"),
        ("object.a.map(x, x > 1)", "must give a number"),
        ("'lots'", "must give a number"),
        ("has(1) ? 1 : 0", "has takes a field"),
        ("object.a.matches('(') ? 1 : 0", "the pattern is not valid"),
        ("object.a.matches('(a{99}){99}') ? 1 : 0", "the pattern is not valid"),
        (r"object.a.matches(r'(?iu)\p{Any}') ? 1 : 0", "there is no flag u"),
        (r"'\x+1'.size()", "unknown escape"),
        (&"n".repeat(4000), "nnn...; start from object"),
        (&format!("{}(1)", "f".repeat(4000)), "fff..., at character"),
        ("object.a.matches(object.b) ? 1 : 0", "written in quotes"),
        (&"(".repeat(4000), "nested more than 40 deep"),
        (&format!("{}1", "1+".repeat(2000)), "operations in a chain"),
        (&format!("{}1", "-".repeat(4000)), "operations in a chain"),
        (&format!("[{}]", "[],".repeat(200)), "lists and loops"),
        (&format!("[{}]", "'a'.matches('a') ? 1 : 0,".repeat(17)), "at most 16 times"),
    ] {
        assert_parse_error(compile_cel(cel, ResultType::Amount), expected);
    }
    assert_parse_error(compile_cel("size(object.a)", ResultType::Bool), "must give true or false");
}

#[test]
fn exponential_growth_exceeds_the_cost_limit() {
    let digits = "[1,2,3,4,5,6,7,8,9,0]";
    for cel in [
        format!("['ab']{}", ".map(x, x + x)".repeat(60)),
        format!("[[1]]{}", ".map(x, x + x)".repeat(60)),
        format!("[1]{}", ".map(x, [x, x])".repeat(60)),
        format!("[1]{}.map(x, x == x ? 1 : 0)", ".map(x, [x, x])".repeat(60)),
        format!("['aa']{}", ".map(x, x.replace('a', x))".repeat(20)),
        format!("{}1{}", format!("{digits}.map(x, ").repeat(9), ")".repeat(9)),
        format!(
            "{}false{} || true ? 1 : 0",
            format!("{digits}.exists(x, ").repeat(9),
            ")".repeat(9)
        ),
    ] {
        assert_cel_error(&cel, EvaluationError::TooCostly);
    }
}

#[test]
fn the_deepest_expressions_fit_the_stack() {
    assert_amount(&format!("{}1", "1+".repeat(98)), "99");
    assert_amount(&format!("{}1{}", "[".repeat(39), "]".repeat(39)), "1");
    assert_amount(&format!("[1]{}", ".map(x, [[x]])".repeat(60)), "1");
}
