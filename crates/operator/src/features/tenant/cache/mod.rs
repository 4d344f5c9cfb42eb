//! The cache of Tenants and related objects, which every replica keeps.

pub(super) mod membership;
pub(super) mod snapshot;
pub(super) mod state;
pub(super) mod supervisor;
#[cfg(test)]
mod tests;
