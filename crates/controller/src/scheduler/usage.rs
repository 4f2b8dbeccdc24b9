//! Enters what each Workload holds in the record of usage, and follows which budgets are spent.

use std::collections::BTreeSet;
use std::sync::Arc;

use berth_engine::{Admission, BudgetTracker, PodSet, Time};
use berth_model::accounting::{Consumer, Page, PageId, UsageLedger, UsageMeter};
use berth_model::budget;
use berth_model::history::Run;
use berth_model::pending::PendingReason;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{Context, engine_input};
use crate::change::Change;
use crate::ids::NamespacedName;
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{ADMITTED, FINISHED, QUOTA_RESERVED, finished};
use crate::queue::next_second;
use crate::store::Store;

#[derive(Default)]
pub(crate) struct UsageTracker {
    pub(crate) ledger: UsageLedger,
    /// By UID, for each Workload that has run. The meter of a deleted Workload is kept until its usage is on a page, so
    /// that its runs are not counted again when the history shows them.
    meters: FxHashMap<Arc<str>, Box<UsageMeter>>,
    pub(crate) budgets: BudgetTracker,
    /// Whether the ledger has the prices that the flavors have now.
    has_checked_prices: bool,
}

impl UsageTracker {
    pub(crate) fn meter_of(&self, stored: &StoredWorkload) -> Option<&UsageMeter> {
        self.meters.get(&stored.meta.uid).map(|meter| &**meter)
    }

    pub(super) fn on_change(&mut self, change: &Change, cx: &mut Context) {
        match change {
            Change::WorkloadDeleted { old, .. } => {
                if let Some(mut meter) = self.meters.remove(&old.meta.uid) {
                    self.restart_meter(&mut meter, None, cx);
                    self.meters.insert(old.meta.uid.clone(), meter);
                }
            }
            Change::UsagePage { id, page } => {
                self.set_page(*id, page.as_deref());
                let (through, workloads) = (self.ledger.through(), &cx.store.workloads);
                if id.is_first() && cx.store.watches.are_all_listed() {
                    self.meters
                        .retain(|uid, meter| meter.counted_until() >= through || workloads.with_uid(uid).is_some());
                }
            }
            Change::Prices => {
                if let Some(stored) = cx.store.history.prices.as_ref().and_then(|prices| prices.content.as_ref()) {
                    self.ledger.prices = Arc::new(stored.with_later_changes(&self.ledger.prices));
                }
                self.has_checked_prices = false;
            }
            Change::Catalog(catalog) if catalog.quotas => self.has_checked_prices = false,
            Change::LocalQueue { name, .. } => self.budgets.mark_dirty(name.clone()),
            _ => {}
        }
    }

    fn set_page(&mut self, id: PageId, page: Option<&Page>) {
        if id.is_first() {
            self.budgets.mark_all_dirty();
        } else {
            let queues = self.ledger.page(id).into_iter().chain(page).flat_map(Page::accounts);
            queues.for_each(|queue| self.budgets.mark_dirty(queue.clone()));
        }
        self.ledger.set_page(id, page.cloned());
    }

    /// Brings the Workload's meter up to date. `held` is the quota that the Workload holds in the engine.
    pub(super) fn meter(&mut self, stored: &StoredWorkload, held: Option<Arc<Admission>>, cx: &mut Context) {
        let (store, earlier_runs) = (cx.store, stored.earlier_runs());
        let started_at = stored.start_of_last_run(&earlier_runs);
        let counted_until = self.meter_of(stored).map(UsageMeter::counted_until);
        if started_at.is_none() && earlier_runs.is_empty() && counted_until.is_none() {
            return;
        }
        let (now, finished_at) = (store.engine_time(), stored.true_since(FINISHED));
        // A Workload that finished while Berth was down holds nothing now, but its run has yet to be counted.
        let has_uncounted_run = finished_at.is_some_and(|end| {
            counted_until.is_none_or(|until| until < end && !stored.has_finished_as(finished::REPLACED))
        });
        let held =
            held.or_else(|| has_uncounted_run.then(|| engine_input::last_admission(store, stored))?.map(Arc::new));
        let released = stored.status.condition(ADMITTED).filter(|admitted| admitted.status != "True");
        let released_at = released.map(|released| released.last_transition_time.0.as_millisecond());
        let replaced_at = store.admitted_successor(stored).and_then(|next| next.true_since(QUOTA_RESERVED));
        let end = finished_at.or(replaced_at).or(released_at).unwrap_or(now);

        let consumer =
            stored.consumer(stored.status.admission.as_ref().map_or("", |admission| &admission.cluster_queue));
        let meter = self.meters.entry(stored.meta.uid.clone()).or_default();
        meter.record_intervals(&mut self.ledger, &consumer, &earlier_runs);
        let run = started_at.zip(held);
        let is_over = run.is_none() || finished_at.is_some();
        if let Some((start, held)) = run {
            meter.hold(&mut self.ledger, (consumer.clone(), held), [start, end.min(now)]);
        }
        if is_over {
            meter.close(&mut self.ledger, end);
        }
        self.note_use(consumer.account, if is_over { end } else { now }, cx);
    }

    /// Counts what the run's Workload has not shown, since it was deleted before this process saw that.
    pub(super) fn meter_run(&mut self, run: &Run, cx: &mut Context) {
        let is_recent = run.started_at.is_some() && run.end() >= self.ledger.through();
        if run.outcome.is_of_run() && (is_recent || self.meters.contains_key(run.workload_uid())) {
            self.meters.entry(run.workload_uid().into()).or_default().record_run(&mut self.ledger, run);
            self.note_use((run.namespace.clone(), run.local_queue.clone()), run.end(), cx);
        }
    }

    /// Only the leader says since when a price holds. A standby reads that.
    pub(super) fn follow_prices(&mut self, cx: &mut Context) {
        if std::mem::replace(&mut self.has_checked_prices, true) {
            return;
        }
        for (flavor, prices) in cx.store.catalog.prices() {
            if !self.ledger.prices.is_current(flavor, prices) {
                Arc::make_mut(&mut self.ledger.prices).set(flavor, prices, cx.store.engine_time());
                cx.report(Change::NewPrice);
            }
        }
    }

    /// Ends what the meter counts, and has it count `next` from now on.
    pub(super) fn restart_meter(
        &mut self,
        meter: &mut UsageMeter,
        next: Option<(Consumer, Arc<Admission>)>,
        cx: &mut Context,
    ) {
        let now = cx.store.engine_time();
        if let Some((consumer, _)) = meter.held().cloned() {
            meter.close(&mut self.ledger, now);
            self.note_use(consumer.account, now, cx);
        }
        if let Some((consumer, held)) = next {
            meter.hold(&mut self.ledger, (consumer.clone(), held), [now, now]);
            self.note_use(consumer.account, now, cx);
        }
    }

    fn note_use(&mut self, local_queue: NamespacedName, at: Time, cx: &mut Context) {
        self.budgets.mark_dirty(local_queue);
        cx.report(Change::UsageRecorded { at: at.min(cx.store.engine_time()) });
    }

    /// Returns the namespaces in which a budget has run out or been renewed.
    pub(crate) fn review_budgets(&mut self, store: &Store) -> BTreeSet<Arc<str>> {
        let now = store.now.as_millisecond();
        let changed = self.budgets.update(now, |local_queue @ (namespace, name)| {
            let budgets = store.catalog.budgets(namespace, name);
            (!budgets.is_empty()).then(|| budget::status(budgets, local_queue, &self.ledger, now))
        });
        changed.into_iter().map(|(namespace, _)| namespace).collect()
    }

    pub(super) fn check_budgets(&self, stored: &StoredWorkload, pod_sets: &[PodSet]) -> Result<(), PendingReason> {
        let statuses = self.budgets.statuses();
        if statuses.is_empty() {
            return Ok(());
        }
        let status = statuses.get(&(stored.meta.namespace.clone(), stored.spec.queue.as_str().into()));
        status.map_or(Ok(()), |status| budget::check(status, &stored.spec.queue, pod_sets))
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        self.budgets.next_deadline().map(next_second)
    }
}
