//! Charges a create or an update to the quotas of its namespace.

use plimsoll_ledger::{
    CLUSTER_SCOPE, Decision, Denial, DenialCause, Name, Operation, QuotaDefinition, Request,
};
use plimsoll_policy::AUDIT_PREFIX;
use plimsoll_policy::objects::cost::ObjectUsage;

use super::capacity_request::{CapacityRequest, decode_capacity_request};
use super::custom_evaluation::evaluate_request;
use super::denials::build_denial;
use super::native_quotas::{confirm_denial, find_denying_quotas};
use super::next_action::{Charge, ChargeMode, LabelSource, NextAction};
use crate::admission::{
    AdmissionResponse, HttpError, Review, ReviewResult, Route, UnverifiedCaller,
};
use crate::features::quota::cache::CountedUsage;
use crate::features::quota::state::Quotas;
use crate::metrics::Outcome;

/// For namespaces that an enforcing quota selects.
pub(crate) const ENFORCE_ROUTE: Route = Route {
    path: "/quotas",
    fail_open_timeout_seconds: 2,
    unverified_caller: UnverifiedCaller::Handle,
};
/// For namespaces that only auditing quotas select.
pub(crate) const AUDIT_ROUTE: Route = Route { path: "/audit", ..ENFORCE_ROUTE };

/// An object is evaluated again if a custom quota changes while its request is being decided.
const MAX_ATTEMPTS: usize = 3;
const TOO_MANY_ATTEMPTS: &str = "a custom quota keeps changing";

pub(crate) async fn review_object(
    quotas: &Quotas,
    mode: ChargeMode,
    review: Review<'_>,
) -> ReviewResult {
    let (uid, response) = if review.is_caller_verified {
        charge_request(quotas, mode, review.body).await?
    } else {
        let response = build_undecided_response(mode, "the cluster's pods are still being listed");
        (decode_capacity_request(review.body)?.0, response)
    };
    response.encode(&uid)
}

impl Quotas {
    /// Charges the review of a namespace to its Tenant's limit. The caller has authorized the write.
    pub(crate) async fn charge_namespace(
        &self,
        body: &[u8],
    ) -> Result<AdmissionResponse, HttpError> {
        Ok(charge_request(self, ChargeMode::TenantNamespace, body).await?.1)
    }
}

/// Returns the review's UID and the response.
async fn charge_request(
    quotas: &Quotas,
    mode: ChargeMode,
    body: &[u8],
) -> Result<(Name, AdmissionResponse), HttpError> {
    let mut remaining_attempts = MAX_ATTEMPTS;
    loop {
        let (uid, capacity_request) = decode_capacity_request(body)?;
        let Some(mut capacity_request) = capacity_request else {
            return Ok((uid, AdmissionResponse::default()));
        };
        // Only a request that the Tenant webhook has authorized may take a hold in a Tenant's limit.
        let request = &mut capacity_request.request;
        if mode != ChargeMode::TenantNamespace && request.key.namespace == CLUSTER_SCOPE {
            request.object = CountedUsage::Plain(ObjectUsage::CountOnly);
            if let Operation::Update { old_object, .. } = &mut request.operation {
                *old_object = CountedUsage::Plain(ObjectUsage::CountOnly);
            }
        }
        remaining_attempts -= 1;
        match decide_request(quotas, mode, capacity_request, body).await {
            Some(response) => return Ok((uid, response)),
            None if remaining_attempts == 0 => {
                return Ok((uid, build_undecided_response(mode, TOO_MANY_ATTEMPTS)));
            }
            None => {}
        }
    }
}

/// Returns None if a custom quota changed while the request waited, so it lacks an evaluation.
async fn decide_request(
    quotas: &Quotas,
    mode: ChargeMode,
    CapacityRequest { mut request, pod }: CapacityRequest,
    body: &[u8],
) -> Option<AdmissionResponse> {
    let (context, is_dry_run, pod) = (&quotas.context, request.dry_run, pod.as_deref());
    // These take no hold, so the API server can give its own denial.
    let denying_quotas = match is_dry_run || mode == ChargeMode::Audit {
        true => Vec::new(),
        false => find_denying_quotas(quotas, &request, pod),
    };
    let is_watch_failing = context.namespaces.handle.is_failing();
    let mut charge = Charge {
        mode,
        label_source: if is_watch_failing { LabelSource::FailingWatch } else { LabelSource::Watch },
        has_native_denial: !denying_quotas.is_empty(),
        pod,
        quotas: Default::default(),
        audit_findings: Vec::new(),
    };
    let mut evaluation_count = 0;
    // The rare I/O is boxed, so that it does not enlarge the future of every pod's review.
    let decision = loop {
        request = match quotas.update(|state, now| charge.find_next_action(state, now, request)) {
            NextAction::Respond(response) => return Some(response),
            NextAction::Undecided(reason) => break Err(reason.into()),
            NextAction::Decided(decision) => break Ok(decision),
            NextAction::WaitForCapacity(receiver) => {
                break receiver.await.map_err(|_| "this replica is shutting down".into());
            }
            NextAction::ReadNamespace(request) => {
                let name = &request.key.namespace;
                if let Err(error) =
                    Box::pin(context.live_reads.run(quotas.refresh_namespace(name))).await
                {
                    break Err(format!("namespace {name} cannot be read: {error}"));
                }
                charge.label_source = LabelSource::LiveRead;
                request
            }
            NextAction::ReadObject(request) => {
                let key = &request.key;
                let read = Box::pin(context.live_reads.run(quotas.fetch_object_identity(key)));
                if let Ok(Some(_)) = read.await {
                    return Some(AdmissionResponse::already_exists(&key.group_resource, &key.name));
                }
                // After a failed read the request takes a hold, which is always safe.
                Request { is_name_available: true, ..request }
            }
            NextAction::ReadNativeQuotas(request) => {
                if let Some(message) =
                    Box::pin(confirm_denial(quotas, &denying_quotas, &request, pod)).await
                {
                    return Some(AdmissionResponse::forbid(&message));
                }
                charge.has_native_denial = false;
                request
            }
            NextAction::Evaluate(..) if evaluation_count == MAX_ATTEMPTS => {
                break Err(TOO_MANY_ATTEMPTS.into());
            }
            NextAction::Evaluate(request, evaluators) => {
                evaluation_count += 1;
                match Box::pin(evaluate_request(quotas, body, &evaluators, request)).await {
                    Ok(Some(request)) => request,
                    Ok(None) => return Some(AdmissionResponse::default()),
                    Err(reason) => break Err(reason),
                }
            }
        };
    };
    match decision {
        Ok(Decision { denial: Some(Denial { cause: DenialCause::Unevaluated, .. }), .. }) => None,
        Ok(decision) => {
            if !is_dry_run {
                count_decision(&charge, &decision);
            }
            Some(build_response(quotas, &charge, &decision))
        }
        Err(reason) => {
            let undecided = charge.quotas.iter().filter(|_| !is_dry_run);
            undecided.for_each(|quota| quota.decisions().increment(Outcome::Undecided));
            Some(build_undecided_response(mode, &reason))
        }
    }
}

fn build_response(quotas: &Quotas, charge: &Charge<'_>, decision: &Decision) -> AdmissionResponse {
    let deny = |denial| build_denial(quotas, &charge.quotas, denial);
    let findings = charge.audit_findings.iter().map(|(_, message)| message.clone());
    let audited = decision.audited_denials.iter().filter_map(|it| Some(deny(it).denial?.message));
    let warnings =
        findings.chain(audited).map(|message| format!("{AUDIT_PREFIX}{message}")).collect();
    AdmissionResponse { warnings, ..decision.denial.as_ref().map(deny).unwrap_or_default() }
}

fn count_decision(charge: &Charge<'_>, decision: &Decision) {
    // Every Tenant's limit matches every namespace, so the Tenant feature counts those decisions.
    for quota in charge.quotas.iter().filter(|quota| !quota.is_namespace_limit()) {
        let is_audited = decision.audited_denials.iter().any(|denial| denial.quota == quota.name())
            || charge.audit_findings.iter().any(|(audited, _)| audited.name() == quota.name());
        let outcome = match &decision.denial {
            _ if is_audited => Outcome::Audited,
            None => Outcome::Admitted,
            Some(denial) if denial.quota != quota.name() => continue,
            Some(denial) => match denial.cause {
                DenialCause::OverLimit => Outcome::Denied,
                DenialCause::HeldInFlight | DenialCause::HoldLimit | DenialCause::Backoff(_) => {
                    Outcome::Held
                }
                _ => Outcome::Undecided,
            },
        };
        quota.decisions().increment(outcome);
    }
}

fn build_undecided_response(mode: ChargeMode, reason: &str) -> AdmissionResponse {
    if mode == ChargeMode::Audit {
        return AdmissionResponse::default();
    }
    AdmissionResponse::retry_later(&format!(
        "Plimsoll cannot check the quotas now: {reason}. Try again shortly."
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::features::quota::testing::build_quotas;

    /// Joins the protocol with no pods, and reviews the create of a pod that has no requests.
    async fn create_pod(quotas: &Quotas, mode: ChargeMode) -> AdmissionResponse {
        quotas.update(|state, now| {
            state.replica.join("replica".into(), now);
            state.replica.on_objects_listed(now, "pods", 1, Default::default())
        });
        let pod = json!({"metadata": {"name": "a", "uid": "a"}, "spec": {"containers": [{"name": "app"}]}});
        let body = json!({"request": {
            "uid": "1", "operation": "CREATE", "resource": {"resource": "pods"},
            "namespace": "web", "object": pod,
        }});
        charge_request(quotas, mode, body.to_string().as_bytes()).await.unwrap().1
    }

    #[tokio::test]
    async fn a_pod_without_a_limited_request_is_denied_with_403() {
        let quotas = build_quotas("Enforce", json!({"requests.cpu": "1"}));
        let status = create_pod(&quotas, ChargeMode::Enforce).await.denial.unwrap();
        assert_eq!(status.code, 403);
        assert!(status.message.contains("must specify requests.cpu"), "{}", status.message);
    }

    #[tokio::test]
    async fn an_auditing_quota_warns_of_a_pod_over_its_limit() {
        let quotas = build_quotas("Audit", json!({"pods": "0"}));
        let response = create_pod(&quotas, ChargeMode::Audit).await;
        assert!(response.denial.is_none());
        assert!(response.warnings[0].contains("exceeded quota: shop"), "{:?}", response.warnings);
    }

    #[tokio::test]
    async fn a_quota_with_an_unknown_mode_is_enforced_by_a_new_replica() {
        let quotas = build_quotas("Later", json!({"requests.cpu": "1"}));
        let status = create_pod(&quotas, ChargeMode::Enforce).await.denial.unwrap();
        assert!(status.message.contains("must specify requests.cpu"), "{}", status.message);
    }
}
