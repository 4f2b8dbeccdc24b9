//! Limits for each user. A Workload that would take its user past a limit is hidden from its queue, and so blocks no
//! other Workload.

use super::Tree;
use super::pending::Pending;
use super::quota::layout::Member;
use crate::{Admission, Decision, ExceededLimit, Name, Workload, WorkloadId};

impl Tree {
    /// Sets what an admitted Workload counts against its user's limits. None if it holds nothing any more.
    pub(super) fn charge_user(&mut self, queue: Member, id: WorkloadId, held: Option<(&Workload, &Admission)>) {
        let (spec, users) = (&self.layout.queues[queue].spec, &mut self.admitted_in[queue].users);
        let mut changed = [users.release(id), held.and_then(|held| users.hold(spec, id, held))];
        if changed[0] == changed[1] {
            changed[0] = None;
        }
        for user in changed.into_iter().flatten() {
            self.version += 1;
            self.review_user(queue, &user);
        }
    }

    /// Hides the user's pending Workloads that are over a limit, and shows the others.
    pub(super) fn review_user(&mut self, queue: Member, user: &Name) {
        let (spec, users) = (&self.layout.queues[queue].spec, &self.admitted_in[queue].users);
        let ordinary = std::iter::once(&mut self.pending_in[queue]);
        for pending_in in ordinary.chain(self.fallback.waiting.of(queue)) {
            if pending_in.review(user, |workload| users.has_room_for(spec, workload)) {
                self.newly_limited.insert(queue);
            }
        }
    }

    /// The limit that keeps the Workload from starting, even with its fewest pods.
    pub(super) fn exceeded_limit(&self, Pending { queue, key, workload, .. }: &Pending) -> Option<ExceededLimit> {
        let (spec, users) = (&self.layout.queues[*queue].spec, &self.admitted_in[*queue].users);
        users.exceeded(spec, (key.id, workload), workload.min_counts())
    }

    /// Whether the Workload would stay within its user's limits with this admission.
    pub(super) fn is_within_limits(
        &self,
        Pending { queue, key, workload, .. }: &Pending,
        admission: &Admission,
    ) -> bool {
        let (spec, users) = (&self.layout.queues[*queue].spec, &self.admitted_in[*queue].users);
        users.exceeded(spec, (key.id, workload), admission.pod_sets.iter().map(|pods| pods.count)).is_none()
    }

    /// Each Workload gets a new reason only the first time that it is found over a limit. A user at the limit drops
    /// below it with every job that ends, and that must not cost a write for each of the user's pending Workloads.
    pub(super) fn announce_limits(&mut self, decisions: &mut Vec<Decision>) {
        for queue in std::mem::take(&mut self.newly_limited) {
            let ordinary = std::iter::once(&mut self.pending_in[queue]);
            for pending_in in ordinary.chain(self.fallback.waiting.of(queue)) {
                decisions.extend(pending_in.take_unannounced().into_iter().map(Decision::NewReason));
            }
        }
    }
}
