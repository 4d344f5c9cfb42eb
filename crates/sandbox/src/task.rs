//! Background tasks that are aborted when their handle is dropped.

use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub(crate) type Task = AbortOnDropHandle<()>;

pub(crate) fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Task {
    AbortOnDropHandle::new(tokio::spawn(future))
}

/// Runs `serve` for every connection. Dropping the task closes the listener and all connections.
pub(crate) fn spawn_accept_loop<F>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> Task
where
    F: Future<Output: Send> + Send + 'static,
{
    spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) if stream.set_nodelay(true).is_ok() => {
                    connections.spawn(serve(stream));
                }
                Ok(_) => {}
                // The likely cause is file descriptor exhaustion, so wait for connections to close.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    })
}
