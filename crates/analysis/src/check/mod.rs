//! Checks whether manifests are valid and fit their limits, before they are applied.

mod charge;
mod coverage;
mod helm_hooks;
mod report;
mod shortfalls;
mod totals;
mod unknown_fields;

use anyhow::Result;
use plimsoll_api::Mode;
use plimsoll_manifest::Manifest;
use plimsoll_manifest::convert::{Conversion, ConversionDiagnostic, convert, is_foreign};
use plimsoll_policy::forecast::{Diagnostic, Reason};

use crate::cluster_model::{ClusterModel, Diagnostics, KindDefinitions, Severity};
use crate::session::Session;

pub use report::{KeyUsage, Policy, Report};

/// Builds an uncompiled model of `manifests`, whose kinds are known only from the input.
pub fn build_offline_model(manifests: Vec<Manifest>, default_namespace: &str) -> ClusterModel {
    let definitions = KindDefinitions::new(&manifests);
    build_model(manifests, definitions, default_namespace)
}

/// Builds an uncompiled model of `manifests`, with the plurals and scopes that the cluster serves.
pub async fn build_live_model(manifests: Vec<Manifest>, session: &Session) -> Result<ClusterModel> {
    let mut definitions = KindDefinitions::new(&manifests);
    definitions.discover_kinds(session, manifests.iter().map(|it| (it.group(), it.kind()))).await?;
    Ok(build_model(manifests, definitions, &session.namespace))
}

/// Compiles a model from [`build_live_model`] against the state of the cluster.
pub async fn compile_live_model(model: &mut ClusterModel, session: &Session) -> Result<()> {
    model.compile_with_cluster(session).await?;
    model.probe_security_levels(session).await
}

/// Converts the objects of other operators as `plimsoll import` does, and builds the model from the
/// result.
fn build_model(
    mut manifests: Vec<Manifest>,
    definitions: KindDefinitions,
    namespace: &str,
) -> ClusterModel {
    // `convert` would also turn native ResourceQuotas into shared quotas, but they apply unchanged.
    let sources = manifests.iter().filter(|it| is_foreign(it) || it.group() == plimsoll_api::GROUP);
    let Conversion { objects, losses, .. } =
        convert(&Vec::from_iter(sources.cloned()), Mode::Enforce);
    manifests.retain(|it| !is_foreign(it));
    manifests.splice(..0, objects);
    let mut model = ClusterModel::new(manifests, definitions, namespace);
    for ConversionDiagnostic { location, object, path, message, is_invalid } in losses {
        let severity = if is_invalid { Severity::Error } else { Severity::Warning };
        model.diagnostics.add_at_location(
            severity,
            location,
            Diagnostic::new(
                Reason::NotEvaluated,
                format!("{object}: not carried over: {path} {message}"),
            ),
        );
    }
    model
}

/// Checks a compiled `model`. Fails if an object of the input cannot be read.
pub fn evaluate_model(model: &mut ClusterModel, is_strict: bool) -> Result<Report> {
    let mut diagnostics = std::mem::take(&mut model.diagnostics);
    let (policies, workloads) = totals::compute_totals(model, &mut diagnostics);
    let Diagnostics { entries: mut diagnostics, error_count, warning_count, .. } =
        diagnostics.finish()?;
    diagnostics.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    let passes = error_count == 0 && (warning_count == 0 || !is_strict);
    Ok(Report {
        passes,
        objects: model.objects.input().count(),
        workloads,
        errors: error_count,
        warnings: warning_count,
        policies,
        diagnostics,
    })
}
