//! Types and functions that several features share.

pub mod administrator;
pub mod condition;
pub mod count_limit;
pub(crate) mod decode;
pub(crate) mod field_error;
pub(crate) mod group_resource;
pub(crate) mod kind_validator;
pub(crate) mod labels;
pub(crate) mod limit;
pub(crate) mod names;
pub mod selector;
pub(crate) mod settings;
pub(crate) mod status_limits;
pub(crate) mod text;
mod type_error;
pub(crate) mod well_known;
