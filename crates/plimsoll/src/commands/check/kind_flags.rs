//! `--count-kind` and `--ignore-kind`, the command-line form of `spec.workloadKinds`.

use anyhow::{Context, Result, bail, ensure};
use plimsoll_api::{PodSetRule, WorkloadKindRule};
use plimsoll_policy::forecast::check_pod_set_rule;

#[derive(clap::Args)]
#[command(next_help_heading = "Custom kinds")]
pub(super) struct KindFlags {
    /// Count the pods of a custom kind. FIELDS has template=PATH or resources=PATH, and optionally
    /// replicas=PATH, separated by commas. Repeat it for each group of pods.
    #[arg(long, value_name = "KIND.GROUP:FIELDS", value_parser = parse_counted_kind)]
    count_kind: Vec<WorkloadKindRule>,

    /// Treat a custom kind as one that creates no pods. May be repeated.
    #[arg(long, value_name = "KIND.GROUP", value_parser = parse_kind, value_delimiter = ',')]
    ignore_kind: Vec<WorkloadKindRule>,
}

impl KindFlags {
    /// Merges the flags into one rule for each kind.
    pub(super) fn into_rules(self) -> Vec<WorkloadKindRule> {
        let mut rules: Vec<WorkloadKindRule> = Vec::new();
        for rule in self.count_kind.into_iter().chain(self.ignore_kind) {
            match rules.iter_mut().find(|it| it.group == rule.group && it.kind == rule.kind) {
                Some(existing) => existing.pod_sets.extend(rule.pod_sets),
                None => rules.push(rule),
            }
        }
        rules
    }
}

pub(super) fn parse_kind(text: &str) -> Result<WorkloadKindRule> {
    let is_valid = |(kind, group): &(&str, &str)| {
        kind.starts_with(|it: char| it.is_ascii_uppercase())
            && !group.is_empty()
            && !text.contains(['/', ':'])
    };
    let (kind, group) = (text.split_once('.').filter(is_valid)).context(
        "expected the kind as in a manifest and its API group, such as Cluster.postgresql.cnpg.io",
    )?;
    Ok(WorkloadKindRule { group: group.into(), kind: kind.into(), pod_sets: Vec::new() })
}

pub(super) fn parse_counted_kind(text: &str) -> Result<WorkloadKindRule> {
    let (kind, fields) =
        text.split_once(':').context("expected a colon and paths after the kind")?;
    let mut pod_set = PodSetRule::default();
    for field in fields.split(',') {
        let (name, path) = field.trim().split_once('=').unwrap_or((field, ""));
        let slot = match name {
            "replicas" => &mut pod_set.replicas_path,
            "template" => &mut pod_set.template_path,
            "resources" => &mut pod_set.resources_path,
            _ => bail!("expected replicas, template or resources, found {name:?}"),
        };
        ensure!(slot.replace(path.into()).is_none(), "{name} is given twice");
    }
    check_pod_set_rule(&pod_set).map_err(anyhow::Error::msg)?;
    Ok(WorkloadKindRule { pod_sets: vec![pod_set], ..parse_kind(kind)? })
}
