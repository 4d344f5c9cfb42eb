//! Validates a vertical or horizontal autoscaler before it is stored.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_policy::Labels;
use plimsoll_policy::autoscaler::{
    Autoscaler, AutoscalerContext, AutoscalerSpec, HorizontalAutoscaler, HorizontalAutoscalerSpec,
    Kind, Rule, ValidationResult,
};
use plimsoll_policy::cluster_view::{AutoscalerUpdate, validate_horizontal_autoscaler};
use plimsoll_policy::objects::PartialObject;
use plimsoll_runtime::Name;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::throttled_log::log_object_failure;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::timeout;

use super::cache::state::Autoscalers;
use super::cache::view::CacheView;
use super::metrics::HORIZONTAL_KIND;
use super::target_lock::{LockResult, read_autoscaler};
use crate::admission::{
    AdmissionRequest, AdmissionResponse, HttpError, Review, Route, UnverifiedCaller,
    build_malformed_error,
};
use crate::resource_discovery::DescribeResourceError;

pub(super) const ROUTE: Route = Route {
    path: "/autoscalers",
    fail_open_timeout_seconds: 8,
    unverified_caller: UnverifiedCaller::Retry,
};
/// Applies to the live reads of one review, and separately to acquiring its target lock.
const LIVE_READ_TIMEOUT: Duration = Duration::from_secs(3);

struct RequestContext<'a> {
    cache: &'a Autoscalers,
    view: CacheView<'a>,
    namespace: &'a str,
    namespace_labels: Option<&'a Labels>,
    is_dry_run: bool,
}

struct Validation {
    name: Name,
    result: ValidationResult,
    /// Whether `result` depends on another write that may still be stored.
    is_pending: bool,
}

pub(super) async fn review(cache: &Autoscalers, review: Review<'_>) -> Result<Vec<u8>, HttpError> {
    let AdmissionRequest { uid, resource, sub_resource, namespace, dry_run, .. } =
        AdmissionRequest::<IgnoredAny>::decode(review.body)?;
    let is_exempt = cache.context.configuration.get_settings().is_exempt(&namespace);
    if is_exempt || sub_resource.is_some() || !cache.is_validation_enabled() {
        return AdmissionResponse::default().encode(&uid);
    }
    // The recheck covers any kind that has not synced after this wait.
    cache.wait_for_sync(Autoscalers::find_syncing).await;
    let (classes, cached) =
        (cache.get_overcommit_classes(), cache.context.namespaces.get(&namespace));
    let context = RequestContext {
        cache,
        view: CacheView::new(cache, &classes),
        namespace: &namespace,
        namespace_labels: cached.as_ref().map(|cached| &cached.labels),
        is_dry_run: dry_run == Some(true),
    };
    let vertical = Kind::ALL.into_iter().find(|kind| kind.crd_name() == resource.qualified_name());
    let Validation { name, result, is_pending } = match vertical {
        Some(kind) => context.validate_vertical(kind, review.body).await?,
        None => context.validate_horizontal(review.body)?,
    };
    let (group, kind) =
        vertical.map_or(("autoscaling", HORIZONTAL_KIND), |kind| (kind.group(), kind.name()));
    if !context.is_dry_run {
        cache.metrics.count_checks(kind, &result.outcomes);
    }
    let denial = match &result.errors[..] {
        [] => None,
        [error] if is_pending => AdmissionResponse::retry_later(&error.message).denial,
        errors => AdmissionResponse::invalid_in(group, kind, &name, errors).denial,
    };
    AdmissionResponse { denial, warnings: result.warnings }.encode(&uid)
}

/// Returns the old object, if any, and the new object.
fn decode_objects<T: DeserializeOwned, V>(
    body: &[u8],
    convert: impl Fn(&T) -> V,
) -> Result<(Option<V>, V), HttpError> {
    let AdmissionRequest { object, old_object, .. } = AdmissionRequest::<T>::decode(body)?;
    let object = object.ok_or_else(|| build_malformed_error("object is missing"))?;
    Ok((old_object.as_ref().map(&convert), convert(&object)))
}

impl RequestContext<'_> {
    fn validate_horizontal(&self, body: &[u8]) -> Result<Validation, HttpError> {
        let (old, new) =
            decode_objects(body, |object: &PartialObject<HorizontalAutoscalerSpec>| {
                HorizontalAutoscaler::from_object(object)
            })?;
        let Self { view, namespace, namespace_labels: labels, .. } = self;
        let rules = self.cache.get_rules();
        let result =
            validate_horizontal_autoscaler(view, &rules, namespace, *labels, old.as_ref(), &new);
        Ok(Validation { name: new.name, result, is_pending: false })
    }

    async fn validate_vertical(&self, kind: Kind, body: &[u8]) -> Result<Validation, HttpError> {
        let (old, new) = decode_objects(body, |object: &PartialObject<AutoscalerSpec>| {
            Autoscaler::from_object(kind, object)
        })?;
        let (rules, old, labels) = (self.cache.get_rules(), old.as_ref(), self.namespace_labels);
        let mut update = AutoscalerUpdate::new(&self.view, self.namespace, labels, old, &new);
        let acquires_target = rules.is_enforced(Rule::Overlap) && new.acquires_new_target(old);
        if acquires_target {
            let _ =
                timeout(LIVE_READ_TIMEOUT, self.confirm_conflicts(&new, &mut update.context)).await;
        }
        let (mut result, mut is_pending) = (update.evaluate(&rules, &new), false);
        // A denied write must not lock the target.
        if acquires_target && !self.is_dry_run && result.errors.is_empty() {
            match self.lock_target(&new).await {
                None | Some(LockResult::Acquired) => {}
                Some(LockResult::Conflict(conflicting)) => {
                    update.context.autoscalers.retain(|cached| cached.uid != conflicting.uid);
                    update.context.autoscalers.push(Arc::from(conflicting));
                    result = update.evaluate(&rules, &new);
                }
                Some(LockResult::Pending(holder, remaining)) => {
                    let mut findings = new.validate(&update.context);
                    findings
                        .push(new.build_lock_conflict_finding(&holder, remaining.as_secs() + 1));
                    (result, is_pending) = (rules.evaluate(&update.old_findings, &findings), true);
                }
            }
        }
        Ok(Validation { name: new.name, result, is_pending })
    }

    /// Removes from `context` each autoscaler that overlaps `new` in the cache, and that a live read
    /// shows to be deleted or no longer overlapping.
    async fn confirm_conflicts(&self, new: &Autoscaler, context: &mut AutoscalerContext) {
        while let Some(index) = context.autoscalers.iter().position(|it| new.overlaps(it)) {
            let (client, cached) = (&self.cache.context.client, &context.autoscalers[index]);
            match read_autoscaler(client, cached.kind, self.namespace, &cached.name).await {
                Ok(Some(stored)) if !new.overlaps(&stored) => {}
                Ok(None) => self.cache.locks.record_deletion(&cached.uid),
                Ok(Some(_)) | Err(_) => return,
            }
            context.autoscalers.remove(index);
        }
    }

    /// Returns None after an error, which must not deny the request.
    async fn lock_target(&self, new: &Autoscaler) -> Option<LockResult> {
        let acquire = self.cache.locks.acquire(&self.cache.context, self.namespace, new);
        let result = timeout(LIVE_READ_TIMEOUT, acquire).await.unwrap_or_else(|_| {
            Err(ResourceError::Transient(format!("timed out after {LIVE_READ_TIMEOUT:?}")))
        });
        let log_error = |error: &ResourceError| {
            log_object_failure(
                "failed to lock an autoscaler's target",
                Some(&format!("{}/{}", self.namespace, new.name)),
                &error.describe("leases and autoscalers"),
            );
        };
        result.inspect_err(log_error).ok()
    }
}
