//! The labels and state of namespaces, as stored and after the apply.

use plimsoll_api::{CORDONED_LABEL, NAME_LABEL};
use plimsoll_policy::Labels;
use plimsoll_policy::forecast::{Diagnostic, Reason};
use serde::Deserialize;
use serde_json::Value;

use super::{ClusterModel, Severity, kinds};

impl ClusterModel {
    pub(super) fn compile_namespaces(&mut self) {
        let read_labels = |labels: &Value| Labels::deserialize(labels).unwrap_or_default();
        let mut all_labels = Vec::new();
        for entry in self.objects.list(kinds::NAMESPACE) {
            let (name, metadata) =
                (entry.manifest.name(), entry.stored().map(|it| &it["metadata"]));
            let stored = metadata.map(|it| read_labels(&it["labels"]));
            // An apply keeps the labels that other managers have set.
            let mut labels = stored.clone().unwrap_or_default();
            labels
                .extend(read_labels(&entry.manifest.object.decode(&["metadata", "labels"])).iter());
            if metadata.is_some_and(|it| !it["deletionTimestamp"].is_null()) {
                self.terminating.insert(name.into());
            }
            let is_reviewed = self.namespaces.get(name).is_some_and(|it| it.review.is_some());
            if is_reviewed && entry.is_input() && stored.as_ref() != Some(&labels) {
                let message = format!(
                    "{entry} is checked against the limits of its present labels, since you may not list the policies"
                );
                self.diagnostics.add_for_field(
                    Severity::Warning,
                    entry,
                    "metadata.labels",
                    Diagnostic::new(Reason::NotEvaluated, message),
                );
            }
            all_labels.push((name.into(), (stored, labels)));
        }
        self.labels = all_labels.into_iter().collect();
        let has_policies = kinds::POLICIES.iter().any(|it| self.objects.list(*it).next().is_some());
        let mut unknown = Vec::new();
        for (name, namespace) in &self.namespaces {
            if !self.labels.contains_key(name) {
                let is_stored = namespace.review.is_some();
                unknown.extend(
                    (!is_stored && !self.settings.is_exempt(name)).then_some(name.as_str()),
                );
                self.labels
                    .insert(name.clone(), (is_stored.then(Labels::default), Labels::default()));
            }
        }
        if let Some(first) = unknown.first().filter(|_| has_policies || self.is_live) {
            let suffix = (unknown.len() > 1).then(|| format!(" (and {} more)", unknown.len() - 1));
            let missing = if self.is_live { "neither in the cluster nor" } else { "not" };
            let message = format!(
                "namespace {first}{} is {missing} in the input, so no policy selects it by a label; \
                 add its Namespace, or name another with -n",
                suffix.unwrap_or_default()
            );
            self.diagnostics.add_general_warning(Diagnostic::new(Reason::NotEvaluated, message));
        }
        for (name, (_, labels)) in &mut self.labels {
            labels.set(NAME_LABEL, Some(name));
        }
    }

    /// The labels of the namespace `name` after the apply.
    pub(super) fn get_labels(&self, name: &str) -> Option<&Labels> {
        self.labels.get(name).map(|(_, labels)| labels)
    }

    /// Whether the input changes the labels of the stored namespace `name`.
    pub(super) fn is_relabelled(&self, name: &str) -> bool {
        self.objects.get("", kinds::NAMESPACE.name, "", name).is_some_and(|it| it.is_input())
            && self
                .labels
                .get(name)
                .is_some_and(|(stored, new)| stored.as_ref().is_some_and(|it| it != new))
    }

    /// Why the API server may deny every write in the namespace `name`.
    pub(crate) fn find_write_denial(&self, name: &str) -> Option<(Severity, Diagnostic)> {
        if self.terminating.contains(name) {
            let message = format!("namespace {name} is terminating, and takes no new objects");
            return Some((Severity::Error, Diagnostic::new(Reason::Denied, message)));
        }
        let tenant = self.namespaces.get(name)?.tenant.as_ref()?;
        let is_labelled = self.get_labels(name)?.get(CORDONED_LABEL) == Some("true");
        let denial = tenant.check_cordon(name, is_labelled)?;
        let message =
            format!("only an administrator can write in namespace {name}: {}", denial.message);
        Some((
            Severity::Warning,
            Diagnostic::new(Reason::Denied, message).with_policy("Tenant", &tenant.name),
        ))
    }
}
