//! Feeds the ledger from a Workload's status, or from the history once the Workload is gone. The result is the same
//! whether each change was watched or the Workload is read after a restart.

use std::sync::Arc;

use berth_engine::{Admission, Amount, AssignedResource, Assignment, Time};

use super::{Consumer, IntervalEnd, UsageInterval, UsageLedger};
use crate::amounts::unit;
use crate::history::{Outcome, Run, RunResource};

/// Tracks how much of one Workload's usage has been entered in the ledger.
#[derive(Default)]
pub struct UsageMeter {
    /// The start of the open interval or, if none is open, the end of the last interval.
    counted_until: Time,
    /// The end of the last stored interval that was entered, and whether its run ended with it.
    last_interval: (Time, bool),
    /// The end of the last run that was entered from the history. A watch may show that run afterwards.
    recorded_until: Time,
    open: Option<(Consumer, Arc<Admission>)>,
}

fn admission_of(RunResource { flavor, resource, .. }: &RunResource, units: f64) -> Admission {
    let amount = (units * unit(resource)).round() as Amount;
    let resources = vec![AssignedResource { resource: resource.clone(), flavor: flavor.clone(), amount }];
    Admission { pod_sets: vec![Assignment { count: 0, resources, placement: None }] }
}

impl UsageMeter {
    /// `consumer` gives the namespace and the user. Each interval names its own queues.
    pub fn record_intervals(&mut self, ledger: &mut UsageLedger, consumer: &Consumer, intervals: &[UsageInterval]) {
        for interval in intervals.iter().filter(|interval| !interval.is_empty()) {
            let order = (interval.until, interval.is_over());
            if order <= self.last_interval {
                continue;
            }
            self.last_interval = order;
            let consumer = Consumer {
                account: (consumer.account.0.clone(), interval.queue.clone()),
                cluster_queue: interval.cluster_queue.clone(),
                user: consumer.user.clone(),
                cluster: interval
                    .end
                    .as_ref()
                    .map_or_else(|| consumer.cluster.clone(), |end| end.cluster.clone().unwrap_or_default()),
            };
            let admission = Arc::new(interval.admission());
            self.hold(ledger, (consumer.clone(), admission.clone()), [interval.began; 2]);
            self.close(ledger, interval.until);
            if interval.ending == IntervalEnd::Preempted {
                ledger.lose(&consumer, &admission, [interval.began, interval.until]);
            }
        }
    }

    /// Enters what the meter has not seen of a run that is over.
    pub fn record_run(&mut self, ledger: &mut UsageLedger, run: &Run) {
        let (Some(span @ [start, end]), consumer) = (run.span(), run.consumer()) else { return };
        if start == end || (end, true) <= self.last_interval {
            return;
        }
        if self.open.is_some() && (start..=end).contains(&self.counted_until) {
            self.close(ledger, end);
        } else if self.counted_until < end {
            self.close(ledger, start);
            for held in &run.resources {
                for (units, [from, to]) in held.sizes(span).into_iter().filter(|(_, [_, to])| self.counted_until < *to)
                {
                    ledger.begin(&consumer, &admission_of(held, units), from.max(self.counted_until));
                    ledger.end(&consumer, &admission_of(held, units), to);
                }
            }
            self.counted_until = end;
        }
        if run.outcome == Outcome::Preempted {
            run.resources.iter().for_each(|held| ledger.lose(&consumer, &admission_of(held, held.last()), span));
        }
        self.last_interval = (end, true);
        self.recorded_until = self.recorded_until.max(end);
    }

    /// Records that the Workload holds this quota, in a run that started at `began`. If it held other quota before, the
    /// change takes effect at `now`.
    pub fn hold(&mut self, ledger: &mut UsageLedger, held: (Consumer, Arc<Admission>), [began, now]: [Time; 2]) {
        let is_same = |open: &(Consumer, Arc<Admission>)| open.0 == held.0 && open.1.resources().eq(held.1.resources());
        if began < self.recorded_until {
            return;
        }
        if began > self.counted_until {
            self.close(ledger, began);
            self.counted_until = began;
        } else if self.open.as_ref().is_some_and(is_same) {
            return;
        }
        self.close(ledger, now);
        ledger.begin(&held.0, &held.1, self.counted_until);
        self.open = Some(held);
    }

    pub fn close(&mut self, ledger: &mut UsageLedger, at: Time) {
        let Some((consumer, admission)) = self.open.take() else { return };
        self.counted_until = self.counted_until.max(at);
        ledger.end(&consumer, &admission, self.counted_until);
    }

    pub fn held(&self) -> Option<&(Consumer, Arc<Admission>)> {
        self.open.as_ref()
    }

    pub fn counted_until(&self) -> Time {
        self.counted_until
    }
}
