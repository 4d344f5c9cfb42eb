//! Side-by-side benchmarks of Plimsoll. docs/performance.md gives the method.

mod autoscaler;
mod check;
mod comparison;
mod harness;
mod isolation;
mod overcommit;
mod pool;
mod quota;
mod replication;
mod scale;
mod soak;
mod stats;
mod table;
mod tenant;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::Result;
use clap::Parser;
use tokio::runtime::Builder;

use crate::harness::binary::PLIMSOLL_ARG0;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Side-by-side benchmarks of Plimsoll on a local control plane.
#[derive(Parser)]
enum Command {
    /// Compare quota admission with no admission, a no-op webhook, native quota and Capsule.
    Quota(quota::Args),
    /// Measure the convergence time of a pool's claims, compared with Capsule.
    Pools(pool::Args),
    /// Measure the convergence time and memory of Tenants, compared with Capsule.
    Tenants(tenant::Args),
    /// Compare overcommit with a no-op mutating webhook and Inditex's operator.
    Overcommit(overcommit::Args),
    /// Measure how the latency of validating a vertical pod autoscaler depends on their number.
    Autoscalers(autoscaler::Args),
    /// Measure the time to copy one Secret to many namespaces, compared with Capsule.
    Replication(replication::Args),
    /// Time `plimsoll check` on the whole input and on a tenth of it, and time kubectl for comparison.
    Check(check::Args),
    /// Run every feature together on a large cluster, compared with Capsule.
    Scale(scale::Args),
    /// Create and delete pods in a full quota under random faults, and check that usage never exceeds it.
    Soak(soak::Args),
    /// Serve the no-op webhook.
    #[command(hide = true)]
    Noop { listen: SocketAddr, cert: PathBuf, key: PathBuf, patch: Option<String> },
}

fn main() -> ExitCode {
    // This executable also runs as the Plimsoll replicas and commands under test.
    let is_argument =
        |index, expected| env::args_os().nth(index).is_some_and(|actual| actual == expected);
    if is_argument(1, "run")
        || is_argument(1, plimsoll_operator::RENDER_COMMAND)
        || is_argument(0, PLIMSOLL_ARG0)
    {
        return plimsoll::main_from(env::args_os());
    }
    let result = match Command::parse() {
        Command::Quota(args) => run_single_threaded(quota::run(args)),
        Command::Pools(args) => run_single_threaded(pool::run(args)),
        Command::Tenants(args) => run_single_threaded(tenant::run(args)),
        Command::Overcommit(args) => run_single_threaded(overcommit::run(args)),
        Command::Autoscalers(args) => run_single_threaded(autoscaler::run(args)),
        Command::Replication(args) => run_single_threaded(replication::run(args)),
        Command::Check(args) => run_single_threaded(check::run(args)),
        Command::Scale(args) => run_single_threaded(scale::run(args)),
        Command::Soak(args) => run_single_threaded(soak::run(args)),
        Command::Noop { listen, cert, key, patch } => {
            serve_noop(listen, &cert, &key, patch.as_deref())
        }
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The load generator shares its cores with the subject, and a single thread has the least
/// overhead.
fn run_single_threaded(benchmark: impl Future<Output = Result<()>>) -> Result<()> {
    Builder::new_current_thread().enable_all().build()?.block_on(benchmark)
}

fn serve_noop(listen: SocketAddr, cert: &Path, key: &Path, patch: Option<&str>) -> Result<()> {
    let (cert, key) = (fs::read(cert)?, fs::read(key)?);
    run_single_threaded(plimsoll_operator::serve_noop(listen, &cert, &key, patch))
}
