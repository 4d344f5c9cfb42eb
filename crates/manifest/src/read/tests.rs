//! The expected values are those that kubectl 1.34 produces for the same text.

use std::fs;

use serde_json::{Value, json};

use crate::{parse, read};

const HEADER: &str = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\n";

fn parse_objects(text: impl AsRef<[u8]>) -> Vec<Value> {
    parse("f", text.as_ref()).unwrap().into_iter().map(|manifest| manifest.object.into()).collect()
}

fn parse_value(yaml: &str) -> Value {
    parse_objects(format!("{HEADER}{yaml}\n")).remove(0)["v"].take()
}

fn get_parse_error(text: &str) -> String {
    parse("f", text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn all_encodings_of_two_objects_parse_equally() {
    let pod = |name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
    let (a, b) = (pod("a"), pod("b"));
    let yaml = |name| format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\n");
    let clean = format!("{}---\n{}", yaml("a"), yaml("b"));
    let texts = [
        clean.clone(),
        clean.trim_end().into(),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{}---\n\u{feff}{}", yaml("a"), yaml("b")),
        format!("# top\n---\n---\n{}...\n--- # next\n\n{}---\nnull\n---", yaml("a"), yaml("b")),
        format!("{a}{b}"),
        format!("\u{feff}\n{a:#}\n{b:#}\n").replace("  ", "\t").replace('\n', "\r\n"),
        format!("{a:#}\n---\n{}", yaml("b")),
        json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).to_string(),
        "{apiVersion: v1, kind: PodList, items: [metadata: {name: a}, metadata: {name: b},]}"
            .into(),
        format!("kind: List\nitems:\n- &pod {a}\n- <<: *pod\n  metadata: {{name: b}}\n"),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(
            parse_objects(&bytes),
            [a.clone(), b.clone()],
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn scalars_resolve_as_in_kubectl() {
    assert_eq!(
        parse_value("v: [1.0, 1e3, 0644, 08, 0o17, 0x1F, -0b11, 1_000, +5, .5, 5., -0.0, 0.1]"),
        json!([1, 1000, 420, 8, 15, 31, -3, 1000, 5, 0.5, 5, 0, 0.1])
    );
    assert_eq!(parse_value("v: [y, No, ON, ~, Null]"), json!([true, false, true, null, null]));
    for text in ["1:30", "2001-01-01", "oFF", "1e", "0x", "_1", "1e999", "+inf", "500m", "<<"] {
        assert_eq!(parse_value(&format!("v: {text}")), text);
    }
    assert_eq!(
        parse_value("v: [!!str 5, !!int '5', !other 5, !!binary aGk=, '5']"),
        json!(["5", 5, "5", "hi", "5"])
    );
    assert_eq!(parse_value("v: {on: 1, 010: 2, 1.50: 3}"), json!({"true": 1, "8": 2, "1.5": 3}));
    let json = r#"{"apiVersion": "v1", "kind": "Thing", "v": [3.0, "\ud83d\ude00\/\"", null]}"#;
    assert_eq!(parse_objects(json)[0]["v"], json!([3, "😀/\"", null]));
}

#[test]
fn yaml_is_parsed_in_the_dialect_of_kubectl() {
    for (yaml, expected) in [
        (r#"v: "it\'s \e\_\x41""#, json!("it's \u{1b}\u{a0}A")),
        ("v: 'a\nb\n\nc'", json!("a b\nc")),
        ("v:\n  w: [a,\nb\n]", json!({"w": ["a", "b"]})),
        ("v: 'a'#comment", json!("a")),
        ("v: {a:, b:c, 'd':e}", json!({"a:": null, "b:c": null, "d": "e"})),
        ("v: [-, a: b]", json!(["-", {"a": "b"}])),
        ("a: &k b\nv: {*k: 1}", json!({"b": 1})),
        ("v: a\u{85} b", json!("a b")),
        ("v:\n|\n a", json!("a\n")),
        ("v: {1e6: a, .inf: b}", json!({"1e+06": "a", ".inf": "b"})),
    ] {
        assert_eq!(parse_value(yaml), expected, "{yaml}");
    }
    assert_eq!(
        parse_objects(format!("{HEADER}v: |\n  no final newline"))[0]["v"],
        "no final newline\n"
    );
}

#[test]
fn deferred_edits_equal_edits_of_the_decoded_object() {
    let text = "apiVersion: v1\nkind: Pod\nmetadata: &m {name: a, uid: b}\nspec: *m\nstatus: {}";
    let expected = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "a", "namespace": "shop"},
        "spec": {"name": "a", "uid": "b"},
    });
    for is_cached in [false, true] {
        let mut manifest = parse("f", text.as_bytes()).unwrap().remove(0);
        assert!(!is_cached || manifest.object.is_object());
        manifest.object.remove_fields(&[&["status"], &["metadata", "uid"]]);
        manifest.object.set_namespace("shop");
        assert_eq!(manifest.namespace(), Some("shop"));
        assert_eq!(*manifest.object.decode(&["metadata"]), expected["metadata"]);
        assert_eq!(*manifest.object.decode(&["status"]), Value::Null);
        assert_eq!(*manifest.object, expected);
    }
}

#[test]
fn the_value_limit_applies_to_each_item_of_a_list() {
    let create_item = |count| json!({"apiVersion": "v1", "kind": "Thing", "v": vec![0; count]});
    let create_list =
        |count| json!({"kind": "List", "items": [create_item(count), create_item(count)]});
    assert_eq!(parse("f", create_list(160_000).to_string().as_bytes()).unwrap().len(), 2);
    let as_yaml = format!("{HEADER}v: [{}]", "0,".repeat(300_000));
    for text in [create_item(300_000).to_string(), create_list(300_000).to_string(), as_yaml] {
        assert!(get_parse_error(&text).ends_with("exceeds the limit of 300000 keys and values"));
    }
    let message = get_parse_error(&format!(
        "{{\"kind\": \"PodList\", \"items\": [{}{{}}]}}",
        "{},".repeat(500_000)
    ));
    assert!(message.contains("the limit of 500000 objects"), "{message}");
}

#[test]
fn later_keys_win_and_so_do_later_merges() {
    let anchors = "b: &b {p: 1, q: 1}\nc: &c {p: 5, r: 1}\n";
    assert_eq!(parse_value("v: 1\nv: 2"), 2);
    assert_eq!(
        parse_value(&format!("{anchors}v: {{p: 2, <<: *b, q: 3}}")),
        json!({"p": 1, "q": 3})
    );
    assert_eq!(
        parse_value(&format!("{anchors}v: {{<<: [*b, *c]}}")),
        json!({"p": 1, "q": 1, "r": 1})
    );
    assert_eq!(parse_value("v: {'<<': 1}"), json!({"<<": 1}));
}

#[test]
fn every_field_has_its_line() {
    let yaml = "# one\n---\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  base: &base\n    \
                a.io/b: 1\n  spec:\n    list:\n    - first\n    - twice: 1\n      twice: 2\n      <<: *base\n";
    let pod = parse("f", yaml.as_bytes()).unwrap().remove(0);
    assert_eq!(pod.location().to_string(), "f:5");
    let expected = [
        ("spec", 9),
        ("spec.list[0]", 11),
        ("spec.list[1].twice", 13),
        ("spec.list[1][a.io/b]", 8),
        ("spec.list[7].absent", 10),
    ];
    for (path, line) in expected {
        assert_eq!(pod.locate_field(path).line, Some(line), "{path}");
    }
    let object = json!({"apiVersion": "v1", "kind": "Pod", "v": ["\n", {"w": 1}]});
    let second = parse("f", format!("{object}\n{object:#}").as_bytes()).unwrap().remove(1);
    assert_eq!((second.location().line, second.locate_field("v[1].w").line), (Some(2), Some(8)));
}

#[test]
fn parse_error_has_file_line_and_cause() {
    let cases = [
        ("v:\n\ta: 1", "f:5: invalid YAML: tab"),
        ("```", "f:4: \"```\" is a Markdown code fence"),
        ("---\n```yaml\nkind: Pod", "f:5: \"```\" is a Markdown code fence"),
        (r#"v: "a\/b""#, r"f:4: invalid YAML: unknown escape \/"),
        ("v: 'a\nw: b", "f:4: invalid YAML: the quote is not closed"),
        ("v: a: b", "f:4: invalid YAML: unexpected \":\""),
        ("v: \u{7}", "f:4: invalid YAML: the character U+0007 is not printable"),
        ("v: *nowhere", "f:4: invalid YAML"),
        ("v: &a [*a]", "f:4: an alias is inside its own anchor"),
        ("v: {{ .Values.v }}", "f:4: a key is a map or a list. If \"{{\" starts a template"),
        ("v: .inf", "f:4: .inf is not a number"),
        ("v: !!int x", "f:4: the value is not valid for its tag !!int"),
        ("v: {<<: 1}", "f:4: \"<<\" takes a map"),
        ("--- v", "f:4: only a comment may follow"),
        ("...\nkind: Other", "f:5: kubectl would ignore this document"),
        ("---\n- 1", "f:5: expected an object with apiVersion and kind, found a list"),
        ("---\nreplicas: 1", "f:5: the object has no kind"),
        ("---\nkind: Pod", "f:5: the object has no apiVersion"),
        ("items: 1", "f:4: items is a number, not a list"),
        ("metadata:\n  labels:\n    a: no", "f:6: metadata.labels[a] is a boolean, not a string"),
        ("metadata:\n  namespace: 7", "f:5: metadata.namespace is a number, not a string"),
        ("---\n{\n\"a\": 1\n\"b\": 2}", "f:7: invalid JSON: expected `,` or `}`"),
    ];
    for (tail, expected) in cases {
        let message = get_parse_error(&format!("{HEADER}{tail}\n"));
        assert!(message.starts_with(expected), "{tail}: {message}");
    }
    for text in [format!("{HEADER}---\n{HEADER}"), format!("--- # c\n{HEADER}")] {
        assert!(get_parse_error(&text.replace('\n', "\r")).contains("bare carriage return"));
    }
    assert!(get_parse_error(&HEADER.replacen(' ', "\u{a0}", 1)).ends_with("has no-break spaces"));
    let many = get_parse_error(&"a: 1\n---\n".repeat(50));
    assert!(many.ends_with("f:39: the object has no kind\nstopped after 20 errors"), "{many}");
}

#[test]
fn input_past_a_limit_is_rejected() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(parse_value(&format!("v: {}", nested(127))).is_array());
    let through_alias = format!("a: &a {}\nv: [[*a]]", nested(126));
    for deep in [format!("v: {}", nested(128)), format!("v: {}", nested(100_000)), through_alias] {
        let message = get_parse_error(&format!("{HEADER}{deep}"));
        assert!(message.contains("limit of 128 levels"), "{message}");
    }
    assert!(
        get_parse_error(&format!("{{\"v\": {}}}", nested(100_000))).contains("limit of 128 levels")
    );

    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let exponential_aliases = format!("a0: &a0 lol\n{}", (1..12).map(level).collect::<String>());
    let long = format!("a: &a {}\nv: [{}]", "x".repeat(64_000), "*a,".repeat(1000));
    for bomb in [exponential_aliases, long] {
        assert!(
            get_parse_error(&format!("{HEADER}{bomb}")).contains("aliases expand past the limit")
        );
    }

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((128 << 20) + 1).unwrap();
    assert!(read(&[huge.path()], false).unwrap_err().to_string().contains("limit of 128 MiB"));
}

#[test]
fn directories_are_read_in_name_order() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    fs::create_dir_all(path("b/empty")).unwrap();
    std::os::unix::fs::symlink(root.path(), path("b/loop")).unwrap();
    for name in ["c.yml", "a.json", "b/d.yaml", "notes.txt"] {
        fs::write(path(name), HEADER.replace("name: a", &format!("name: {name}"))).unwrap();
    }
    fs::write(path("blank.yaml"), "# nothing\n").unwrap();
    let names = |name, recursive| {
        let manifests = read(&[path(name)], recursive).map_err(|error| error.0[0].cause.clone())?;
        Ok::<_, String>(
            manifests.iter().map(|manifest| manifest.name()).collect::<Vec<_>>().join(" "),
        )
    };
    assert_eq!(names("", false).unwrap(), "a.json c.yml");
    assert_eq!(names("", true).unwrap(), "a.json b/d.yaml c.yml");
    assert_eq!(names("notes.txt", false).unwrap(), "notes.txt");
    assert_eq!(names("blank.yaml", false).unwrap_err(), "holds no objects");
    assert_eq!(read(&[path("c.yml"), path("blank.yaml")], false).unwrap().len(), 1);
    let empty_pipe = read(&[path("c.yml"), "/dev/null".into()], false).unwrap_err();
    assert_eq!(empty_pipe.to_string(), "/dev/null: holds no objects");
    assert!(names("b/empty", false).unwrap_err().contains("no .yaml, .yml or .json file"));
    assert!(names("absent", false).unwrap_err().contains("No such file"));
}

#[test]
fn small_and_large_documents_keep_their_order_content_and_lines() {
    let create_object = |index: usize| {
        let length = if index % 300 == 7 { 100 } else { index % 3 };
        json!({"apiVersion": "v1", "kind": "Thing", "v": vec![index.to_string(); length]})
    };
    let text: String = (0..1000).map(|index| format!("{}\n---\n", create_object(index))).collect();
    let manifests = parse("f", text.as_bytes()).unwrap();
    assert_eq!(manifests.len(), 1000);
    for (index, manifest) in manifests.iter().enumerate() {
        assert_eq!(*manifest.object, create_object(index));
        assert_eq!(manifest.locate_field("v").line, Some(2 * index as u32 + 1));
    }
}
