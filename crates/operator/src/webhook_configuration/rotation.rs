//! Switches to a new serving certificate once the webhook configurations trust it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::object::{StoredConfigurations, WebhookType};
use crate::certificates::Certificates;

/// The time for every API server to load a configuration that this replica's watch has delivered.
const PROPAGATION_DELAY: Duration = Duration::from_secs(2);

pub(crate) async fn run_certificate_rotation(
    certificates: Arc<Certificates>,
    configurations: StoredConfigurations,
) {
    let mut pending_changes = certificates.pending.subscribe();
    let [mut validating, mut mutating] = WebhookType::ALL.map(|it| configurations[it].subscribe());
    loop {
        let pending = pending_changes.borrow_and_update().clone();
        match (pending, certificates.get_serving()) {
            (Some(pending), None) => certificates.set_serving(pending),
            (Some(pending), Some(serving))
                if pending != serving && configurations.trust_key_pair(&pending) =>
            {
                if configurations.trust_key_pair(&serving) {
                    sleep(PROPAGATION_DELAY).await;
                }
                if configurations.trust_key_pair(&pending) {
                    certificates.set_serving(pending);
                }
            }
            _ => {}
        }
        tokio::select! {
            _ = pending_changes.changed() => {}
            _ = validating.changed() => {}
            _ = mutating.changed() => {}
        }
    }
}
