//! Compares the manifest reader with kubectl, and bounds its memory. Neither test needs a cluster.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_sandbox::{TempDirectory, Tool, build_local_command};
use tokio::process::Command;

use crate::harness::*;

/// Separated by `¦`.
const SCALAR_FRAGMENTS: &str = "a¦b c¦1¦0x1F¦010¦1_0¦1e3¦.5¦-¦yes¦~¦2001-01-01¦1:30¦é¦ ¦  ¦\t¦\n¦\n  ¦\
    \n    ¦\n\n  ¦\r\n  ¦\u{85}  ¦\u{2028}  ¦#¦ #¦:¦: ¦,¦?¦[¦]¦{¦}¦&¦*¦!¦%¦@¦''¦\"¦\\¦\\\n  ¦\\'¦\\\"¦\\\\¦\\/¦\\0¦\
    \\a¦\\b¦\\t¦\\n¦\\v¦\\f¦\\r¦\\e¦\\ ¦\\N¦\\_¦\\L¦\\P¦\\x41¦\\u00e9¦\\ud83d¦\\U0001F600¦\\q";
const STYLES: [(&str, &str); 11] = [
    ("", ""),
    ("'", "'"),
    ("\"", "\""),
    ("\"", "\""),
    ("!!str ", ""),
    ("|\n  ", ""),
    ("|+\n  ", "\n"),
    ("|2-\n   ", ""),
    (">\n  ", ""),
    (">-\n  ", "\n"),
    (">+1\n  ", "\n\n"),
];
const CONTEXTS: [(&str, &str); 5] =
    [("v: ", ""), ("v: ", "\nw: 1\n"), ("v:\n- ", "\n"), ("v: [", "]\n"), ("v: {k: ", "}\n")];

pub(super) fn list_scenarios() -> Vec<Scenario> {
    vec![
        async_test!(every_scalar_style_and_escape_reads_as_in_kubectl),
        async_test!(check_needs_less_than_20_bytes_for_each_byte_of_input),
        async_test!(name_only_objects_need_less_than_20_bytes_for_each_byte_of_input),
    ]
}

fn generate_field(random: &mut Rng) -> String {
    let fragments: Vec<_> = SCALAR_FRAGMENTS.split('¦').collect();
    let content: String =
        (0..random.usize(1..5)).map(|_| fragments[random.usize(..fragments.len())]).collect();
    let (opening, closing) = STYLES[random.usize(..STYLES.len())];
    let (prefix, suffix) = CONTEXTS[random.usize(..CONTEXTS.len())];
    [prefix, opening, &content, closing, suffix].concat()
}

async fn every_scalar_style_and_escape_reads_as_in_kubectl() -> Result<()> {
    let seed = read_seed(1)?;
    let (mut random, directory) = (Rng::with_seed(seed), TempDirectory::new()?);
    let mut files = BTreeMap::new();
    for index in 0..3000 {
        let header = format!("apiVersion: a/v1\nkind: Thing\nmetadata: {{name: n{index}}}\n");
        let content = header + &generate_field(&mut random);
        fs::write(directory.path().join(format!("{index}.yaml")), &content)?;
        files.insert(format!("n{index}"), content);
    }
    // kubectl prints the objects that it can parse, and an error for each other file.
    let mut kubectl = Command::from(build_local_command(Tool::Kubectl.locate().await?));
    kubectl.args(["label", "--local", "a=b", "-o", "json", "-f"]).arg(directory.path());
    let output = kubectl.output().await?;
    let mut expected = BTreeMap::new();
    for object in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let mut object = object?;
        object["metadata"].as_object_mut().context("no metadata")?.remove("labels");
        expected.insert(get_text(&object["metadata"]["name"]).to_owned(), object);
    }
    ensure!((1000..2900).contains(&expected.len()), "kubectl read {} files", expected.len());
    for (name, content) in files {
        let manifests = plimsoll_manifest::parse("f", content.as_bytes());
        let actual = manifests.as_ref().ok().map(|manifests| &*manifests[0].object);
        ensure_equal(actual, expected.get(&name)).with_context(|| format!("{content:?}"))?;
    }
    Ok(())
}

/// The peak resident size of `check` on `content`, in bytes.
async fn measure_peak_memory(content: &str) -> Result<usize> {
    let directory = TempDirectory::new()?;
    let path = directory.path().join("input.yaml");
    fs::write(&path, content)?;
    let mut command = Command::from(build_local_command(BINARY));
    let mut child = command.args(["check", "-f"]).arg(path).stdout(Stdio::null()).spawn()?;
    let status_path = format!("/proc/{}/status", child.id().context("check has no process id")?);
    let (mut peak_kibibytes, mut ticks) = (0, tokio::time::interval(Duration::from_millis(5)));
    loop {
        tokio::select! {
            status = child.wait() => {
                ensure_equal(status?.code(), Some(0))?;
                return Ok(peak_kibibytes << 10);
            }
            _ = ticks.tick() => {
                let status = fs::read_to_string(&status_path).unwrap_or_default();
                let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
                peak_kibibytes = words.nth(1).map_or(Ok(peak_kibibytes), str::parse)?;
            }
        }
    }
}

async fn check_needs_less_than_20_bytes_for_each_byte_of_input() -> Result<()> {
    let _cpu_permit = acquire_shared_cpu().await?;
    let build_input = |pod_count: usize| {
        let quota =
            "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 1M}}}";
        let pods = (0..pod_count).map(|index| {
            format!(
                "\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: pod-{index}\n  labels:\n    \
                 app: web\nspec:\n  containers:\n  - name: app\n    image: app:1\n    resources:\n      \
                 requests:\n        cpu: 100m\n        memory: 64Mi"
            )
        });
        pods.fold(quota.to_owned(), |input, pod| input + &pod)
    };
    ensure_memory_ratio(&build_input(2000), &build_input(22_000)).await
}

async fn name_only_objects_need_less_than_20_bytes_for_each_byte_of_input() -> Result<()> {
    let _cpu_permit = acquire_shared_cpu().await?;
    for kind in ["Secret", "Namespace"] {
        let build_input = |count: usize| {
            let build_object =
                |index| format!("---\napiVersion: v1\nkind: {kind}\nmetadata:\n  name: n{index}\n");
            String::from_iter((0..count).map(build_object))
        };
        ensure_memory_ratio(&build_input(5000), &build_input(50_000)).await.context(kind)?;
    }
    Ok(())
}

/// Compares two inputs, so that the memory of the program itself does not count.
async fn ensure_memory_ratio(small: &str, large: &str) -> Result<()> {
    let growth = measure_peak_memory(large).await? - measure_peak_memory(small).await?;
    let ratio = growth / (large.len() - small.len());
    ensure!(ratio < 20, "check needs {ratio} bytes for each byte of input");
    Ok(())
}
