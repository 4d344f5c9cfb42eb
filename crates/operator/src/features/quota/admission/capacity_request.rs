//! Decodes a review into a request for capacity.

use plimsoll_ledger::{self as ledger, CLUSTER_SCOPE, Name, ObjectKey, Request, Uid};
use plimsoll_policy::objects::cost::{
    CostModel, CostSource, CountedObject, DeviceClaim, PODS, Pod, Service, VolumeClaim,
};
use plimsoll_runtime::client::parse_resource_version;
use serde::de::IgnoredAny;

use crate::admission::{
    AdmissionRequest, HttpError, Operation, build_malformed_error, get_current_address,
};
use crate::cache::namespaces;
use crate::features::quota::cache::CountedUsage;

pub(super) struct CapacityRequest {
    pub request: Request<CountedUsage>,
    /// Set for a create or a resize of a pod, which must specify the resources that quotas limit.
    pub pod: Option<Box<Pod>>,
}

/// The review's UID, and its request unless the operation is never charged.
type DecodeResult = Result<(Name, Option<CapacityRequest>), HttpError>;

pub(super) fn decode_capacity_request(body: &[u8]) -> DecodeResult {
    // Nearly all reviews are of pods, so those are decoded in one pass.
    let pod_request = AdmissionRequest::<Box<Pod>>::decode(body);
    let group_resource = match &pod_request {
        Ok(request) => request.resource.qualified_name(),
        Err(_) => AdmissionRequest::<IgnoredAny>::decode(body)?.resource.qualified_name(),
    };
    match CostModel::from_group_resource(&group_resource) {
        CostModel::Pod => {
            let request = pod_request?;
            let requires_resources = request.operation == Operation::Create
                || request.sub_resource.as_deref() == Some("resize");
            build_capacity_request(group_resource, request, |pod| requires_resources.then_some(pod))
        }
        CostModel::Service => decode_as::<Service>(group_resource, body),
        CostModel::VolumeClaim => decode_as::<VolumeClaim>(group_resource, body),
        CostModel::DeviceClaim => decode_as::<DeviceClaim>(group_resource, body),
        CostModel::CountOnly => decode_as::<CountedObject>(group_resource, body),
    }
}

fn decode_as<S: CostSource>(group_resource: Name, body: &[u8]) -> DecodeResult {
    build_capacity_request(group_resource, AdmissionRequest::<Box<S>>::decode(body)?, |_| None)
}

fn build_capacity_request<S: CostSource>(
    group_resource: Name,
    admission: AdmissionRequest<Box<S>>,
    into_pod: impl FnOnce(Box<S>) -> Option<Box<Pod>>,
) -> DecodeResult {
    let is_charged = match (admission.operation, admission.sub_resource.as_deref()) {
        (Operation::Create | Operation::Update, None) => true,
        (Operation::Create, Some("status")) | (Operation::Update, Some("scale")) => true,
        (Operation::Update, Some("resize" | "ephemeralcontainers")) => group_resource == PODS,
        _ => false,
    };
    if !is_charged {
        return Ok((admission.uid, None));
    }
    let object = admission.object.ok_or_else(|| build_malformed_error("it has no object"))?;
    let operation = if admission.operation == Operation::Create {
        ledger::Operation::Create { uid: Uid::new(&object.metadata().uid) }
    } else {
        let old = admission
            .old_object
            .ok_or_else(|| build_malformed_error("an update has no oldObject"))?;
        let base_version = parse_resource_version(&old.metadata().resource_version)
            .ok_or_else(|| build_malformed_error("its oldObject has no resource version"))?;
        ledger::Operation::Update {
            base_version,
            old_object: CountedUsage::Plain(old.compute_usage()),
        }
    };
    // In the review of a Namespace, `namespace` is the object's own name.
    let is_namespace = group_resource == namespaces::RESOURCE;
    let namespace = if is_namespace { CLUSTER_SCOPE.into() } else { admission.namespace };
    let request = Request {
        key: ObjectKey { group_resource, namespace, name: object.metadata().name.clone() },
        operation,
        object: CountedUsage::Plain(object.compute_usage()),
        dry_run: admission.dry_run.unwrap_or_default(),
        is_name_available: false,
        caller: get_current_address(),
    };
    Ok((admission.uid, Some(CapacityRequest { request, pod: into_pod(object) })))
}
