//! `plimsoll import` with no cluster.

use plimsoll_sandbox::build_local_command;

use crate::harness::*;

const POOL: &str = r#"apiVersion: capsule.clastix.io/v1beta2
kind: ResourcePool
metadata: {name: common}
spec:
  selectors: [matchLabels: {capsule.clastix.io/tenant: "no"}]
  quota: {hard: {pods: 20}}
  "odd\e[2J\nkey": 1
"#;

const MANIFESTS: &str = r#"---
apiVersion: plimsoll.dev/v1alpha1
kind: ResourcePool
metadata:
  name: common
spec:
  config:
    defaultsZero: false
  mode: Enforce
  quota:
    hard:
      pods: 20
  selectors:
  - matchLabels:
      plimsoll.dev/tenant: "no"
"#;

const DIAGNOSTICS: &str = r"note: <stdin>:4: ResourcePool common: spec.config.defaultsZero: false, as in Capsule: a namespace is not limited in what it has not claimed
lost: <stdin>:7: ResourcePool common: spec[odd\u001b[2J\nkey]: Plimsoll has no such field
";

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![async_test!(an_unsupported_field_fails_the_import_without_accept_loss)]
}

async fn an_unsupported_field_fails_the_import_without_accept_loss() -> Result<()> {
    let run_offline_import = async |flags: &[&str], input| {
        let mut command = build_local_command(BINARY);
        command.args(["import", "-f", "-"]).args(flags);
        run_command(command, input).await
    };
    let rejected = run_offline_import(&[], POOL).await?;
    rejected.ensure_failure(1, "pass --accept-loss")?;
    let accepted = run_offline_import(&["--accept-loss"], POOL).await?;
    ensure_equal(&*accepted.stderr, DIAGNOSTICS)?;
    ensure_equal([&*rejected.stdout, &accepted.ensure_exit_code(0)?], [MANIFESTS; 2])?;

    run_offline_import(&["--context", "other"], "")
        .await?
        .ensure_failure(2, "--context and --as need --cluster")?;
    run_offline_import(&[], "a: b\n- c")
        .await?
        .ensure_failure(2, "error: <stdin>:2: invalid YAML")?;
    run_offline_import(&[], "").await?.ensure_failure(2, "error: <stdin>: holds no objects")?;
    run_offline_import(&[], MANIFESTS)
        .await?
        .ensure_failure(2, "found no objects of capsule.clastix.io")
}
