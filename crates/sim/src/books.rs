//! The record of usage and the budgets, as the controller keeps them. Time 0 is the start of a month and of a week.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::budget::Budget;
use berth_engine::{Admission, Engine, Name, Time, Workload, WorkloadId};
use berth_model::accounting::{Account, DAY, UsageLedger};
use berth_model::budget::Review;
use berth_model::catalog::Catalog;
use berth_model::pending::PendingReason;
use berth_report::answers::{Grouping, Usage, UsageRow};

/// Monday, 1 January 2024.
const EPOCH: Time = 19_723 * DAY;
/// The record has a page for each day, so it stops here.
const LAST_MOMENT: Time = 36_525 * DAY;
/// Settling goes over every queue, so it is put off for this many changes.
const MOST_UNSETTLED: usize = 4096;
/// Fewer, since each review of a budget goes over the changes that are on no page yet.
const MOST_UNSETTLED_WITH_BUDGETS: usize = 256;

/// A LocalQueue that has budgets.
struct Purse {
    budgets: Vec<Budget>,
    review: Review,
    waiting: BTreeMap<WorkloadId, Arc<Workload>>,
}

pub(crate) struct Books {
    ledger: UsageLedger,
    unsettled: usize,
    purses: BTreeMap<Account, Purse>,
}

fn on_calendar(now: Time) -> Time {
    EPOCH + now.min(LAST_MOMENT)
}

impl Purse {
    fn place(&self, engine: &mut Engine, (id, workload): (WorkloadId, &Arc<Workload>)) {
        match self.review.check("", &workload.pod_sets) {
            Ok(()) => engine.put(id, workload.clone(), None),
            Err(_) => engine.remove(id),
        }
    }
}

impl Books {
    /// Also opens the engine's accounts.
    pub(crate) fn new(catalog: &Catalog, engine: &mut Engine) -> Self {
        let mut purses = BTreeMap::new();
        for (namespace, queues) in &catalog.local_queues {
            for (name, stored) in queues {
                let account = catalog.settings.account(namespace, name);
                engine.set_account(&stored.spec.cluster_queue.as_str().into(), &account, Some(stored.spec.weight()));
                let (budgets, review) =
                    (catalog.budgets(namespace, name).to_vec(), Review { spent: Vec::new(), until: Some(EPOCH) });
                if !budgets.is_empty() {
                    let key = (Name::from(namespace.as_str()), Name::from(name.as_str()));
                    purses.insert(key, Purse { budgets, review, waiting: BTreeMap::new() });
                }
            }
        }
        Self { ledger: UsageLedger::default(), unsettled: 0, purses }
    }

    /// Puts a Workload in line, unless its budget is spent.
    pub(crate) fn enqueue(
        &mut self,
        engine: &mut Engine,
        account: &Account,
        (id, workload): (WorkloadId, Arc<Workload>),
    ) {
        let Some(purse) = self.purses.get_mut(account) else { return engine.put(id, workload, None) };
        purse.place(engine, (id, &workload));
        purse.waiting.insert(id, workload);
    }

    pub(crate) fn begin(&mut self, account: &Account, (id, admission): (WorkloadId, &Admission), now: Time) {
        self.ledger.begin(account, admission, on_calendar(now));
        self.purses.get_mut(account).and_then(|purse| purse.waiting.remove(&id));
        self.changed(account, now);
    }

    /// `lost_since` is when it began, if it is preempted.
    pub(crate) fn end(&mut self, account: &Account, admission: &Admission, lost_since: Option<Time>, now: Time) {
        self.ledger.end(account, admission, on_calendar(now));
        lost_since.inspect(|&since| self.ledger.lose(account, admission, [since, now].map(on_calendar)));
        self.changed(account, now);
    }

    fn changed(&mut self, account: &Account, now: Time) {
        let most = if self.purses.is_empty() { MOST_UNSETTLED } else { MOST_UNSETTLED_WITH_BUDGETS };
        self.unsettled = (self.unsettled + 1) % most;
        if self.unsettled == 0 {
            self.ledger.settle(on_calendar(now));
        }
        self.purses.get_mut(account).into_iter().for_each(|purse| purse.review.until = Some(on_calendar(now)));
    }

    /// Takes those out of line whose budget is spent, and lets those back whose budget has renewed.
    pub(crate) fn review(&mut self, engine: &mut Engine, now: Time) {
        let now = on_calendar(now);
        for (account, purse) in
            self.purses.iter_mut().filter(|(_, own)| own.review.until.is_some_and(|until| until <= now))
        {
            let old = std::mem::replace(&mut purse.review, Review::of(&purse.budgets, account, &self.ledger, now));
            if old.spent != purse.review.spent {
                purse.waiting.iter().for_each(|(id, workload)| purse.place(engine, (*id, workload)));
            }
        }
    }

    /// When a budget next runs out or renews under somebody who waits.
    pub(crate) fn next_review(&self) -> Option<Time> {
        let moments = self.purses.values().filter(|purse| !purse.waiting.is_empty()).filter_map(|own| own.review.until);
        moments.min().map(|moment| moment - EPOCH).filter(|moment| *moment <= LAST_MOMENT)
    }

    pub(crate) fn hindrance(&self, account: &Account, workload: &Workload) -> Option<PendingReason> {
        self.purses.get(account)?.review.check(&account.1, &workload.pod_sets).err()
    }

    pub(crate) fn usage(&self, by: Grouping, now: Time) -> Vec<UsageRow> {
        // What was lost at the very end counts too.
        Usage::rows(&self.ledger, None, by, (0, on_calendar(now) + 1))
    }
}
