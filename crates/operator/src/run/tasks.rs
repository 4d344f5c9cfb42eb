//! The tasks of a replica, and the thread of its Leases.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{AbortHandle, JoinError, JoinSet};

/// Tasks that never end by themselves. The replica exits if one does.
#[derive(Default)]
pub(super) struct Tasks(JoinSet<&'static str>);

impl Tasks {
    pub(super) fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.spawn_on(&Handle::current(), name, task);
    }

    pub(super) fn spawn_on(
        &mut self,
        runtime: &Handle,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        let named_task = async move {
            task.await;
            name
        };
        self.0.spawn_on(named_task, runtime)
    }

    /// Returns the name of the first task that ends.
    pub(super) async fn wait_for_exit(&mut self) -> Option<Result<&'static str, JoinError>> {
        self.0.join_next().await
    }
}

/// Renews the Leases, so that a busy controller cannot make one expire.
pub(super) struct LeaseThread {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl LeaseThread {
    pub(super) fn start() -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("leases")
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for LeaseThread {
    fn drop(&mut self) {
        // Dropping a runtime blocks, which tokio forbids inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
