//! The cluster on which the subjects, which are the systems under test, run one at a time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_sandbox::{Binaries, Connection, HttpRequest, Load, Options, Sandbox};
use serde::Deserialize;
use serde_json::{Value, json};

use super::capsule::Capsule;
use super::installation::Installation;
use super::namespaces::{
    CAPSULE_NAMESPACE, INDITEX_NAMESPACE, PLIMSOLL_NAMESPACE, format_namespace_count_label,
    format_namespace_name,
};
use super::policies::build_background_quota_request;
use super::profile::{ClusterProfile, QUOTA_NAMESPACE_COUNTS};
use super::webhook_service::WebhookService;

const SETUP_CLIENT_COUNT: usize = 16;
/// The FlowSchema that matches only the subjects' service accounts.
const FLOW_SCHEMA_NAME: &str = "contender";
const IDLE_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
/// One or two clock ticks, which is the resolution of CPU time in `/proc`.
const MAX_IDLE_CPU: Duration = Duration::from_millis(20);

pub(crate) struct BenchmarkCluster {
    pub(crate) noop_service: WebhookService,
    pub(crate) plimsoll: Installation,
    pub(crate) capsule: Option<(Capsule, Installation)>,
    pub(crate) profile: ClusterProfile,
    /// Reused, since a TLS handshake for each request would take API server CPU time from the
    /// subject.
    idle_connections: RefCell<Vec<Connection>>,
    pub(crate) sandbox: Sandbox,
}

impl BenchmarkCluster {
    /// The label on the namespaces that [`BenchmarkCluster::with_namespaces`] creates.
    pub(crate) const NAMESPACE_LABEL: &str = "measured";

    pub(crate) async fn build(
        binaries: &Binaries,
        profile: ClusterProfile,
        capsule: Option<Capsule>,
    ) -> Result<Self> {
        let cluster = Self::start(binaries, profile, capsule).await?;
        let labels = |index| {
            QUOTA_NAMESPACE_COUNTS
                .into_iter()
                .filter(|&size| index < size)
                .map(format_namespace_count_label)
                .collect()
        };
        cluster.create_namespaces(profile.namespace_count(), labels).await?;
        cluster
            .send_setup_requests(profile.background_quota_count(), build_background_quota_request)
            .await?;
        Ok(cluster)
    }

    /// Starts a cluster with `count` namespaces, for a benchmark that creates its own policies.
    pub(crate) async fn with_namespaces(
        binaries: &Binaries,
        count: usize,
        capsule: Option<Capsule>,
    ) -> Result<Self> {
        let cluster = Self::start(binaries, ClusterProfile::ALL[0], capsule).await?;
        cluster.create_namespaces(count, |_| vec![Self::NAMESPACE_LABEL.into()]).await?;
        Ok(cluster)
    }

    async fn start(
        binaries: &Binaries,
        profile: ClusterProfile,
        capsule: Option<Capsule>,
    ) -> Result<Self> {
        // Pods stay Pending, and only the controllers that a subject needs watch them.
        let sandbox = Sandbox::start(Options {
            binary_directory: Some(binaries.directory().to_owned()),
            node_count: 0,
            essential_controllers_only: true,
            api_server_flags: vec!["--delete-collection-workers=8".into()],
            ..Options::default()
        })
        .await?;
        let crds: Result<Vec<_>, _> =
            plimsoll_api::crds().iter().map(serde_json::to_string).collect();
        sandbox.apply_manifests(&crds?.join("\n")).await?;
        let capsule = match capsule {
            Some(capsule) => {
                let installation =
                    Installation::build(&sandbox, CAPSULE_NAMESPACE, "capsule").await?;
                capsule.install(&sandbox, &installation).await?;
                Some((capsule, installation))
            }
            None => None,
        };
        sandbox.wait_for_crds().await?;
        let noop_service = WebhookService::create(&sandbox, "default", "noop").await?;
        let plimsoll = Installation::build(&sandbox, PLIMSOLL_NAMESPACE, "plimsoll").await?;
        let cluster = Self {
            noop_service,
            plimsoll,
            capsule,
            profile,
            idle_connections: RefCell::default(),
            sandbox,
        };
        cluster.configure_subject_access().await?;
        Ok(cluster)
    }

    async fn create_namespaces(
        &self,
        count: usize,
        keys: impl Fn(usize) -> Vec<String>,
    ) -> Result<()> {
        let create = async |index| {
            let keys = keys(index);
            let labels: Vec<_> = keys.iter().map(|key| (key.as_str(), "true")).collect();
            self.sandbox.create_namespace(&format_namespace_name(index), &labels).await
        };
        stream::iter(0..count)
            .map(create)
            .buffer_unordered(4 * SETUP_CLIENT_COUNT)
            .try_collect()
            .await
    }

    /// Binds the subjects to `cluster-admin`, and adds a FlowSchema that exempts them from
    /// throttling and counts their calls.
    async fn configure_subject_access(&self) -> Result<()> {
        let groups = [PLIMSOLL_NAMESPACE, CAPSULE_NAMESPACE, INDITEX_NAMESPACE]
            .map(|namespace| format!("system:serviceaccounts:{namespace}"));
        let binding = json!({
            "metadata": {"name": FLOW_SCHEMA_NAME},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": groups.each_ref().map(|group| json!({"kind": "Group", "name": group})),
        });
        self.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await?;
        let all = ["*"];
        let rule = json!({
            "subjects": groups.map(|group| json!({"kind": "Group", "group": {"name": group}})),
            "resourceRules": [{"verbs": all, "apiGroups": all, "resources": all, "namespaces": all, "clusterScope": true}],
            "nonResourceRules": [{"verbs": all, "nonResourceURLs": all}],
        });
        let spec = json!({"matchingPrecedence": 2, "priorityLevelConfiguration": {"name": "exempt"}, "rules": [rule]});
        let flow_schema = json!({"metadata": {"name": FLOW_SCHEMA_NAME}, "spec": spec});
        self.create("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas", &flow_schema)
            .await
            .map(drop)
    }

    /// Returns the API server's count of the subjects' calls. `None` before the first call.
    pub(crate) async fn count_subject_calls(&self) -> Result<Option<f64>> {
        let metrics = self
            .sandbox
            .endpoint()
            .send(HttpRequest::get("/metrics"))
            .await?
            .error_for_status()?
            .text();
        let series = format!(
            "apiserver_flowcontrol_dispatched_requests_total{{flow_schema=\"{FLOW_SCHEMA_NAME}\""
        );
        let line = metrics.lines().find(|line| line.starts_with(&series));
        Ok(line.and_then(|line| line.rsplit(' ').next()?.parse().ok()))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.send(HttpRequest::get(path)).await
    }

    pub(crate) async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.send(HttpRequest::post(collection, object.to_string())).await
    }

    pub(crate) async fn send(&self, request: HttpRequest) -> Result<Value> {
        let context = format!("{} {} failed", request.method, request.path);
        let idle_connection = self.idle_connections.borrow_mut().pop();
        let mut connection = match idle_connection {
            Some(connection) => connection,
            None => self.sandbox.endpoint().connect().await?,
        };
        let response = connection.send(request).await?;
        self.idle_connections.borrow_mut().push(connection);
        Ok(serde_json::from_slice(&response.error_for_status().context(context)?.body)?)
    }

    /// Deletes objects or whole collections, if they exist.
    pub(crate) async fn delete(&self, paths: &[String]) -> Result<()> {
        self.send_setup_requests(paths.len(), |index| HttpRequest::delete(&paths[index])).await
    }

    /// Sends `count` untimed requests. Each must succeed, or be a delete of a missing object.
    pub(crate) async fn send_setup_requests(
        &self,
        count: usize,
        build_request: impl Fn(usize) -> HttpRequest,
    ) -> Result<()> {
        let results = Load::new(SETUP_CLIENT_COUNT, count)
            .run(self.sandbox.endpoint(), &build_request)
            .await?;
        for result in results.iter().filter(|result| !result.is_success()) {
            let HttpRequest { method, path, .. } = build_request(result.index);
            if (method.as_str(), result.code) != ("DELETE", 404) {
                bail!("{method} {path} failed: {}", result.message);
            }
        }
        ensure!(
            results.len() == count,
            "only {} of {count} setup requests were sent within the time limit",
            results.len()
        );
        Ok(())
    }

    /// Deletes every pod, and returns their number.
    pub(crate) async fn delete_all_pods(&self) -> Result<usize> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            namespace: String,
        }
        let listed = self
            .sandbox
            .endpoint()
            .send(HttpRequest::get("/api/v1/pods"))
            .await?
            .error_for_status()?;
        let pods = serde_json::from_slice::<List>(&listed.body)?.items;
        let collections =
            pods.iter().map(|pod| format!("/api/v1/namespaces/{}/pods", pod.metadata.namespace));
        self.delete(&Vec::from_iter(collections.collect::<BTreeSet<_>>())).await?;
        Ok(pods.len())
    }

    /// Waits until the control plane and the subject are nearly idle. Returns false on `timeout`.
    pub(crate) async fn wait_until_idle(
        &self,
        timeout: Duration,
        subject_cpu: impl Fn() -> Result<Duration>,
    ) -> Result<bool> {
        self.wait_until_cpu_below((IDLE_SAMPLE_INTERVAL, MAX_IDLE_CPU), timeout, subject_cpu).await
    }

    /// Like [`Self::wait_until_idle`], where idle means at most `max_cpu` in one `sample_interval`.
    pub(crate) async fn wait_until_cpu_below(
        &self,
        (sample_interval, max_cpu): (Duration, Duration),
        timeout: Duration,
        subject_cpu: impl Fn() -> Result<Duration>,
    ) -> Result<bool> {
        let cpu = || anyhow::Ok(self.sandbox.cpu_time()? + subject_cpu()?);
        let start = Instant::now();
        while start.elapsed() < timeout {
            let before = cpu()?;
            tokio::time::sleep(sample_interval).await;
            if cpu()?.saturating_sub(before) <= max_cpu {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
