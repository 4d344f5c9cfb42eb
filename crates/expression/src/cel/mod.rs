//! Kubernetes' dialect of CEL, with every operation charged to a [`CostLimit`].
//!
//! The CEL libraries for Rust limit at most the number of iterations, so a short expression that
//! doubles a string can exhaust memory. They also fail a whole sum for one missing field. Here a
//! missing field is a value: zero, empty or false, depending on the operation.
//!
//! A step bounds both time and memory. Code that does more work than its arguments were charged for
//! must charge the steps before it allocates.

mod ast;
mod calls;
mod collections;
mod comparison;
mod comprehension;
mod interpreter;
mod library;
mod literal;
mod operators;
mod parse;
mod program;
mod result_type;
mod time;
mod value;

pub use calls::MAX_PATTERNS;
pub use program::Program;
pub use result_type::ResultType;
