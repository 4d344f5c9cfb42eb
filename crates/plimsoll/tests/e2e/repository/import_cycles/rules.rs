//! The rules for the imports within a crate.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use anyhow::Result;
use petgraph::algo::astar;
use petgraph::graphmap::DiGraphMap;

use super::module_tree::{Module, parse_crate};
use super::resolver::{Dependency, resolve_dependencies};

const MAX_REFERENCES_PER_EDGE: usize = 4;

/// Describes each violation in the crate whose root is `root_file`.
pub(super) fn find_violations(
    root_file: &Path,
    read_file: &dyn Fn(&Path) -> io::Result<String>,
) -> Result<Vec<String>> {
    let modules = parse_crate(root_file, read_file)?;
    let dependencies = resolve_dependencies(&modules);
    let mut violations = find_cycles("module", &modules, &dependencies, get_sibling_edge);
    violations.extend(find_cycles("file", &modules, &dependencies, get_file_edge));
    violations.extend(find_feature_registries(&modules, &dependencies));
    Ok(violations)
}

type Edge = (String, String);

/// Returns the two sibling modules that contain `source` and `target`, unless one contains both.
fn get_sibling_edge(source: &Module, target: &Module) -> Option<Edge> {
    let depth = source.path.iter().zip(&target.path).position(|(left, right)| left != right)?;
    Some((source.path[..=depth].join("::"), target.path[..=depth].join("::")))
}

fn get_file_edge(source: &Module, target: &Module) -> Option<Edge> {
    (source.file != target.file)
        .then(|| (source.file.display().to_string(), target.file.display().to_string()))
}

/// Adds the edges to a graph in descending order of reference count, and reports each edge that
/// would close a cycle. Removing the first edge of every reported cycle makes the graph acyclic.
fn find_cycles(
    node_kind: &str,
    modules: &[Module],
    dependencies: &[Dependency],
    get_edge: fn(&Module, &Module) -> Option<Edge>,
) -> Vec<String> {
    let mut edges = BTreeMap::<Edge, Vec<&Dependency>>::new();
    for dependency in dependencies {
        if let Some(edge) = get_edge(&modules[dependency.source], &modules[dependency.target]) {
            edges.entry(edge).or_default().push(dependency);
        }
    }
    let mut sorted_edges = Vec::from_iter(&edges);
    sorted_edges.sort_by_key(|(_, dependencies)| Reverse(dependencies.len()));

    let mut graph = DiGraphMap::<&str, &[&Dependency]>::new();
    let mut cycles = Vec::new();
    for ((source, target), closing_dependencies) in sorted_edges {
        let (source, target) = (graph.add_node(source), graph.add_node(target));
        let Some((_, path)) = astar(&graph, target, |node| node == source, |_| 1, |_| 0) else {
            graph.add_edge(source, target, closing_dependencies);
            continue;
        };
        let mut lines = vec![format!("{node_kind} cycle: {source} -> {}", path.join(" -> "))];
        lines.extend(format_references(modules, closing_dependencies));
        for &[source, target] in path.array_windows() {
            lines.extend(format_references(modules, graph[(source, target)]));
        }
        cycles.push(lines.join("\n"));
    }
    cycles.sort();
    cycles
}

/// Returns the file, line and path of the first `dependencies`.
fn format_references(modules: &[Module], dependencies: &[&Dependency]) -> Vec<String> {
    let mut lines = Vec::new();
    for Dependency { source, reference, .. } in dependencies.iter().take(MAX_REFERENCES_PER_EDGE) {
        let (file, path) = (modules[*source].file.display(), reference.segments.join("::"));
        lines.push(format!("    {file}:{}: {path}", reference.line));
    }
    if dependencies.len() > lines.len() {
        lines.push(format!("    and {} more", dependencies.len() - lines.len()));
    }
    lines
}

/// Only `features/mod.rs` may depend on every child of `features`, so that adding a feature
/// changes one list.
fn find_feature_registries(modules: &[Module], dependencies: &[Dependency]) -> Vec<String> {
    let Some(&features_id) = modules[0].children.get("features") else { return Vec::new() };
    let features = &modules[features_id];
    let mut features_by_file = BTreeMap::<_, BTreeSet<_>>::new();
    for dependency in dependencies {
        if let [parent, feature, ..] = &modules[dependency.target].path[..]
            && parent == "features"
        {
            features_by_file.entry(&modules[dependency.source].file).or_default().insert(feature);
        }
    }
    features_by_file
        .into_iter()
        .filter(|(file, names)| **file != features.file && names.len() == features.children.len())
        .map(|(file, _)| {
            let (file, registry) = (file.display(), features.file.display());
            format!("{file} depends on every feature, which only {registry} may do")
        })
        .collect()
}
