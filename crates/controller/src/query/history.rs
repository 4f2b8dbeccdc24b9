//! The `history` report. [`snapshot`] takes the runs that are on no page, on the scheduler's thread.
//! [`HistorySnapshot::search`] reads the pages on another thread.

use std::sync::Arc;

use berth_model::accounting::PriceList;
use berth_model::history::{HistoryPage, Outcome, Run, moment, run_id};
use berth_report::answers::{Cursor, Selection};
use jiff::Timestamp;

use super::names::title;
use super::{View, is_in};

pub(crate) struct HistorySnapshot {
    pub(crate) at: Timestamp,
    pub(crate) kept_since: Option<Timestamp>,
    pub(crate) prices: Arc<PriceList>,
    pub(crate) runs: Vec<Run>,
    pages: Vec<Arc<HistoryPage>>,
}

pub(crate) fn snapshot(view: &View, selection: &Selection) -> HistorySnapshot {
    let (store, recorder, prices) = (view.store, &view.scheduler.cache.runs, &view.scheduler.cache.usage.ledger.prices);
    let (now, most) = (store.engine_time(), selection.query.limit + 1);
    let mut runs = Vec::from_iter(recorder.running_excess(now, prices).filter(|run| selection.accepts(run)));
    runs.extend(recorder.unwritten.iter().rev().filter(|run| selection.accepts(run)).take(most).cloned());
    runs.extend(running(view, selection).take(most));
    let kept_since = store.history.horizon(now).map(moment);
    HistorySnapshot { at: store.now, kept_since, prices: prices.clone(), runs, pages: store.history.shared_pages() }
}

/// In the order of the report. A record is made only of a run that may well be selected.
fn running(view: &View, selection: &Selection) -> impl Iterator<Item = Run> {
    let (store, cache, query) = (view.store, &view.scheduler.cache, &selection.query);
    let are_wanted = query.outcome.is_none_or(|outcome| outcome == Outcome::Running)
        && query.after.as_ref().is_none_or(|Cursor(end, _)| *end == i64::MAX);
    let workloads = are_wanted.then(|| store.workloads.iter()).into_iter().flatten();
    let mut workloads = Vec::from_iter(workloads.filter(|(_, stored)| {
        let is_in_queue = |name: &str| stored.spec.queue == name || store.cluster_queue_of(stored) == Some(name);
        stored.admission().is_some()
            && !stored.is_variant()
            && is_in(selection.namespace.as_deref(), &stored.meta.namespace)
            && selection.user.accepts(stored.spec.user.as_deref())
            && query.queue.as_deref().is_none_or(is_in_queue)
            && query.flavor.as_deref().is_none_or(|name| stored.assigned_flavors().any(|flavor| flavor == name))
            && query.after.as_ref().is_none_or(|Cursor(_, id)| stored.meta.uid < *id)
            && query.until.is_none_or(|until| stored.started_at() < Some(until.as_millisecond()))
            && selection.job.as_ref().is_none_or(|job| job.matches(&title(stored), &stored.meta.name))
    }));
    workloads.sort_by_cached_key(|(_, stored)| run_id(&stored.meta.uid, Some((0, 0))));
    let runs = workloads
        .into_iter()
        .rev()
        .filter_map(|workload| cache.runs.running(workload, store, &cache.usage.ledger.prices));
    runs.filter(|run| selection.accepts(run))
}

impl HistorySnapshot {
    pub(crate) fn search(mut self, selection: &Selection) -> Self {
        selection.search(self.pages.iter().map(|page| &**page), &mut self.runs);
        self
    }
}
