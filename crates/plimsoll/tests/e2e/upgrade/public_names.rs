//! Every name in the release's snapshot still exists. New names do not fail the test.

use std::collections::BTreeSet;
use std::fs;

use super::fixtures::{FIXTURES_DIRECTORY, Upgrade};
use crate::harness::*;

/// The keys inside these fields are data, such as resource names.
const OPAQUE_FIELDS: [&str; 5] = ["used", "labels", "annotations", "spec", "metadata"];
const IMPORT_EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/import");

/// Lines in the format of `public-names.txt`.
type Names = BTreeSet<String>;

pub(super) async fn released_public_names_exist(
    Upgrade { cluster, .. }: &mut Upgrade,
) -> Result<()> {
    let snapshot = fs::read_to_string(format!("{FIXTURES_DIRECTORY}/public-names.txt"))?;
    let mut names = collect_flags(cluster, &snapshot).await?;
    names.extend(collect_webhook_paths(cluster, &snapshot).await?);

    let [activity, deployment, input, workloads] = ["activity", "deployment", "input", "workloads"]
        .map(|name| format!("{FIXTURES_DIRECTORY}/{name}.yaml"));
    cluster.sandbox.run_kubectl(&["apply", "-f", &activity]).await?;
    names.extend(collect_json_keys(cluster, &["check", "--cluster", "-f", &deployment]).await?);
    names.extend(collect_json_keys(cluster, &["check", "-f", &input, "-f", &workloads]).await?);
    names.extend(collect_json_keys(cluster, &["import", "-f", IMPORT_EXAMPLE]).await?);
    cluster.sandbox.run_kubectl(&["apply", "-f", &deployment]).await?;

    wait_until(async || {
        let mut names = names.clone();
        for arguments in [
            "usage -A",
            "usage -n shop",
            "usage -n store-dev",
            "why deploy/large -n shop",
            "why claim/large -n research-a",
        ] {
            names.extend(collect_json_keys(cluster, &Vec::from_iter(arguments.split(' '))).await?);
        }
        cluster.api.create(&build_vpa("ci")).await?;
        names.extend(collect_metrics(&cluster.replicas[0].get_metrics().await?));
        let missing = Vec::from_iter(snapshot.lines().filter(|line| !names.contains(*line)));
        ensure!(missing.is_empty(), "these released names were removed or renamed: {missing:#?}");
        Ok(())
    })
    .await
}

async fn collect_flags(cluster: &Cluster, snapshot: &str) -> Result<Names> {
    let commands =
        snapshot.lines().filter_map(|line| line.strip_prefix("flag ")?.split(' ').next());
    let mut names = Names::new();
    for command in BTreeSet::from_iter(commands) {
        for line in read_stdout(cluster, &[command, "--help"]).await?.lines() {
            let flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
            names.extend(
                flags.map(|flag| format!("flag {command} {}", flag.trim_matches([',', '.']))),
            );
        }
    }
    Ok(names)
}

/// During a rollout, a new replica gets calls on the paths that the old leader registered.
async fn collect_webhook_paths(cluster: &Cluster, snapshot: &str) -> Result<Names> {
    let caller = WebhookClient::new(&cluster.get_stored_ca().await?);
    let is_routed = async |path: &str| {
        let response = caller.post(&cluster.replicas[0], path, "{}").await?;
        anyhow::Ok(String::from_utf8_lossy(&response.body).contains("missing field `request`"))
    };
    ensure!(!is_routed("/absent").await? && !is_routed("/absent/tenancy").await?);
    let mut names = Names::new();
    for path in snapshot.lines().filter_map(|line| line.strip_prefix("webhook ")) {
        names.extend(is_routed(path).await?.then(|| format!("webhook {path}")));
    }
    Ok(names)
}

async fn collect_json_keys(cluster: &Cluster, arguments: &[&str]) -> Result<Names> {
    let output = read_stdout(cluster, &[arguments, &["-o", "json"]].concat()).await?;
    let mut names = Names::new();
    add_key_paths(&serde_json::from_str(&output)?, &format!("json {} ", arguments[0]), &mut names);
    Ok(names)
}

fn add_key_paths(value: &Value, prefix: &str, names: &mut Names) {
    get_items(value).iter().for_each(|item| add_key_paths(item, &format!("{prefix}[]"), names));
    for (key, field) in value.as_object().into_iter().flatten() {
        let path = format!("{prefix}.{key}");
        if !OPAQUE_FIELDS.contains(&key.as_str()) {
            add_key_paths(field, &path, names);
        }
        names.insert(path);
    }
}

fn collect_metrics(metrics: &str) -> Names {
    let mut names = Names::new();
    for line in metrics.lines() {
        names.extend(line.strip_prefix("# TYPE ").map(|family| format!("metric {family}")));
        if let Some((metric, labels)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            let keys = labels.split("\",").filter_map(|label| Some(label.split_once("=\"")?.0));
            names.extend(keys.map(|key| format!("label {metric} {key}")));
        }
    }
    names
}

async fn read_stdout(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    let output = run_command(cluster.build_plimsoll_command(arguments), "").await?;
    ensure!(!output.stdout.is_empty(), "{arguments:?} printed nothing: {}", output.stderr);
    Ok(output.stdout)
}
