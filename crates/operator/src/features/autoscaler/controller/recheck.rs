//! Validates stored autoscalers again when their context changes, and reports the findings as
//! Events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::events::v1::Event;
use plimsoll_policy::autoscaler::{Autoscaler, Finding, Kind, Rule};
use plimsoll_policy::cluster_view::{ClusterView, build_autoscaler_context};
use plimsoll_runtime::Name;
use plimsoll_runtime::client::{ApiError, ResourceEndpoint};
use plimsoll_runtime::controller::work_queue::ReconcileResult;
use plimsoll_runtime::event_recorder::{EventSubject, PendingEvent};
use plimsoll_runtime::informer::ListPager;
use plimsoll_runtime::throttled_log::log_object_failure;
use serde_json::Value;

use crate::cache::Listener;
use crate::features::autoscaler::cache::recheck_queue::{
    DEBOUNCE_INTERVAL, TargetKey, get_first_key,
};
use crate::features::autoscaler::cache::state::Autoscalers;
use crate::features::autoscaler::cache::view::CacheView;

const PAGE_SIZE: usize = 250;
const FLAGGED_REASON: &str = "AutoscalerFlagged";
const CLEARED_REASON: &str = "AutoscalerCleared";

/// An autoscaler's target and UID.
type ReportKey = (TargetKey, Name);

struct Report {
    autoscaler: Arc<Autoscaler>,
    rules: BTreeSet<Rule>,
    /// Empty once the autoscaler has no findings.
    message: String,
    is_emitted: bool,
}

pub(crate) struct Rechecker {
    cache: Arc<Autoscalers>,
    reports: BTreeMap<ReportKey, Report>,
    _namespace_listener: Listener,
}

impl Drop for Rechecker {
    fn drop(&mut self) {
        self.cache.metrics.flagged_counts.lock().clear();
    }
}

pub(crate) async fn run(cache: &Arc<Autoscalers>) {
    let (queue, mut rechecker) = (&cache.recheck_queue, None);
    queue.passes.clear();
    queue.invalidate_all();
    loop {
        let item = queue.passes.next().await;
        let mut result = ReconcileResult::done();
        if !cache.is_validation_enabled() {
            rechecker = None;
        } else if cache.find_syncing().is_none() {
            let is_first_pass = rechecker.is_none();
            let rechecker = rechecker.get_or_insert_with(|| Rechecker::new(cache.clone()));
            rechecker.check_invalidated_scopes().await;
            if is_first_pass {
                rechecker.load_emitted_events().await;
            }
            if rechecker.emit_events() {
                result = ReconcileResult::requeue_after(DEBOUNCE_INTERVAL);
            }
        }
        item.finish(result);
    }
}

impl Rechecker {
    pub(crate) fn new(cache: Arc<Autoscalers>) -> Self {
        cache.recheck_queue.invalidate_all();
        // A namespace's labels determine its quotas and its overcommit class.
        let shared = cache.clone();
        let listener = cache.context.namespaces.subscribe(move |changes| {
            for change in
                changes.iter().filter(|it| it.differs(|old, new| old.labels == new.labels))
            {
                shared.recheck_queue.invalidate([change.key.1.clone()]);
            }
        });
        Self { cache, reports: BTreeMap::new(), _namespace_listener: listener }
    }

    pub(crate) async fn check_invalidated_scopes(&mut self) {
        for scope in self.cache.recheck_queue.take_scopes() {
            self.check_scope(&scope).await;
        }
    }

    async fn check_scope(&mut self, scope: &[Name]) {
        let existing =
            self.reports.range((get_first_key(scope), Name::default())..).map(|(key, _)| key);
        let mut deleted: BTreeSet<_> =
            existing.take_while(|key| key.0.starts_with(scope)).cloned().collect();
        for kind in Kind::ALL {
            for (target, autoscaler) in self.cache.get_verticals(kind).list_in_scope(scope) {
                let findings = self.compute_findings(&target[0], &autoscaler);
                let key = (target, autoscaler.uid.clone());
                deleted.remove(&key);
                self.record_findings(key, autoscaler, &findings);
                tokio::task::coop::consume_budget().await;
            }
        }
        deleted.iter().for_each(|key| drop(self.reports.remove(key)));
    }

    fn compute_findings(&self, namespace: &str, autoscaler: &Autoscaler) -> Vec<Finding> {
        let classes = self.cache.get_overcommit_classes();
        let view = CacheView::new(&self.cache, &classes);
        if view.get_settings().is_exempt(namespace) {
            return Vec::new();
        }
        let cached = self.cache.context.namespaces.get(namespace);
        let labels = cached.as_ref().map(|cached| &cached.labels);
        let mut context = build_autoscaler_context(&view, namespace, labels, &autoscaler.target);
        context.autoscalers.retain(|other| other.precedes(autoscaler));
        let (mut findings, rules) = (autoscaler.validate(&context), self.cache.get_rules());
        findings.retain(|finding| rules.is_enabled(finding.rule));
        findings
    }

    fn record_findings(
        &mut self,
        key: ReportKey,
        autoscaler: Arc<Autoscaler>,
        findings: &[Finding],
    ) {
        const MAX_FINDINGS: usize = 10;
        let messages: Vec<_> =
            findings.iter().take(MAX_FINDINGS).map(|it| it.error.to_string()).collect();
        let (message, existing) = (messages.join(". "), self.reports.get(&key));
        if existing.map_or("", |existing| &existing.message) != message {
            let rules = findings.iter().map(|finding| finding.rule).collect();
            self.reports.insert(key, Report { autoscaler, rules, message, is_emitted: false });
        }
    }

    /// Marks the reports that an earlier leader emitted, so that a restart writes nothing.
    async fn load_emitted_events(&mut self) {
        let namespaces: BTreeSet<_> = self.reports.keys().map(|key| key.0[0].clone()).collect();
        let mut emitted = BTreeMap::<Name, Vec<String>>::new();
        for namespace in namespaces {
            if let Err(error) = self.read_events(&namespace, &mut emitted).await {
                log_object_failure("failed to list Events", Some(&namespace), &error);
            }
        }
        for ((_, uid), report) in &mut self.reports {
            // The recorder truncates long notes.
            let mut notes = emitted.get(uid).into_iter().flatten();
            report.is_emitted =
                notes.any(|note| note == PendingEvent::truncate_message(&report.message));
        }
    }

    /// Adds the notes of the Events in `namespace` to `emitted`, by autoscaler UID.
    async fn read_events(
        &self,
        namespace: &str,
        emitted: &mut BTreeMap<Name, Vec<String>>,
    ) -> Result<(), ApiError> {
        let events = ResourceEndpoint::for_type::<Event>().in_namespace(namespace);
        let mut pager = ListPager::new(&self.cache.context.client, events, PAGE_SIZE)
            .with_field_selector("reason", FLAGGED_REASON);
        while let Some(batch) = pager.read_batch::<Value>().await? {
            for event in batch {
                let uid = event["regarding"]["uid"].as_str().unwrap_or_default();
                emitted
                    .entry(uid.into())
                    .or_default()
                    .extend(event["note"].as_str().map(Into::into));
            }
        }
        Ok(())
    }

    /// Returns whether reports remain because the Event queue is full.
    pub(crate) fn emit_events(&mut self) -> bool {
        let mut has_capacity = true;
        let mut flagged_counts = BTreeMap::from(Rule::ALL.map(|rule| (rule, 0)));
        self.reports.retain(|([namespace, ..], _), report| {
            if has_capacity && !report.is_emitted {
                has_capacity = self.cache.context.events.emit(report.build_event(namespace));
                report.is_emitted = has_capacity;
            }
            report.rules.iter().for_each(|rule| *flagged_counts.entry(*rule).or_default() += 1);
            !(report.is_emitted && report.message.is_empty())
        });
        *self.cache.metrics.flagged_counts.lock() = flagged_counts;
        !has_capacity
    }
}

impl Report {
    fn build_event(&self, namespace: &str) -> PendingEvent {
        let Autoscaler { kind, name, uid, .. } = &*self.autoscaler;
        let version = kind.versions().first().copied().unwrap_or_default();
        let api_version = format!("{}/{version}", kind.group());
        let subject = EventSubject::new(&api_version, kind.name(), [namespace, name, uid]);
        match self.message.as_str() {
            "" => PendingEvent {
                subject,
                is_warning: false,
                reason: CLEARED_REASON,
                message: "Passes every rule again".into(),
            },
            message => PendingEvent {
                subject,
                is_warning: true,
                reason: FLAGGED_REASON,
                message: message.into(),
            },
        }
    }
}
