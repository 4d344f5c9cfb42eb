//! The admission handlers of resource pools.

pub(super) mod gate;
#[cfg(test)]
mod tests;
pub(super) mod validation;
