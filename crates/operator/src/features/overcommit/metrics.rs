//! Exports the metrics of overcommit classes.

use std::collections::BTreeMap;

use super::cache::Overcommit;
use super::counters::PodRecord;
use crate::metrics::{MetricsWriter, build_label};

pub(super) fn collect(overcommit: &Overcommit, writer: &mut MetricsWriter) {
    let classes = overcommit.get_classes();
    let mut calls = Vec::new();
    for (class, counters) in &classes.call_counters {
        for (operation, counters) in [("create", &counters.creates), ("resize", &counters.resizes)]
        {
            calls.extend(counters.samples("outcome").map(|(outcome, counter)| {
                let labels =
                    [build_label("class", class), build_label("operation", operation), outcome];
                (labels.concat(), counter)
            }));
        }
    }
    let help = "Calls of the overcommit webhook, excluding dry runs. One pod can cause two.";
    writer.counter(("overcommit_calls", help), calls);

    let stored = overcommit.store.read();
    writer.gauge(
        ("overcommit_class_ready", "1 if the class is Ready for its current spec."),
        stored.iter().map(|((_, name), it)| (build_label("class", name), f64::from(it.is_ready()))),
    );
    drop(stored);

    let mut missed = Vec::new();
    if let Some(records) = overcommit.pod_records.lock().as_ref() {
        let mut counts = BTreeMap::<_, u32>::new();
        for digest in records.values().filter_map(|record| record.missed_by) {
            *counts.entry(digest).or_default() += 1;
        }
        missed.extend(classes.class_set.classes().map(|class| {
            let count = counts.get(&PodRecord::compute_digest(class.name()));
            (build_label("class", class.name()), count.copied().unwrap_or_default().into())
        }));
    }
    writer.gauge(
        ("overcommit_missed_pods", "Live pods that their class should have scaled. Leader only."),
        missed,
    );
}
