//! Recognizes the pods of Plimsoll's chart.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::replica::Replica;

pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";
pub(crate) const APP_NAME: &str = "plimsoll";

/// Returns the flags of `plimsoll run` if `pod` belongs to the chart. Address flags are omitted,
/// since local replicas choose their own addresses.
pub(crate) fn get_replica_flags(pod: &Pod) -> Option<Vec<&str>> {
    let (command, flags) = pod.spec.as_ref()?.containers.first()?.args.as_ref()?.split_first()?;
    (pod.labels().get(NAME_LABEL)? == APP_NAME && command == "run").then(|| {
        flags.iter().map(String::as_str).filter(|flag| !Replica::is_address_flag(flag)).collect()
    })
}
