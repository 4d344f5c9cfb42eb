//! Builds the inputs of a cost forecast from a [`ClusterView`].

use std::borrow::Cow;

use plimsoll_api::{ClassDefaults, PolicyUsage};
use serde::Deserialize;
use serde_json::Value;

use super::view::{ClusterView, build_pod_context};
use crate::forecast::{
    AdmissionContext, NamespaceContext, Workload, build_tenant_usage, decode_at_path,
};
use crate::objects::Target;
use crate::tenant::Tenant;
use crate::{ClusterSettings, FieldError, Labels};

/// The inputs of a forecast that depend on the caller's permissions and quotas, and are therefore
/// not in a [`ClusterView`].
pub struct ForecastInput<'a> {
    pub namespace: &'a str,
    pub labels: &'a Labels,
    /// The cluster's default classes. Those of the Tenant in `admission` take precedence.
    pub cluster_defaults: &'a ClassDefaults,
    pub admission: AdmissionContext<'a>,
    /// Whether any quota reads whole objects.
    pub keeps_objects: bool,
}

/// `owner` is the workload whose pods are forecast, if there is one.
pub fn build_namespace_context<'a>(
    view: &'a impl ClusterView,
    ForecastInput { namespace, labels, cluster_defaults, admission, keeps_objects }: ForecastInput<
        'a,
    >,
    owner: Option<&Target>,
) -> NamespaceContext<'a> {
    let is_exempt = view.get_settings().is_exempt(namespace);
    let owners = owner.map(std::slice::from_ref).unwrap_or_default();
    NamespaceContext {
        namespace,
        labels,
        overcommit_classes: (!is_exempt).then(|| view.get_overcommit_classes(namespace)),
        class_defaults: resolve_class_defaults(admission.tenant, cluster_defaults),
        overcommit_context: build_pod_context(view, namespace, owners),
        admission,
        keeps_objects,
    }
}

/// Returns the default classes of a namespace in `tenant`.
pub fn resolve_class_defaults<'a>(
    tenant: Option<&Tenant>,
    cluster_defaults: &'a ClassDefaults,
) -> Cow<'a, ClassDefaults> {
    let Some(tenant) = tenant else { return Cow::Borrowed(cluster_defaults) };
    let mut defaults = tenant.get_class_defaults();
    defaults.fill_from_cluster_defaults(cluster_defaults);
    Cow::Owned(defaults)
}

/// Returns the usage of the namespace limit of `tenant`, with the limit's effective mode.
pub fn build_namespace_limit_usage(
    settings: &ClusterSettings,
    tenant: &Tenant,
    namespace_count: u32,
) -> PolicyUsage {
    let mode = settings.get_effective_mode(tenant.mode);
    build_tenant_usage(&tenant.name, mode, tenant.namespace_limit, namespace_count)
}

/// The replica range of a HorizontalPodAutoscaler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaBounds {
    pub min: u64,
    pub max: u64,
}

impl ReplicaBounds {
    /// `spec` is the spec of a HorizontalPodAutoscaler. `max` is raised to `min` if it is lower.
    pub fn from_spec(spec: &Value) -> Result<Self, FieldError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            min_replicas: Option<u32>,
            max_replicas: u32,
        }
        let Fields { min_replicas, max_replicas } = decode_at_path(spec, "spec")?;
        let min = min_replicas.unwrap_or(1);
        Ok(Self { min: min.into(), max: max_replicas.max(min).into() })
    }

    /// Returns the count that the autoscaler sets when `workload` has `replicas`. Returns `None`
    /// if the autoscaler does not act, because `workload` is not scalable or is scaled to zero.
    pub fn clamp_replicas(self, workload: &Workload<'_>, replicas: u64) -> Option<u64> {
        (replicas > 0 && workload.is_scalable()).then(|| replicas.max(self.min).min(self.max))
    }
}
