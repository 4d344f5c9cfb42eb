//! Reads the cluster objects that affect the input. It writes nothing.
//!
//! A caller that may list the policies reads them in full. Any other caller gets a UsageReview of
//! each namespace.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Pod};

use plimsoll_api::UsageReviewSpec;
use plimsoll_policy::forecast::{ClassDefaultKind, CostedObject, Diagnostic, LivePod, Reason};
use plimsoll_policy::objects::WorkloadKind;
use plimsoll_policy::objects::cost::CostModel;
use plimsoll_policy::overcommit::ClassSet;
use plimsoll_policy::{autoscaler, split_group_resource};
use plimsoll_runtime::client::{ListParams, ResourceEndpoint};
use serde_json::Value;

use super::list_request::ListRequest;
use super::namespace_model::{NamespaceModel, get_target_key};
use super::pools::POOL_INPUT_KINDS;
use super::{ClusterModel, Entry, OwnerIndex, Severity, kinds};
use crate::session::{Session, ignore_forbidden, is_forbidden, validate_name};
use crate::usage_review::{OperatorUnavailable, request_usage_review};

const VOLUME_CLAIMS: &str = "persistentvolumeclaims";
/// The kinds whose classes a Tenant can restrict, apart from pods and volume claims.
const CLASS_USERS: [(&str, &str, &str); 3] = [
    ("gateway.networking.k8s.io", "Gateway", "GatewayClass"),
    ("resource.k8s.io", "ResourceClaim", "DeviceClass"),
    ("resource.k8s.io", "ResourceClaimTemplate", "DeviceClass"),
];

/// Lists the pods of `namespace` that have not finished.
pub(crate) async fn list_live_pods(
    session: &Session,
    namespace: &str,
    keeps_objects: bool,
) -> Result<Vec<LivePod>> {
    let (mut pods, now) = (Vec::new(), Timestamp::now());
    let collect = |pod: Value| pods.extend(LivePod::from_json(&pod, keeps_objects, now));
    let endpoint = ResourceEndpoint::for_type::<Pod>().in_namespace(namespace);
    session.visit_list(&endpoint, ListParams::default(), collect).await?;
    Ok(pods)
}

impl ClusterModel {
    /// Overlays the input on the cluster's objects, and compiles the result.
    pub(crate) async fn compile_with_cluster(&mut self, session: &Session) -> Result<()> {
        self.is_live = true;
        self.namespaces.keys().try_for_each(|name| validate_name(name).map(drop))?;
        let can_list_policies = self.read_policies(session).await?;
        self.read_installation(session).await;
        self.read_namespaced_objects(session, can_list_policies).await?;
        self.read_related_objects(session).await?;
        self.compile_policies();
        self.read_replaced_objects(session).await?;
        self.read_pods(session).await?;
        self.add_release_secrets(session).await?;
        self.recount_usage(session).await?;
        self.report_unserved_kinds();
        Ok(())
    }

    fn report_unserved_kinds(&mut self) {
        let mut reported = BTreeSet::new();
        for entry in
            self.objects.input().filter(|it| self.objects.definitions.is_unserved(&it.manifest))
        {
            let (api_version, kind) = (entry.manifest.api_version(), entry.manifest.kind());
            if reported.insert((api_version, kind)) {
                let message = format!(
                    "{entry}: the cluster does not serve {kind} in {api_version}; correct apiVersion, or add the CRD"
                );
                self.diagnostics.add_for_field(
                    Severity::Error,
                    entry,
                    "apiVersion",
                    Diagnostic::new(Reason::Invalid, message),
                );
            }
        }
    }

    async fn read_policies(&mut self, session: &Session) -> Result<bool> {
        let class_requests = ClassDefaultKind::ALL
            .map(|kind| ListRequest::new(&format!("{}/v1", kind.names().0), kind.names().1, None));
        let claims = self.objects.has_input(&POOL_INPUT_KINDS).then_some(kinds::POOL_CLAIM);
        let kinds = kinds::POLICIES.into_iter().chain([kinds::NAMESPACE]).chain(claims);
        let requests = kinds.map(|kind| ListRequest::for_kind(kind, None)).chain(class_requests);
        match session
            .map_concurrently("Reading the policies", requests, async |request| {
                request.list_objects(session).await
            })
            .await
        {
            Ok(lists) => {
                lists.into_iter().flatten().for_each(|object| self.objects.add_stored(object));
                return Ok(true);
            }
            Err(error) if is_forbidden(&error) && self.objects.has_input(&kinds::POLICIES) => {
                return Err(error.context(
                    "checking a policy requires the permission to list the cluster's policies",
                ));
            }
            Err(error) if is_forbidden(&error) => {}
            Err(error) => return Err(error),
        }
        let review_namespace = async |(name, namespace): (&String, &mut NamespaceModel)| {
            let Some(review) = request_usage_review(session, name).await? else {
                bail!("namespace {name} does not exist, or Plimsoll is not installed");
            };
            let overcommit_classes =
                review.overcommit.as_ref().map(ClassSet::from_summary).unwrap_or_default();
            namespace.review = Some(Box::new((review, overcommit_classes)));
            Ok(())
        };
        session
            .map_concurrently("Reviewing namespaces", &mut self.namespaces, review_namespace)
            .await?;
        // The role `view` may get its own namespace, whose labels hold the Pod Security level.
        let get_namespace = async |name: &String| {
            ignore_forbidden(
                session.get::<Value>(&ResourceEndpoint::for_type::<Namespace>(), name).await,
            )
        };
        let namespaces = session
            .map_concurrently("Reading namespaces", self.namespaces.keys(), get_namespace)
            .await?;
        namespaces.into_iter().flatten().for_each(|it| self.objects.add_stored(it));
        let review = self.namespaces.values().find_map(|it| it.review.as_deref());
        self.workload_kinds.extend(review.into_iter().flat_map(|it| it.0.workload_kinds.clone()));
        Ok(false)
    }

    /// Reads the installation settings, which only the operator reports. The rest of the check
    /// works while the operator is down.
    async fn read_installation(&mut self, session: &Session) {
        let existing_review =
            self.namespaces.values().find_map(|it| Some(it.review.as_ref()?.0.clone()));
        let is_stored = |name: &&String| {
            let entry = self.objects.get("", kinds::NAMESPACE.name, "", name);
            entry.is_some_and(|it| it.stored().is_some())
        };
        let name = self.namespaces.keys().find(is_stored).map_or("default", String::as_str);
        let result = if existing_review.is_some() {
            Ok(existing_review)
        } else {
            request_usage_review(session, name).await
        };
        match result {
            Ok(Some(UsageReviewSpec { plimsoll_namespace, tenancy, .. })) => {
                (self.operator_namespace, self.is_tenancy_disabled) =
                    (Some(plimsoll_namespace), !tenancy);
            }
            Ok(None) => {}
            Err(error) => {
                let assumption =
                    format!("to run in {}, with tenancy on", self.get_operator_namespace());
                self.is_operator_down = error.is::<OperatorUnavailable>();
                let reason =
                    if self.is_operator_down { Reason::OperatorUnavailable } else { Reason::Other };
                self.diagnostics.add_general_warning(Diagnostic::new(
                    reason,
                    format!("Plimsoll is assumed {assumption}: {error:#}"),
                ));
            }
        }
    }

    async fn read_namespaced_objects(
        &mut self,
        session: &Session,
        can_list_policies: bool,
    ) -> Result<()> {
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        let claims = (!can_list_policies && self.objects.has_input(&[kinds::POOL_CLAIM]))
            .then_some(kinds::POOL_CLAIM);
        for name in self.namespaces.keys().map(|name| Some(name.as_str())) {
            let namespaced_kinds = [
                kinds::LIMIT_RANGE,
                kinds::NATIVE_QUOTA,
                kinds::CUSTOM_QUOTA,
                kinds::HORIZONTAL_AUTOSCALER,
            ];
            required.extend(
                namespaced_kinds
                    .into_iter()
                    .chain(claims)
                    .map(|kind| ListRequest::for_kind(kind, name)),
            );
            optional.extend(autoscaler::Kind::ALL.map(|kind| {
                ListRequest::new(
                    &format!("{}/{}", kind.group(), kind.versions()[0]),
                    kind.name(),
                    name,
                )
            }));
        }
        let list_input = |kind| self.objects.list(kind).filter(|it| it.is_input());
        let with_deployments: BTreeSet<_> =
            list_input(kinds::DEPLOYMENT).map(|it| it.namespace.as_str()).collect();
        optional.extend(
            with_deployments
                .into_iter()
                .map(|it| ListRequest::for_kind(kinds::ARGO_ROLLOUT, Some(it))),
        );
        // An update of these is only denied for an error that the stored object lacks.
        let updated = [kinds::TENANT_OWNER, kinds::REPLICATION, kinds::GLOBAL_REPLICATION]
            .into_iter()
            .flat_map(|kind| {
                list_input(kind).map(move |entry| {
                    ListRequest::for_kind(
                        kind,
                        Some(entry.namespace.as_str()).filter(|it| !it.is_empty()),
                    )
                })
            });
        optional.extend(BTreeSet::from_iter(updated));
        for (group, user, class) in CLASS_USERS {
            if can_list_policies && self.objects.list_kind(group, user).next().is_some() {
                required.push(ListRequest::new(&format!("{group}/v1"), class, None));
            }
        }
        let needs_nodes = |entry: &Entry| {
            entry.manifest.kind() == "DaemonSet"
                || entry.manifest.kind().ends_with("VerticalPodAutoscaler")
        };
        optional.extend(
            self.objects.input().any(needs_nodes).then(|| ListRequest::for_kind(kinds::NODE, None)),
        );
        let requests = required
            .into_iter()
            .map(|it| (it, true))
            .chain(optional.into_iter().map(|it| (it, false)));
        let read = async |(request, is_required): (ListRequest, bool)| match request
            .list_objects(session)
            .await
        {
            Err(error) if is_forbidden(&error) && !is_required => Ok(Vec::new()),
            other => other,
        };
        let lists = session.map_concurrently("Reading the namespaces", requests, read).await?;
        lists.into_iter().flatten().for_each(|object| self.objects.add_stored(object));
        Ok(())
    }

    /// Reads the stored objects that the input replaces.
    async fn read_replaced_objects(&mut self, session: &Session) -> Result<()> {
        let mut requests = BTreeSet::new();
        for entry in
            self.objects.input().filter(|it| it.stored().is_none() && !it.namespace.is_empty())
        {
            let (manifest, namespace, kind) =
                (&entry.manifest, &entry.namespace, &entry.group_resource);
            // A Rollout may take its pod template from a PodTemplate.
            let has_cost_fields = CostModel::from_group_resource(kind) != CostModel::CountOnly
                || ["podtemplates", "gateways.gateway.networking.k8s.io"].contains(&kind.as_str())
                || self.is_workload(entry);
            if has_cost_fields
                || self
                    .iter_namespace_quotas(namespace)
                    .any(|(_, it)| it.quota.counts_resource(kind))
            {
                requests.insert(ListRequest {
                    plural: split_group_resource(kind).0.into(),
                    is_metadata_only: !has_cost_fields && !self.reads_objects_in(namespace),
                    ..ListRequest::new(manifest.api_version(), manifest.kind(), Some(namespace))
                });
            }
        }
        let read = async |request: ListRequest| {
            let (mut replaced, group) =
                (Vec::new(), request.api_version.split_once('/').map_or("", |it| it.0));
            let namespace = request.namespace.as_deref().unwrap_or_default();
            let collect = |object: Value| {
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                replaced.extend(
                    self.objects.get(group, &request.kind, namespace, name).map(|_| object.clone()),
                );
            };
            match request.visit_objects(session, collect).await {
                Err(error) if is_forbidden(&error) => Ok(Err(format!(
                    "{} in namespace {namespace} count as new, since you may not list them",
                    request.plural
                ))),
                listed => listed.map(|()| Ok(replaced)),
            }
        };
        for list in session.map_concurrently("Reading what is replaced", requests, read).await? {
            match list {
                Ok(objects) => objects.into_iter().for_each(|it| self.objects.add_stored(it)),
                Err(warning) => self
                    .diagnostics
                    .add_general_warning(Diagnostic::new(Reason::NotEvaluated, warning)),
            }
        }

        Ok(())
    }

    /// Reads the pods and volume claims of the namespaces in which the input changes a workload.
    async fn read_pods(&mut self, session: &Session) -> Result<()> {
        let mut has_custom_kind = BTreeMap::<String, bool>::new();
        for entry in
            self.objects.changes().filter(|it| !it.namespace.is_empty() && self.is_workload(it))
        {
            let is_custom =
                WorkloadKind::from_group_kind(entry.manifest.group(), entry.manifest.kind())
                    .is_none();
            *has_custom_kind.entry(entry.namespace.clone()).or_default() |= is_custom;
        }
        let read = async |name: &String| {
            let keeps_objects = self.reads_objects_in(name);
            let mut claims = BTreeMap::new();
            let collect =
                |claim: Value| {
                    let name = claim["metadata"]["name"].as_str().map(str::to_owned);
                    claims.extend(name.zip(
                        CostedObject::from_json(VOLUME_CLAIMS, &claim, "", keeps_objects).ok(),
                    ));
                };
            ListRequest::new("v1", "PersistentVolumeClaim", Some(name))
                .visit_objects(session, collect)
                .await?;
            Ok((list_live_pods(session, name, keeps_objects).await?, claims))
        };
        let lists = session.map_concurrently("Reading pods", has_custom_kind.keys(), read).await?;
        for ((name, has_custom_kind), (mut pods, claims)) in has_custom_kind.into_iter().zip(lists)
        {
            // The name of a pod's controller identifies the top-level owner only for built-in
            // workloads.
            if has_custom_kind {
                let controllers = pods.iter().filter_map(LivePod::get_top_controller);
                let index =
                    OwnerIndex::fetch(session, &mut self.objects.definitions, &name, controllers)
                        .await?;
                pods.iter_mut().for_each(|pod| pod.resolve_owners(|it| index.find_owner(it)));
            }
            let namespace = self.namespaces.entry(name).or_default().contents_mut();
            for pod in &pods {
                for owner in pod.list_owners().map(get_target_key).collect::<BTreeSet<_>>() {
                    namespace.pods_by_owner.entry(owner).or_default().push(pod.clone());
                }
            }
            namespace.pods = pods;
            namespace.volume_claims.extend(claims);
        }
        Ok(())
    }
}
