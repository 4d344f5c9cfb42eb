//! The classes that one namespace can use, with no information about other namespaces.

use std::sync::Arc;

use plimsoll_api::{Mode, NamespaceOvercommit, OvercommitClass, OvercommitClassSpec, RawQuantity};

use super::{Class, ClassSet, Settings};
use crate::Labels;
use crate::objects::PackedLabels;

impl ClassSet {
    /// Returns `None` if there are no classes.
    pub fn summarize_for_namespace(
        &self,
        namespace: &str,
        labels: &Labels,
    ) -> Option<NamespaceOvercommit> {
        let default_class = self.select_class(namespace, labels, &PackedLabels::default()).class;
        let allowed = self.settings.find_allowed_classes(labels);
        let usable = self.classes().filter(|class| {
            class.errors.is_empty()
                && allowed
                    .is_none_or(|allowed_names| allowed_names.iter().any(|it| *it == class.name))
        });
        let summarize_class = |class: &Arc<Class>| {
            let [name, cpu, memory] = class.annotation_values.each_ref().map(ToString::to_string);
            let excluded = class.excludes(namespace).then(|| format!("^{namespace}$"));
            let spec = OvercommitClassSpec {
                mode: if self.audits(class) { Mode::Audit } else { Mode::Enforce },
                cpu_overcommit: RawQuantity(cpu.into()),
                memory_overcommit: RawQuantity(memory.into()),
                is_default: default_class.as_ref() == Some(class),
                excluded_namespaces: excluded.unwrap_or_default(),
                strategy: class.strategy,
                spare_guaranteed: class.guaranteed_exemption,
            };
            (name, spec)
        };
        let (class_label, classes) = (self.label().into(), usable.map(summarize_class).collect());
        (!self.is_empty()).then_some(NamespaceOvercommit { class_label, classes })
    }

    /// Builds a set that selects the same classes for the summarized namespace's pods, when given
    /// empty namespace labels.
    pub fn from_summary(summary: &NamespaceOvercommit) -> Self {
        let classes = (summary.classes.iter()).map(|(name, spec)| {
            Arc::new(Class::compile(&OvercommitClass::new(name, spec.clone())))
        });
        Self::new(
            classes,
            Settings { label: summary.class_label.as_str().into(), ..Settings::default() },
        )
    }
}
