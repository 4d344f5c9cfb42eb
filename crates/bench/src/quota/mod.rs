//! `plimsoll-bench quota`: measures the cost of each quota enforcement mechanism.

mod case;
mod subject;
mod targets;
mod trial;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::Binaries;

use crate::harness::capsule::CapsulePaths;
use crate::harness::cluster::BenchmarkCluster;
use crate::harness::iterations::IterationOptions;
use crate::harness::profile::ClusterProfile;
use crate::isolation;
use case::Case;
use subject::Subject;
use targets::list_quota_targets;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these cases.
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// Run only these contenders.
    #[arg(long = "contenders", value_name = "CONTENDERS", value_delimiter = ',')]
    subjects: Vec<Subject>,
    /// Run each case with every contender that supports it, not only the default ones.
    #[arg(long = "every-contender")]
    all_subjects: bool,
    #[command(flatten)]
    capsule: CapsulePaths,
    #[command(flatten)]
    iterations: IterationOptions,
}

/// The subjects to run in each case.
type Plan = Vec<(Case, Vec<Subject>)>;

impl Args {
    fn build_plan(&self) -> Result<Plan> {
        let has_capsule = self.capsule.capsule_binary.is_some();
        ensure!(
            has_capsule || !self.subjects.contains(&Subject::Capsule),
            "the contender capsule needs --capsule-binary and --capsule-chart"
        );
        let is_selected = |subject: &Subject| {
            (self.subjects.is_empty() || self.subjects.contains(subject))
                && (has_capsule || *subject != Subject::Capsule)
        };
        let plan: Plan = Case::all()
            .filter(|case| self.cases.is_empty() || self.cases.contains(case))
            .map(|case| {
                (
                    case,
                    case.list_subjects(self.all_subjects)
                        .into_iter()
                        .filter(is_selected)
                        .collect::<Vec<_>>(),
                )
            })
            .filter(|(_, subjects)| !subjects.is_empty())
            .collect();
        ensure!(
            !plan.is_empty(),
            "none of these contenders runs in these cases; try --every-contender"
        );
        Ok(plan)
    }
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let plan = args.build_plan()?;
    let capsule = args.capsule.load_capsule()?;
    let binaries = Binaries::locate(args.iterations.binary_directory.as_deref()).await?;
    if capsule.is_some() {
        isolation::enter_network_namespace(&binaries)?;
    }

    let benchmark = async |samples: &mut _| {
        for profile in ClusterProfile::ALL {
            let plan: Plan = plan
                .iter()
                .filter(|(case, _)| case.cluster_profile() == profile)
                .cloned()
                .collect();
            if !plan.is_empty() {
                eprintln!("Starting a cluster with {profile}");
                let has_capsule =
                    plan.iter().any(|(_, subjects)| subjects.contains(&Subject::Capsule));
                let cluster = BenchmarkCluster::build(
                    &binaries,
                    profile,
                    capsule.clone().filter(|_| has_capsule),
                )
                .await?;
                let trial = async |case, subject| {
                    trial::run_trial(&cluster, case, subject, args.iterations.duration).await
                };
                // Warms up the API server, which would otherwise slow the first subject of the
                // first iteration.
                trial(Case::Base, Subject::NoAdmission).await.context("the warm-up failed")?;
                args.iterations.run_iterations(&plan, samples, trial).await?;
            }
        }
        Ok(())
    };
    args.iterations.run_and_report(list_quota_targets(), benchmark).await
}
