//! Tells a client's observer what one driver's links do.

use std::sync::Arc;

use crate::activity::Activity;
use crate::address::Address;
use crate::protocol::routing::{Lane, Links};

pub(crate) type Observer = Arc<dyn Fn(&Address, Activity) + Send + Sync>;

pub(super) struct Watch {
    observer: Observer,
    /// Each of these is owed a [`Activity::Closed`], even if its link or the whole driver just goes away.
    opened: Vec<(Address, Lane)>,
}

impl Watch {
    pub(super) fn new(observer: Observer) -> Self {
        Self { observer, opened: Vec::new() }
    }

    pub(super) fn report(&mut self, links: &mut Links) {
        self.opened.retain(|key| {
            let is_open = links.is_open(key);
            if !is_open {
                (self.observer)(&key.0, Activity::Closed {});
            }
            is_open
        });
        for (key, link) in links.iter_mut() {
            if link.is_open() && !self.opened.contains(key) {
                self.opened.push(key.clone());
                (self.observer)(&key.0, Activity::Opened {});
            }
            link.take_activities().for_each(|activity| (self.observer)(&key.0, activity));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.opened.iter().for_each(|(address, _)| (self.observer)(address, Activity::Closed {}));
        }
    }
}
