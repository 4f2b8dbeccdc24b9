//! Preemption gates. A Workload with a closed gate may be admitted, but may not preempt.

use berth_api::resources::{PreemptionGatePosition, PreemptionGateState};

use super::conditions::{BLOCKED_ON_GATES, api_time};
use super::status_builder::StatusBuilder;

impl StatusBuilder<'_> {
    pub(super) fn set_gate(&mut self, name: &str, position: PreemptionGatePosition) {
        let new = PreemptionGateState { name: name.to_owned(), position, last_transition_time: api_time(self.now) };
        match self.status.preemption_gates.iter_mut().find(|gate| gate.name == name) {
            Some(old) if old.position == position => {}
            Some(old) => *old = new,
            None => self.status.preemption_gates.push(new),
        }
    }

    /// Gives each gate of the spec an entry in the status, and removes the other entries.
    pub(super) fn list_gates(&mut self) {
        if !self.catalog.settings.features().lists_preemption_gates {
            return;
        }
        let names = &self.workload.spec.preemption_gates;
        self.status.preemption_gates.retain(|gate| names.iter().any(|name| **name == *gate.name));
        for name in names {
            if self.status.preemption_gates.iter().all(|gate| *gate.name != **name) {
                self.set_gate(name, PreemptionGatePosition::Closed);
            }
        }
    }

    pub(super) fn end_wait_for_gates(&mut self, reason: &str) {
        if self.status.is_true(BLOCKED_ON_GATES) {
            self.set((BLOCKED_ON_GATES, false), reason, "It no longer waits for its preemption gates");
        }
    }

    /// After an eviction, the Workload must ask again before it preempts.
    pub(super) fn close_gates(&mut self, reason: &str) {
        self.end_wait_for_gates(reason);
        for gate in self.status.preemption_gates.clone() {
            self.set_gate(&gate.name, PreemptionGatePosition::Closed);
        }
    }
}
