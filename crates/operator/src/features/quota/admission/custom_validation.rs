//! Validates a CustomQuota or a GlobalCustomQuota, and authorizes its author, before it is stored.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::ResourceExt;
use plimsoll_api::GlobalCustomQuota;
use plimsoll_ledger::QuotaDefinition;
use plimsoll_policy::FieldError;
use plimsoll_policy::common::count_limit::CUSTOM_QUOTAS;
use plimsoll_policy::quota::QuotaKind;
use plimsoll_policy::quota::custom::{self, Quota, UsageEvaluator};
use plimsoll_quantity::Quantity;
use plimsoll_runtime::client::discovery::ResourceError;
use plimsoll_runtime::client::{ApiError, ResourceEndpoint};
use tokio::time::timeout;

use super::counted_kinds::is_readable;
use crate::admission::{
    AdmissionResponse, HttpError, ObjectVersions, RawAdmissionRequest, Review, ReviewResult,
    decode_user_info,
};
use crate::context::Context;
use crate::features::quota::cache::build_quota_endpoint;
use crate::features::quota::custom::{DiscoveryResult, describe_discovery_error, discover_target};
use crate::features::quota::state::{ProtocolState, Quotas};
use crate::resource_discovery::DescribeResourceError;

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(3);

/// What is wrong with one source of a quota.
enum SourceFinding {
    Invalid(FieldError),
    Forbidden(String),
    Undecided(String),
    Warning(String),
}

pub(crate) async fn validate_custom_quota(quotas: &Quotas, review: Review<'_>) -> ReviewResult {
    let request = RawAdmissionRequest::decode(review.body)?;
    decide_request(quotas, review.body, &request).await?.encode(&request.uid)
}

async fn decide_request(
    quotas: &Quotas,
    body: &[u8],
    request: &RawAdmissionRequest,
) -> Result<AdmissionResponse, HttpError> {
    // A CustomQuota decodes as a GlobalCustomQuota whose additional fields have their defaults.
    let ObjectVersions { old, new: Some(new) } = request.decode_objects::<GlobalCustomQuota>()?
    else {
        return Ok(AdmissionResponse::default());
    };
    let (context, namespace, name) = (&quotas.context, &request.namespace, new.name_any());
    let kind = if namespace.is_empty() { QuotaKind::GlobalCustom } else { QuotaKind::Custom };
    if kind == QuotaKind::Custom
        && request.old_object.is_none()
        && let Some(denial) =
            context.check_count_limit(&CUSTOM_QUOTAS, build_quota_endpoint(kind), namespace).await?
    {
        return Ok(denial);
    }
    let compiled = Quota::compile(namespace, &name, &new.spec);
    let previous = old.as_ref().map(|old| (&old.spec, Quota::compile(namespace, &name, &old.spec)));
    let previous = previous.as_ref().map(|(spec, compiled)| (*spec, compiled));
    let committed = old.as_ref().map(|old| quotas.read(|state| get_committed_usage(state, old)));
    let mut errors =
        custom::validate_update(previous, (&new.spec, &compiled), committed.unwrap_or_default());
    let (mut warnings, mut denial_reasons) = (custom::list_warnings(&new.spec), Vec::new());
    if old.as_ref().is_none_or(|old| custom::changes_evaluation(&old.spec, &new.spec)) {
        let (author, mut undecided_reason) = (decode_user_info(body)?, None);
        let checks = compiled.0.evaluators().iter().map(|evaluator| {
            let mut old_evaluators =
                previous.iter().flat_map(|(_, compiled)| compiled.0.evaluators());
            let is_added = old_evaluators
                .all(|old| (old.group(), old.kind()) != (evaluator.group(), evaluator.kind()));
            SourceCheck { context, author: &author, namespace, evaluator, is_added }.run()
        });
        for finding in join_all(checks).await.into_iter().flatten() {
            match finding {
                SourceFinding::Invalid(error) => errors.push(error),
                SourceFinding::Forbidden(reason) => denial_reasons.push(reason),
                SourceFinding::Undecided(reason) => undecided_reason = Some(reason),
                SourceFinding::Warning(warning) => warnings.push(warning),
            }
        }
        if let Some(reason) =
            undecided_reason.filter(|_| errors.is_empty() && denial_reasons.is_empty())
        {
            return Err(HttpError::service_unavailable(&reason));
        }
    }
    Ok(if !errors.is_empty() {
        AdmissionResponse::invalid(kind.name(), &name, &errors)
    } else if !denial_reasons.is_empty() {
        AdmissionResponse::forbid(&format!(
            "{} {name:?}: {}",
            kind.name(),
            denial_reasons.join("; ")
        ))
    } else {
        AdmissionResponse { denial: None, warnings }
    })
}

/// Returns the used and held amount, or the stored usage while this replica's count is incomplete.
fn get_committed_usage(state: &ProtocolState, quota: &GlobalCustomQuota) -> Quantity {
    let usage = state.replica.get_usage(&quota.uid().unwrap_or_default()).filter(|usage| {
        usage.unevaluated_namespaces().next().is_none()
            && usage.definition.group_resources().all(|it| state.replica.is_counted(it))
    });
    match usage {
        Some(usage) => usage.used.iter().chain(usage.held).sum(),
        None => quota.status.as_ref().map(|it| it.quota.usage.used).unwrap_or_default(),
    }
}

/// Checks that one kind can be counted, and that the quota's author may list it.
struct SourceCheck<'a> {
    context: &'a Context,
    author: &'a UserInfo,
    /// Empty for a GlobalCustomQuota.
    namespace: &'a str,
    evaluator: &'a UsageEvaluator,
    /// Whether the stored quota does not name the kind.
    is_added: bool,
}

impl SourceCheck<'_> {
    async fn run(self) -> Option<SourceFinding> {
        let (client, evaluator) = (&self.context.client, self.evaluator);
        let discovery = discover_target(client, evaluator.group(), evaluator.kind());
        let discovered = timeout(DISCOVERY_TIMEOUT, discovery).await;
        let discovered = discovered.unwrap_or_else(|_| Err(ApiError::Timeout.into()));
        let endpoint = match self.select_endpoint(&discovered) {
            Ok(endpoint) => endpoint,
            Err(error) => return Some(SourceFinding::Invalid(error)),
        };
        let (path, resource) = (evaluator.path(), endpoint.display_name());
        let scope = if self.namespace.is_empty() { "all namespaces" } else { self.namespace };
        let scoped_endpoint = endpoint.clone().in_optional_namespace(self.namespace);
        let describe = |error| format!("{path}: {}", describe_discovery_error(evaluator, &error));
        Some(
            match (client.is_allowed(self.author, "list", &scoped_endpoint, "").await, discovered) {
                (Ok(true), Ok(_)) => self.check_operator_permissions(&endpoint).await?,
                (Ok(true), Err(error)) => SourceFinding::Warning(describe(error)),
                (Ok(false), Ok(_)) => SourceFinding::Forbidden(format!(
                    "{path}: its status names objects, so its author must be allowed to list {resource} \
                 in {scope}; ask for that right, or have an administrator save the quota"
                )),
                (Ok(false), Err(error @ ResourceError::Transient(_))) => {
                    SourceFinding::Undecided(describe(error))
                }
                (Ok(false), Err(error)) => SourceFinding::Forbidden(format!(
                    "{}. Until then its author must be allowed to list {resource} in {scope}",
                    describe(error)
                )),
                (Err(error), _) => SourceFinding::Undecided(format!(
                    "{path}: the author's right to list {resource} cannot be checked: {error}"
                )),
            },
        )
    }

    fn build_error(&self, field: &str, message: String) -> FieldError {
        FieldError { path: format!("{}.{field}", self.evaluator.path()), message }
    }

    /// Returns the endpoint that the author must be allowed to list.
    fn select_endpoint(
        &self,
        discovered: &DiscoveryResult,
    ) -> Result<ResourceEndpoint, FieldError> {
        let (evaluator, kind) = (self.evaluator, self.evaluator.kind());
        let kind_error = match discovered {
            Ok(target) if target.is_cluster_scoped() && !self.namespace.is_empty() => {
                format!("objects of the kind {kind} are in no namespace; use a GlobalCustomQuota")
            }
            Ok(target) => {
                return match evaluator.check_version(&target.version) {
                    Some(message) => Err(self.build_error("apiVersion", message)),
                    None => {
                        Ok(ResourceEndpoint::new(&target.group, &target.version, &target.resource))
                    }
                };
            }
            Err(error @ ResourceError::Unsupported(_)) => {
                describe_discovery_error(evaluator, error)
            }
            // No CRD can add a kind to the core group.
            Err(ResourceError::NotFound) if evaluator.group().is_empty() => {
                format!("v1 has no kind {kind}; give its apiVersion, such as apps/v1")
            }
            // A later CRD could serve the kind under any plural.
            Err(_) => return Ok(ResourceEndpoint::new(evaluator.group(), "", "*")),
        };
        Err(self.build_error("kind", kind_error))
    }

    async fn check_operator_permissions(
        &self,
        endpoint: &ResourceEndpoint,
    ) -> Option<SourceFinding> {
        let (context, resource) = (self.context, endpoint.display_name());
        let is_allowed = context.live_reads.run(is_readable(&context.client, endpoint)).await;
        Some(match (is_allowed, self.is_added) {
            (Ok(true), _) | (Err(_), false) => return None,
            (Ok(false), true) => SourceFinding::Invalid(
                self.build_error("kind", ResourceError::Forbidden.describe(&resource)),
            ),
            (Ok(false), false) => {
                let message = ResourceError::Forbidden.describe_for_quota_author(&resource);
                SourceFinding::Warning(format!("{}: {message}", self.evaluator.path()))
            }
            (Err(error), true) => SourceFinding::Undecided(format!(
                "its permissions on {resource} cannot be checked: {error}"
            )),
        })
    }
}
