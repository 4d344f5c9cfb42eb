//! Explains a workload by evaluating the stored object against the current state of the cluster.

use anyhow::{Context, Result, anyhow};
use plimsoll_manifest::Manifest;
use plimsoll_policy::forecast::{Finding, FindingKind, Reason, UsageDelta, Workload};
use plimsoll_policy::objects::{Target, WorkloadKind};
use serde_json::Value;

use super::holders::add_holders;
use super::job_failure::describe_failure;
use super::report::{Cause, PodTotals, Report};
use super::workload_state::{WorkloadState, get_text};
use crate::cluster_model::{ClusterModel, Entry, KindDefinitions, OwnerIndex, live};
use crate::session::{Session, ignore_forbidden};
use crate::text::format_count;
use crate::usage_review::OperatorUnavailable;

const OUTAGE_MESSAGE: &str = "Plimsoll is not responding. Until an administrator restores it, the API server denies new \
                      pods in the namespaces that an enforcing quota governs.";

/// The combined forecasts of one or more workloads.
#[derive(Default)]
struct Assessment {
    /// None if no workload could be counted.
    desired_pods: Option<u64>,
    lacks_pods: bool,
    is_blocked: bool,
    is_rolling: bool,
    causes: Vec<Cause>,
}

/// `checks_maximum` adds the findings at the maximum of the workload's autoscaler.
pub(super) async fn explain_workload(
    session: &Session,
    definitions: &mut KindDefinitions,
    object: Value,
    checks_maximum: bool,
) -> Result<Report> {
    let namespace = session.namespace.as_str();
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| get_text(&object[field]));
    let target = Target::new(api_version, kind, get_text(&object["metadata"]["name"]));
    let (kind, is_custom) =
        (target.workload_kind(), target.workload_kind().is_none() && kind != "Pod");
    let (mut objects, mut owners) = (vec![object.clone()], OwnerIndex::default());
    if is_custom {
        definitions.resolve_target(session, &target).await?;
        owners = read_owners(session, definitions).await?;
        objects.extend(list_owned_workloads(session, definitions, &owners, &target).await?);
    }
    let (model, lacks_limits) = compile_model(session, definitions, objects).await?;
    let selector =
        kind.and_then(|it| Workload::from_json(it, &object).ok()).map(|it| it.build_pod_selector());
    let state =
        WorkloadState::fetch(session, &target, &selector.unwrap_or_default(), &owners).await?;
    let failure = describe_failure(kind, &object);

    let mut entries = model.objects.input();
    let entry = entries.next().context("the workload was lost")?;
    let mut assessment = Assessment::default();
    // A failed Job is evaluated as a new one, to show what would block a retry.
    let stored = (failure.is_none() || kind != Some(WorkloadKind::Job)).then_some(&object);
    assessment.add_workload(session, &model, (entry, stored), checks_maximum).await?;
    if assessment.desired_pods.is_none() {
        for owned in entries {
            assessment
                .add_workload(session, &model, (owned, Some(&*owned.decode())), false)
                .await?;
        }
    }
    let Assessment { desired_pods, lacks_pods, is_blocked, is_rolling, mut causes } = assessment;
    // A CronJob has no pods between its runs.
    let is_idle = kind == Some(WorkloadKind::CronJob) && object["status"]["active"].is_null();
    let WorkloadState { pod_count, ready_count, .. } = state;
    let lacks_pods =
        if lacks_limits { desired_pods > Some(pod_count) } else { lacks_pods } && !is_idle;
    let last_failure = state.describe_last_failure(&model, namespace);
    let is_unexplained =
        desired_pods.is_none() && is_custom && (pod_count == 0 || last_failure.is_some());
    if let Some(failure) = &failure {
        let mut cause = Cause::new(Reason::JobFailed, format!("{target} {failure}"));
        cause.remedies.extend(
            (kind == Some(WorkloadKind::Job))
                .then(|| "A failed Job does not resume. Delete it, and create it again.".into()),
        );
        causes.splice(..0, [cause].into_iter().chain(last_failure));
    } else if desired_pods.is_none() || lacks_limits {
        causes.extend(last_failure);
    } else if lacks_pods && !is_blocked {
        causes.extend(state.describe_past_denial(&target, namespace));
    }
    causes.extend(state.describe_pending_pods());
    if !causes.iter().any(|it| it.diagnostic.reason == Reason::NodeSelector) {
        let tenant = model.namespaces.get(namespace).and_then(|it| it.tenant.as_deref());
        causes.extend(tenant.and_then(|it| state.describe_node_selector(it)));
    }
    let unready = model
        .diagnostics
        .entries
        .iter()
        .filter(|it| it.diagnostic.reason == Reason::PolicyNotReady);
    causes.extend(unready.map(|it| it.diagnostic.clone().into()));
    if lacks_limits || model.is_operator_down {
        causes.insert(0, Cause::new(Reason::OperatorUnavailable, OUTAGE_MESSAGE));
    }

    let pod_count_text = format_count(pod_count, "pod");
    let mut summary = match (kind, desired_pods.map(|count| format_count(count, "pod"))) {
        (Some(WorkloadKind::Job), _) if failure.is_some() => format!("{target} has failed."),
        (Some(WorkloadKind::CronJob), Some(desired)) => {
            format!("{target} wants {desired} for each run, and has {pod_count_text}.")
        }
        (_, Some(desired)) => {
            format!("{target} wants {desired}, and has {pod_count}, with {ready_count} ready.")
        }
        (_, None) => format!(
            "{target} has {pod_count_text}, with {ready_count} ready. How many it wants is unknown."
        ),
    };
    if is_rolling {
        summary += " A rollout is under way.";
    }
    if causes.is_empty() && !checks_maximum {
        summary += " Nothing that Plimsoll can see is in its way.";
    }
    let is_unsatisfied =
        lacks_pods || is_blocked || is_unexplained || failure.is_some() || lacks_limits;
    Ok(Report {
        summary,
        is_satisfied: !is_unsatisfied && ready_count == pod_count,
        pods: Some(PodTotals { desired: desired_pods, present: pod_count, ready: ready_count }),
        causes,
        lacks_limits,
        ..Report::default()
    })
}

/// The second value is true if the model has no limits because a UsageReview got no response.
async fn compile_model(
    session: &Session,
    definitions: &KindDefinitions,
    objects: Vec<Value>,
) -> Result<(ClusterModel, bool)> {
    let create_model = || {
        let manifests = objects.iter().map(|it| Manifest::without_lines(it.clone(), "the cluster"));
        ClusterModel::new(manifests.collect(), definitions.clone(), &session.namespace)
    };
    let mut model = create_model();
    match model.compile_with_cluster(session).await {
        Err(error) if error.is::<OperatorUnavailable>() => {
            let mut model = create_model();
            model.compile_offline();
            Ok((model, true))
        }
        result => result.map(|()| (model, false)),
    }
}

/// Indexes the owners of every built-in workload and every pod in the namespace.
async fn read_owners(session: &Session, definitions: &mut KindDefinitions) -> Result<OwnerIndex> {
    let pods = live::list_live_pods(session, &session.namespace, false).await?;
    let workloads = WorkloadKind::ALL.map(|kind| kind.to_target(""));
    let targets = workloads.iter().chain(pods.iter().filter_map(|pod| pod.get_top_controller()));
    OwnerIndex::fetch(session, definitions, &session.namespace, targets).await
}

/// Returns the topmost built-in workloads that `owner` owns, directly or indirectly.
async fn list_owned_workloads(
    session: &Session,
    definitions: &mut KindDefinitions,
    owners: &OwnerIndex,
    owner: &Target,
) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for workload in owners.list_owned().filter(|it| it.workload_kind().is_some()) {
        let mut ancestors = owners
            .list_chain(workload.clone())
            .skip(1)
            .take_while(|it| it.workload_kind().is_none());
        if ancestors.any(|it| it.matches(owner))
            && let Some(definition) = definitions.resolve_target(session, &workload).await?
        {
            let object = definition.get_object(session, &session.namespace, &workload.name).await;
            objects.extend(ignore_forbidden(object)?);
        }
    }
    Ok(objects)
}

impl Assessment {
    /// `stored` is None to check `entry` as a new object.
    async fn add_workload(
        &mut self,
        session: &Session,
        model: &ClusterModel,
        (entry, stored): (&Entry, Option<&Value>),
        checks_maximum: bool,
    ) -> Result<()> {
        let forecast = model.forecast_entry(entry, &entry.decode(), stored);
        let forecast = forecast.map_err(|error| anyhow!("cannot read {entry}: {error}"))?;
        let Some(delta) = &forecast.pods else { return Ok(()) };
        let quotas =
            || model.iter_namespace_quotas(&entry.namespace).map(|(_, limit)| &limit.quota);
        let findings = delta.list_findings(quotas());
        let subject = if stored.is_some() { entry.to_string() } else { format!("A new {entry}") };
        self.add_findings(session, model, (entry, &subject), delta, &findings).await?;
        let is_blocked = findings.iter().any(Finding::is_blocking);
        if let Some(delta) = forecast.autoscaled.as_ref().filter(|_| checks_maximum && !is_blocked)
        {
            let mut findings = delta.list_findings(quotas());
            findings.retain(|it| it.kind < FindingKind::RolloutStalls);
            let subject = format!("{entry}, at its autoscaler's maximum,");
            self.add_findings(session, model, (entry, &subject), delta, &findings).await?;
        }
        let warnings = forecast.warnings.iter().cloned().chain(delta.find_warning(entry));
        self.causes.extend(warnings.map(Cause::from));
        if let Some(reason) = &forecast.uncounted {
            let message = format!("{entry} may want more pods than are counted, as {reason}.");
            self.causes.push(Cause::new(Reason::NotEvaluated, message));
        }
        if forecast.is_suspended {
            self.causes.push(Cause::new(
                Reason::Suspended,
                format!("{entry} is suspended, so it starts no pods."),
            ));
        }
        *self.desired_pods.get_or_insert_default() += delta.desired_pods;
        self.lacks_pods |= delta.new_pod_count > 0;
        self.is_blocked |= is_blocked;
        self.is_rolling |= delta.is_rolling();
        Ok(())
    }

    async fn add_findings(
        &mut self,
        session: &Session,
        model: &ClusterModel,
        (entry, subject): (&Entry, &str),
        delta: &UsageDelta,
        findings: &[Finding<'_>],
    ) -> Result<()> {
        for finding in findings {
            let remedies = finding.list_suggestions(entry.to_target().workload_kind(), delta);
            let cause = Cause { remedies, ..finding.diagnose(subject, delta).into() };
            self.causes.push(add_holders(session, model, finding, cause).await?);
        }
        Ok(())
    }
}
