//! Compiles the configuration, and the classes and LimitRanges that set the defaults of new
//! objects.

use std::sync::Arc;

use plimsoll_api::{CONFIGURATION_NAME, OvercommitClass, PlimsollConfiguration, WorkloadKindRule};
use plimsoll_policy::forecast::{
    ClassDefault, ClassDefaultKind, ClassObject, Node, check_pod_set_rule,
};
use plimsoll_policy::objects::LimitRange;
use plimsoll_policy::overcommit::{Class, ClassSet, Settings};
use plimsoll_policy::tenant::{self, ClassKind};
use plimsoll_policy::{ClusterSettings, FieldError, Labels};
use serde::Deserialize;

use super::{ClusterModel, kinds};

/// The namespace that the installation guide uses.
const DEFAULT_OPERATOR_NAMESPACE: &str = "plimsoll-system";

impl ClusterModel {
    pub(super) fn get_operator_namespace(&self) -> &str {
        self.operator_namespace.as_deref().unwrap_or(DEFAULT_OPERATOR_NAMESPACE)
    }

    pub(super) fn compile_settings(&mut self) {
        for entry in self.objects.list(kinds::CONFIGURATION) {
            let Some(PlimsollConfiguration { spec, .. }) =
                self.diagnostics.deserialize_entry(entry)
            else {
                continue;
            };
            let old =
                entry.stored_as().map(|it: PlimsollConfiguration| Settings::compile(&it.spec));
            self.diagnostics
                .add_field_errors(entry, Settings::compile(&spec).list_added_errors(old.as_ref()));
            if entry.manifest.name() == CONFIGURATION_NAME {
                self.diagnostics
                    .add_field_errors(entry, check_workload_kinds(&spec.workload_kinds));
                self.workload_kinds.extend(spec.workload_kinds.iter().cloned());
                self.configuration = spec;
            } else {
                let (path, message) = ("metadata.name".into(), "the name must be default".into());
                self.diagnostics.add_field_errors(entry, [FieldError { path, message }]);
            }
        }
        self.settings = ClusterSettings::new(self.get_operator_namespace(), &self.configuration);
    }

    pub(super) fn compile_classes(&mut self) {
        let (mut classes, mut default_class) = (Vec::new(), None);
        for entry in
            self.objects.list_by_age(kinds::OVERCOMMIT_CLASS.group(), kinds::OVERCOMMIT_CLASS.name)
        {
            let Some(object) = self.diagnostics.deserialize_entry::<OvercommitClass>(entry) else {
                continue;
            };
            let (class, old) =
                (Class::compile(&object), entry.stored_as().map(|it| Class::compile(&it)));
            self.diagnostics
                .add_field_errors(entry, class.validate_update(old.as_ref(), default_class));
            default_class = default_class.or(object.spec.is_default.then(|| entry.manifest.name()));
            classes.push(Arc::new(class));
        }
        self.overcommit_classes = ClassSet::new(classes, Settings::compile(&self.configuration));
        for entry in self.objects.list(kinds::CONFIGURATION) {
            self.diagnostics.add_warnings(
                entry,
                self.overcommit_classes
                    .warn_about_unknown_classes(self.overcommit_classes.settings()),
            );
        }

        for kind in ClassDefaultKind::ALL {
            let entries = self.objects.list_kind(kind.names().0, kind.names().1);
            let classes = entries
                .filter_map(|entry| self.diagnostics.deserialize_entry::<ClassObject>(entry));
            kind.apply_defaults(
                classes.map(ClassDefault::from).collect::<Vec<_>>().iter(),
                &mut self.class_defaults,
            );
        }
        for kind in ClassKind::ALL {
            for entry in self.objects.list_kind(kind.group_and_plural().0, kind.kind()) {
                let object = entry.decode();
                let class = tenant::Class {
                    labels: Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default(),
                    is_default: ClassObject::deserialize(&*object)
                        .is_ok_and(|it| ClassDefault::from(it).is_default()),
                    ..tenant::Class::default()
                };
                self.classes.insert((kind, entry.manifest.name().into()), class);
            }
        }
        let nodes = self
            .objects
            .list(kinds::NODE)
            .filter_map(|entry| self.diagnostics.deserialize_entry(entry));
        self.nodes = nodes.map(|node| Node::from_object(&node)).collect();
        for entry in self.objects.list(kinds::LIMIT_RANGE) {
            if let (Some(range), Some(namespace)) = (
                self.diagnostics.deserialize_entry(entry),
                self.namespaces.get_mut(&entry.namespace),
            ) {
                namespace
                    .contents_mut()
                    .limit_ranges
                    .push(Arc::new(LimitRange::from_object(&range)));
            }
        }
    }
}

fn check_workload_kinds(rules: &[WorkloadKindRule]) -> impl Iterator<Item = FieldError> {
    rules.iter().enumerate().flat_map(|(rule_index, rule)| {
        rule.pod_sets.iter().enumerate().filter_map(move |(index, pod_set)| {
            let message = check_pod_set_rule(pod_set).err()?;
            Some(FieldError {
                path: format!("spec.workloadKinds[{rule_index}].podSets[{index}]"),
                message,
            })
        })
    })
}
