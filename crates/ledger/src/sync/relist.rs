//! Requests a relist when a watch may have missed events.

use super::planner::SyncPlanner;
use crate::allocator::has_reached_watermark;
use crate::messages::Action;
use crate::quota_definition::QuotaDefinition;
use crate::quota_state::QuotaState;
use crate::timing::WATCH_STALL_TIMEOUT;
use crate::types::{NAMESPACE_LABELS_RESOURCE, Time};

impl SyncPlanner<'_> {
    /// Whether every resource of `definition` was listed after `since`. Requests a relist of the
    /// others.
    pub(super) fn ensure_all_listed<Q: QuotaDefinition>(
        &mut self,
        definition: &Q,
        since: Time,
    ) -> bool {
        list_watched_resources(definition)
            .filter(|group_resource| !self.ensure_listed(group_resource, since))
            .count()
            == 0
    }

    fn ensure_listed(&mut self, group_resource: &str, since: Time) -> bool {
        let has_listed = self.watch_versions.has_listed_since(group_resource, since);
        if !has_listed && self.watch_versions.try_request_relist(self.now, group_resource, since) {
            self.actions.push_back(Action::Relist(group_resource.into()));
        }
        has_listed
    }

    /// Relists each resource whose watch is behind its high watermark and has not advanced for
    /// [`WATCH_STALL_TIMEOUT`].
    pub(super) fn relist_stalled_watches<Q: QuotaDefinition>(
        &mut self,
        state: &mut QuotaState<Q>,
        is_watch_behind: bool,
    ) {
        let since = state.sync_state.behind_since.unwrap_or(self.now);
        state.sync_state.behind_since = is_watch_behind.then_some(since);
        let Some(record) = state.record().filter(|_| self.now >= since + WATCH_STALL_TIMEOUT)
        else {
            return;
        };
        let mut has_listed = true;
        for group_resource in list_watched_resources(&state.definition) {
            if !has_reached_watermark(self.watch_versions, record, group_resource)
                && self.watch_versions.get(group_resource).is_some()
                && !self.watch_versions.has_advanced_since(
                    group_resource,
                    self.now.saturating_sub(WATCH_STALL_TIMEOUT),
                )
            {
                has_listed &= self.ensure_listed(group_resource, since);
            }
        }
        if has_listed {
            state.sync_state.behind_since = None;
        }
    }
}

fn list_watched_resources<Q: QuotaDefinition>(definition: &Q) -> impl Iterator<Item = &str> {
    definition.group_resources().chain([NAMESPACE_LABELS_RESOURCE])
}
