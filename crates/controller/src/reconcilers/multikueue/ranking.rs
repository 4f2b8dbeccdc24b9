//! How soon a worker would start a Workload, by its quota and by its own answer.

use berth_engine::{Amount, Name};
use berth_report::answers::{Plan, PlanOutcome};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::store::{RemoteCopy, RemoteQueue};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Prospect {
    Now,
    AfterPreemption,
    At(Timestamp),
    Unknown,
    Never,
}

impl Prospect {
    pub(super) fn of_plan(plan: &Plan) -> Self {
        let Some(effect) = plan.effects.iter().find(|effect| effect.is_new) else { return Self::Unknown };
        match (effect.outcome, &effect.start) {
            (PlanOutcome::Starts, None) => Self::Now,
            (PlanOutcome::Starts, Some(_)) => Self::AfterPreemption,
            (PlanOutcome::Waits, Some(start)) => start.about.or(start.by).map_or(Self::Unknown, Self::At),
            (PlanOutcome::Waits | PlanOutcome::Evicted, _) => Self::Unknown,
            (PlanOutcome::Impossible | PlanOutcome::NotQueued, _) => Self::Never,
        }
    }
}

/// How far a copy has got on its worker.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// It is on its way, or the worker has yet to look at it.
    Unjudged,
    Waiting,
    HoldsQuota,
}

impl Stage {
    pub(super) fn of(copy: Option<&RemoteCopy>) -> Self {
        match copy {
            Some(copy) if copy.holds_quota() => Self::HoldsQuota,
            Some(copy) if copy.verdict().is_some() || !copy.is_alive() => Self::Waiting,
            _ => Self::Unjudged,
        }
    }
}

/// What this manager has sent to one ClusterQueue of a worker. The queue's status lags seconds behind that.
#[derive(Default)]
pub(super) struct Load {
    /// For each resource, what is unjudged and what holds quota.
    amounts: FxHashMap<Name, [Amount; 2]>,
    pub(super) unjudged: i64,
    pub(super) waiting: i64,
}

impl Load {
    /// `sign` is 1 or -1.
    pub(super) fn add(&mut self, stage: Stage, requests: &[(Name, Amount)], sign: i8) {
        match stage {
            Stage::Waiting => return self.waiting += i64::from(sign),
            Stage::Unjudged => self.unjudged += i64::from(sign),
            Stage::HoldsQuota => {}
        }
        for (resource, amount) in requests {
            let sum = &mut self.amounts.entry(resource.clone()).or_default()[usize::from(stage == Stage::HoldsQuota)];
            *sum = sum.saturating_add(amount.saturating_mul(sign.into()));
        }
    }

    /// Goes by the queue's own quota, whatever the flavor. The worker knows about borrowing, preemption and nodes too.
    pub(super) fn prospect(&self, queue: &RemoteQueue, requests: &[(Name, Amount)]) -> Prospect {
        let covered = || {
            requests.iter().filter_map(|(resource, amount)| Some((resource, *amount, *queue.nominal.get(resource)?)))
        };
        let is_free = |(resource, amount, nominal): (&Name, Amount, Amount)| {
            let [unjudged, held] = self.amounts.get(resource).copied().unwrap_or_default();
            let used = held.max(queue.reserved.get(resource).copied().unwrap_or(0));
            amount.saturating_add(used).saturating_add(unjudged) <= nominal
        };
        if !queue.is_active || (!queue.can_borrow && covered().any(|(_, amount, nominal)| amount > nominal)) {
            Prospect::Never
        } else if covered().count() == requests.len() && covered().all(is_free) {
            Prospect::Now
        } else {
            Prospect::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_counts_against_the_quota_before_the_workers_status_shows_it() {
        let cpus = |amount| [(Name::from("cpu"), amount)];
        let queue = RemoteQueue {
            uid: Default::default(),
            name: "q".into(),
            is_active: true,
            can_borrow: false,
            nominal: cpus(8).into(),
            reserved: cpus(2).into(),
            pending: 0,
        };
        let mut load = Load::default();
        load.add(Stage::HoldsQuota, &cpus(1), 1);
        load.add(Stage::Waiting, &cpus(8), 1);
        load.add(Stage::Unjudged, &cpus(4), 1);
        assert_eq!(
            [2, 3, 9].map(|amount| load.prospect(&queue, &cpus(amount))),
            [Prospect::Now, Prospect::Unknown, Prospect::Never]
        );
        load.add(Stage::Unjudged, &cpus(4), -1);
        assert_eq!(load.prospect(&queue, &cpus(6)), Prospect::Now);
    }
}
