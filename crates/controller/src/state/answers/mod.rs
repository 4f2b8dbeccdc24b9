//! What reports, metrics and shadow mode ask of the state. Nothing here changes it.

mod admitted;
mod closed_nodes;
mod gauges;
mod health;
mod in_line;
mod line;
mod opinion;
mod pools;
mod rehearsal;
mod stops;
mod subjects;
mod surroundings;
mod why;

use std::sync::Arc;

use berth_engine::Name;
use berth_report::answers::{Share, Usage, UsageQuery};
use rustc_hash::FxHashMap;

pub(crate) use self::admitted::Search;
pub(crate) use self::health::Examination;
pub(crate) use self::line::allowance;
pub(crate) use self::opinion::{Opinion, Ruling};
pub(crate) use self::surroundings::Surroundings;
pub(crate) use self::why::Sequel;
use crate::object::Meta;
use crate::state::workloads::{Standing, WorkloadRecord};
use crate::state::{Id, State};

/// A Workload in the line of its ClusterQueue. Positions count from 0.
pub(crate) struct Pending {
    pub(crate) meta: Meta,
    pub(crate) priority: i32,
    pub(crate) local_queue: String,
    pub(crate) position: usize,
    pub(crate) local_position: usize,
}

fn local_queue_of(record: &WorkloadRecord) -> (&str, &str) {
    (&record.stored.meta.namespace, &record.stored.spec.queue)
}

impl State {
    pub(crate) fn is_informed(&self) -> bool {
        self.is_informed
    }

    /// Whether admissions, evictions or jobs are being written.
    pub(crate) fn has_urgent_work(&self) -> bool {
        !self.lanes.is_calm(self.now)
    }

    /// Who waits in each of the wanted ClusterQueues, in order. Those that something else holds up come last.
    pub(super) fn lines(&self, is_wanted: impl Fn(&str) -> bool) -> FxHashMap<Name, Vec<(Id, &WorkloadRecord)>> {
        let mut parts = FxHashMap::<_, [Vec<(Id, _)>; 2]>::default();
        for (id, record) in &self.workloads {
            let queue = record.contribution.as_ref().and_then(|own| own.waits_in());
            let Some(queue) = queue.filter(|queue| is_wanted(queue)) else { continue };
            let (part, workload) = match (&record.standing, &record.assumed) {
                (Standing::InLine(workload), _) => (0, workload.clone()),
                (_, Some(assumed)) => (0, assumed.workload.clone()),
                _ => (1, Arc::new(self.for_engine(&record.stored, queue.clone(), Arc::default()))),
            };
            parts.entry(queue.clone()).or_default()[part].push((*id, workload));
        }
        let in_order = |(queue, mut parts): (Name, [Vec<_>; 2])| {
            parts.iter_mut().for_each(|part| self.engine.sort_in_queue_order(part));
            (queue, parts.iter().flatten().filter_map(|(id, _)| Some((*id, &**self.workloads.get(id)?))).collect())
        };
        parts.into_iter().map(in_order).collect()
    }

    /// A page of those who wait in a LocalQueue or, without a namespace, a ClusterQueue. None if there is no such queue.
    pub(crate) fn pending(
        &self,
        namespace: Option<&str>,
        name: &str,
        [offset, limit]: [usize; 2],
    ) -> Option<Vec<Pending>> {
        let queue = match namespace {
            Some(namespace) => &self.catalog.local_queue(namespace, name)?.spec.cluster_queue,
            None => self.catalog.cluster_queues.get_key_value(name)?.0,
        };
        let (line, mut lengths) = (self.lines(|own| own == queue).into_values().flatten(), FxHashMap::default());
        let placed = line.enumerate().map(|(position, (_, record))| {
            let length = lengths.entry(local_queue_of(record)).or_insert(0);
            (record, position, std::mem::replace(length, *length + 1))
        });
        let asked =
            placed.filter(|(record, ..)| namespace.is_none_or(|namespace| local_queue_of(record) == (namespace, name)));
        let page =
            asked.skip(offset).take(limit).map(|(WorkloadRecord { stored, .. }, position, local_position)| Pending {
                meta: stored.meta.clone(),
                priority: stored.spec.priority,
                local_queue: stored.spec.queue.clone(),
                position,
                local_position,
            });
        Some(page.collect())
    }

    pub(crate) fn usage(&self, namespace: Option<&str>, query: UsageQuery) -> Usage {
        Usage::of(&self.books.ledger, namespace, query, self.now)
    }

    pub(crate) fn share(&self, namespace: Option<&str>) -> Share {
        let (mut share, mut waiting) = (Share::of(&self.catalog, &self.engine, namespace), FxHashMap::default());
        for line in self.lines(|queue| share.cluster_queues.iter().any(|own| *own.name == *queue)).into_values() {
            let mut turns = 1..;
            for (_, record) in line {
                let is_in_line = matches!(record.standing, Standing::InLine(_));
                let (count, first) = waiting.entry(local_queue_of(record)).or_insert((0, None));
                *count += 1;
                if is_in_line && first.is_none() {
                    *first = turns.next().zip(Some(&record.stored.meta.name));
                }
            }
        }
        for local in &mut share.local_queues {
            let Some(&(count, first)) = waiting.get(&(&*local.namespace, &*local.name)) else { continue };
            (local.waiting, (local.turn, local.first)) =
                (count, first.map(|(turn, name)| (turn, name.clone())).unzip());
        }
        share
    }
}
