//! A nomination keeps the quota and the room that victims free for their preemptor, however unevenly they stop.

use std::sync::Arc;

use crate::node_cache::PodSetRequest;
use crate::tree::pending::Pending;
use crate::tree::quota::admitted::{Admitted, PendingVictims};
use crate::tree::quota::layout::Member;
use crate::tree::quota::ledger::Usage;
use crate::{Admission, Time, WorkloadId};

/// How long a nomination holds up the Workloads behind its preemptor.
const SLOW_AFTER: Time = 3000;

#[derive(Clone)]
pub(crate) struct Nomination {
    pub(crate) pending: Arc<Pending>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) usage: Usage,
    pub(crate) requests: Vec<PodSetRequest>,
    /// The victims that have not stopped yet.
    pub(crate) victims: Vec<WorkloadId>,
    /// The version of the tree at which the preemptor was last found unable to start.
    pub(crate) waits_at: Option<u64>,
    pub(crate) since: Time,
    /// See [`super::slow_victims`].
    pub(crate) is_slow: bool,
}

/// A nomination in a form that survives the rebuilding of its tree.
#[derive(Clone)]
pub(crate) struct SavedNomination {
    pub(crate) preemptor: WorkloadId,
    pub(crate) victims: Vec<WorkloadId>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) since: Time,
    pub(crate) is_slow: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Nominations {
    /// The oldest first.
    pub(crate) all: Vec<Nomination>,
    /// The victims that have not stopped yet.
    pub(crate) pending_victims: PendingVictims,
    /// The victims that have stopped while their preemptor still waits for other victims, each with that preemptor.
    pub(crate) vacated: Vec<(WorkloadId, Arc<Admitted>)>,
}

impl Nominations {
    /// The oldest first.
    pub(crate) fn in_queue(&self, queue: Member) -> impl Iterator<Item = &Nomination> {
        self.all.iter().filter(move |nomination| nomination.pending.queue == queue)
    }

    pub(crate) fn get(&self, preemptor: WorkloadId) -> Option<&Nomination> {
        self.all.iter().find(|nomination| nomination.pending.id() == preemptor)
    }

    pub(crate) fn has_slow(&self) -> bool {
        self.all.iter().any(|nomination| nomination.is_slow)
    }

    /// When the next nomination becomes slow.
    pub(crate) fn deadline(&self) -> Option<Time> {
        self.all
            .iter()
            .filter(|nomination| !nomination.is_slow)
            .map(|nomination| nomination.since.saturating_add(SLOW_AFTER))
            .min()
    }

    /// Returns whether any nomination has become slow. A nomination that was made before the clock was set back does
    /// too.
    pub(crate) fn mark_slow(&mut self, now: Time) -> bool {
        let mut has_changed = false;
        for nomination in self.all.iter_mut().filter(|nomination| !nomination.is_slow) {
            nomination.is_slow = !(nomination.since..nomination.since.saturating_add(SLOW_AFTER)).contains(&now);
            has_changed |= nomination.is_slow;
        }
        has_changed
    }

    /// Notes that a victim has stopped.
    pub(crate) fn vacate(&mut self, admitted: Arc<Admitted>) {
        if let Some(nomination) = self.all.iter_mut().find(|nomination| nomination.victims.contains(&admitted.id())) {
            nomination.victims.retain(|victim| *victim != admitted.id());
            self.vacated.push((nomination.pending.id(), admitted));
        }
    }

    pub(crate) fn saved(&self) -> impl Iterator<Item = SavedNomination> {
        self.all.iter().map(|nomination| SavedNomination {
            preemptor: nomination.pending.id(),
            victims: nomination.victims.clone(),
            admission: nomination.admission.clone(),
            since: nomination.since,
            is_slow: nomination.is_slow,
        })
    }
}
