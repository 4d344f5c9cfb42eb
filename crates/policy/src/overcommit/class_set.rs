//! All classes, and which of them applies to a pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use plimsoll_api::{FailurePolicy, Mode};

use super::{Class, Settings};
use crate::Labels;
use crate::common::text::{format_list, quote_text};
use crate::objects::PackedLabels;

const MAX_NAMES: usize = 10;

#[derive(Debug, Default, PartialEq)]
pub struct ClassSet {
    classes: BTreeMap<CompactString, Arc<Class>>,
    default: Option<Arc<Class>>,
    pub(crate) settings: Settings,
    /// False if the cluster or every class is in Audit. Then no pod is mutated or denied.
    enforces: bool,
}

/// The class of one pod.
#[derive(Clone, Debug, Default)]
pub struct ClassSelection {
    pub class: Option<Arc<Class>>,
    /// Whether the class excludes this namespace. No other class applies instead.
    pub(super) is_excluded: bool,
    pub(super) is_audited: bool,
    /// Why the pod may not use the class that its label names.
    pub(super) denial_reason: Option<String>,
    /// Whether a label names a class that is not in the [`ClassSet`].
    pub is_missing: bool,
    pub(super) can_deny: bool,
    pub(super) warning: Option<String>,
}

impl ClassSelection {
    /// Whether a class applies, and neither the pod nor its namespace has an unusable class label.
    pub fn is_unambiguous(&self) -> bool {
        self.class.is_some() && self.denial_reason.is_none() && self.warning.is_none()
    }

    /// Returns the class, unless it excludes the namespace or is in Audit.
    pub fn enforced_class(&self) -> Option<&Arc<Class>> {
        self.class.as_ref().filter(|_| !self.is_excluded && !self.is_audited)
    }
}

impl ClassSet {
    pub fn new(classes: impl IntoIterator<Item = Arc<Class>>, settings: Settings) -> Self {
        let classes: BTreeMap<_, _> = classes.into_iter().map(|it| (it.name.clone(), it)).collect();
        // Concurrent creates can leave two defaults. The oldest wins, with ties broken by name.
        let default = classes.values().filter(|it| it.is_default).min_by_key(|it| it.created_at);
        let enforces =
            settings.mode == Mode::Enforce && classes.values().any(|it| it.mode == Mode::Enforce);
        Self { default: default.cloned(), classes, settings, enforces }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Returns the classes sorted by name.
    pub fn classes(&self) -> impl Iterator<Item = &Arc<Class>> {
        self.classes.values()
    }

    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn default_class(&self) -> Option<&str> {
        self.default.as_deref().map(Class::name)
    }

    /// The key of the label that names a class.
    pub fn label(&self) -> &str {
        &self.settings.label
    }

    pub(crate) fn fails_closed(&self) -> bool {
        self.enforces && self.settings.failure_policy == FailurePolicy::Fail
    }

    pub(super) fn audits(&self, class: &Class) -> bool {
        class.mode == Mode::Audit || self.settings.mode == Mode::Audit
    }

    /// Selects the class of a pod with `pod_labels`, in `namespace`, which has `labels`.
    pub fn select_class(
        &self,
        namespace: &str,
        labels: &Labels,
        pod_labels: &PackedLabels,
    ) -> ClassSelection {
        let (key, allowed) = (self.label(), self.settings.find_allowed_classes(labels));
        let is_allowed = |name: &str| {
            allowed.is_none_or(|allowed_names| allowed_names.iter().any(|it| it == name))
        };
        let mut selection = ClassSelection {
            can_deny: self.enforces,
            is_audited: !self.enforces,
            ..ClassSelection::default()
        };

        let mut name = pod_labels.get(key);
        if let Some(requested) =
            name.take_if(|it| !is_allowed(it) || !self.classes.contains_key(*it))
        {
            selection.is_missing = is_allowed(requested);
            let cause = match selection.is_missing {
                true => "does not exist".to_owned(),
                false => format!("namespace {namespace} may not use"),
            };
            let usable = self.classes().map(|it| it.name()).filter(|it| is_allowed(it));
            selection.denial_reason = Some(format!(
                "the pod's label {key} names OvercommitClass {}, which {cause}. Remove the label, \
                 or name one of these: {}.",
                quote_text(requested),
                format_list(usable, MAX_NAMES)
            ));
        }
        if name.is_none() {
            name = labels.get(key);
            if let Some(requested) = name.take_if(|it| !is_allowed(it)) {
                selection.warning = Some(format!(
                    "the label {key} of namespace {namespace} is ignored, as the namespace may not \
                     use OvercommitClass {}",
                    quote_text(requested)
                ));
            }
        }
        let fallback = || {
            let default = self.default_class().filter(|it| is_allowed(it));
            default.or_else(|| Some(allowed?.first()?))
        };
        let Some(name) = name.or_else(fallback) else { return selection };

        match self.classes.get(name) {
            Some(class) if class.errors.is_empty() => {
                selection.is_excluded = class.excludes(namespace);
                selection.is_audited = self.audits(class);
                selection.class = Some(class.clone());
            }
            found => {
                selection.is_missing |= found.is_none();
                selection.warning = Some(format!(
                    "requests are not scaled: OvercommitClass {}, which applies in namespace \
                     {namespace}, {}",
                    quote_text(name),
                    if found.is_some() { "is invalid" } else { "does not exist" }
                ));
            }
        }
        selection
    }

    /// Warns about the classes that `settings` lists in restrictions and that do not exist.
    pub fn warn_about_unknown_classes(&self, settings: &Settings) -> Option<String> {
        let listed_names = settings.restrictions.iter().flat_map(|it| &it.classes);
        let unknown: BTreeSet<_> =
            listed_names.filter(|name| !self.classes.contains_key(name.as_str())).collect();
        let unknown: Vec<_> = unknown.into_iter().map(|name| quote_text(name)).collect();
        (!unknown.is_empty()).then(|| {
            let names = format_list(unknown.iter().map(String::as_str), MAX_NAMES);
            format!("spec.overcommit.restrictions: no OvercommitClass is named {names}")
        })
    }

    /// Warns about the effects of deleting the class `name`. `namespaces` are those whose label
    /// names the class.
    pub fn warn_about_deletion(
        &self,
        name: &str,
        namespaces: &[&str],
        has_pods: bool,
    ) -> Vec<String> {
        let mut restrictions = self.settings.restrictions.iter();
        let consequences = [
            (has_pods && self.classes.len() > 1)
                .then(|| "pods name it, and their replacements will be denied".to_owned()),
            (!namespaces.is_empty()).then(|| {
                let names = format_list(namespaces.iter().copied(), MAX_NAMES);
                format!("new pods will not be scaled in the namespaces that name it: {names}")
            }),
            (self.default_class() == Some(name))
                .then(|| "new pods that name no class will lose their default".to_owned()),
            restrictions
                .any(|it| it.classes.iter().any(|allowed| allowed == name))
                .then(|| "a restriction in the PlimsollConfiguration lists it".to_owned()),
        ];
        let warning = |consequence| format!("OvercommitClass {name} is in use: {consequence}");
        consequences.into_iter().flatten().map(warning).collect()
    }
}
