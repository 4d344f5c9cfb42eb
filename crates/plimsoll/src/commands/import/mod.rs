//! `plimsoll import`: converts another operator's manifests, and prints the steps of the migration.

mod input;
mod live;
mod script;
mod steps;
mod validate;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use plimsoll_api::Mode;
use plimsoll_manifest::convert::{self, Conversion, ConversionDiagnostic, Grouping};
use serde_json::{Value, json};

use super::async_runtime::block_on;
use super::connection::ConnectionFlags;
use super::output::Format;
use super::serialization::to_yaml;
use crate::terminal::{print, print_diagnostic};
use input::Input;
use steps::Step;

const EXAMPLES: &str = "\
Examples:
  # Convert the manifests in a directory tree
  plimsoll import -R -f platform/ > plimsoll.yaml

  # Convert a cluster's objects to policies that only warn
  plimsoll import --cluster --audit > audit.yaml

  # Merge native ResourceQuotas into one budget for each value of a namespace label
  plimsoll import --cluster --group-by team > budgets.yaml

  # Print the kubectl commands that add Plimsoll's labels to the namespaces of Capsule's Tenants
  plimsoll import --cluster --step label > label.sh";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("namespace", |flag| flag.hide(true)))]
pub struct Arguments {
    /// Files or directories of manifests, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    #[arg(required_unless_present = "cluster", conflicts_with = "cluster")]
    paths: Vec<PathBuf>,

    /// Read subdirectories too.
    #[arg(short = 'R', long, conflicts_with = "cluster")]
    recursive: bool,

    /// Read the objects from the cluster. Nothing there is changed.
    #[arg(long)]
    cluster: bool,

    /// Make policies that only warn, to run beside the old operator.
    #[arg(long)]
    audit: bool,

    /// Merge the native ResourceQuotas of namespaces that have the same value of this label into
    /// one shared budget [default: one GlobalResourceQuota for each].
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,

    /// Convert no native ResourceQuotas.
    #[arg(long, conflicts_with = "group_by")]
    skip_native_quotas: bool,

    /// Exit with 0 even if something cannot be carried over.
    #[arg(long)]
    accept_loss: bool,

    /// In place of manifests, print the kubectl commands for one step of the move from Capsule.
    #[arg(long, conflicts_with_all = ["paths", "audit", "format", "group_by", "skip_native_quotas"])]
    step: Option<Step>,

    /// How to print the manifests.
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "yaml")]
    format: Format,

    #[command(flatten)]
    connection: ConnectionFlags,
}

/// Returns false if there are losses and `--accept-loss` is not set.
pub(crate) fn run(arguments: Arguments) -> Result<bool> {
    let Arguments { connection, accept_loss, .. } = &arguments;
    ensure!(connection.namespace.is_none(), "import works on all namespaces, so it takes no -n");
    connection.ensure_cluster_mode(arguments.cluster)?;
    let losses = match arguments.step {
        Some(step) => block_on(steps::print_script(step, connection))?,
        None => print_manifests(&arguments)?,
    };
    losses.iter().for_each(|loss| print_diagnostic("lost", loss));
    if !losses.is_empty() && !accept_loss {
        let subject = match losses.len() {
            1 => "1 field or object".into(),
            count => format!("{count} fields or objects"),
        };
        print_diagnostic(
            "error",
            &format!("{subject} cannot be carried over. To go on without, pass --accept-loss"),
        );
    }
    Ok(losses.is_empty() || *accept_loss)
}

fn build_grouping(label: &str, namespaces: &[Value]) -> Result<Grouping> {
    let values = namespaces.iter().map(|namespace| &namespace["metadata"]).filter_map(|metadata| {
        Some((metadata["name"].as_str()?.into(), metadata["labels"][label].as_str()?.into()))
    });
    let grouping = Grouping { label: label.into(), values: values.collect() };
    ensure!(
        !grouping.values.is_empty(),
        "--group-by: no Namespace in the input has the label {label}"
    );
    Ok(grouping)
}

/// Returns the losses.
fn print_manifests(arguments: &Arguments) -> Result<Vec<String>> {
    let Input { manifests, namespaces, installed_rules } = match arguments.cluster {
        true => block_on(live::read_cluster(
            &arguments.connection,
            arguments.group_by.is_some(),
            arguments.skip_native_quotas,
        ))?,
        false => {
            input::read_files(&arguments.paths, arguments.recursive, arguments.skip_native_quotas)?
        }
    };
    ensure!(
        manifests.iter().any(|it| convert::is_foreign(it) || convert::is_native_quota(it)),
        "found no objects of {} or {}, and no ResourceQuota to convert",
        convert::CAPSULE,
        convert::INDITEX
    );
    let mode = if arguments.audit { Mode::Audit } else { Mode::Enforce };
    let grouping =
        arguments.group_by.as_ref().map(|label| build_grouping(label, &namespaces)).transpose()?;
    let mut conversion = convert::convert_grouped(&manifests, mode, grouping.as_ref());
    validate::remove_invalid_objects(&mut conversion);
    validate::report_counted_kinds(&mut conversion, installed_rules.as_deref());
    let Conversion { objects, losses, notes } = conversion;
    let objects: Vec<_> =
        objects.into_iter().map(|manifest| serde_json::Value::from(manifest.object)).collect();
    print(&match arguments.format {
        Format::Yaml => to_yaml(&objects)?,
        json => json.render(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
    })?;

    summarize_notes(&notes).iter().for_each(|note| print_diagnostic("note", note));
    let owned_namespaces =
        namespaces.iter().filter_map(plimsoll_manifest::migration::get_owning_tenant).count();
    if arguments.cluster && owned_namespaces > 0 {
        let warning = format!(
            "Capsule's Tenants own {owned_namespaces} namespaces, and deleting a Tenant or its CRD \
             deletes them. --step label prints the changes that add Plimsoll's label, and --step \
             detach those that remove the owner references"
        );
        print_diagnostic("warning", &warning);
    }
    Ok(losses.iter().map(ConversionDiagnostic::to_string).collect())
}

/// Merges the `notes` that have the same message, which may repeat for every Tenant.
fn summarize_notes(notes: &[ConversionDiagnostic]) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    for note in notes {
        *counts.entry(&note.message).or_default() += 1;
    }
    let format_note = |note: &ConversionDiagnostic| match counts.remove(&note.message)? - 1 {
        0 => Some(note.to_string()),
        other_count => Some(format!("{note} (and {other_count} more like it)")),
    };
    notes.iter().filter_map(format_note).collect()
}
