//! The index of pod addresses, and whether it is complete.

use std::sync::Arc;

use parking_lot::RwLock;
use plimsoll_runtime::informer::WatchHandle;

use super::index::PodIpIndex;

#[derive(Clone, Default)]
pub(crate) enum PodWatchState {
    /// No policy exists, so pods are not watched.
    #[default]
    Stopped,
    /// The first list is in progress, or has failed.
    Listing(Arc<WatchHandle>),
    Synced,
}

#[derive(Default)]
pub(crate) struct PodIpCache {
    pub index: RwLock<PodIpIndex>,
    watch_state: RwLock<PodWatchState>,
    requirements: RwLock<Vec<Box<dyn Fn() -> bool + Send + Sync>>>,
}

impl PodIpCache {
    pub(crate) fn get_watch_state(&self) -> PodWatchState {
        self.watch_state.read().clone()
    }

    pub(crate) fn set_watch_state(&self, state: PodWatchState) {
        *self.watch_state.write() = state;
    }

    pub(crate) fn add_requirement(&self, is_required: impl Fn() -> bool + Send + Sync + 'static) {
        self.requirements.write().push(Box::new(is_required));
    }

    /// Whether a feature has webhooks that teams' requests reach.
    pub(crate) fn is_required(&self) -> bool {
        self.requirements.read().iter().any(|is_required| is_required())
    }
}
