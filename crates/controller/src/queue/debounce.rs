//! Limits how often work that visits many objects is repeated.

use std::time::Duration;

use jiff::Timestamp;

use crate::lifecycle::after;

/// The work is not repeated until this long has passed for each object that it visited.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(100);

/// The version counters of the work's two inputs.
pub(crate) type Versions = (u64, u64);

#[derive(Default)]
pub(crate) struct Debounce {
    done_for: Versions,
    not_before: Timestamp,
}

impl Debounce {
    /// When the work is next due. None if it has been done for these versions.
    pub(crate) fn due_at(&self, versions: Versions) -> Option<Timestamp> {
        (self.done_for != versions).then_some(self.not_before)
    }

    pub(crate) fn is_due(&self, versions: Versions, now: Timestamp) -> bool {
        self.due_at(versions).is_some_and(|time| time <= now)
    }

    pub(crate) fn record(&mut self, versions: Versions, objects: usize, now: Timestamp) {
        self.done_for = versions;
        self.not_before = after(now, PAUSE_PER_OBJECT * u32::try_from(objects).unwrap_or(u32::MAX));
    }
}
