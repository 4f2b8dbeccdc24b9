//! Victims that make room on nodes.
//!
//! A queue loses Workloads only as long as the policy allows. So Workloads that together clear the same nodes must be
//! taken before Workloads that would each free a little on different nodes.

use std::cmp::Reverse;

use super::{Victim, VictimSearch};
use crate::WorkloadId;
use crate::tree::quota::admitted::Subset;

/// How many sets of victims are tried when the policy protects some of their Workloads.
const MAX_VICTIM_SETS: usize = 8;

impl VictimSearch<'_, '_> {
    pub(crate) fn by_nodes(&mut self) -> Vec<Victim> {
        let mut candidates = self.exposed();
        for _ in (0..MAX_VICTIM_SETS).take(candidates.len()) {
            let Some(node_victims) = self.node_victims(&candidates) else { break };
            let (ledger, room) = (&mut *self.ledger, self.room.as_deref_mut());
            let mut search = VictimSearch {
                ledger,
                room,
                preferred: &node_victims,
                tried: Vec::new(),
                gone: self.gone.clone(),
                ..*self
            };
            let victims = search.by_rules();
            search.tried.sort_unstable();
            let is_protected =
                |id: &WorkloadId| node_victims.binary_search(id).is_ok() && search.tried.binary_search(id).is_err();
            if !victims.is_empty() || !node_victims.iter().any(is_protected) {
                return victims;
            }
            candidates.retain(|id| !is_protected(id));
        }
        Vec::new()
    }

    /// All Workloads that might be preempted, the cheapest first.
    fn exposed(&self) -> Vec<WorkloadId> {
        let mut candidates = Vec::new();
        for (queue, admitted_in) in self.pool.admitted_in.iter().enumerate() {
            let Some(victims) = self.exposure(queue) else { continue };
            candidates.extend(self.candidates(queue, victims, Subset::ALL).map(|admitted| {
                // Floats that are not negative sort as their bits do.
                let score = Reverse(admitted_in.scores.of(&admitted.workload.account).to_bits());
                ((admitted.rank.running, queue == self.queue(), score, admitted.rank), admitted.id())
            }));
        }
        candidates.sort_by_key(|(order, _)| *order);
        candidates.into_iter().map(|(_, id)| id).collect()
    }

    /// The first candidates that together make room on the nodes, without any that turn out not to be needed. Sorted by
    /// id.
    fn node_victims(&mut self, candidates: &[WorkloadId]) -> Option<Vec<WorkloadId>> {
        let room = self.room.as_deref_mut()?;
        let (mut taken, mut fits) = (0, room.fits());
        while !fits && taken < candidates.len() {
            room.set_gone(candidates[taken], true);
            (taken, fits) = (taken + 1, room.fits());
        }
        let mut needed = Vec::new();
        for &id in candidates[..taken].iter().rev() {
            room.set_gone(id, false);
            if fits && !room.fits() {
                room.set_gone(id, true);
                needed.push(id);
            }
        }
        needed.iter().for_each(|&id| room.set_gone(id, false));
        needed.sort_unstable();
        fits.then_some(needed)
    }
}
