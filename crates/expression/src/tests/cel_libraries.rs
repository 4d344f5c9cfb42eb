//! CEL's libraries. An end-to-end test compares them with the API server's.

use super::{assert_cel_error, assert_parse_error, compile_cel, evaluate_predicate};
use crate::EvaluationError;
use crate::cel::ResultType;

#[test]
fn the_core_language_and_the_libraries_evaluate() {
    for cel in [
        "object.metadata.labels.exists(k, v, k == 'tier' && v == 'paid')",
        "object.spec.containers.transformMap(i, c, i > 0, c.port) == {2: 8080, 1: 443}",
        "-9223372036854775808 < 0 && 18446744073709551615u > 9223372036854775807",
        r"'\f\101\X41' == '\u000cAA' && b'\303\xa9' == bytes('é') && size(br'\n') == 2",
        "1.0 / 0.0 == double('Infinity') && 0.0 / 0.0 != 0.0 / 0.0 && string(1e6) == '1e+06'",
        "type(1u) == uint && type(type) == type && type(duration('1s')) == google.protobuf.Duration",
        "timestamp('2024-03-01T00:00:00Z') - duration('24h') == timestamp('2024-02-29T01:00:00+01:00')",
        "timestamp('2024-07-01T00:00:00Z').getHours('Europe/Paris') == 2",
        "string(timestamp('9999-12-31T23:59:59.5Z')) == '9999-12-31T23:59:59.5Z'",
        "{'k': null}.?k.hasValue() && optional.of(0) != optional.none() && [null] != [0]",
        "optional.of(1).orValue(1 / 0) == 1 && [?object.?absent, 2] == [2]",
        "'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'aaa'.replace('a', 'b', 2) == 'bba'",
        "'é@x'.indexOf('@') == 1 && 'a1b22'.findAll('[0-9]+') == ['1', '22']",
        "'%s: %.1f %e'.format([['a'], 1234.56, 1500.0]) == '[\"a\"]: 1,234.6 1.500000e+03'",
        "[3, 1, 3].distinct().sort().reverse() == [3, 1] && lists.range(4).slice(1, 3) == [1, 2]",
        "object.spec.containers.sortBy(c, c.image)[2].name == 'log' && [[[1]]].flatten(2) == [1]",
        "sets.contains([1, 2], [2u]) && !sets.intersects(['a'], [])",
        "object.metadata.annotations.`example.com/weight` == '3'",
    ] {
        assert_eq!(evaluate_predicate(cel), Ok(true), "{cel}");
    }
}

#[test]
fn the_documented_differences_from_the_api_server_hold() {
    for cel in [
        "[1][5] == 0 && {'a': 1}['b'] == 0 && [].max() == 0 && !has(object.spec.nothing)",
        "timestamp(object.status.since) == timestamp(0) && duration(object.absent) < duration('1s')",
        "object.?spec.replicas + 1 == 4 && object.spec.replicas.orValue(9) == 3",
        "object.spec.containers.map(c, c.?cpu).sum() == quantity('1250m')",
        "2u - object.spec.replicas == -1 && 1 + 0.5 == 1.5",
        "quantity('1000m').isInteger() && ['2', '10'].max() == '10'",
        "!'é'.matches('^.$')",
    ] {
        assert_eq!(evaluate_predicate(cel), Ok(true), "{cel}");
    }
}

#[test]
fn an_invalid_operand_is_an_error() {
    for (cel, expected) in [
        ("1u - 2u == 0u", EvaluationError::Arithmetic),
        ("0.0 / 0.0 < 1.0", EvaluationError::Arithmetic),
        ("[1.0, 0.0 / 0.0].sort() == []", EvaluationError::Arithmetic),
        ("[1, 'a'].sort() == []", EvaluationError::WrongType),
        ("timestamp(253402300800) > timestamp(0)", EvaluationError::Arithmetic),
        ("timestamp('2024-01-01') > timestamp(0)", EvaluationError::InvalidArgument),
        ("timestamp(0).getHours('Mars/Olympus') == 0", EvaluationError::InvalidArgument),
        ("duration('1d') > duration('1s')", EvaluationError::InvalidArgument),
        ("'abc'.substring(2, 1) == ''", EvaluationError::InvalidArgument),
        ("'%.99999f'.format([1.0]) == ''", EvaluationError::InvalidArgument),
        ("[1, 2].transformMapEntry(i, v, {'k': v}) == {}", EvaluationError::InvalidArgument),
    ] {
        assert_eq!(evaluate_predicate(cel), Err(expected), "{cel}");
    }
    for cel in ["1.0 / 0.0", "double('NaN')", "dyn(duration('1s'))"] {
        assert_cel_error(cel, EvaluationError::NotAQuantity);
    }
}

#[test]
fn an_error_names_the_unsupported_feature() {
    for (cel, expected) in [
        ("url(object.a).getPort()", "unsupported function url"),
        ("object.a.fold(x, x + 1)", "unsupported function fold"),
        ("math.greatest(1, 2)", "unsupported function math.greatest"),
        ("cel.bind(x, 1, x)", "unsupported function cel.bind"),
        ("format.dns1123Label().validate('a')", "unsupported function format.dns1123Label"),
        ("google.protobuf.Int64Value{value: 1}", "unsupported message type google.protobuf."),
        ("object.a.transformList(x, x)", "transformList takes two variables"),
        ("object.a.all(x, x, true)", "have the same name"),
        ("9223372036854775808", "out of range"),
    ] {
        assert_parse_error(compile_cel(cel, ResultType::Amount), expected);
    }
}

#[test]
fn every_library_is_charged_to_the_step_limit() {
    let long_string = format!("['aaaaaaaaaa']{}[0]", ".map(x, x + x)".repeat(10));
    for cel in [
        "lists.range(9223372036854775807)".to_owned(),
        "lists.range(1000).distinct()".into(),
        "lists.range(60000).sort()".into(),
        "sets.equivalent(lists.range(1000), lists.range(1000)) ? 1 : 0".into(),
        "lists.range(1000).map(x, timestamp(x).getHours('Europe/Paris'))".into(),
        "lists.range(1000).map(x, size('%.100f'.format([1e308])))".into(),
        format!("lists.range(1000).map(x, '').join({long_string})"),
        format!("{long_string}.findAll('.*b|a')"),
        format!("[b'ab']{}", ".map(x, x + x)".repeat(60)),
        format!("['\"']{}", ".map(x, strings.quote(x))".repeat(60)),
        format!("['a']{}", ".map(x, '%x'.format([x]))".repeat(60)),
        format!("'%s'.format([[1]{}])", ".map(x, [x, x])".repeat(60)),
        format!("[1]{}.flatten(99)", ".map(x, [x, x])".repeat(60)),
        format!("[1]{}.map(x, x == x ? 1 : 0)", ".transformList(i, x, {1: x, 2: x})".repeat(60)),
    ] {
        assert_cel_error(&cel, EvaluationError::TooCostly);
    }
}
