//! Validates writes of an OvercommitClass or of the overcommit settings.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use plimsoll_api::{CONFIGURATION_NAME, OvercommitClass, PlimsollConfiguration};
use plimsoll_policy::FieldError;
use plimsoll_policy::overcommit::{Class, Settings};
use plimsoll_runtime::client::ResourceEndpoint;
use plimsoll_runtime::informer::ListPager;
use serde::de::IgnoredAny;

use crate::admission::{
    AdmissionResponse, HttpError, ObjectVersions, RawAdmissionRequest, Review, Route,
    UnverifiedCaller,
};
use crate::features::overcommit::cache::{self, Overcommit};

pub(crate) const ROUTE: Route = Route {
    path: "/classes",
    fail_open_timeout_seconds: 8,
    unverified_caller: UnverifiedCaller::Handle,
};

pub(crate) async fn review(
    overcommit: &Overcommit,
    review: Review<'_>,
) -> Result<Vec<u8>, HttpError> {
    let request = RawAdmissionRequest::decode(review.body)?;
    let response = if request.resource.qualified_name() == cache::get_endpoint().display_name() {
        // A deletion warning names namespaces and pods, which a team's pod must not learn. Callers
        // are checked only while a webhook intercepts teams' requests.
        let may_warn = review.is_caller_verified
            && (overcommit.has_classes() || overcommit.autoscalers.is_validation_enabled());
        let ObjectVersions { old, new } = request.decode_objects::<OvercommitClass>()?;
        match (old, new) {
            (old, Some(new)) => validate_class(overcommit, &new, old.as_ref()).await,
            (Some(old), None) if may_warn => {
                build_deletion_warnings(overcommit, &old.name_any()).await
            }
            (_, None) => AdmissionResponse::default(),
        }
    } else {
        match request.decode_objects::<PlimsollConfiguration>() {
            Ok(ObjectVersions { old, new }) => {
                new.map(|new| validate_settings(overcommit, &new, old.as_ref())).unwrap_or_default()
            }
            // This webhook fails open, so an HTTP error would store the undecodable object.
            Err(error) => {
                let error = FieldError { path: "spec".into(), message: error.message };
                AdmissionResponse::invalid("PlimsollConfiguration", CONFIGURATION_NAME, &[error])
            }
        }
    };
    response.encode(&request.uid)
}

async fn validate_class(
    overcommit: &Overcommit,
    new: &OvercommitClass,
    old: Option<&OvercommitClass>,
) -> AdmissionResponse {
    // The cache may not have the current default class yet.
    let live_classes = match new.spec.is_default {
        true => overcommit.context.live_reads.run(overcommit.fetch_classes()).await.ok(),
        false => None,
    };
    let cached = overcommit.get_classes();
    let default = live_classes.as_ref().unwrap_or(&cached.class_set).default_class();
    match &Class::compile(new).validate_update(old.map(Class::compile).as_ref(), default)[..] {
        [] => AdmissionResponse::default(),
        errors => AdmissionResponse::invalid("OvercommitClass", &new.name_any(), errors),
    }
}

fn validate_settings(
    overcommit: &Overcommit,
    new: &PlimsollConfiguration,
    old: Option<&PlimsollConfiguration>,
) -> AdmissionResponse {
    let settings = Settings::compile(&new.spec);
    let errors = settings.list_added_errors(old.map(|old| Settings::compile(&old.spec)).as_ref());
    if !errors.is_empty() {
        return AdmissionResponse::invalid("PlimsollConfiguration", &new.name_any(), &errors);
    }
    let unknown = overcommit.get_classes().class_set.warn_about_unknown_classes(&settings);
    AdmissionResponse { warnings: unknown.into_iter().collect(), denial: None }
}

async fn build_deletion_warnings(overcommit: &Overcommit, name: &str) -> AdmissionResponse {
    let class_set = &overcommit.get_classes().class_set;
    let namespaces = Vec::from_iter(
        (overcommit.context.namespaces.store.read().iter())
            .filter(|(_, namespace)| namespace.labels.get(class_set.label()) == Some(name))
            .map(|((_, namespace), _)| namespace.clone()),
    );
    let namespaces: Vec<_> = namespaces.iter().map(|namespace| namespace.as_str()).collect();

    let pods = ResourceEndpoint::for_type::<Pod>().metadata_only();
    let selector = format!("{}={name}", class_set.label());
    let mut pager =
        ListPager::new(&overcommit.context.client, pods, 1).with_label_selector(&selector);
    let has_pods = overcommit
        .context
        .live_reads
        .run(pager.read_page::<IgnoredAny>())
        .await
        .is_ok_and(|page| page.is_some_and(|pods| !pods.is_empty()));
    AdmissionResponse {
        warnings: class_set.warn_about_deletion(name, &namespaces, has_pods),
        denial: None,
    }
}
