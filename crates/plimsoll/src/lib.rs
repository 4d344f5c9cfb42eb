//! The `plimsoll` command line.

mod commands;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};

use commands::async_runtime::block_on;
use commands::completion::{complete_for_kubectl, generate_script};
use commands::global_flags::move_subcommand_first;
use commands::{check, import, run, usage, why};
#[cfg(feature = "sandbox")]
use commands::{demo, sandbox};
use terminal::{eprint, print};

pub use commands::serialization::to_yaml;

/// The exit code of `check` and `import` for a failed check or a lossy import.
const EXIT_NEGATIVE_RESULT: u8 = 1;
/// The exit code of `check` and `import` for an error that prevents a result. clap uses it for
/// invalid flags too.
const EXIT_ERROR: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  # The limits of a namespace. A command's flags may come before or after its name
  plimsoll -n shop-dev usage

  # Why a Deployment has fewer pods than it wants
  plimsoll why deployment web -n shop-dev

  # Whether manifests fit, before they are applied
  plimsoll check -f app.yaml --cluster";

/// Keeps teams on a shared Kubernetes cluster inside their budgets.
#[derive(Parser)]
#[command(name = "plimsoll", version, max_term_width = 100, after_help = EXAMPLES)]
pub enum Command {
    /// Show how full the quotas, pools and tenants are, and who fills them.
    Usage(Box<usage::Arguments>),
    /// Say why a workload has fewer pods than it wants, or why a claim waits.
    Why(Box<why::Arguments>),
    /// Check that manifests are valid and fit their limits. Exits with 0 if so, 1 if not, and 2 if
    /// they cannot be read.
    Check(Box<check::Arguments>),
    /// Run one replica of the operator, from the usual kubeconfig or in-cluster settings.
    Run(Box<run::Arguments>),
    /// Print the CustomResourceDefinitions.
    #[command(after_help = "Examples:\n  plimsoll crds | kubectl apply --server-side -f -")]
    Crds,
    /// Print Plimsoll's manifests for the objects of Capsule and of Inditex's overcommit operator,
    /// and for native ResourceQuotas.
    Import(Box<import::Arguments>),
    /// Print a script that completes commands and flags in a shell.
    #[command(after_help = "Examples:\n  source <(plimsoll completion bash)")]
    Completion {
        /// The shell.
        shell: clap_complete::Shell,
    },
    /// Print the version of this program.
    Version,
    /// Render the templates of replications, as a child of `run`.
    #[command(name = plimsoll_operator::RENDER_COMMAND, hide = true)]
    RenderTemplates,
    /// Start a local cluster with the chart installed, and wait for Ctrl-C.
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Arguments),
    /// Show a tour of the features on a local cluster.
    #[cfg(feature = "sandbox")]
    #[command(after_help = demo::HELP_EXAMPLES)]
    Demo(sandbox::BinaryFlags),
}

/// Runs the program. The first of `arguments` is the program name.
pub fn main_from(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut arguments: Vec<_> = arguments.into_iter().collect();
    let program = Command::command();
    let program = match arguments.first().and_then(|it| Path::new(it).file_name()?.to_str()) {
        Some("kubectl-plimsoll") => program.bin_name("kubectl plimsoll"),
        Some("kubectl_complete-plimsoll") => {
            return to_exit_code(print(&complete_for_kubectl(program, &arguments[1..])));
        }
        _ => program,
    };
    move_subcommand_first(&program, arguments.get_mut(1..).unwrap_or_default());
    let command = Command::from_arg_matches(&program.get_matches_from(arguments));
    match command.unwrap_or_else(|error| error.exit()) {
        Command::Usage(arguments) => to_exit_code(block_on(usage::run(*arguments))),
        Command::Why(arguments) => to_exit_code(block_on(why::run(*arguments))),
        Command::Check(arguments) => to_check_exit_code(check::run(*arguments)),
        Command::Run(arguments) => to_exit_code(block_on(run::run(*arguments))),
        Command::Crds => to_exit_code(to_yaml(&plimsoll_api::crds()).and_then(|yaml| print(&yaml))),
        Command::Import(arguments) => to_check_exit_code(import::run(*arguments)),
        Command::Version => to_exit_code(print(&Command::command().render_version())),
        Command::RenderTemplates => {
            to_exit_code(plimsoll_operator::serve_templates().map_err(Into::into))
        }
        Command::Completion { shell } => to_exit_code(
            generate_script(shell, Command::command()).and_then(|script| print(&script)),
        ),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(arguments) => to_exit_code(block_on(sandbox::run(arguments))),
        #[cfg(feature = "sandbox")]
        Command::Demo(programs) => to_exit_code(block_on(demo::run(programs))),
    }
}

/// For a command whose only results are success and an error.
fn to_exit_code(result: Result<()>) -> ExitCode {
    result.map_or_else(|error| report_error(&error, ExitCode::FAILURE), |()| ExitCode::SUCCESS)
}

/// For a command with a boolean result, so that a script can distinguish false from an error.
fn to_check_exit_code(result: Result<bool>) -> ExitCode {
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => EXIT_NEGATIVE_RESULT.into(),
        Err(error) => report_error(&error, EXIT_ERROR.into()),
    }
}

fn report_error(error: &anyhow::Error, code: ExitCode) -> ExitCode {
    eprint(&format!("error: {error:#}\n"));
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        let program = Command::command();
        for command in
            program.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "version")
        {
            let help =
                command.get_after_help().map_or_default(ToString::to_string).replace("\\\n", "");
            let prefix = format!("plimsoll {}", command.get_name());
            let lines = help.lines().filter(|line| !line.trim_start().starts_with('#'));
            let examples = Vec::from_iter(
                lines.filter_map(|line| line[line.find(&prefix)?..].split(['|', '>', ')']).next()),
            );
            assert!(!examples.is_empty(), "{prefix} has no examples");
            for example in examples {
                let error = Command::try_parse_from(example.split_whitespace()).err();
                assert!(error.is_none(), "{example}: {error:?}");
            }
        }
    }
}
