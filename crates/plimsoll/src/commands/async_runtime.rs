//! Runs asynchronous commands, and waits for their termination signals.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

/// The future completes on SIGINT or SIGTERM, even if the signal arrives before the first poll.
pub(crate) fn wait_for_interrupt() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
