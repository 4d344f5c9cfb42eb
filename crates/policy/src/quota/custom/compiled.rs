//! A compiled custom quota: its limit, its namespaces and an evaluator for each kind.

use std::sync::Arc;

use plimsoll_api::{CustomQuotaSpec, CustomTarget, GlobalCustomQuotaSpec, Mode, NAME_LABEL};
use plimsoll_expression::cel::MAX_PATTERNS;
use plimsoll_quantity::Quantity;
use serde_json::Value;

use super::parse::{CompileLimits, compile_selector_list};
use super::source::Source;
use super::{Evaluation, LIMIT_PATH, LazyObject, SOURCES_PATH, UsageEvaluator};
use crate::common::limit::parse_limit;
use crate::common::names::is_subdomain;
use crate::common::selector::{Selector, ValueSet, compile_selectors};
use crate::quota::{QuotaKind, QuotaReference, SELECTORS_PATH};
use crate::{FieldError, Labels};

const MAX_SOURCES: usize = 32;
/// The maximum size of a spec's sources and scope selectors together, as JSON.
const MAX_SOURCE_BYTES: usize = 64 * 1024;

/// The valid part of a spec, compiled.
#[derive(Clone, Debug)]
pub struct Quota {
    /// A formatted [`QuotaReference`].
    name: String,
    mode: Mode,
    limit: Quantity,
    /// Empty for a global quota.
    namespace: String,
    selectors: Vec<Selector>,
    /// One for each kind.
    evaluators: Vec<Arc<UsageEvaluator>>,
    exports_claim_metrics: bool,
    spec: Arc<CustomQuotaSpec>,
}

impl Quota {
    /// Compiles the valid parts of `spec`, since an invalid spec may already be stored. An invalid
    /// source is skipped. An invalid limit or scope selector disables all sources.
    ///
    /// A CustomQuota has a `namespace`, which replaces the spec's namespace selectors.
    pub fn compile(
        namespace: &str,
        name: &str,
        spec: &GlobalCustomQuotaSpec,
    ) -> (Self, Vec<FieldError>) {
        let mut errors = Vec::new();
        let limit = parse_limit(&spec.quota.limit, false);
        let limit = limit.map_err(|message| errors.push(FieldError::new(LIMIT_PATH, message))).ok();
        let mut evaluators = compile_evaluators(&spec.quota, &mut errors);
        evaluators.retain(|_| limit.is_some());
        let (kind, selectors) = if namespace.is_empty() {
            let selectors =
                compile_selectors(SELECTORS_PATH, &spec.namespace_selectors, &mut errors);
            (QuotaKind::GlobalCustom, selectors)
        } else {
            let mut own_namespace = Selector::default();
            own_namespace.require(NAME_LABEL, &ValueSet::one_of(&[namespace.to_owned()]));
            (QuotaKind::Custom, vec![own_namespace])
        };
        // Without evaluators the spec has no effect, and may exceed every size limit.
        let retained_spec = match evaluators.is_empty() {
            true => Arc::default(),
            false => Arc::new(spec.quota.clone()),
        };
        let quota = Self {
            name: QuotaReference { kind, namespace, name }.to_string(),
            mode: spec.quota.mode,
            limit: limit.unwrap_or_default(),
            namespace: namespace.into(),
            selectors,
            evaluators,
            spec: retained_spec,
            exports_claim_metrics: spec
                .quota
                .options
                .as_ref()
                .is_some_and(|it| it.emit_metric_per_claim_usage),
        };
        (quota, errors)
    }

    /// Returns a quota with the same name and limit that counts and enforces nothing.
    #[must_use]
    pub fn into_inactive(self) -> Self {
        let (evaluators, spec) = Default::default();
        Self { mode: Mode::Audit, exports_claim_metrics: false, evaluators, spec, ..self }
    }

    /// The name with its kind and namespace, as it appears in denials.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn limit(&self) -> Quantity {
        self.limit
    }

    pub fn is_global(&self) -> bool {
        self.namespace.is_empty()
    }

    pub fn exports_claim_metrics(&self) -> bool {
        self.exports_claim_metrics
    }

    /// The original spec, without the namespace selectors.
    pub fn spec(&self) -> &CustomQuotaSpec {
        &self.spec
    }

    pub fn evaluators(&self) -> &[Arc<UsageEvaluator>] {
        &self.evaluators
    }

    /// Finds the entry for `evaluator` in `status.targets`. A CustomQuota's status is untrusted, so
    /// a target that could affect other namespaces is ignored.
    pub fn find_target<'a>(
        &self,
        evaluator: &UsageEvaluator,
        targets: &'a [CustomTarget],
    ) -> Option<&'a CustomTarget> {
        let is_label = |text: &str| is_subdomain(text) && !text.contains('.');
        targets.iter().find(|target| {
            (target.group.as_str(), target.kind.as_str()) == (evaluator.group(), evaluator.kind())
                && is_label(&target.resource)
                && is_label(&target.version)
                && (self.is_global() || !target.is_cluster_scoped())
        })
    }

    /// Whether objects in this namespace count. Cluster-scoped ones have an empty namespace.
    pub fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        match (self.is_global(), namespace) {
            (false, _) => namespace == self.namespace,
            (true, "") => true,
            (true, _) => self.selectors.iter().any(|selector| selector.matches(labels)),
        }
    }

    pub(crate) fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    /// Evaluates `object` with the sources for its `apiVersion` and `kind`. The cost may be
    /// negative. If the result has an error, a create of the object is denied.
    pub fn evaluate_object(&self, object: &Value) -> Evaluation {
        let get_text = |field| object.get(field).and_then(Value::as_str).unwrap_or_default();
        let group = get_text("apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
        let evaluator =
            self.evaluators.iter().find(|it| it.group() == group && it.kind() == get_text("kind"));
        evaluator
            .map(|evaluator| evaluator.evaluate(&LazyObject::from(object.clone())))
            .unwrap_or_default()
    }
}

fn compile_evaluators(
    spec: &CustomQuotaSpec,
    errors: &mut Vec<FieldError>,
) -> Vec<Arc<UsageEvaluator>> {
    let byte_count =
        serde_json::to_string(&(&spec.scope_selectors, &spec.sources)).map_or(0, |it| it.len());
    let size_error = match spec.sources.len() {
        0 => Some("at least one source is needed, such as {kind: Pod, op: count}".into()),
        count if count > MAX_SOURCES => {
            Some(format!("a quota may have at most {MAX_SOURCES} sources"))
        }
        _ if byte_count > MAX_SOURCE_BYTES => Some(format!(
            "sources and scopeSelectors may take {MAX_SOURCE_BYTES} bytes together, and take {byte_count}"
        )),
        _ => None,
    };
    if let Some(message) = size_error {
        errors.push(FieldError::new(SOURCES_PATH, message));
        return Vec::new();
    }

    let initial_error_count = errors.len();
    let scopes = compile_selector_list(
        "spec.scopeSelectors",
        &spec.scope_selectors,
        errors,
        |path, selector, errors| {
            Selector::compile(selector, path)
                .map_err(|selector_errors| errors.extend(selector_errors))
                .ok()
        },
    );
    let has_valid_scopes = errors.len() == initial_error_count;
    let mut compile_limits = CompileLimits { remaining_patterns: MAX_PATTERNS };
    let mut evaluators: Vec<UsageEvaluator> = Vec::new();
    for (index, source_spec) in spec.sources.iter().enumerate() {
        let Some(source) = Source::compile(index, source_spec, &mut compile_limits, errors) else {
            continue;
        };
        let has_same_kind = |evaluator: &&mut UsageEvaluator| {
            (evaluator.group(), evaluator.kind()) == (&source.group, &source.kind)
        };
        match evaluators.iter_mut().find(has_same_kind) {
            Some(evaluator) => evaluator.push(source, source_spec),
            None => evaluators.push(UsageEvaluator::new(scopes.clone(), source, source_spec)),
        }
    }
    evaluators.into_iter().filter(|_| has_valid_scopes).map(Arc::new).collect()
}
