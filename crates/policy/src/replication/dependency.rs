//! Evaluates `spec.dependsOn`.

use std::collections::{BTreeMap, VecDeque};

use plimsoll_api::Mode;

use super::{Plan, Replication};
use crate::common::text::hash_text;

/// Replications of one kind and namespace, by the hash of their name.
type Siblings<'a> = BTreeMap<u64, &'a Replication>;

/// Returns a condition reason and message if a dependency blocks `replication`. `siblings` are the
/// replications of its kind and namespace.
pub fn find_blocking_dependency<'a>(
    replication: &'a Replication,
    plan: &Plan,
    siblings: impl Iterator<Item = &'a Replication>,
) -> Option<(&'static str, String)> {
    if plan.dependencies.is_empty() {
        return None;
    }
    let siblings: Siblings<'a> = siblings.map(|it| (hash_text(&it.id.name), it)).collect();
    if let Some(cycle) = find_cycle(replication, &siblings) {
        let message = format!("dependsOn has a cycle: {}; remove one link", cycle.join(" -> "));
        return Some(("DependencyCycle", message));
    }
    plan.dependencies.iter().find_map(|name| {
        let reason = match siblings.get(&hash_text(name)).filter(|sibling| !sibling.is_terminating)
        {
            None => "does not exist",
            Some(sibling) if !sibling.is_ready() => "is not Ready",
            Some(sibling)
                if sibling.spec.mode == Mode::Audit && replication.spec.mode != Mode::Audit =>
            {
                "is in Audit and so creates nothing"
            }
            Some(_) => return None,
        };
        Some(("DependencyNotReady", format!("waiting for {name}, which {reason}")))
    })
}

/// Returns the shortest dependency cycle through `start`.
fn find_cycle<'a>(start: &'a Replication, siblings: &Siblings<'a>) -> Option<Vec<&'a str>> {
    let start_hash = hash_text(&start.id.name);
    let (mut predecessors, mut queue) = (BTreeMap::new(), VecDeque::from([start]));
    while let Some(dependent) =
        queue.pop_front().filter(|_| !predecessors.contains_key(&start_hash))
    {
        for hash in &dependent.dependency_hashes {
            predecessors.entry(*hash).or_insert_with(|| {
                queue.extend(siblings.get(hash));
                dependent.id.name.as_str()
            });
        }
    }
    let start_name = start.id.name.as_str();
    let (mut path, mut current) = (vec![start_name], *predecessors.get(&start_hash)?);
    while current != start_name {
        path.push(current);
        current = predecessors.get(&hash_text(current))?;
    }
    path.push(start_name);
    path.reverse();
    Some(path)
}
