//! Keeps the record of usage and enforces budgets, as the controller does. Time 0 is the start of a month and of a
//! week.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_engine::{Admission, BudgetStatus, BudgetTracker, Engine, Name, Time, Workload, WorkloadId};
use berth_model::accounting::{Account, Consumer, DAY, UsageLedger};
use berth_model::budget;
use berth_model::catalog::Catalog;
use berth_model::pending::PendingReason;
use berth_report::answers::{Grouping, Usage, UsageRow};

/// Monday, 1 January 2024.
pub(crate) const EPOCH: Time = 19_723 * DAY;
/// The record has a page for each day, so it stops after a hundred years.
const LAST_TIME: Time = 36_525 * DAY;
/// [`UsageLedger::settle`] visits every queue, so it is called only after this many changes.
const MAX_UNSETTLED: usize = 4096;
/// The limit is lower with budgets, since each review of a budget visits the changes that are on no page yet.
const MAX_UNSETTLED_WITH_BUDGETS: usize = 256;

pub(crate) struct UsageStore {
    ledger: UsageLedger,
    unsettled: usize,
    budgets: BudgetTracker,
    unused_room: Vec<(Consumer, Admission)>,
    /// The pending Workloads of each LocalQueue that has budgets.
    pending: BTreeMap<Account, BTreeMap<WorkloadId, Arc<Workload>>>,
}

fn on_calendar(now: Time) -> Time {
    EPOCH + now.min(LAST_TIME)
}

/// Queues the Workload, or takes it out of its queue while a budget that it needs is spent.
fn update_engine(engine: &mut Engine, status: Option<&BudgetStatus>, (id, workload): (WorkloadId, &Arc<Workload>)) {
    match status.and_then(|status| status.blocking(&workload.pod_sets)) {
        None => engine.put(id, workload.clone(), None),
        Some(_) => engine.remove(id),
    }
}

impl UsageStore {
    /// Also tells the engine about each LocalQueue, for admission fair sharing.
    pub(crate) fn new(catalog: &Catalog, engine: &mut Engine) -> Self {
        let (mut budgets, mut pending) = (BudgetTracker::default(), BTreeMap::new());
        for (namespace, queues) in &catalog.local_queues {
            for (name, stored) in queues {
                let account = catalog.settings.account(namespace, name);
                engine.set_account(&stored.spec.cluster_queue.as_str().into(), &account, Some(stored.spec.weight()));
                if !catalog.budgets(namespace, name).is_empty() {
                    let key = (Name::from(namespace.as_str()), Name::from(name.as_str()));
                    budgets.mark_dirty(key.clone());
                    pending.insert(key, BTreeMap::new());
                }
            }
        }
        let mut ledger = UsageLedger::default();
        for (flavor, prices) in catalog.prices().filter(|(_, prices)| !prices.is_empty()) {
            Arc::make_mut(&mut ledger.prices).set(flavor, prices, EPOCH);
        }
        Self { ledger, unsettled: 0, budgets, pending, unused_room: Vec::new() }
    }

    /// Queues a Workload in the engine, unless its budget is spent.
    pub(crate) fn enqueue(
        &mut self,
        engine: &mut Engine,
        account: &Account,
        (id, workload): (WorkloadId, Arc<Workload>),
    ) {
        let Some(pending) = self.pending.get_mut(account) else { return engine.put(id, workload, None) };
        update_engine(engine, self.budgets.statuses().get(account), (id, &workload));
        pending.insert(id, workload);
    }

    pub(crate) fn begin(
        &mut self,
        consumer @ Consumer { account, .. }: &Consumer,
        (id, admission): (WorkloadId, &Admission),
        now: Time,
    ) {
        self.ledger.begin(consumer, admission, on_calendar(now));
        self.pending.get_mut(account).and_then(|pending| pending.remove(&id));
        self.changed(account, now);
    }

    /// If the Workload was preempted, `lost_since` is the time of its admission.
    pub(crate) fn end(&mut self, consumer: &Consumer, admission: &Admission, lost_since: Option<Time>, now: Time) {
        self.ledger.end(consumer, admission, on_calendar(now));
        lost_since.inspect(|&since| self.ledger.lose(consumer, admission, [since, now].map(on_calendar)));
        self.changed(&consumer.account, now);
    }

    /// Charges what the LocalQueues of the Reservations leave idle of their room, from now on.
    pub(crate) fn meter_unused_room(&mut self, catalog: &Catalog, engine: &Engine, now: Time) {
        self.close_unused_room(now);
        for room in engine.reserved_rooms().iter().filter(|room| room.is_metered_at(now)) {
            let (payer, unused) = (catalog.payer_of(&room.reservation), engine.unused_room(room));
            self.ledger.begin(&payer, &unused, on_calendar(now));
            self.unused_room.push((payer, unused));
        }
    }

    pub(crate) fn close_unused_room(&mut self, now: Time) {
        std::mem::take(&mut self.unused_room).iter().for_each(|(payer, unused)| self.end(payer, unused, None, now));
    }

    fn changed(&mut self, account: &Account, now: Time) {
        let limit = if self.pending.is_empty() { MAX_UNSETTLED } else { MAX_UNSETTLED_WITH_BUDGETS };
        self.unsettled = (self.unsettled + 1) % limit;
        if self.unsettled == 0 {
            self.ledger.settle(on_calendar(now));
        }
        if self.pending.contains_key(account) {
            self.budgets.mark_dirty(account.clone());
        }
    }

    /// Dequeues the Workloads whose budget is spent, and queues those again whose budget has renewed.
    pub(crate) fn review(&mut self, catalog: &Catalog, engine: &mut Engine, now: Time) {
        let now = on_calendar(now);
        let status = |account: &Account| {
            Some(budget::status(catalog.budgets(&account.0, &account.1), account, &self.ledger, now))
        };
        for account in self.budgets.update(now, status) {
            for (id, workload) in self.pending.get(&account).into_iter().flatten() {
                update_engine(engine, self.budgets.statuses().get(&account), (*id, workload));
            }
        }
    }

    /// When a budget next runs out or renews for a LocalQueue with pending Workloads.
    pub(crate) fn next_review(&self) -> Option<Time> {
        let waiting = self.pending.iter().filter(|(_, pending)| !pending.is_empty());
        let times = waiting.filter_map(|(account, _)| self.budgets.statuses().get(account)?.until);
        times.min().map(|time| time - EPOCH).filter(|time| *time <= LAST_TIME)
    }

    pub(crate) fn spent_budget(&self, account: &Account, workload: &Workload) -> Option<PendingReason> {
        budget::check(self.budgets.statuses().get(account)?, &account.1, &workload.pod_sets).err()
    }

    pub(crate) fn usage(&self, by: Grouping, now: Time) -> Vec<UsageRow> {
        // Work that was lost at exactly `now` counts too.
        Usage::rows(&self.ledger, None, by, (0..=i64::MAX, on_calendar(now) + 1))
    }
}
