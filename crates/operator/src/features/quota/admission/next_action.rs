//! The part of a charge that runs under the admission lock.

use plimsoll_ledger::{
    AdmissionOutcome, CLUSTER_SCOPE, Decision, ObjectKey, Operation, QuotaDefinition, Request, Time,
};
use plimsoll_policy::objects::cost::Pod;
use plimsoll_policy::quota::denial::describe_evaluation_error;
use plimsoll_runtime::client::discovery::ResourceError;
use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::admission::AdmissionResponse;
use crate::features::quota::cache::{CompiledQuota, CountedUsage, ResourceEvaluators};
use crate::features::quota::state::ProtocolState;
use crate::metrics::Outcome;

/// Which webhook a request came through.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChargeMode {
    Enforce,
    /// Only auditing quotas select the namespace, so an undecided request is admitted.
    Audit,
    /// The Tenant webhook has authorized a write of a namespace.
    TenantNamespace,
}

/// Where the protocol's labels of the request's namespace come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LabelSource {
    FailingWatch,
    Watch,
    LiveRead,
}

/// The state of one request across its passes through the lock.
pub(super) struct Charge<'a> {
    pub mode: ChargeMode,
    pub label_source: LabelSource,
    /// Whether a cached native ResourceQuota denies the request.
    pub has_native_denial: bool,
    pub pod: Option<&'a Pod>,
    /// The quotas that count the request's resource in its namespace.
    pub quotas: SmallVec<CompiledQuota, 2>,
    /// The auditing quotas that reject the object itself, with their messages.
    pub audit_findings: Vec<(CompiledQuota, String)>,
}

/// A variant with a request returns it for another pass after the I/O that the variant names.
pub(super) enum NextAction {
    Respond(AdmissionResponse),
    Undecided(&'static str),
    Decided(Decision),
    WaitForCapacity(oneshot::Receiver<Decision>),
    ReadNamespace(Request<CountedUsage>),
    ReadObject(Request<CountedUsage>),
    ReadNativeQuotas(Request<CountedUsage>),
    Evaluate(Request<CountedUsage>, ResourceEvaluators),
}

impl Charge<'_> {
    pub(super) fn find_next_action(
        &mut self,
        state: &mut ProtocolState,
        now: Time,
        request: Request<CountedUsage>,
    ) -> NextAction {
        let ObjectKey { group_resource, namespace, .. } = &request.key;
        self.quotas.clear();
        self.audit_findings.clear();
        if let Some((selecting, _)) = state.replica.get_selecting_quotas(namespace) {
            self.quotas.extend(selecting.filter(|it| it.counts_resource(group_resource)).cloned());
        }
        if state.replica.identity(now).is_none() {
            return NextAction::Undecided("this replica has lost touch with the API server");
        }
        // The API server calls only for a namespace that a quota selects. If no quota selects this
        // one, the cached labels are older than the server's.
        let is_selected =
            self.quotas.iter().any(|it| self.mode == ChargeMode::Audit || it.is_enforced());
        let has_stale_labels = match self.label_source {
            LabelSource::FailingWatch => true,
            LabelSource::Watch => !is_selected,
            LabelSource::LiveRead => false,
        };
        if has_stale_labels && namespace != CLUSTER_SCOPE {
            return NextAction::ReadNamespace(request);
        }
        if !self.quotas.iter().all(|quota| quota.can_evaluate(group_resource, &request.object)) {
            let evaluators = state.list_evaluators(group_resource, namespace);
            return NextAction::Evaluate(request, evaluators);
        }
        for quota in &self.quotas {
            let Some(message) = find_invalid_usage(quota, &request, self.pod) else { continue };
            if quota.is_enforced() {
                if !request.dry_run {
                    quota.decisions().increment(Outcome::Denied);
                }
                return NextAction::Respond(AdmissionResponse::forbid(&message));
            }
            self.audit_findings.push((quota.clone(), message));
        }
        let resource = state.resources.get(group_resource);
        match resource.and_then(|it| Some((it.error.as_ref()?, &it.handle))) {
            // The quota's status reports that such a key is not enforced.
            Some((ResourceError::Unsupported(_), _)) => {
                return NextAction::Respond(AdmissionResponse::default());
            }
            // The CRD, or the permission to list it, may have just been added.
            Some((_, handle)) => handle.request_relist(),
            None => {}
        }
        if self.has_native_denial && self.quotas.iter().any(QuotaDefinition::is_enforced) {
            return NextAction::ReadNativeQuotas(request);
        }
        match state.replica.admit(now, request) {
            AdmissionOutcome::Decided(decision) => NextAction::Decided(decision),
            AdmissionOutcome::Waiting(request_id) => {
                let (sender, receiver) = oneshot::channel();
                state.waiters.insert(request_id, sender);
                NextAction::WaitForCapacity(receiver)
            }
            AdmissionOutcome::NameInUse(request) => NextAction::ReadObject(request),
            AdmissionOutcome::UnknownNamespace(_) => {
                NextAction::Undecided("the namespace does not exist")
            }
        }
    }
}

/// Returns why `quota` denies the object whatever its free capacity: a missing request or limit of
/// a pod, or a new evaluation error.
fn find_invalid_usage(
    quota: &CompiledQuota,
    request: &Request<CountedUsage>,
    pod: Option<&Pod>,
) -> Option<String> {
    if let Some(standard) = quota.as_standard() {
        return standard.check_required_resources(pod?, request.object.usage());
    }
    let evaluator = quota.find_evaluator(&request.key.group_resource)?;
    let old_evaluation = match &request.operation {
        Operation::Create { .. } => None,
        Operation::Update { old_object, .. } => evaluator.get_evaluation(old_object),
    };
    let error =
        evaluator.get_evaluation(&request.object)?.find_new_error(old_evaluation.as_ref())?;
    Some(describe_evaluation_error(quota.name(), error))
}
