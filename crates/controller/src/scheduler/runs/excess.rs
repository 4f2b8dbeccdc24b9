//! The record of what is charged beside the runs of Workloads. With it, the history adds up to the usage.

use std::sync::Arc;

use berth_engine::{Admission, Time};
use berth_model::accounting::{Consumer, IntervalEnd, PriceList, UsageInterval};
use berth_model::history::{Outcome, Run, RunResource, moment, plain, run_id};

use super::record;
use crate::ids::NamespacedName;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::title::kind_and_name;

#[derive(Clone, Copy)]
pub(in crate::scheduler) enum Charged<'a> {
    /// Pods beyond the quota of their Workload, which may be gone.
    Pods(Option<&'a StoredWorkload>),
    /// The idle room of a Reservation.
    UnusedRoom,
}

pub(super) struct ExcessRun {
    /// Without its resources and its end.
    run: Run,
    pub(super) consumer: Consumer,
    start: Time,
    held: Arc<Admission>,
    /// The last interval in which the pods held something else.
    earlier: Option<UsageInterval>,
}

impl ExcessRun {
    pub(super) fn new(
        ((namespace, name), charged): (&NamespacedName, Charged),
        (consumer, held): (Consumer, Arc<Admission>),
        start: Time,
    ) -> Self {
        let workload = plain(name);
        let named = |job| Run { job, submitted_at: moment(start), ..Run::default() };
        let (about, outcome) = match charged {
            Charged::Pods(stored) => {
                (stored.map_or_else(|| named(kind_and_name("workload", &workload)), record::about), Outcome::ExcessPods)
            }
            Charged::UnusedRoom => (named(workload.clone()), Outcome::UnusedReservation),
        };
        let run = Run {
            id: run_id(&format!("{namespace}.{}", workload.replace('/', "_")), Some((start, 0))),
            namespace: namespace.clone(),
            workload: workload.as_str().into(),
            local_queue: plain(&consumer.account.1).into(),
            cluster_queue: Some(plain(&consumer.cluster_queue).into()),
            started_at: Some(moment(start)),
            outcome,
            ..about
        };
        Self { run, consumer, start, held, earlier: None }
    }

    fn interval(&self, now: Time) -> UsageInterval {
        let span = [self.start, now.max(self.earlier.as_ref().map_or(self.start, |earlier| earlier.until))];
        UsageInterval::new(Default::default(), &self.held, span, IntervalEnd::Resized, self.earlier.as_slice())
    }

    pub(super) fn resize(&mut self, held: Arc<Admission>, now: Time) {
        self.earlier = Some(self.interval(now));
        self.held = held;
    }

    /// The record up to now, without an end.
    pub(super) fn so_far(&self, now: Time, prices: &PriceList) -> Run {
        let interval = self.interval(now);
        let resources = RunResource::all(interval.run_total(&[]), [interval.began, interval.until], prices);
        Run { resources, ..self.run.clone() }
    }
}
