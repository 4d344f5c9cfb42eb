//! One asynchronous mutex for each key that is in use.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use plimsoll_ledger::Name;
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Default)]
pub(crate) struct KeyedMutex(parking_lot::Mutex<HashMap<Name, Weak<Mutex<()>>>>);

impl KeyedMutex {
    pub(crate) async fn lock_key(&self, key: &str) -> OwnedMutexGuard<()> {
        let mutex = {
            let mut mutexes = self.0.lock();
            mutexes.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let mutex = Arc::default();
                mutexes.retain(|_, mutex| mutex.strong_count() > 0);
                mutexes.insert(key.into(), Arc::downgrade(&mutex));
                mutex
            })
        };
        mutex.lock_owned().await
    }

    /// Whether a task holds or awaits the mutex of `key`.
    pub(super) fn is_locked(&self, key: &str) -> bool {
        self.0.lock().get(key).is_some_and(|mutex| mutex.strong_count() > 0)
    }
}
