mod specs;
mod statuses;
mod updates;

use plimsoll_api::GlobalCustomQuotaSpec;
use serde_json::{Value, json};

use super::{Evaluation, Quota};
use crate::testing::decode;

fn build_spec(limit: impl Into<Value>, sources: Value) -> GlobalCustomQuotaSpec {
    decode(&json!({"limit": limit.into(), "sources": sources}))
}

fn compile_valid(sources: Value) -> Quota {
    let (quota, errors) = Quota::compile("", "cap", &build_spec(10, sources));
    assert_eq!(errors, []);
    quota
}

/// The only error of a source on pods with the fields of `source`.
#[track_caller]
fn get_only_error(mut source: Value) -> String {
    source["kind"] = source.get("kind").cloned().unwrap_or("Pod".into());
    match &Quota::compile("", "cap", &build_spec(1, json!([source]))).1[..] {
        [only] => only.to_string(),
        errors => panic!("{source} has the errors {errors:?}"),
    }
}

fn build_pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "web",
            "labels": {"tier": "paid"},
        },
        "spec": {
            "replicas": 3,
            "containers": [{"cpu": "250m"}, {}, {"cpu": "1"}],
        },
    })
}

fn evaluate_source(mut source: Value) -> Evaluation {
    source["kind"] = "Pod".into();
    compile_valid(json!([source])).evaluate_object(&build_pod())
}
