//! Evaluates a request's objects for custom quotas.

use std::fmt::Display;
use std::time::Duration;

use plimsoll_ledger::{ObjectKey, Operation, Request, ResourceVersion};
use plimsoll_policy::quota::custom::{RequiredFields, set_replicas};
use plimsoll_runtime::client::{ResourceEndpoint, parse_resource_version};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::features::quota::cache::{CountedUsage, ResourceEvaluators};
use crate::features::quota::state::Quotas;

const EVALUATION_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
struct BorrowedReview<'a> {
    #[serde(borrow)]
    request: BorrowedRequest<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BorrowedRequest<'a> {
    sub_resource: Option<&'a str>,
    #[serde(borrow)]
    object: &'a RawValue,
    old_object: Option<&'a RawValue>,
}

/// Adds the evaluations to `request`. Returns None if it needs no charge, because it changes no
/// evaluated field or will fail with a conflict.
pub(super) async fn evaluate_request(
    quotas: &Quotas,
    body: &[u8],
    evaluators: &ResourceEvaluators,
    mut request: Request<CountedUsage>,
) -> Result<Option<Request<CountedUsage>>, String> {
    let BorrowedReview { request: raw } =
        serde_json::from_slice(body).map_err(|it| it.to_string())?;
    let (key, parent) = (&request.key, &mut None);
    let (old_json, new_json) = match (raw.sub_resource, &request.operation) {
        (Some("scale"), Operation::Update { base_version, .. }) => {
            *parent =
                fetch_scaled_parent(quotas, evaluators, key, *base_version, raw.object).await?;
            let Some(ScaledParent { old, new }) = parent else { return Ok(None) };
            (old.get(), new.as_str())
        }
        _ => (raw.old_object.map_or("{}", RawValue::get), raw.object.get()),
    };
    let evaluate = |json| quotas.evaluation.evaluate_all_quotas(evaluators, &key.namespace, json);
    let evaluation = async {
        request.object = request.object.with_evaluations(evaluate(new_json).await);
        if let Operation::Update { old_object, .. } = &mut request.operation {
            *old_object = old_object.with_evaluations(evaluate(old_json).await);
        }
    };
    timeout(EVALUATION_TIMEOUT, evaluation).await.map_err(|_| {
        let ObjectKey { group_resource, namespace, name } = key;
        format!(
            "evaluating the custom quotas of namespace {namespace:?} for {group_resource} {name:?} \
             exceeded the {EVALUATION_TIMEOUT:?} timeout"
        )
    })?;
    Ok(Some(request))
}

/// The JSON of an object before and after a write of its `scale` subresource.
struct ScaledParent {
    old: Box<RawValue>,
    new: String,
}

/// The review of a `scale` write contains only the Scale, so the object is read.
async fn fetch_scaled_parent(
    quotas: &Quotas,
    evaluators: &ResourceEvaluators,
    key: &ObjectKey,
    base_version: ResourceVersion,
    scale: &RawValue,
) -> Result<Option<ScaledParent>, String> {
    let spec_readers = evaluators.iter().filter(|it| it.required_fields == RequiredFields::Whole);
    let Some(target) = spec_readers.map(|it| &it.target).find(|it| !it.scale_path.is_empty())
    else {
        return Ok(None);
    };
    let describe_error = |error: &dyn Display| {
        format!("{} {} cannot be read: {error}", key.group_resource, key.name)
    };
    let parse_json = |json: &RawValue| {
        serde_json::from_str::<Value>(json.get()).map_err(|it| describe_error(&it))
    };
    let endpoint = quotas
        .read(|state| state.get_endpoint(&key.group_resource))
        .unwrap_or_else(|| ResourceEndpoint::new(&target.group, &target.version, &target.resource))
        .with_full_objects()
        .in_optional_namespace(&key.namespace);
    let context = &quotas.context;
    let stored =
        context.live_reads.run(context.client.get::<Box<RawValue>>(&endpoint, &key.name)).await;
    let Some(old) = stored.map_err(|error| describe_error(&error))? else { return Ok(None) };
    let object = parse_json(&old)?;
    // The API server will find that the object has changed, and send a new review.
    let version = object["metadata"]["resourceVersion"].as_str().and_then(parse_resource_version);
    if version > Some(base_version) {
        return Ok(None);
    }
    let replicas = parse_json(scale)?["spec"]["replicas"].as_i64().unwrap_or(0);
    let new = set_replicas(object, &target.scale_path, replicas).ok_or_else(|| {
        describe_error(&format_args!(
            "the scale path {} does not fit the object",
            target.scale_path
        ))
    })?;
    Ok(Some(ScaledParent { old, new: new.to_string() }))
}
