//! Reads files, directories and standard input into [`Manifest`]s: JSON objects with the line of
//! each field.
//!
//! [`convert`] converts the objects of Capsule and of Inditex's overcommit operator, and
//! [`migration`] builds the patches that migrate a cluster.
//!
//! A file has the meaning that kubectl gives it. Messages include user text unescaped, so the
//! caller must escape them for the terminal.

pub mod convert;
mod document;
mod manifest;
pub mod migration;
mod object;
mod read;

pub use manifest::{Manifest, SourceLocation};
pub use object::Object;
pub use read::{ReadError, ReadErrors, parse, read, read_each};
