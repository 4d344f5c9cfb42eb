//! Validates autoscalers with the rules that admission applies, and indexes them by target.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_policy::autoscaler::{
    Autoscaler, HorizontalAutoscaler, Kind, MAX_PEERS, NodeSize, NodeStatus, Rules,
    ValidationResult,
};
use plimsoll_policy::cluster_view::{
    AutoscalerUpdate, ReplicaBounds, validate_horizontal_autoscaler,
};
use plimsoll_policy::forecast::{Diagnostic, Reason, read_reference};
use plimsoll_policy::objects::{PartialObject, Target};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::namespace_model::{TargetAutoscalers, get_target_key};
use super::{ClusterModel, Diagnostics, Entry, Severity, kinds};

/// One validated autoscaler, as an addition to the autoscalers of `target`.
struct CompiledAutoscaler {
    target: Target,
    addition: TargetAutoscalers,
    validation: ValidationResult,
}

pub(super) fn get_scale_target(autoscaler: &Entry) -> Option<Target> {
    let target = read_reference(&autoscaler.manifest.object.decode(&["spec", "scaleTargetRef"]));
    (!target.name.is_empty()).then_some(target)
}

impl ClusterModel {
    /// Validates each autoscaler against the earlier ones, as if they were applied in sequence.
    pub(super) fn compile_autoscalers(&mut self) {
        let (mut diagnostics, rules) =
            (std::mem::take(&mut self.diagnostics), Rules::new(&self.configuration));
        let node_sizes = self.objects.list(kinds::NODE).filter_map(|entry| {
            let node = PartialObject::<IgnoredAny, NodeStatus>::deserialize(&*entry.decode());
            Some(NodeSize::from_object(&node.ok()?))
        });
        self.node_sizes = BTreeSet::from_iter(node_sizes).into_iter().collect();

        let mut entries =
            Vec::from_iter(self.objects.list(kinds::HORIZONTAL_AUTOSCALER).map(|it| (it, None)));
        for kind in Kind::ALL {
            let verticals = self.objects.list_by_age(kind.group(), kind.name());
            entries.extend(verticals.into_iter().map(|it| (it, Some(kind))));
        }
        entries.sort_by_key(|(entry, _)| entry.is_input());
        for (entry, kind) in entries {
            let compiled = match kind {
                Some(kind) => self.compile_vertical(entry, kind, &rules, &mut diagnostics),
                None => self.compile_horizontal(entry, &rules, &mut diagnostics),
            };
            let Some(CompiledAutoscaler { target, addition, validation }) = compiled else {
                continue;
            };
            if !self.settings.is_exempt(&entry.namespace) {
                diagnostics.add_field_errors(entry, validation.errors);
                diagnostics.add_warnings(entry, validation.warnings);
            }
            let Some(namespace) = self.namespaces.get_mut(&entry.namespace) else { continue };
            let peers =
                namespace.contents_mut().autoscalers.entry(get_target_key(&target)).or_default();
            peers.verticals.extend(addition.verticals);
            peers.verticals.truncate(MAX_PEERS);
            peers.horizontals.extend(addition.horizontals);
            peers.horizontals.truncate(MAX_PEERS);
            peers.replica_bounds = addition.replica_bounds.or(peers.replica_bounds);
        }
        self.diagnostics = diagnostics;
    }

    fn compile_vertical(
        &self,
        entry: &Entry,
        kind: Kind,
        rules: &Rules,
        diagnostics: &mut Diagnostics,
    ) -> Option<CompiledAutoscaler> {
        let new = Autoscaler::from_object(kind, &diagnostics.deserialize_entry(entry)?);
        let old = entry.stored_as().map(|it| Autoscaler::from_object(kind, &it));
        let (namespace, labels) = (&entry.namespace, self.get_labels(&entry.namespace));
        let validation = AutoscalerUpdate::new(self, namespace, labels, old.as_ref(), &new)
            .evaluate(rules, &new);
        let target = new.target.clone();
        let verticals = Vec::from_iter(new.is_active().then(|| Arc::new(new)));
        let addition = TargetAutoscalers { verticals, ..TargetAutoscalers::default() };
        Some(CompiledAutoscaler { target, addition, validation })
    }

    fn compile_horizontal(
        &self,
        entry: &Entry,
        rules: &Rules,
        diagnostics: &mut Diagnostics,
    ) -> Option<CompiledAutoscaler> {
        let new = HorizontalAutoscaler::from_object(&diagnostics.deserialize_entry(entry)?);
        let old = entry.stored_as().map(|it| HorizontalAutoscaler::from_object(&it));
        let (namespace, labels) = (&entry.namespace, self.get_labels(&entry.namespace));
        let validation =
            validate_horizontal_autoscaler(self, rules, namespace, labels, old.as_ref(), &new);
        let bounds = ReplicaBounds::from_spec(&entry.manifest.object.decode(&["spec"]));
        let (target, replica_bounds) =
            (new.target.clone(), diagnostics.record_read_result(entry, bounds));
        if self.objects.find_target(namespace, &target).is_none() {
            let sources = if self.is_live {
                "in the input or readable in the cluster"
            } else {
                "in the input"
            };
            let message = format!(
                "{entry} scales {target}, which is not {sources}, so its pods are not counted"
            );
            let diagnostic = Diagnostic::new(Reason::NotEvaluated, message);
            diagnostics.add_for_field(Severity::Warning, entry, "spec.scaleTargetRef", diagnostic);
        }
        let addition = TargetAutoscalers {
            verticals: Vec::new(),
            horizontals: vec![Arc::new(new)],
            replica_bounds,
        };
        Some(CompiledAutoscaler { target, addition, validation })
    }
}
