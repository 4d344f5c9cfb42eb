//! The validation rules, their modes, and the evaluation of findings into errors and warnings.

use plimsoll_api::{AutoscalerRules, Mode, PlimsollConfigurationSpec, RuleMode};

use crate::common::field_error::list_added_errors;
use crate::{AUDIT_PREFIX, FieldError};

/// An object can have any number of policies, and the admission response must stay small.
const MAX_ERRORS: usize = 100;
const MAX_WARNINGS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Names,
    Policy,
    Overlap,
    Horizontal,
    LimitRange,
    Quota,
    Target,
    Capacity,
    Overcommit,
}

impl Rule {
    pub const ALL: [Self; 9] = [
        Self::Names,
        Self::Policy,
        Self::Overlap,
        Self::Horizontal,
        Self::LimitRange,
        Self::Quota,
        Self::Target,
        Self::Capacity,
        Self::Overcommit,
    ];

    /// Returns the rule's field name in the PlimsollConfiguration.
    pub fn name(self) -> &'static str {
        match self {
            Self::Names => "names",
            Self::Policy => "policy",
            Self::Overlap => "overlap",
            Self::Horizontal => "horizontal",
            Self::LimitRange => "limitRange",
            Self::Quota => "quota",
            Self::Target => "target",
            Self::Capacity => "capacity",
            Self::Overcommit => "overcommit",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: Rule,
    pub error: FieldError,
    /// Whether the finding is a warning in every mode.
    pub(super) is_warning: bool,
}

impl Finding {
    pub(super) fn error(rule: Rule, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule, error: FieldError::new(path, message), is_warning: false }
    }

    pub(super) fn warning(rule: Rule, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::error(rule, path, message) }
    }
}

/// The result of one rule for one write, in increasing severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Passed,
    Warned,
    Audited,
    Denied,
}

#[derive(Debug, Default)]
pub struct ValidationResult {
    /// The write is denied if this is not empty.
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
    /// The outcome of each enabled rule.
    pub outcomes: Vec<(Rule, Outcome)>,
}

/// The mode of each rule.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rules {
    modes: AutoscalerRules,
    cluster_mode: Mode,
}

impl Rules {
    pub fn new(spec: &PlimsollConfigurationSpec) -> Self {
        Self { modes: spec.autoscalers.unwrap_or_default(), cluster_mode: spec.mode }
    }

    fn mode(&self, rule: Rule) -> RuleMode {
        match rule {
            Rule::Names => self.modes.names,
            Rule::Policy => self.modes.policy,
            Rule::Overlap => self.modes.overlap,
            Rule::Horizontal => self.modes.horizontal,
            Rule::LimitRange => self.modes.limit_range,
            Rule::Quota => self.modes.quota,
            Rule::Target => self.modes.target,
            Rule::Capacity => self.modes.capacity,
            Rule::Overcommit => self.modes.overcommit,
        }
    }

    pub fn is_enabled(&self, rule: Rule) -> bool {
        self.mode(rule) != RuleMode::Off
    }

    pub fn is_any_enabled(&self) -> bool {
        Rule::ALL.into_iter().any(|rule| self.is_enabled(rule))
    }

    pub fn is_enforced(&self, rule: Rule) -> bool {
        self.mode(rule) == RuleMode::Enforce && self.cluster_mode == Mode::Enforce
    }

    /// Denies only for errors that are in `new` and not in `old`, so that an invalid object can
    /// still be updated.
    pub fn evaluate(&self, old: &[Finding], new: &[Finding]) -> ValidationResult {
        let mut result = ValidationResult::default();
        for rule in Rule::ALL.into_iter().filter(|rule| self.is_enabled(*rule)) {
            let list_errors = |findings: &[Finding]| -> Vec<FieldError> {
                let rule_findings = findings.iter().filter(|it| it.rule == rule && !it.is_warning);
                rule_findings.map(|finding| finding.error.clone()).collect()
            };
            let added_errors = list_added_errors(&list_errors(old), &list_errors(new));
            let mut added_errors = added_errors.into_iter().peekable();
            let mut worst = Outcome::Passed;
            for Finding { error, is_warning, .. } in new.iter().filter(|it| it.rule == rule) {
                let outcome = match added_errors.next_if(|next| !is_warning && next == error) {
                    Some(error) if self.is_enforced(rule) => {
                        result.errors.push(error);
                        Outcome::Denied
                    }
                    Some(error) => {
                        result.warnings.push(format!("{AUDIT_PREFIX}{error}"));
                        Outcome::Audited
                    }
                    None => {
                        result.warnings.push(error.to_string());
                        Outcome::Warned
                    }
                };
                worst = worst.max(outcome);
            }
            result.outcomes.push((rule, worst));
        }
        result.errors.truncate(MAX_ERRORS);
        if let omitted_count @ 1.. = result.warnings.len().saturating_sub(MAX_WARNINGS) {
            result.warnings.truncate(MAX_WARNINGS);
            result.warnings.push(format!("and {omitted_count} more warnings"));
        }
        result
    }
}
