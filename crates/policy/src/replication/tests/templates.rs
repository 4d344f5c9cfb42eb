use super::*;
use crate::testing::assert_contains;

/// Renders a ConfigMap whose `data` is `data_template`, with the variable `v` set to `value`, and
/// returns that `data`.
fn render_data(data_template: &str, value: Value) -> Result<Value, String> {
    let template = format!(
        "{{% set v = c[0].v %}}apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: x}}\ndata:\n  {data_template}\n"
    );
    let context = json!({"resources": [{"index": "c", "kind": "Thing", "name": "c"}]});
    let group = json!({"context": context, "generators": [{"template": template}]});
    let mut objects = render_group(group, &[json!({"v": value})])?;
    assert_eq!(objects.len(), 1);
    Ok(objects[0].body["data"].take())
}

#[test]
fn a_printed_value_never_adds_yaml_structure() {
    let pieces = [
        "\n",
        "  ",
        "---",
        ": ",
        "\"",
        "'",
        "#",
        "- ",
        "{",
        "}",
        "[",
        ",",
        "&a ",
        "*a",
        "!!int ",
        "|",
        "\\",
        "\r",
        "{{ 1 }}",
        "true",
        "1",
        "kind",
        "\u{E000}0\u{E002}",
        "\u{2028}",
        "\0",
    ];
    let data_template = "plain: {{ v }}\n  double: \"{{ v }}\"\n  single: 'a{{ v }}' # {{ v }}\n  \
                flow: [{{ v }}, {k: {{ v }}}]\n  block: |\n    {{ v }}\n  key-{{ v }}: {{ v }}{{ v }}";
    let mut rng = fastrand::Rng::with_seed(8);
    for _ in 0..300 {
        let text: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let expected = json!({
            "plain": text, "double": text, "single": format!("a{text}"), "flow": [text, {"k": text}],
            "block": format!("{text}\n"), format!("key-{text}"): text.repeat(2),
        });
        assert_eq!(render_data(data_template, text.clone().into()), Ok(expected), "{text:?}");
    }
}

#[test]
fn a_value_keeps_its_type_unless_it_is_quoted() {
    let data_template =
        "a: {{ v.n }}\n  b: \"{{ v.n }}\"\n  c: {{ v }}\n  d: x{{ v.n }}{{ 'y' if false }}";
    assert_eq!(
        render_data(data_template, json!({"n": 3})),
        Ok(json!({"a": 3, "b": "3", "c": {"n": 3}, "d": "x3"}))
    );
    assert_contains(
        &render_data("a: 1\n  {{ v }}: 2", json!("a")).unwrap_err(),
        "repeats another key",
    );
}

#[test]
fn filters_work_on_the_real_values() {
    let data_template = "a: {{ (v ~ '@' ~ namespace) | b64encode }}\n  b: {{ {'k': [v]} | tojson }}\n  \
                c: {{ ('{\"k\": 1}' | fromjson).k }}\n  d: {{ (v | sha256)[:8] }}";
    let expected = json!({"a": "YWJjQGEtMA==", "b": "{\"k\":[\"abc\"]}", "c": 1, "d": "ba7816bf"});
    assert_eq!(render_data(data_template, json!("abc")), Ok(expected));
}

#[test]
fn an_undefined_value_is_an_error_at_any_depth() {
    for data_template in [
        "a: {{ v.typo }}",
        "a: {{ [v.typo] }}",
        "a: {{ {'k': typo} | tojson }}",
        "{% if typo %}{% endif %}",
    ] {
        assert_contains(
            &render_data(data_template, json!({})).unwrap_err(),
            "line 5: a value is undefined",
        );
    }
}

#[test]
fn steps_memory_and_depth_are_bounded() {
    let doubling = |step: &str| format!("{{% set a = 'xx' %}}{}", step.repeat(60));
    let nesting = format!("{{% set a = {}a{} %}}", "[".repeat(40), "]".repeat(40));
    let aliases = format!("a: &a {{{{ v * 100000 }}}}\n  b: [{}]", "*a, ".repeat(200));
    for (data_template, expected_message) in [
        (
            "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}".into(),
            "too many steps",
        ),
        ("a: {{ v * 90000000 }}".into(), "too much data"),
        (doubling("{% set a = a ~ a %}"), "too much data"),
        (doubling("{% set a = [a, a] %}") + "a: {{ a }}", "too much data"),
        (format!("{{% set a = 1 %}}{}a: {{{{ a }}}}", nesting.repeat(110)), "too much data"),
        (aliases, "more than 8 MiB"),
        ("{% for i in range(50000) %}# a comment\n{% endfor %}".into(), "more than 512 KiB"),
        (format!("a: {{{{ v{} }}}}", "~v".repeat(300)), "500 in one"),
        (format!("{{% if v %}}{}{{% endif %}}", "{% elif v %}".repeat(3000)), "at most 10000"),
    ] {
        assert_contains(&render_data(&data_template, json!("x")).unwrap_err(), expected_message);
    }
    // The deepest nesting that is allowed.
    let chain = format!(
        "a: {{% if not v %}}{}{{% else %}}ok{{% endif %}}",
        "{% elif not v %}".repeat(1900)
    );
    assert_eq!(render_data(&chain, json!("x")), Ok(json!({"a": "ok"})));
    let nested_lists =
        "{% set a = [] %}{% for i in range(1000) %}{% set a = [a] %}{% endfor %}a: {{ a }}";
    assert_eq!(render_data(nested_lists, json!("x")), Ok(json!({"a": []})));
}

#[test]
fn blocks_that_would_operate_on_markers_are_rejected() {
    for data_template in [
        "{% set a %}{{ v }}{% endset %}",
        "{% filter upper %}{{ v }}{% endfilter %}",
        "{% for a in v recursive %}{% endfor %}",
    ] {
        assert_contains(&render_data(data_template, json!([])).unwrap_err(), "not supported");
    }
}

#[test]
fn a_template_may_yield_any_number_of_documents() {
    let template = "{% for n in range(count) %}\n---\n{\"apiVersion\": \"v1\", \"kind\": \"A\", \"metadata\": {\"name\": \"n{{ n }}\"}}\n---\n{% endfor %}";
    let count = |count: &str| {
        render_group(json!({"generators": [{"template": template.replace("count", count)}]}), &[])
            .map(|it| it.len())
    };
    assert_eq!((count("0"), count("3")), (Ok(0), Ok(3)));
    assert_contains(&count("501").unwrap_err(), "at most 500 objects");
}

#[test]
fn a_read_counts_each_time_that_the_context_names_it() {
    let render_with_repeats = |repeat_count| {
        let context =
            json!({"resources": vec![json!({"kind": "Thing", "name": "c"}); repeat_count]});
        let group = json!({"context": context, "generators": [{"template": ""}]});
        render_group(group, &[json!({"v": "x".repeat(1 << 20)})]).map(|objects| objects.len())
    };
    assert_eq!(render_with_repeats(7), Ok(0));
    assert_contains(
        &render_with_repeats(199).unwrap_err(),
        "the template's context has more than 8 MiB",
    );
}
