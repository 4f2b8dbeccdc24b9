//! Tells the ledger what each Workload holds, and notes on it what it is about to give back.

use std::sync::Arc;

use berth_api::resources::{Condition, WorkloadStatus};
use berth_engine::{Admission, Time};
use berth_model::accounting::{IntervalEnd, UsageInterval};
use json_patch::PatchOperation;

use super::books::Books;
use super::lanes::Lane;
use super::workloads::WorkloadRecord;
use super::{Id, State};
use crate::lifecycle::StoredWorkload;
use crate::lifecycle::conditions::{
    ADMITTED, EARLIER_RUNS, EARLIER_SIZES, EVICTED, EvictionReason, FINISHED, QUOTA_RESERVED, api_time, finished,
};
use crate::source::Source;

/// A note that needs a write of its own is not repeated this soon, or the change that it precedes would never come.
const NOTE_GAP: Time = 2000;

fn replace(status: &mut WorkloadStatus, condition: Condition) {
    status.conditions.retain(|old| old.type_ != condition.type_);
    status.conditions.push(condition);
}

impl State {
    /// What it holds, or held when it finished.
    pub(super) fn last_held(&self, stored: &StoredWorkload) -> Option<Admission> {
        Some(stored.spec.held(
            stored.status.admission.as_ref()?,
            self.catalog.effective_reclaimable(&stored.status.reclaimable_pods),
        ))
    }

    /// `held` is what the engine has it holding.
    pub(super) fn meter(&mut self, id: Id, held: Option<Arc<Admission>>) {
        let Some(record @ WorkloadRecord { stored, meter, .. }) = self.workloads.get(&id).map(|own| &**own) else {
            return;
        };
        let (notes, now) = (stored.earlier_runs(), self.second());
        let began = stored.started_at().filter(|began| !notes.iter().any(|run| run.is_over() && run.began == *began));
        if began.is_none() && notes.is_empty() && meter.is_none() {
            return;
        }
        let (counted_until, finished_at) = (meter.as_ref().map(|own| own.counted_until()), stored.true_since(FINISHED));
        let is_unseen =
            |end: Time| counted_until.is_none_or(|until| until < end && !stored.has_finished_as(finished::REPLACED));
        let held = held
            .or_else(|| finished_at.filter(|end| is_unseen(*end)).and_then(|_| self.last_held(stored)).map(Arc::new));
        let released_at = stored.status.condition(ADMITTED).filter(|own| own.status != "True");
        let released_at = released_at.map(|own| own.last_transition_time.0.as_millisecond());
        let replaced_at = self.replaced_by(record).and_then(|next| next.true_since(QUOTA_RESERVED));
        let end = finished_at.or(replaced_at).or(released_at).unwrap_or(now);
        let account = (stored.meta.namespace.clone(), stored.spec.queue.as_str().into());

        let Some(record) = self.workloads.get_mut(&id) else { return };
        let (meter, ledger) = (record.meter.get_or_insert_default(), &mut self.books.ledger);
        meter.record_intervals(ledger, &account.0, &notes);
        let running = began.zip(held);
        if let Some((began, held)) = running.clone() {
            meter.hold(ledger, (account.clone(), held), [began, end.min(now)]);
        }
        if running.is_none() || finished_at.is_some() {
            meter.close(ledger, end);
        }
        self.ledger_changed(account);
    }

    pub(super) fn stop_meter(&mut self, id: Id) {
        let now = self.second();
        let Some(meter) = self.workloads.get_mut(&id).and_then(|record| record.meter.as_mut()) else { return };
        let Some((account, _)) = meter.held().cloned() else { return };
        meter.close(&mut self.books.ledger, now);
        self.ledger_changed(account);
    }

    pub(super) fn ledger_changed(&mut self, account: berth_model::accounting::Account) {
        if self.feeds.is_readable(Source::UsagePage) {
            self.lanes.push(Lane::Setup, Books::ID, self.now);
        }
        self.budgets.due.insert(account);
    }

    /// The condition of that type, with the present run added. None if there is nothing to add.
    fn noted(&self, record: &WorkloadRecord, type_: &str, ending: IntervalEnd) -> Option<Condition> {
        let (stored, meter, now) = (&record.stored, record.meter.as_ref()?, self.second());
        let ((_, queue), held) = meter.held()?;
        let since = if ending == IntervalEnd::Resized { meter.counted_until() } else { stored.started_at()? };
        let run =
            (since < now).then_some(UsageInterval::new(queue.clone(), held, [stored.started_at()?, now], ending))?;
        Some(Condition {
            type_: type_.to_owned(),
            status: "True".to_owned(),
            reason: "NotedForAccounting".to_owned(),
            message: run.added_to(stored.true_condition(type_).map(|own| &*own.message), &self.books.ledger),
            last_transition_time: api_time(self.now),
            observed_generation: None,
        })
    }

    pub(super) fn note_release(&self, record: &WorkloadRecord, status: &mut WorkloadStatus) {
        let is_preempted = status
            .condition(EVICTED)
            .is_some_and(|own| own.status == "True" && own.reason == EvictionReason::Preempted);
        let ending = if is_preempted { IntervalEnd::Preempted } else { IntervalEnd::Evicted };
        if let Some(condition) = status.admission.is_none().then(|| self.noted(record, EARLIER_RUNS, ending)).flatten()
        {
            replace(status, condition);
        }
    }

    /// What goes with a change of its reclaimable pods.
    pub(super) fn earlier_sizes(&self, record: &WorkloadRecord) -> Option<Condition> {
        self.noted(record, EARLIER_SIZES, IntervalEnd::Resized)
            .or_else(|| record.stored.true_condition(EARLIER_SIZES).cloned())
    }

    /// What must be stored before a patch that shrinks an elastic job, which cannot carry a status.
    pub(super) fn status_before(
        &self,
        id: Id,
        record: &WorkloadRecord,
        patch: &[PatchOperation],
    ) -> Option<WorkloadStatus> {
        let resizes = patch.iter().any(|change| change.path().as_str().starts_with("/spec/podSets"));
        let is_due = self.second().saturating_sub(record.meter.as_ref()?.counted_until()) >= NOTE_GAP;
        let is_wanted = resizes && is_due && self.exchanges.attempts(id) == 0;
        let condition = is_wanted.then(|| self.noted(record, EARLIER_RUNS, IntervalEnd::Resized)).flatten()?;
        let mut status = record.stored.status.clone();
        replace(&mut status, condition);
        Some(status)
    }
}
