//! Paths and field selectors.

use serde_json::json;

use super::{assert_parse_error, build_pod, sum_path};
use crate::jsonpath::{FieldSelector, JsonPath};
use crate::{CostLimit, EvaluationError, MAX_STEPS};

#[test]
fn a_path_sums_all_matches() {
    for (path, expected) in [
        (".spec.replicas", "3"),
        (" .spec.ratio\n", "100m"),
        (".spec.containers[*].cpu", "1250m"),
        (".spec.containers.[*].cpu", "1250m"),
        (".spec.containers[0].cpu", "250m"),
        (".spec.containers[-1].cpu", "1"),
        (".spec.containers[0, 1].port", "523"),
        (".spec.containers[1:].port", "8523"),
        (".spec.containers[:-2].port", "80"),
        (".spec.containers[::2].port", "8160"),
        (".spec.containers[2:1].port", "0"),
        (".spec.containers[9].port", "0"),
        (".spec['replicas','ratio']", "3100m"),
        ("..cpu", "1250m"),
        (".spec..[0].port", "80"),
        (r".metadata.annotations.example\.com/weight", "3"),
        (".metadata.annotations['example.com/weight']", "3"),
        (r#".spec.containers[?(@.name=="log")].cpu"#, "1"),
        (".spec.containers[?( @.name != 'log' )].cpu", "250m"),
        (".spec.containers[?(@.port>=443)].port", "8523"),
        (".spec.containers[?(@.cpu)].port", "8160"),
        (".spec.absent[*].cpu", "0"),
        (".spec.nothing", "0"),
    ] {
        let sum = sum_path(path, &build_pod());
        assert_eq!((sum.amount.to_string().as_str(), sum.error), (expected, None), "{path}");
    }
}

#[test]
fn a_value_of_the_wrong_type_is_an_error() {
    for (path, amount, error) in [
        (".metadata.annotations.*", 3, EvaluationError::NotAQuantity),
        (".spec.hostNetwork", 0, EvaluationError::NotAQuantity),
        (".spec.replicas[?(@.a)]", 0, EvaluationError::NotAList),
    ] {
        let sum = sum_path(path, &build_pod());
        assert_eq!((sum.amount, sum.error), (amount.into(), Some(error)), "{path}");
    }
}

#[test]
fn a_missing_field_is_reported_even_if_other_items_have_it() {
    for (path, expected) in [
        (".spec.containers[*].cpu", true),
        (".spec.containers[?(@.name=='none')].cpu", true),
        (".spec.containers[?(@.cpu)].cpu", false),
        ("..cpu", false),
    ] {
        assert_eq!(sum_path(path, &build_pod()).has_missing_field, expected, "{path}");
    }
}

#[test]
fn a_field_selector_compares_trimmed_text() {
    for (selector, expected) in [
        (".metadata.name=web", true),
        (".metadata.name == 'web'", true),
        (r#".metadata.name!="web""#, false),
        (".metadata.annotations.note=a=b", true),
        (".status.phase!=Succeeded", true),
        (".status.phase=", true),
        (".spec.replicas=3", true),
        (".spec.containers[*].name=app bare log", true),
        (".spec.containers[?(@.name!='a=b')].port=80 443 8080", true),
        (".spec.replicas", true),
        (".spec.hostNetwork", false),
        (".spec.absent", false),
    ] {
        let parsed = FieldSelector::parse(selector).unwrap();
        let actual = parsed.matches(&build_pod(), &mut CostLimit::new(MAX_STEPS));
        assert_eq!(actual, Ok(expected), "{selector}");
    }
}

#[test]
fn an_invalid_path_has_an_error_with_its_position() {
    for (path, expected) in [
        ("{.spec.replicas}", "starts with a dot and has no braces"),
        (".spec.", "expected the name of a field, at the end"),
        (".spec replicas", "at character 6"),
        (".a[", "expected *, an index"),
        (".a['b]", "not closed"),
        (".a[1:2:0]", "a step above 0"),
        (".a[?(@.b=1)]", "compares with =="),
        (".a[?(@.b==c)]", "text in quotes"),
        (".a[?(@.b[?(@.c)])]", "expected *"),
    ] {
        assert_parse_error(JsonPath::parse(path), expected);
    }
    assert_parse_error(FieldSelector::parse(".a>1"), "expected =, == or !=");
}

#[test]
fn a_filter_compares_numbers_exactly() {
    let items = json!([{"id": 1_i64 << 53, "n": 1}, {"id": (1_i64 << 53) + 1, "n": 2}, {"id": -0.0, "n": 4}]);
    let object = json!({"items": items});
    for (comparison, expected) in [("==9007199254740993", 2), ("==0", 4), ("<0", 0)] {
        let sum = sum_path(&format!(".items[?(@.id{comparison})].n"), &object);
        assert_eq!(sum.amount, expected.into(), "{comparison}");
    }
}
