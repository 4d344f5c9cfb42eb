//! Estimates the memory that a plan and its targets retain.

use super::limits::measure_weight;
use super::plan::ResourceGroup;
use super::{MAX_BYTES, MAX_OBJECTS, Plan, estimate_weight};

/// What a replication's worker retains for a target, and for each read of a target.
const TARGET_BYTES: usize = 512;

const READ_BYTES: usize = 512;

impl ResourceGroup {
    fn estimate_text_bytes(&self) -> usize {
        let items = self.raw_items.iter().map(|(path, text)| path.len() + text.len());
        let templates = self.templates.iter().map(|(_, template)| template.estimate_bytes());
        items.chain(templates).sum()
    }
}

impl Plan {
    /// The memory that the plan itself retains.
    pub fn estimate_bytes(&self) -> usize {
        self.settings_weight
            + self.dependencies.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>()
            + self.groups.iter().map(ResourceGroup::estimate_text_bytes).sum::<usize>()
    }

    /// The memory that is retained for each target, apart from its objects.
    pub fn estimate_target_bytes(&self) -> usize {
        let sources = (self.groups.iter())
            .flat_map(|group| group.copies.iter().chain(group.context.iter().map(|(_, it)| it)));
        // A target stores the selector twice: in the read and in its watch.
        let reads = sources.map(|it| READ_BYTES + 2 * measure_weight(&it.spec.selector));
        TARGET_BYTES + reads.sum::<usize>()
    }

    /// Returns an upper bound on the weight of one target's rendered objects, if its reads total
    /// `read_weight`.
    pub fn estimate_rendered_weight(&self, read_weight: usize) -> usize {
        let estimate_group = |group: &ResourceGroup| {
            let object_count = group.raw_items.len() + group.copies.len() * MAX_OBJECTS;
            group.copies.len() * read_weight + object_count * estimate_weight(&group.metadata)
        };
        let template_weight = if self.has_templates() { MAX_BYTES } else { 0 };
        template_weight + self.raw_weight + self.groups.iter().map(estimate_group).sum::<usize>()
    }
}
