//! A network namespace with only loopback, for programs that bind every interface.
//!
//! The whole benchmark runs inside it, so no subject has an extra network hop.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::{BINARY_DIRECTORY_VARIABLE, Binaries};

/// Set for the re-executed process. Its value identifies the original network namespace.
const OUTER_NETWORK_VARIABLE: &str = "PLIMSOLL_BENCH_OUTER_NETWORK";

/// Re-executes this process in a new network namespace, and returns only in the new process.
/// Downloads fail there, so `binaries` must already be installed.
pub(crate) fn enter_network_namespace(binaries: &Binaries) -> Result<()> {
    let network =
        fs::read_link("/proc/self/ns/net").context("cannot identify the network namespace")?;
    let Some(outer) = env::var_os(OUTER_NETWORK_VARIABLE) else {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(["--user", "--map-root-user", "--net", "--"]);
            command
        };
        // Tests `unshare` first, since its failure could not be explained after `exec`.
        run_command(unshare().arg("true")).context(
            "Capsule and Inditex's operator bind every interface, so they need a network namespace, \
             which requires `unshare` and unprivileged user namespaces",
        )?;
        let error = unshare()
            .arg(env::current_exe()?)
            .args(env::args_os().skip(1))
            .env(OUTER_NETWORK_VARIABLE, network)
            .env(BINARY_DIRECTORY_VARIABLE, binaries.directory())
            .exec();
        return Err(error).context("cannot restart the benchmark");
    };
    ensure!(
        network != outer,
        "{OUTER_NETWORK_VARIABLE} is set, but the network namespace has not changed"
    );
    run_command(Command::new("ip").args(["link", "set", "lo", "up"]))
        .context("cannot bring up loopback with `ip`")
}

fn run_command(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(())
}
