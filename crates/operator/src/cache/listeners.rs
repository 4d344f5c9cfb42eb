//! The change handlers of a shared cache.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Keeps a change handler subscribed. The handler is not called after the listener is dropped.
#[must_use]
pub(crate) struct Listener(Option<Box<dyn FnOnce() + Send + Sync>>);

impl Listener {
    /// Keeps the handler subscribed for as long as the cache exists.
    pub(crate) fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(unsubscribe) = self.0.take() {
            unsubscribe();
        }
    }
}

/// Handlers run under the lock of this list, so they must not subscribe or drop a [`Listener`].
pub(super) struct Listeners<H: ?Sized>(Arc<Mutex<Vec<Arc<H>>>>);

impl<H: ?Sized> Default for Listeners<H> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<H: ?Sized + Send + Sync + 'static> Listeners<H> {
    /// Calls `replay` with the new handler before any later notification reaches that handler.
    pub(super) fn subscribe(&self, handler: Arc<H>, replay: impl FnOnce(&H)) -> Listener {
        let mut handlers = self.0.lock();
        replay(&handler);
        handlers.push(handler.clone());
        let handlers = Arc::downgrade(&self.0);
        Listener(Some(Box::new(move || {
            if let Some(handlers) = Weak::upgrade(&handlers) {
                handlers.lock().retain(|other| !Arc::ptr_eq(other, &handler));
            }
        })))
    }

    pub(super) fn notify(&self, call: impl Fn(&H)) {
        self.0.lock().iter().for_each(|handler| call(handler));
    }
}
