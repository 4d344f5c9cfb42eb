//! The objects to convert, and the reading of them from files.

use std::path::PathBuf;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use plimsoll_api::GROUP;
use plimsoll_manifest::{Manifest, convert};
use serde_json::Value;

use crate::terminal::start_spinner;

#[derive(Default)]
pub(super) struct Input {
    pub manifests: Vec<Manifest>,
    /// At least the metadata of each namespace.
    pub namespaces: Vec<Value>,
    /// The rules of the chart's ClusterRole, if they were read from a cluster.
    pub installed_rules: Option<Vec<PolicyRule>>,
}

pub(super) fn read_files(
    paths: &[PathBuf],
    recursive: bool,
    skips_native_quotas: bool,
) -> Result<Input> {
    let (mut input, _spinner) = (Input::default(), start_spinner("Reading manifests"));
    plimsoll_manifest::read_each(paths, recursive, |manifest| {
        if (manifest.group(), manifest.kind()) == ("", "Namespace") {
            input.namespaces.push((*manifest.object).clone());
        }
        let is_context =
            manifest.group() == GROUP && matches!(manifest.kind(), "ResourcePoolClaim" | "Tenant");
        let is_native = convert::is_native_quota(&manifest) && !skips_native_quotas;
        if convert::is_foreign(&manifest) || is_native || is_context {
            input.manifests.push(manifest);
        }
    })?;
    Ok(input)
}
