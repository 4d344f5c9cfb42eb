//! Validates a GlobalResourceQuota before it is stored.

use kube::ResourceExt;
use plimsoll_api::GlobalResourceQuota;
use plimsoll_policy::quota::QuotaKind;
use plimsoll_policy::quota::standard::{CountedKey, list_warnings, validate_update};

use super::counted_kinds::check_counted_kinds;
use crate::admission::{
    AdmissionResponse, ObjectVersions, RawAdmissionRequest, Review, ReviewResult,
};
use crate::features::quota::state::Quotas;

pub(crate) async fn validate_quota(quotas: &Quotas, review: Review<'_>) -> ReviewResult {
    let request = RawAdmissionRequest::decode(review.body)?;
    let ObjectVersions { old, new: Some(new) } = request.decode_objects::<GlobalResourceQuota>()?
    else {
        return AdmissionResponse::default().encode(&request.uid);
    };
    let (name, old_spec) = (new.name_any(), old.as_ref().map(|old| &old.spec));
    let committed = old.as_ref().map(|old| quotas.get_committed_usage(old)).unwrap_or_default();
    let mut errors = validate_update(&name, old_spec, &new.spec, &committed);
    let [old_keys, new_keys] = [old_spec, Some(&new.spec)]
        .map(|spec| spec.map(|spec| CountedKey::list_for_quota(&spec.quota)).unwrap_or_default());
    let findings = check_counted_kinds(&quotas.context, &old_keys, &new_keys).await?;
    errors.extend(findings.errors);
    if !errors.is_empty() {
        return AdmissionResponse::invalid(QuotaKind::Resource.name(), &name, &errors)
            .encode(&request.uid);
    }
    let mut warnings = list_warnings(&new.spec);
    warnings.extend(old.as_ref().and_then(GlobalResourceQuota::tenant).map(|tenant| {
        format!("Tenant {tenant} makes this quota, and undoes other edits; change its spec.rules")
    }));
    warnings.extend(findings.warnings);
    AdmissionResponse { denial: None, warnings }.encode(&request.uid)
}
