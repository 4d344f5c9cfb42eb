//! Converts Capsule's and Inditex's objects and native ResourceQuotas to Plimsoll's kinds. Where
//! defaults differ, the result keeps the source's behavior.
//!
//! No field is dropped silently. A converter reads its source only through `field`, which reports
//! the unused fields, and copies only the fields that `schema` finds in Plimsoll's CRDs.

mod audit;
mod conversion;
mod enforcement;
mod field;
mod groups;
mod json;
pub(crate) mod labels;
mod lifecycle;
mod metadata;
mod native_quotas;
mod policy;
mod quotas;
mod replication;
mod rules;
mod schema;
mod settings;
mod template;
mod tenant;
#[cfg(test)]
mod tests;

use plimsoll_api::Mode;

use crate::Manifest;
use field::Source;
use json::{build_object, list_items_mut, push_item};
use policy::{APPLY_ORDER, convert_policy};
use schema::Schema;
use settings::Settings;

pub use conversion::{Conversion, ConversionDiagnostic};
pub use groups::{CAPSULE, INDITEX};
pub use metadata::is_capsule_name;
pub(crate) use metadata::is_foreign_owner;
pub use native_quotas::{Grouping, is_native_quota};

/// Whether `manifest` is another operator's object, or a namespace with Capsule's tenant label.
pub fn is_foreign(manifest: &Manifest) -> bool {
    match (manifest.group(), manifest.kind()) {
        (CAPSULE | INDITEX, _) => true,
        ("", "Namespace") => {
            manifest.object.get_str(&["metadata", "labels", labels::TENANT]).is_some()
        }
        _ => false,
    }
}

/// [`convert_grouped`], with one quota for each native ResourceQuota.
pub fn convert(manifests: &[Manifest], mode: Mode) -> Conversion {
    convert_grouped(manifests, mode, None)
}

/// Converts the objects that are [foreign](is_foreign) or [native quotas](is_native_quota).
/// `manifests` must have all objects, since some conversions depend on others: Plimsoll's own
/// claims show which grants are already migrated, and its own Tenants can receive the budgets of a
/// `grouping`.
pub fn convert_grouped(
    manifests: &[Manifest],
    mode: Mode,
    grouping: Option<&Grouping>,
) -> Conversion {
    let mut settings = Settings::from_manifests(manifests);
    let queues = quotas::ClaimQueues::from_manifests(manifests);
    let mut conversion = Conversion::default();
    for manifest in manifests.iter().filter(|manifest| is_foreign(manifest)) {
        let source = Source::new(manifest);
        let root = source.root();
        let mut object = match (manifest.group(), manifest.kind()) {
            ("", _) => Some(metadata::convert_namespace(&root)),
            (CAPSULE, "CapsuleConfiguration") | (INDITEX, "Overcommit") => {
                settings.read_configuration(manifest, &root);
                None
            }
            _ if queues.defer_if_queued(manifest, &root, mode) => None,
            _ => convert_policy(&root, &settings),
        };
        object.iter_mut().for_each(|object| audit::set_mode(&root, object, mode));
        if source.finish(&mut conversion) {
            conversion.objects.extend(object.map(|object| manifest.with_object(object)));
        }
    }
    conversion.objects.extend(settings.build_configuration());
    if mode == Mode::Audit {
        audit::restrict_to_audit(&mut conversion.objects);
    }
    native_quotas::convert_native_quotas(manifests, mode, grouping, &mut conversion);
    conversion
        .objects
        .sort_by_key(|object| APPLY_ORDER.iter().position(|kind| *kind == object.kind()));
    conversion
}
