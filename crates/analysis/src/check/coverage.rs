//! Reports the objects that are not fully evaluated, or that no limit applies to.

use std::collections::{BTreeMap, HashSet};

use plimsoll_policy::forecast::{Diagnostic, Reason};
use plimsoll_policy::objects::cost::PODS;

use crate::cluster_model::{ClusterModel, Diagnostics, Entry, Forecast, Severity};

/// Objects that share one diagnostic, which is reported at `first`.
struct ObjectGroup<'a> {
    first: &'a Entry,
    count: usize,
    detail: String,
}

impl ObjectGroup<'_> {
    fn format_subject(&self) -> String {
        match self.count {
            1 => self.first.to_string(),
            count => format!("{} (and {} more)", self.first, count - 1),
        }
    }
}

pub(super) struct CoverageChecker<'a> {
    model: &'a ClusterModel,
    counted_kinds: HashSet<&'a str>,
    seen_namespaces: HashSet<&'a str>,
    /// By group and kind.
    uncounted: BTreeMap<(&'a str, &'a str), ObjectGroup<'a>>,
    /// By namespace.
    unlimited: BTreeMap<&'a str, ObjectGroup<'a>>,
}

impl<'a> CoverageChecker<'a> {
    pub(super) fn new(model: &'a ClusterModel) -> Self {
        Self {
            model,
            counted_kinds: model
                .limits
                .iter()
                .flat_map(|it| it.quota.cost_function.list_group_resources())
                .collect(),
            seen_namespaces: HashSet::new(),
            uncounted: BTreeMap::new(),
            unlimited: BTreeMap::new(),
        }
    }

    pub(super) fn check_entry(
        &mut self,
        entry: &'a Entry,
        forecast: &Forecast,
        diagnostics: &mut Diagnostics,
    ) {
        let namespace = entry.namespace.as_str();
        forecast
            .warnings
            .iter()
            .for_each(|it| diagnostics.add_for_object(Severity::Warning, entry, it.clone()));
        if namespace.is_empty() && self.counted_kinds.contains(entry.group_resource.as_str()) {
            let message = format!("{entry} is in no namespace, so its custom quota is not checked");
            diagnostics.add_for_field(
                Severity::Warning,
                entry,
                "",
                Diagnostic::new(Reason::NotEvaluated, message),
            );
        }
        if entry.is_input()
            && self.seen_namespaces.insert(namespace)
            && let Some((severity, diagnostic)) = self.model.find_write_denial(namespace)
        {
            diagnostics.add_for_object(severity, entry, diagnostic);
        }
        let create_group =
            |detail: &str| ObjectGroup { first: entry, count: 0, detail: detail.into() };
        if let Some(reason) = &forecast.uncounted {
            let kind = (entry.manifest.group(), entry.manifest.kind());
            self.uncounted.entry(kind).or_insert_with(|| create_group(reason)).count += 1;
        }
        let is_new_pod =
            entry.group_resource == PODS && entry.stored().is_none() && forecast.object.is_some();
        let is_limited = || {
            let mut deltas = forecast.pods.iter().chain(&forecast.object);
            deltas.any(|delta| {
                self.model
                    .iter_namespace_quotas(namespace)
                    .any(|(_, limit)| delta.is_limited_by(&limit.quota))
            })
        };
        if (forecast.pods.is_some() || is_new_pod) && !is_limited() {
            let detail =
                if self.model.settings.is_exempt(namespace) { ", which is exempt" } else { "" };
            self.unlimited.entry(namespace).or_insert_with(|| create_group(detail)).count += 1;
        }
    }

    pub(super) fn report_groups(self, diagnostics: &mut Diagnostics) {
        for ((group, kind), objects) in self.uncounted {
            let message = format!(
                "{} may create pods that are not counted, as {}; pass --count-kind or --ignore-kind {kind}.{group}",
                objects.format_subject(),
                objects.detail
            );
            diagnostics.add_for_object(
                Severity::Warning,
                objects.first,
                Diagnostic::new(Reason::NotEvaluated, message),
            );
        }
        for (namespace, objects) in self.unlimited {
            let message = format!(
                "no limit applies to {} in namespace {namespace}{}",
                objects.format_subject(),
                objects.detail
            );
            diagnostics.add_for_object(
                Severity::Warning,
                objects.first,
                Diagnostic::new(Reason::NoLimit, message),
            );
        }
    }
}
