mod capsule;
mod native_quotas;

use plimsoll_api::Mode;
use serde_json::{Value, json};

use super::{Conversion, convert};
use crate::{Manifest, parse};

const SOURCES: &str = include_str!("sources.yaml");

fn parse_manifests(text: &str) -> Vec<Manifest> {
    parse("f", text.as_bytes()).unwrap()
}

fn list_objects(manifests: &[Manifest]) -> Vec<&Value> {
    manifests.iter().map(|manifest| &*manifest.object).collect()
}

#[test]
fn behavior_is_preserved_where_defaults_and_forms_differ() {
    let conversion = convert(&parse_manifests(SOURCES), Mode::Enforce);
    assert_eq!(conversion.losses, []);
    let expected = parse_manifests(include_str!("expected.yaml"));
    for (actual, expected) in conversion.objects.iter().zip(&expected) {
        assert_eq!(actual.object.to_string(), expected.object.to_string());
    }
    assert_eq!(conversion.objects.len(), expected.len());
    let quota = conversion.objects.iter().find(|it| it.name() == "teams").unwrap();
    let line = quota.locate_field("spec.quota.hard[requests.cpu]").line.unwrap();
    assert!(SOURCES.lines().nth(line as usize - 1).unwrap().contains("requests.cpu: 8"));
}

#[test]
fn every_loss_is_reported_with_its_line() {
    let text = include_str!("lossy.yaml");
    let marked = text.lines().zip(1..).skip(1);
    let expected =
        marked.filter_map(|(text, line)| Some((Some(line), text.split_once(" #")?.1.trim())));
    let Conversion { objects, losses, .. } = convert(&parse_manifests(text), Mode::Enforce);
    let actual: Vec<_> =
        losses.iter().map(|loss| (loss.location.line, loss.path.as_str())).collect();
    assert_eq!(actual, expected.collect::<Vec<_>>());
    assert_eq!(
        losses[2].to_string(),
        "f:13: Tenant shop: spec.containerRegistries: Plimsoll has no such field"
    );
    let names: Vec<_> = objects.iter().map(Manifest::name).collect();
    assert_eq!(names, ["shop", "scratch", "basics"]);
}

#[test]
fn audit_output_neither_denies_nor_writes() {
    let Conversion { objects, losses, .. } = convert(&parse_manifests(SOURCES), Mode::Audit);
    assert_eq!(losses, []);
    for manifest in &objects {
        let spec = &manifest.object["spec"];
        match manifest.kind() {
            "PlimsollConfiguration" => {
                assert_eq!(spec["overcommit"], json!({"classLabel": "example.com/class"}));
                assert!(spec["users"].is_null() && spec["mode"].is_null());
            }
            "Tenant" => assert_eq!(*spec, json!({"mode": "Audit"})),
            "ResourcePoolClaim" => {}
            kind => assert_eq!(spec["mode"], "Audit", "{kind}"),
        }
        assert_ne!(spec["pruningOnDelete"], true);
    }
    let spec = |name| &objects.iter().find(|it| it.name() == name).unwrap().object["spec"];
    let old_label = "capsule.clastix.io/tenant";
    assert_eq!(spec("teams")["namespaceSelectors"][0]["matchExpressions"][0]["key"], old_label);
    let member = json!({"key": old_label, "operator": "In", "values": ["shop"]});
    let selector = json!({"matchLabels": {"env": "test"}, "matchExpressions": [member]});
    assert_eq!(spec("shop.quota-0")["namespaceSelectors"], json!([selector]));
    assert_eq!(spec("shop.quota-0-2")["quota"], json!({"hard": {"pods": 10}}));
}

#[test]
fn queued_claim_is_converted_after_granted_claims() {
    let create_claim = |api_version: &str, name: &str, exhausted: &str| {
        let conditions = json!([{"type": "Exhausted", "status": exhausted}]);
        let object = json!({
            "apiVersion": api_version, "kind": "ResourcePoolClaim",
            "metadata": {"name": name, "namespace": "team"},
            "spec": {"pool": "common", "claim": {"pods": 5}},
            "status": {"pool": {"name": "common"}, "conditions": conditions},
        });
        Manifest::without_lines(object, "cluster")
    };
    let capsule_api_version = "capsule.clastix.io/v1beta2";
    let mut claims = vec![
        create_claim(capsule_api_version, "a-waits", "True"),
        create_claim(capsule_api_version, "holds", "False"),
    ];
    let first = convert(&claims, Mode::Enforce);
    assert_eq!(first.objects.iter().map(Manifest::name).collect::<Vec<_>>(), ["holds"]);
    assert!(
        first.losses[0]
            .to_string()
            .starts_with("cluster: ResourcePoolClaim team/a-waits: left out for now")
    );
    claims.push(create_claim("plimsoll.dev/v1alpha1", "holds", "False"));
    let second = convert(&claims, Mode::Enforce);
    assert_eq!((second.objects.len(), second.losses), (2, vec![]));
}

fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            collect_pointers(field, format!("{pointer}/{}", key.replace('/', "~1")), pointers);
        }),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| {
            collect_pointers(item, format!("{pointer}/{index}"), pointers);
        }),
        _ => {}
    }
    pointers.push(pointer);
}

/// Converts each source once for each value in it, with that value edited.
fn with_each_value_edited(
    edit: impl Fn(&mut Value) -> bool,
    check: impl Fn(&str, &Conversion, &Conversion),
) {
    for source in parse_manifests(SOURCES) {
        let before = convert(std::slice::from_ref(&source), Mode::Enforce);
        let mut pointers = Vec::new();
        collect_pointers(&source.object["spec"], "/spec".into(), &mut pointers);
        for pointer in pointers {
            let mut edited = source.clone();
            if edited.object.pointer_mut(&pointer).is_some_and(&edit) && !before.objects.is_empty()
            {
                let label = format!("{} {pointer}", source.name());
                check(&label, &before, &convert(&[edited], Mode::Enforce));
            }
        }
    }
}

#[test]
fn unknown_field_at_any_depth_is_kept_or_reported() {
    let add = |value: &mut Value| {
        value.as_object_mut().map(|fields| fields.insert("novel".into(), "x".into())).is_some()
    };
    with_each_value_edited(add, |label, before, after| {
        let is_kept = json!(list_objects(&after.objects)).to_string().contains("novel");
        let is_lost = after.losses != before.losses;
        // The old operator's own settings are dropped as a whole, with a note.
        let has_note = label.ends_with("cluster /spec/nodeSelector");
        assert!(is_kept || is_lost || has_note, "{label}");
    });
}

#[test]
fn a_value_of_any_type_anywhere_gives_no_panic_and_no_invalid_object() {
    for replacement in [json!(null), json!(7), json!("x"), json!(true), json!([7]), json!({"x": 7})]
    {
        let replace =
            |value: &mut Value| std::mem::replace(value, replacement.clone()) != replacement;
        with_each_value_edited(replace, |label, _, after| {
            for tenant in after.objects.iter().filter(|it| it.kind() == "Tenant") {
                let typed =
                    serde_json::from_value::<plimsoll_api::Tenant>(tenant.object.clone().into());
                assert!(typed.is_ok(), "{label} as {replacement}: {typed:?}");
            }
        });
    }
}
