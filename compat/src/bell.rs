//! One thing to wait on, from a thread or from a task on any executor.

use std::sync::{Arc, Mutex};
use std::task::Wake;

use event_listener::{Event, EventListener, Listener};
use tokio::runtime::Handle;

use crate::lock;
use crate::util::Deadline;

type Callback = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(crate) struct Bell {
    event: Event,
    nonempty_callback: Mutex<Option<(Callback, Handle)>>,
}

impl Bell {
    /// Makes all who wait look again.
    pub(crate) fn ring(&self) {
        self.event.notify(usize::MAX);
    }

    /// Rings because a queue is no longer empty. The program's callback gets a task of its own, so any lock may be
    /// held here, and its panic ends nothing else.
    pub(crate) fn announce(self: &Arc<Self>) {
        self.ring();
        let Some((_, runtime)) = lock(&self.nonempty_callback).clone() else { return };
        let bell = self.clone();
        runtime.spawn(async move {
            let callback = lock(&bell.nonempty_callback).clone();
            if let Some((callback, _)) = callback {
                callback();
            }
        });
    }

    pub(crate) fn set_nonempty_callback(&self, callback: Option<(Callback, Handle)>) {
        let replaced = std::mem::replace(&mut *lock(&self.nonempty_callback), callback);
        drop(replaced);
    }

    /// Hears every ring from now on, so listen first and look afterwards.
    pub(crate) fn listen(&self) -> EventListener {
        self.event.listen()
    }

    /// Blocks until `look` finds something. It looks at least once.
    pub(crate) fn wait_for<T>(&self, deadline: Deadline, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        loop {
            let listener = self.listen();
            let found = look();
            if found.is_some() || deadline.has_passed() {
                return found;
            }
            match deadline.instant() {
                Some(end) => _ = listener.wait_deadline(end),
                None => listener.wait(),
            }
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
