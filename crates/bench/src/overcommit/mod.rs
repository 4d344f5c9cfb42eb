//! `plimsoll-bench overcommit`: measures the overhead of scaling a pod's requests on create.

mod inditex;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use k8s_openapi::ByteString;
use plimsoll_sandbox::{Binaries, HttpResponse, Load, RequestResult, wait_for};
use serde_json::{Value, json};

use crate::harness::cluster::BenchmarkCluster;
use crate::harness::installation::Installation;
use crate::harness::installed_subject::InstalledSubject;
use crate::harness::iterations::IterationOptions;
use crate::harness::measurements::Measurements;
use crate::harness::pod::{PodSize, PodTemplate};
use crate::harness::policies::{PLIMSOLL_API_PATH, is_ready};
use crate::harness::profile::ClusterProfile;
use crate::harness::report::targets::{Bound, Target};
use crate::harness::value_name::impl_value_name;
use crate::harness::webhook_service::WebhookType;
use crate::harness::window::{expect_body_contains, measure_window};
use crate::isolation;
use inditex::Inditex;

const CLASS_LABEL: &str = "plimsoll.dev/overcommit-class";
const CLASS_NAME: &str = "measured";
const LIMITS: [(&str, &str); 2] = [("cpu", "1500m"), ("memory", "1Gi")];
const SCALED_REQUESTS: &str = r#""requests":{"cpu":"300m","memory":"768Mi"}"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these cases.
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// Use pods of about 8 KB, with three containers.
    #[arg(long)]
    large_pods: bool,
    /// The binary of Inditex's k8s-overcommit-operator, 1.3 or newer.
    #[arg(long, requires = "inditex_chart", value_name = "FILE")]
    inditex_binary: Option<PathBuf>,
    /// The directory of that operator's Helm chart, for its CRDs.
    #[arg(long, requires = "inditex_binary", value_name = "DIR")]
    inditex_chart: Option<PathBuf>,
    #[command(flatten)]
    iterations: IterationOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Case {
    /// 64 clients create pods in 50 namespaces
    Base,
    #[value(name = "clients-1")]
    Clients1,
    /// Reviews are sent directly to the webhook
    Replay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Subject {
    Noop,
    #[value(name = "plimsoll-1")]
    Plimsoll1,
    #[value(name = "plimsoll-2")]
    Plimsoll2,
    Inditex,
}

impl_value_name!(Case);
impl_value_name!(Subject);

fn list_targets() -> Vec<Target<Case, Subject>> {
    use Subject::{Inditex, Noop, Plimsoll1, Plimsoll2};
    let target = |description: &str, case, subject, reference, min_ratio| Target {
        description: description.into(),
        metric: |measurements| Some(measurements.admitted_per_second),
        subject: (case, subject),
        reference: Some((case, reference)),
        bound: Bound::AtLeast(min_ratio),
    };
    vec![
        target(
            "Admitted/s against the no-op webhook, clients: 64",
            Case::Base,
            Plimsoll2,
            Noop,
            0.9,
        ),
        target(
            "Admitted/s against the no-op webhook, clients: 1",
            Case::Clients1,
            Plimsoll2,
            Noop,
            0.9,
        ),
        target("Reviews/s against Inditex's operator", Case::Replay, Plimsoll1, Inditex, 5.0),
    ]
}

pub(crate) async fn run(args: Args) -> Result<()> {
    use Subject::{Noop, Plimsoll1, Plimsoll2};
    let paths = args.inditex_binary.as_deref().zip(args.inditex_chart.as_deref());
    let inditex_operator =
        paths.map(|(binary, chart)| Inditex::from_paths(binary, chart)).transpose()?;
    let binaries = Binaries::locate(args.iterations.binary_directory.as_deref()).await?;
    if inditex_operator.is_some() {
        isolation::enter_network_namespace(&binaries)?;
    }
    let with_inditex = |own_subjects: [_; 2]| {
        own_subjects
            .into_iter()
            .chain(inditex_operator.as_ref().map(|_| Subject::Inditex))
            .collect()
    };
    let mut plan = vec![
        (Case::Base, with_inditex([Noop, Plimsoll2])),
        (Case::Clients1, vec![Noop, Plimsoll2]),
        (Case::Replay, with_inditex([Noop, Plimsoll1])),
    ];
    plan.retain(|(case, _)| args.cases.is_empty() || args.cases.contains(case));

    let benchmark = async |samples: &mut _| {
        let size = if args.large_pods { PodSize::Large } else { PodSize::Tiny };
        let fixture =
            OvercommitBenchmark::build(&binaries, size, inditex_operator, args.iterations.duration)
                .await?;
        // Warms up the API server, which would otherwise slow the first iteration.
        fixture.run_trial(Case::Base, Noop).await.context("the warm-up failed")?;
        args.iterations
            .run_iterations(&plan, samples, async |case, subject| {
                fixture.run_trial(case, subject).await
            })
            .await
    };
    args.iterations.run_and_report(list_targets(), benchmark).await
}

struct OvercommitBenchmark {
    pods: PodTemplate,
    /// Plimsoll's JSON Patch for `pods`, which the no-op webhook also returns.
    patch: String,
    inditex_operator: Option<(Inditex, Installation)>,
    window: Duration,
    cluster: BenchmarkCluster,
}

fn build_class_spec() -> Value {
    json!({"cpuOvercommit": 0.2, "memoryOvercommit": 0.75})
}

impl OvercommitBenchmark {
    async fn build(
        binaries: &Binaries,
        size: PodSize,
        inditex_operator: Option<Inditex>,
        window: Duration,
    ) -> Result<Self> {
        let cluster = BenchmarkCluster::build(binaries, ClusterProfile::Standard, None).await?;
        let inditex_operator = match inditex_operator {
            Some(inditex_operator) => Some((
                inditex_operator
                    .install(&cluster, CLASS_LABEL, CLASS_NAME, &build_class_spec())
                    .await?,
                inditex_operator,
            )),
            None => None,
        };
        let pods = PodTemplate::new(size, ClusterProfile::Standard.namespace_count())
            .with_limits((CLASS_LABEL, CLASS_NAME), &LIMITS)?;
        let inditex_operator = inditex_operator
            .map(|(installation, inditex_operator)| (inditex_operator, installation));
        let mut fixture = Self { pods, patch: String::new(), inditex_operator, window, cluster };
        fixture.patch = fixture.fetch_plimsoll_patch().await?;
        Ok(fixture)
    }

    async fn fetch_plimsoll_patch(&self) -> Result<String> {
        let reviews = self.pods.build_reviews(self.cluster.sandbox.endpoint(), "").await?;
        let installed = self.install(Subject::Plimsoll1).await?;
        let webhook = installed.resolve_webhook(WebhookType::Mutating, "pods").await?;
        let response = webhook
            .endpoint
            .send(reviews.with_path_prefix(&webhook.path).build_request(0))
            .await?
            .error_for_status()?;
        installed.uninstall().await?;
        let patch = serde_json::from_slice::<Value>(&response.body)?["response"]["patch"].take();
        Ok(String::from_utf8(serde_json::from_value::<ByteString>(patch)?.0)?)
    }

    /// Installs `subject`, and waits until a dry run returns scaled requests.
    async fn install(&self, subject: Subject) -> Result<InstalledSubject<'_>> {
        let (cluster, namespace_count) =
            (&self.cluster, ClusterProfile::Standard.namespace_count());
        let mut installed = InstalledSubject::empty(cluster)?;
        let result = async {
            match (subject, &self.inditex_operator) {
                (Subject::Noop, _) => {
                    installed.install_noop(namespace_count, Some(&self.patch)).await?
                }
                (Subject::Inditex, Some((inditex_operator, installation))) => {
                    let process = inditex_operator
                        .spawn(cluster, installation, installed.get_log_path("inditex"))
                        .await?;
                    installed
                        .register_server(&installation.service, process, inditex::ADDRESS)
                        .await?;
                    installation
                        .service
                        .register_webhook(
                            cluster,
                            WebhookType::Mutating,
                            inditex::REVIEW_PATH,
                            namespace_count,
                        )
                        .await?;
                }
                _ => {
                    installed
                        .start_plimsoll(if subject == Subject::Plimsoll2 { 2 } else { 1 })
                        .await?;
                    let (classes, metadata) = (
                        format!("{PLIMSOLL_API_PATH}/overcommitclasses"),
                        json!({"name": CLASS_NAME}),
                    );
                    let class = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "OvercommitClass", "metadata": metadata, "spec": build_class_spec()});
                    cluster.create(&classes, &class).await?;
                    installed.wait_for_policy(format!("{classes}/{CLASS_NAME}"), is_ready).await?;
                }
            }
            self.wait_for_dry_run(true).await
        };
        let result = result.await;
        installed.attach_logs_to_error(result)
    }

    async fn wait_for_dry_run(&self, is_scaled: bool) -> Result<()> {
        wait_for("a dry run returns the expected requests", Duration::from_secs(60), || async {
            let pod = self
                .cluster
                .sandbox
                .endpoint()
                .send(self.pods.build_dry_run_request(0))
                .await?
                .error_for_status()?
                .text();
            ensure!(
                pod.contains(SCALED_REQUESTS) == is_scaled,
                "expected is_scaled = {is_scaled}, got {pod:.600}"
            );
            Ok(Some(()))
        })
        .await
    }

    async fn run_trial(&self, case: Case, subject: Subject) -> Result<Measurements> {
        let (cluster, api_server) = (&self.cluster, self.cluster.sandbox.endpoint());
        // The reviews are built before the subject is installed, since it would scale their
        // template pod.
        self.wait_for_dry_run(false).await?;
        let reviews = self.pods.build_reviews(api_server, "").await?;
        let installed = self.install(subject).await?;
        let webhook = installed.resolve_webhook(WebhookType::Mutating, "pods").await?;
        // Every review has the same pod, since Inditex's operator keeps a metric series for each
        // pod name.
        let review = reviews.with_path_prefix(&webhook.path).build_request(0);

        let next_pod_number = Cell::new(1);
        let build_check = |expected_text| {
            move |result: &mut RequestResult, response: &HttpResponse| {
                expect_body_contains(result, &response.body, expected_text);
                None
            }
        };
        let send = async |load: Load| match case {
            Case::Replay => {
                load.run_with(&webhook.endpoint, |_| review.clone(), build_check(r#""patch":"W3"#))
                    .await
            }
            _ => {
                let first = next_pod_number.replace(next_pod_number.get() + load.request_count);
                load.run_with(
                    api_server,
                    |index| self.pods.build_create_request(first + index),
                    build_check(SCALED_REQUESTS),
                )
                .await
            }
        };
        let load = (if case == Case::Clients1 { 1 } else { 64 }, self.window);
        let measurements =
            measure_window(cluster, &installed, subject != Subject::Noop, load, send).await?;
        installed.uninstall().await?;
        cluster.delete_all_pods().await?;
        Ok(measurements)
    }
}
