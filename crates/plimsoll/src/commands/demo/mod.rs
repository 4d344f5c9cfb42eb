//! `plimsoll demo`: demonstrates each feature. Every printed command is really run.

mod race;
mod support;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use plimsoll_sandbox::{Sandbox, wait_for};
use tokio::process::Command;

use super::async_runtime::wait_for_interrupt;
use super::sandbox::{
    BinaryFlags, extract_files, get_tools_directory, install_chart, with_cluster,
};
use crate::terminal::print;
use crate::terminal::text_writer::TextStyle;
use support::{WAIT_TIMEOUT, print_paragraph};

static EXAMPLES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../examples");

pub(crate) const HELP_EXAMPLES: &str = "\
Examples:
  # Install the control plane binaries if they are not cached, and run the demo
  plimsoll demo

  # Use the control plane binaries in a directory
  plimsoll demo --bin-dir /opt/kubernetes/bin";
const AS_OWNER: &str = "--as store-owner";

pub(crate) async fn run(programs: BinaryFlags) -> Result<()> {
    let run_demo = async |sandbox: &Sandbox| {
        install_chart(sandbox, &[]).await?;
        extract_files(&EXAMPLES, sandbox, "examples")?;
        let demo = Demo(sandbox);
        demo.show_quota().await?;
        demo.show_tenant().await?;
        demo.show_forecast().await?;
        demo.show_pool().await?;
        demo.show_overcommit().await?;
        demo.show_custom_quota().await?;
        print_paragraph(
            TextStyle::Plain,
            "`plimsoll sandbox` keeps such a cluster running for you.",
        )
    };
    tokio::select! {
        () = wait_for_interrupt()? => bail!("interrupted"),
        result = with_cluster(programs, &|_, _| {}, run_demo) => result,
    }
}

struct Demo<'a>(&'a Sandbox);

impl Demo<'_> {
    async fn show_quota(&self) -> Result<()> {
        print_paragraph(TextStyle::Bold, "1. A quota is one exact budget for many namespaces.")?;
        self.show_success("kubectl apply -f examples/team-quota.yaml").await?;
        self.wait_for_output("kubectl get grq shop", "Enforced").await?;
        race::run(self.0).await?;
        self.wait_for_output("kubectl get grq", "100%").await?;
        self.show_success("kubectl get grq").await
    }

    async fn show_tenant(&self) -> Result<()> {
        print_paragraph(
            TextStyle::Bold,
            "2. A tenant's owners create namespaces, and its limits follow them.",
        )?;
        self.show_success("kubectl apply -f examples/demo/tenant.yaml").await?;
        self.wait_for_output("kubectl get tenant store", "True").await?;
        let create_command = format!("kubectl create namespace store-dev {AS_OWNER}");
        self.wait_for_output(&format!("{create_command} --dry-run=server"), "created").await?;
        self.show_success(&create_command).await?;
        self.wait_for_output("kubectl get namespace store-dev --show-labels", "provisioned")
            .await?;
        self.show_denial(&format!("kubectl create namespace store-prod {AS_OWNER}")).await
    }

    async fn show_forecast(&self) -> Result<()> {
        print_paragraph(
            TextStyle::Bold,
            "3. A workload that will not fit is told so before, during and after its apply.",
        )?;
        let apply_command = format!("kubectl apply -f examples/demo/web.yaml {AS_OWNER}");
        self.wait_for_output(&format!("{apply_command} --dry-run=server"), "room for 2 of 3")
            .await?;
        let check_command =
            format!("plimsoll check -f examples/demo/web.yaml --cluster {AS_OWNER}");
        self.show_denial(&check_command).await?;
        self.show_success(&apply_command).await?;
        let why_command = format!("plimsoll why deploy/web -n store-dev {AS_OWNER}");
        self.wait_for_output(&why_command, "with 2 ready").await?;
        self.wait_for_output(&why_command, "(needs 1, 0 of 2 free)").await?;
        self.show_success(&why_command).await?;
        self.wait_for_output("plimsoll usage store", "store-dev (100%)").await?;
        self.wait_for_output("plimsoll usage store", "Tenant store in 1 namespace").await?;
        self.show_success("plimsoll usage store").await
    }

    async fn show_pool(&self) -> Result<()> {
        print_paragraph(
            TextStyle::Bold,
            "4. A pool grants claims on its budget, and queues those that do not fit.",
        )?;
        self.show_success("kubectl apply -f examples/demo/pool.yaml").await?;
        let list_claims_command = "kubectl get resourcepoolclaims --all-namespaces";
        self.wait_for_output(list_claims_command, "Granted").await?;
        self.wait_for_output(list_claims_command, "Waiting").await?;
        self.show_success(list_claims_command).await
    }

    async fn show_overcommit(&self) -> Result<()> {
        print_paragraph(
            TextStyle::Bold,
            "5. An overcommit class sets requests to a fraction of limits.",
        )?;
        self.show_success("kubectl apply -f examples/overcommit.yaml").await?;
        self.wait_for_output("kubectl get overcommitclass dense", "True").await?;
        let create_command = "kubectl create -f examples/demo/build.yaml";
        self.wait_for_output(
            &format!("{create_command} --dry-run=server -o yaml"),
            "overcommit-applied",
        )
        .await?;
        self.show_success(create_command).await?;
        let columns = "LIMIT:.spec..limits.cpu,REQUEST:.spec..requests.cpu";
        self.show_success(&format!("kubectl get pod build -n ci -o custom-columns={columns}")).await
    }

    async fn show_custom_quota(&self) -> Result<()> {
        print_paragraph(
            TextStyle::Bold,
            "6. A custom quota limits any field, such as the replicas of Deployments.",
        )?;
        self.show_success("kubectl apply -f examples/demo/replicas.yaml").await?;
        self.wait_for_output("kubectl get customquota replicas -n store-dev", "True").await?;
        self.show_denial(&format!("kubectl scale deploy/web -n store-dev --replicas 6 {AS_OWNER}"))
            .await
    }

    fn build_command(&self, line: &str) -> Result<Command> {
        let (program, args) = line.split_once(' ').context("a command has no arguments")?;
        let mut command =
            Command::from(self.0.build_command(get_tools_directory(self.0).join(program)));
        command.args(args.split(' ')).current_dir(self.0.directory()).kill_on_drop(true);
        Ok(command)
    }

    /// The command inherits standard output, so it formats for the terminal. Returns whether it
    /// succeeds.
    async fn run_and_print(&self, line: &str) -> Result<bool> {
        print(&format!("\n$ {line}\n"))?;
        Ok(self.build_command(line)?.stderr(std::io::stdout()).status().await?.success())
    }

    async fn show_success(&self, line: &str) -> Result<()> {
        ensure!(self.run_and_print(line).await?, "{line} failed");
        Ok(())
    }

    async fn show_denial(&self, line: &str) -> Result<()> {
        ensure!(!self.run_and_print(line).await?, "{line} should have been denied");
        Ok(())
    }

    /// Repeats the command `line`, without printing, until its output contains `expected_text`.
    async fn wait_for_output(&self, line: &str, expected_text: &str) -> Result<()> {
        let has_expected_text = || async {
            let output = self.build_command(line)?.output().await?;
            let text = [output.stdout, output.stderr].concat();
            let text = String::from_utf8_lossy(&text);
            ensure!(text.contains(expected_text), "the output is: {text}");
            Ok(Some(()))
        };
        wait_for(&format!("`{line}` prints {expected_text}"), WAIT_TIMEOUT, has_expected_text).await
    }
}
