//! One moment for each object, at which it is to be looked at again.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Id;

#[derive(Default)]
pub(super) struct Timers {
    in_order: BTreeSet<(Timestamp, Id)>,
    moments: FxHashMap<Id, Timestamp>,
}

impl Timers {
    pub(super) fn set(&mut self, id: Id, moment: Option<Timestamp>) {
        if let Some(old) = self.moments.remove(&id) {
            self.in_order.remove(&(old, id));
        }
        self.in_order.extend(moment.map(|moment| (moment, id)));
        self.moments.extend(moment.map(|moment| (id, moment)));
    }

    pub(super) fn next(&self) -> Option<Timestamp> {
        self.in_order.first().map(|(moment, _)| *moment)
    }

    pub(super) fn pop_due(&mut self, now: Timestamp) -> Option<Id> {
        let &(_, id) = self.in_order.first().filter(|(moment, _)| *moment <= now)?;
        self.set(id, None);
        Some(id)
    }
}
