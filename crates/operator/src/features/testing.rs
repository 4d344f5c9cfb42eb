//! Helpers for unit tests that drive a feature with no API server.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use plimsoll_runtime::controller::work_queue::WorkQueue;
use plimsoll_runtime::informer::store::Change;
use plimsoll_runtime::informer::{Item, Sink};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::quota::Quotas;
use crate::admission::{HttpError, Review};
use crate::cache::crds::CrdSink;
use crate::context::Context;

/// Decodes from text, since `RawValue` fields cannot be decoded from a [`Value`] by reference.
pub(crate) fn decode<T: DeserializeOwned>(object: &Value) -> T {
    serde_json::from_str(&object.to_string()).unwrap()
}

/// Delivers `objects` as a complete list at resourceVersion 1.
pub(crate) fn deliver_list<S: Sink>(sink: &S, objects: &[Value]) {
    let mut batch = S::Batch::default();
    objects.iter().for_each(|it| sink.on_list_item(&mut batch, Item::Decoded(decode(it))));
    sink.on_list_done(batch, 1, Instant::now());
}

/// The namespaces stay cached until the result is dropped.
pub(crate) fn cache_namespaces(context: &Context, namespaces: &[Value]) -> impl Sink + use<> {
    let sink = context.namespaces.build_sink();
    deliver_list(&sink, namespaces);
    sink
}

pub(crate) fn cache_crds(context: &Context, names: &[&str]) {
    let sink = CrdSink {
        cache: context.crds.clone(),
        informers: context.informers.clone(),
        policies_changed: context.policies_changed.clone(),
    };
    deliver_list(&sink, &Vec::from_iter(names.iter().map(|it| json!({"metadata": {"name": it}}))));
}

pub(crate) fn build_quotas(context: &Arc<Context>) -> Arc<Quotas> {
    Quotas::new(context.clone()).0
}

pub(crate) fn build_change<V>(name: &str, old: Option<V>, new: Option<V>) -> Change<V> {
    Change { key: ("".into(), name.into()), old: old.map(Into::into), new: new.map(Into::into) }
}

/// Empties `queue`, and returns the keys that were ready to run, sorted.
pub(crate) fn take_ready_keys(queue: &WorkQueue) -> Vec<String> {
    let items = Vec::from_iter(std::iter::from_fn(|| queue.next().now_or_never()));
    let mut keys = Vec::from_iter(items.iter().map(|item| item.key().to_string()));
    items.into_iter().for_each(|item| item.finish(true));
    queue.clear();
    keys.sort();
    keys
}

pub(crate) fn build_namespace(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": labels}})
}

/// An AdmissionReview by user `alice`. A null `old` makes it a create, and a null `new` a delete.
pub(crate) struct TestReview(Vec<u8>);

impl TestReview {
    pub(crate) fn new(group_resource: &str, old: Value, new: Value) -> Self {
        let (resource, group) = plimsoll_policy::split_group_resource(group_resource);
        let (operation, object) = match (&old, &new) {
            (Value::Null, _) => ("CREATE", &new),
            (_, Value::Null) => ("DELETE", &old),
            _ => ("UPDATE", &new),
        };
        let request = json!({
            "uid": "request",
            "resource": {"group": group, "version": "v1", "resource": resource},
            "namespace": object["metadata"]["namespace"].as_str().unwrap_or_default(),
            "operation": operation,
            "userInfo": {"username": "alice"},
            "oldObject": old,
            "object": new,
        });
        Self(json!({"request": request}).to_string().into())
    }

    pub(crate) fn at_path<'a>(&'a self, path: &'a str) -> Review<'a> {
        Review { body: &self.0, path, is_caller_verified: true }
    }
}

/// Returns the `response` of an encoded AdmissionReview, with its `patch` as JSON text.
#[track_caller]
pub(crate) fn decode_response(result: Result<Vec<u8>, HttpError>) -> Value {
    let body = result.unwrap_or_else(|error| panic!("the handler failed: {}", error.message));
    let mut response = serde_json::from_slice::<Value>(&body).unwrap()["response"].take();
    if !response["patch"].is_null() {
        let patch: k8s_openapi::ByteString = decode(&response["patch"]);
        response["patch"] = String::from_utf8(patch.0).unwrap().into();
    }
    response
}

#[track_caller]
pub(crate) fn assert_denied(response: &Value, expected_code: u16, expected_text: &str) {
    let message = response["status"]["message"].as_str().unwrap_or_default();
    assert_eq!(response["status"]["code"], expected_code, "{response}");
    assert!(message.contains(expected_text), "{message:?} lacks {expected_text:?}");
}
