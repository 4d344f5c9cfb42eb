//! CA bundles in PEM format.

use pem::{EncodeConfig, LineEnding, Pem};

/// Encodes each authority once, in an order that does not depend on the input's.
pub(super) fn encode_bundle(authorities: impl Iterator<Item = Pem>) -> String {
    let mut bundle: Vec<_> = authorities.collect();
    bundle.sort_by(|left, right| left.contents().cmp(right.contents()));
    bundle.dedup();
    pem::encode_many_config(&bundle, EncodeConfig::new().set_line_ending(LineEnding::LF))
}

/// Returns the union of `bundles`. A bundle that is not valid PEM adds no authority.
pub(crate) fn merge_bundles<'a>(bundles: impl IntoIterator<Item = &'a str>) -> String {
    encode_bundle(bundles.into_iter().flat_map(|it| pem::parse_many(it).unwrap_or_default()))
}
