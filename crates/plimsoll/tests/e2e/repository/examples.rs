//! Every example works: the files in `examples/`, and the objects and chart values in the docs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![scenario!(documented_examples, ClusterBuilder::with_replicas(1).start(), {
        the_objects_in_the_docs_are_accepted,
        the_values_in_the_docs_render,
        every_example_applies_and_its_quotas_become_ready,
    })]
}

async fn the_objects_in_the_docs_are_accepted(cluster: &mut Cluster) -> Result<()> {
    let mut blocks = read_yaml_blocks()?;
    blocks.retain(|block| block.contains("apiVersion: plimsoll.dev/"));
    assert!(!blocks.is_empty());
    for block in blocks {
        let create = ["create", "--dry-run=server", "-f", "-"];
        cluster.sandbox.run_kubectl_with_input(&create, &block).await.context(block)?;
    }
    Ok(())
}

async fn the_values_in_the_docs_render(cluster: &mut Cluster) -> Result<()> {
    let defaults = fs::read_to_string(format!("{REPOSITORY_ROOT}/charts/plimsoll/values.yaml"))?;
    let defaults: Value = serde_saphyr::from_str(&defaults)?;
    let mut blocks = read_yaml_blocks()?;
    blocks.retain(|block| block.split(':').next().is_some_and(|key| defaults.get(key).is_some()));
    assert!(!blocks.is_empty());
    let file = cluster.sandbox.directory().join("values.yaml");
    for block in blocks {
        fs::write(&file, &block)?;
        cluster
            .run_helm("template", &["--values", &file.to_string_lossy()])
            .await
            .context(block)?;
    }
    Ok(())
}

async fn every_example_applies_and_its_quotas_become_ready(cluster: &mut Cluster) -> Result<()> {
    for file in list_files("examples", "yaml")? {
        let applied = cluster.sandbox.apply_manifests(&fs::read_to_string(&file)?).await;
        applied.with_context(|| file.display().to_string())?;
    }
    let quotas = cluster.api.list(&build_quota("any").collection_path()).await?;
    assert!(!quotas.is_empty());
    for stored in quotas {
        cluster.wait_for_quota_ready(get_text(&stored["metadata"]["name"])).await?;
    }
    let wait_for_quotas =
        "wait --for=condition=Ready customquotas,globalcustomquotas --all -A --timeout=60s";
    run_kubectl(cluster, wait_for_quotas).await?;
    let wait_for_claims =
        "wait --for=condition=Exhausted=false resourcepoolclaims --all -A --timeout=60s";
    run_kubectl(cluster, wait_for_claims).await?;
    Ok(())
}

fn list_files(directory: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(Path::new(REPOSITORY_ROOT).join(directory))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    Ok(paths)
}

fn read_yaml_blocks() -> Result<Vec<String>> {
    let mut blocks = Vec::new();
    for page in [list_files(".", "md")?, list_files("docs", "md")?].concat() {
        let page = fs::read_to_string(page)?;
        let block_starts = page.split("```yaml\n").skip(1);
        blocks.extend(block_starts.filter_map(|rest| Some(rest.split_once("```")?.0.to_owned())));
    }
    Ok(blocks)
}
