//! The leader's tasks for autoscalers.

mod lock_cleanup;
pub(super) mod recheck;

use std::sync::Arc;

use super::cache::state::Autoscalers;

pub(super) async fn run(cache: Arc<Autoscalers>) {
    tokio::select! {
        () = recheck::run(&cache) => {}
        () = lock_cleanup::run(&cache) => {}
    }
}
