//! Notices when a run ends, and keeps its record until a page of the history has it.
//!
//! A record follows from what the Workload shows, and its id is the same in every process. A Workload keeps its notes
//! and its finalizer until the history has its runs. So a crash neither loses a run nor records it twice.

mod excess;
mod record;
mod unwritten;

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_engine::{Admission, Name, Time};
use berth_model::accounting::{Consumer, EndNote, PriceList, UsageInterval};
use berth_model::history::{Outcome, Run, moment, run_id};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::excess::Charged;
use self::excess::ExcessRun;
use self::record::Records;
use self::unwritten::Unwritten;
use super::Context;
use super::usage::UsageTracker;
use crate::change::Change;
use crate::ids::{NamespacedName, PodId, WorkloadId};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{EVICTED, FINISHED};
use crate::store::Store;
use crate::watched_kind::WatchedKind;

/// A preemptor that is gone has ended lately, so it is looked for on this many of the newest pages.
const PAGES_SEARCHED: usize = 3;
/// A note that ends further in the future than this was not written by Berth.
const MAX_CLOCK_SKEW: Time = 600_000;

#[derive(Default)]
pub(crate) struct RunRecorder {
    /// Until every kind has been listed, it is not known which runs the history has.
    has_started: bool,
    pub(crate) unwritten: Unwritten,
    /// The Workloads that are being deleted, and whose end is recorded.
    closed: FxHashSet<WorkloadId>,
    /// For each Workload that holds quota, the nodes that its pods have been seen on, sorted.
    nodes: FxHashMap<WorkloadId, Vec<Name>>,
    excess: BTreeMap<NamespacedName, ExcessRun>,
    /// While writes of the history keep failing, no Workload waits for them.
    is_failing: bool,
}

/// How the run that a Workload's status shows has ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    NotYet,
    /// Another controller has taken the quota away, and left no note.
    Released,
    /// The Workload has finished or is deleted.
    Final,
}

impl RunRecorder {
    pub(super) fn start(&mut self, usage: &mut UsageTracker, cx: &mut Context) {
        let (store, through) = (cx.store, usage.ledger.through());
        self.has_started = true;
        let pages = store.history.pages.values().map(|stored| &stored.page);
        for page in pages.filter(|page| page.ends.is_some_and(|[_, latest]| latest >= through)) {
            page.runs_with(&[]).iter().for_each(|run| usage.meter_run(run, cx));
        }
        store.workloads.select(|_| true).into_iter().for_each(|id| self.on_update(id, None, usage, cx));
    }

    pub(super) fn on_change(&mut self, change: &Change, usage: &mut UsageTracker, cx: &mut Context) {
        match *change {
            Change::Pod { id, .. } => _ = self.note_node(id, cx.store),
            Change::HistoryFailing(is_failing) => self.is_failing = is_failing,
            _ if !self.has_started => {}
            Change::Workload { id, ref old } => self.on_update(id, old.as_deref(), usage, cx),
            Change::WorkloadOver { id, .. } => {
                let Some(stored) = cx.store.workloads.get(id).filter(|stored| !stored.is(FINISHED)) else { return };
                if self.closed.insert(id) {
                    self.record((id, stored), Ending::Final, usage, cx);
                    cx.changes.extend((!self.unwritten.has_any_of(id)).then_some(Change::RunsStored(id)));
                }
            }
            Change::WorkloadDeleted { id, ref old } => {
                // If only a list shows that it is gone, `old` may be outdated. Its end was recorded before its
                // finalizer was removed.
                let was_recorded = cx.store.watches.is_listing(WatchedKind::Workload)
                    && old.meta.has_finalizer(RESOURCE_IN_USE_FINALIZER);
                if !self.closed.remove(&id) && !was_recorded {
                    self.record((id, old), Ending::Final, usage, cx);
                }
                self.nodes.remove(&id);
            }
            Change::HistoryPage(ref runs) => {
                for run in runs {
                    usage.meter_run(run, cx);
                    cx.changes.extend(self.unwritten.remove(&run.id).map(Change::RunsStored));
                }
            }
            _ => {}
        }
    }

    fn note_node(&mut self, pod: PodId, store: &Store) -> Option<()> {
        let pod = store.pods.get(pod)?;
        let (node, (id, stored)) = (pod.digest.node.as_ref()?, store.workload_for_pods(&pod.workload()?)?);
        let nodes = self.nodes.entry(stored.admission().map(|_| id)?).or_default();
        nodes.binary_search(node).err().map(|index| nodes.insert(index, node.clone()))
    }

    fn nodes_of(&self, (id, stored): (WorkloadId, &StoredWorkload), store: &Store) -> Vec<Name> {
        let name = stored.name_on_pods();
        let live = store.charged_pods.of(&name).iter().filter_map(|pod| store.pods.get(*pod)?.digest.node.as_ref());
        // After an eviction, the pods that have ended may be those of an earlier run.
        let ended =
            store.ended_pods.nodes_of(&name).filter(|_| stored.evictions() == 0 || !self.nodes.contains_key(&id));
        let mut nodes = Vec::from_iter(self.nodes.get(&id).into_iter().flatten().chain(live).chain(ended).cloned());
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    fn on_update(&mut self, id: WorkloadId, old: Option<&StoredWorkload>, usage: &mut UsageTracker, cx: &mut Context) {
        let Some(new) = cx.store.workloads.get(id) else { return };
        self.record((id, new), if new.is(FINISHED) { Ending::Final } else { Ending::NotYet }, usage, cx);
        if let Some(old) = old.filter(|old| old.started_at().is_some_and(|start| new.started_at() != Some(start))) {
            self.record((id, old), Ending::Released, usage, cx);
        }
        if new.admission().is_none() {
            self.nodes.remove(&id);
        }
    }

    /// Records the runs that are over, unless they are known.
    fn record(
        &mut self,
        workload: (WorkloadId, &StoredWorkload),
        ending: Ending,
        usage: &mut UsageTracker,
        cx: &mut Context,
    ) {
        let ((id, stored), store, now) = (workload, cx.store, cx.store.engine_time());
        // A variant's run is recorded as its parent's.
        if stored.is_variant() {
            return;
        }
        let is_new = |id: &str, end: Time| !self.unwritten.contains(id) && !store.history.has(id, [end, now]);
        let records = Records::of(stored, store, &usage.ledger.prices);
        let notes = records.notes.iter().filter(|note| note.is_over() && note.until <= now + MAX_CLOCK_SKEW);
        let notes = notes.filter(|note| is_new(&record::id_of_note(stored, note), note.until));
        let mut runs = Vec::from_iter(notes.map(|note| records.evicted(note)));
        if ending != Ending::NotYet {
            let (start, finished_at) = (records.last_start(), stored.true_since(FINISHED));
            let meter = usage
                .meter_of(stored)
                .filter(|meter| start.is_some() && (meter.held().is_none() || ending == Ending::Released));
            let end = meter.map(|meter| meter.counted_until()).or(finished_at).map_or(now, |end| end.min(now));
            match start {
                _ if !is_new(&run_id(&stored.meta.uid, start), end) => {}
                Some(start) => {
                    let mut run = records.last(start, end, self.nodes_of(workload, store), true);
                    if ending == Ending::Released
                        && (run.outcome == Outcome::Cancelled || !stored.is(EVICTED) && run.outcome == Outcome::Evicted)
                    {
                        (run.outcome, run.message) = (Outcome::Evicted, None);
                    }
                    runs.push(run);
                }
                None if ending == Ending::Final && records.ends_while_waiting() => {
                    runs.push(records.never_started(end))
                }
                None => {}
            }
        }
        for mut run in runs {
            let preemptor = record::preemptor_uid(&run).and_then(|uid| self.any_record_of(uid, store));
            record::name_preemptor(&mut run, preemptor);
            usage.meter_run(&run, cx);
            self.add(run, Some(id), cx);
        }
    }

    fn add(&mut self, run: Run, workload: Option<WorkloadId>, cx: &mut Context) {
        cx.changes.extend(self.unwritten.insert(run, workload).map(Change::RunsStored));
        cx.report(Change::RunEnded);
    }

    /// Says which job the Workload with this UID is or was for.
    pub(crate) fn any_record_of(&self, uid: &str, store: &Store) -> Option<Run> {
        let newest = store.history.pages.values().rev().take(PAGES_SEARCHED);
        let mut stored = newest.flat_map(|stored| stored.page.runs_with(&[uid]));
        (store.workloads.with_uid(uid).map(|(_, workload)| record::about(workload)))
            .or_else(|| self.unwritten.of_workload(uid).cloned())
            .or_else(|| stored.find(|run| run.workload_uid() == uid))
    }

    /// `held` is what is charged under this name from now on.
    pub(super) fn set_excess(
        &mut self,
        workload @ (name, _): (&NamespacedName, Charged),
        held: Option<(Consumer, Arc<Admission>)>,
        prices: &PriceList,
        cx: &mut Context,
    ) {
        let now = cx.store.engine_time();
        match (self.excess.remove(name), held) {
            (Some(mut open), Some((consumer, held))) if open.consumer == consumer => {
                open.resize(held, now);
                self.excess.insert(name.clone(), open);
            }
            (open, held) => {
                let ended = open.map(|open| Run { ended_at: Some(moment(now)), ..open.so_far(now, prices) });
                // Each replica sees an excess begin at another time, so only the leader's record counts.
                if let Some(run) = ended.filter(|run| cx.is_deciding() && run.started_at < run.ended_at) {
                    self.add(run, None, cx);
                }
                self.excess.extend(held.map(|held| (name.clone(), ExcessRun::new(workload, held, now))));
            }
        }
    }

    /// Whether the Workload must be kept, since the history lacks its end or one of its runs.
    pub(crate) fn awaits(&self, id: WorkloadId, stored: &StoredWorkload, store: &Store) -> bool {
        let is_recorded = stored.is(FINISHED) || self.closed.contains(&id);
        (!is_recorded || self.unwritten.has_any_of(id)) && self.is_writable(store)
    }

    /// When the first run ended that is about to be stored.
    pub(crate) fn first_unwritten_end(&self, store: &Store) -> Option<Time> {
        self.unwritten.iter().next().filter(|_| self.is_writable(store)).map(Run::end)
    }

    fn is_writable(&self, store: &Store) -> bool {
        !self.is_failing && store.watches.is_readable(WatchedKind::History)
    }

    /// Whether the history has yet to store the run that this note ends.
    pub(crate) fn needs_note(&self, stored: &StoredWorkload, note: &UsageInterval) -> bool {
        note.is_over() && self.unwritten.contains(&record::id_of_note(stored, note))
    }

    /// For the note that ends the run which began at `start`.
    pub(crate) fn end_note(
        &self,
        workload @ (_, stored): (WorkloadId, &StoredWorkload),
        start: Time,
        store: &Store,
    ) -> EndNote {
        record::end_note(
            stored,
            UsageInterval::next_repeat(&stored.earlier_runs(), start),
            self.nodes_of(workload, store),
        )
    }

    /// The record so far of the Workload's present run. None if it does not run.
    pub(crate) fn running(
        &self,
        workload @ (id, stored): (WorkloadId, &StoredWorkload),
        store: &Store,
        prices: &PriceList,
    ) -> Option<Run> {
        let (records, now) = (Records::of(stored, store, prices), store.engine_time());
        let start = records.last_start().filter(|_| !stored.is(FINISHED) && !self.closed.contains(&id))?;
        let run = records.last(start, now, self.nodes_of(workload, store), false);
        Some(run).filter(|run| !store.history.has(&run.id, [Time::MAX, now]))
    }

    /// The records so far of the pods that are charged beyond their Workloads' quota now.
    pub(crate) fn running_excess(&self, now: Time, prices: &PriceList) -> impl Iterator<Item = Run> {
        self.excess.values().map(move |open| open.so_far(now, prices))
    }
}
