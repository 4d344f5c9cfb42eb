//! The partly decoded objects of the tenant feature, and the projections that every replica caches.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::rbac::v1::Subject as RbacSubject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use plimsoll_api::{
    NAME_LABEL, PROMOTE_LABEL, Subject, TenantOwner, TenantOwnerStatus, TenantStatus,
};
use plimsoll_policy::common::condition::{READY, is_true};
use plimsoll_policy::tenant::{
    Class, CompiledTenantOwner, LabelsAndAnnotations, Tenant, from_rbac_subject,
    parse_subject_namespace,
};
use plimsoll_runtime::client::parse_resource_version;
use plimsoll_runtime::informer::Versioned;
use plimsoll_runtime::informer::store::{ObjectKey, Projection, build_object_key};
use plimsoll_runtime::{Name, ResourceVersion};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

/// An object of any kind whose fields stay unparsed until its metadata shows that they are needed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RawObject {
    #[serde(deserialize_with = "plimsoll_runtime::metadata::deserialize_without_managed_fields")]
    pub metadata: ObjectMeta,
    pub spec: Option<Box<RawValue>>,
    pub status: Option<Box<RawValue>>,
    pub subjects: Option<Box<RawValue>>,
    pub role_ref: Option<Box<RawValue>>,
    pub rules: Option<Box<RawValue>>,
}

impl Versioned for RawObject {
    fn raw_resource_version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }
}

impl RawObject {
    pub(crate) fn key(&self) -> ObjectKey {
        build_object_key(&self.metadata)
    }

    pub(crate) fn compile_tenant(&self) -> Tenant {
        Tenant::compile_json(&self.metadata, self.spec.as_deref().map_or("{}", RawValue::get))
    }

    pub(crate) fn parse_subjects(&self) -> Vec<RbacSubject> {
        parse_field(&self.subjects).unwrap_or_default()
    }

    pub(crate) fn compile_tenant_owner(&self) -> CompiledTenantOwner {
        let (metadata, spec) = (self.metadata.clone(), parse_field(&self.spec).unwrap_or_default());
        CompiledTenantOwner::compile(&TenantOwner { metadata, spec, status: None })
    }
}

pub(crate) fn parse_field<T: DeserializeOwned>(field: &Option<Box<RawValue>>) -> Option<T> {
    serde_json::from_str(field.as_ref()?.get()).ok()
}

/// An object of any kind, reduced to its identity, labels and annotations.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AnnotatedObject {
    pub metadata: AnnotatedMetadata,
    /// This field and the next two belong to a PriorityClass.
    value: Option<i32>,
    global_default: Option<bool>,
    preemption_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AnnotatedMetadata {
    pub name: Name,
    pub namespace: Name,
    pub uid: Name,
    resource_version: Name,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(flatten)]
    pub meta: LabelsAndAnnotations,
}

impl Versioned for AnnotatedObject {
    fn raw_resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// Implements [`Projection`] for a type that is built from a [`RawObject`] or a
/// [`AnnotatedObject`].
macro_rules! projection {
    ($projection:ty, |$object:ident: $kind:ty| $project:expr) => {
        impl Projection for $projection {
            type Object = $kind;

            fn key(object: &$kind) -> ObjectKey {
                object.key()
            }

            fn project($object: $kind) -> Option<Self> {
                $project
            }
        }
    };
}
pub(crate) use projection;

impl AnnotatedObject {
    pub(crate) fn key(&self) -> ObjectKey {
        (self.metadata.namespace.clone(), self.metadata.name.clone())
    }
}

pub(crate) struct StoredTenant {
    pub tenant: Arc<Tenant>,
    pub version: ResourceVersion,
    pub has_name_label: bool,
    pub status: Option<TenantStatus>,
}

impl StoredTenant {
    /// Whether the stored status is Ready for the current spec.
    pub(crate) fn is_ready(&self) -> bool {
        self.status.as_ref().is_some_and(|status| {
            status.observed_generation == self.tenant.generation
                && is_true(&status.conditions, READY)
        })
    }

    pub(crate) fn has_same_spec(&self, other: &Self) -> bool {
        self.tenant.has_same_spec(&other.tenant) && self.has_name_label == other.has_name_label
    }
}

impl PartialEq for StoredTenant {
    fn eq(&self, other: &Self) -> bool {
        self.has_same_spec(other) && self.status == other.status
    }
}

projection!(StoredTenant, |stored: RawObject| {
    let label = stored.metadata.labels.as_ref().and_then(|labels| labels.get(NAME_LABEL));
    Some(Self {
        tenant: Arc::new(stored.compile_tenant()),
        version: parse_resource_version(stored.raw_resource_version()).unwrap_or_default(),
        has_name_label: label == stored.metadata.name.as_ref(),
        status: parse_field(&stored.status),
    })
});

#[derive(PartialEq)]
pub(crate) struct StoredOwner {
    pub owner: Arc<CompiledTenantOwner>,
    pub status: Option<TenantOwnerStatus>,
}

projection!(StoredOwner, |stored: RawObject| Some(Self {
    owner: Arc::new(stored.compile_tenant_owner()),
    status: parse_field(&stored.status)
}));

/// The identity and subjects of a ClusterRoleBinding.
#[derive(PartialEq)]
pub(crate) struct BindingSubjects {
    pub uid: String,
    pub version: String,
    pub subjects: BTreeSet<Subject>,
}

projection!(BindingSubjects, |stored: RawObject| {
    Some(Self {
        uid: stored.metadata.uid.clone().unwrap_or_default(),
        version: stored.raw_resource_version().into(),
        subjects: stored.parse_subjects().iter().map(|it| from_rbac_subject(it, "")).collect(),
    })
});

/// The other namespaces whose service accounts are subjects of a RoleBinding.
#[derive(PartialEq)]
pub(crate) struct TrustedNamespaces(pub Vec<Name>);

/// Bounds the memory that one RoleBinding can use in each replica.
const MAX_TRUSTED_NAMESPACES: usize = 64;
const MAX_NAMESPACE_NAME_BYTES: usize = 63;

projection!(TrustedNamespaces, |stored: RawObject| {
    let namespace = stored.metadata.namespace.as_deref()?;
    let subjects =
        Vec::from_iter(stored.parse_subjects().iter().map(|it| from_rbac_subject(it, namespace)));
    let account_namespaces =
        subjects.iter().filter_map(|subject| parse_subject_namespace(&subject.name));
    let account_namespaces = account_namespaces.filter(|account_namespace| {
        *account_namespace != namespace && account_namespace.len() <= MAX_NAMESPACE_NAME_BYTES
    });
    let names = BTreeSet::from_iter(account_namespaces).into_iter().take(MAX_TRUSTED_NAMESPACES);
    Some(Self(names.map(Name::from).collect())).filter(|it| !it.0.is_empty())
});

/// A service account that has `PROMOTE_LABEL`.
#[derive(PartialEq)]
pub(crate) struct PromotedAccount;

projection!(PromotedAccount, |stored: AnnotatedObject| {
    let AnnotatedMetadata { meta, deletion_timestamp, .. } = &stored.metadata;
    (meta.label(PROMOTE_LABEL) == Some("true") && deletion_timestamp.is_none()).then_some(Self)
});

#[derive(PartialEq)]
pub(crate) struct StoredClass(pub Class);

projection!(StoredClass, |stored: AnnotatedObject| {
    let AnnotatedObject { metadata, value, global_default, preemption_policy } = stored;
    let LabelsAndAnnotations { labels, annotations } = metadata.meta;
    let default_annotations = [
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ];
    let is_annotated = default_annotations.iter().any(|key| annotations.get(key) == Some("true"));
    let (is_default, value) =
        (is_annotated || global_default == Some(true), value.unwrap_or_default());
    Some(Self(Class { labels, is_default, value, preemption_policy }))
});
