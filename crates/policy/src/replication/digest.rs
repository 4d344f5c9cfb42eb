//! SHA-256 digests, as hexadecimal text.

use std::fmt::Write;

use ring::digest::SHA256;

pub(super) fn compute_sha256(bytes: &[u8]) -> String {
    let hash = ring::digest::digest(&SHA256, bytes);
    hash.as_ref().iter().fold(String::with_capacity(64), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// Returns the first 96 bits of the SHA-256, enough that matching another object's digest is
/// infeasible.
pub fn compute_digest(bytes: &[u8]) -> String {
    let mut text = compute_sha256(bytes);
    text.truncate(24);
    text
}
