//! The history has every run once, and no run that never was.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::history::{HistoryPage, Outcome, Run};
use jiff::Timestamp;

use crate::simulation::api_server::{ApiServer, Revision};
use crate::simulation::object_ext::ObjectExt;
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(in crate::simulation) struct HistoryChecker {
    /// By the Workload's UID, the reason of the eviction or the end of each run so far.
    runs: BTreeMap<String, Vec<Option<String>>>,
    /// The Workloads that run now.
    running: BTreeSet<String>,
    /// The ids that the pages have had.
    stored: BTreeSet<String>,
}

fn runs_on(page: &serde_json::Value) -> Vec<Run> {
    HistoryPage::number(page.name()).map_or_else(Vec::new, |_| HistoryPage::read(page).unwrap().1)
}

impl HistoryChecker {
    pub(super) fn update(&mut self, Revision { object, .. }: &Revision) {
        // A slice that has replaced another runs at once, even if its added pods wait for an admission check.
        let has_replaced = object.predecessor().is_some() && object.condition("Evicted").is_none();
        let is_running = object.is(if has_replaced { "QuotaReserved" } else { "Admitted" });
        let runs = self.runs.entry(object.uid().to_owned()).or_default();
        let was_running = self.running.contains(object.uid());
        runs.extend((is_running && !was_running).then_some(None));
        if let Some(reason) = runs.last_mut().filter(|_| is_running) {
            let type_ = if object.is("Evicted") && object.reason("Finished") != Some("Succeeded") {
                "Evicted"
            } else {
                "Finished"
            };
            *reason = object.reason(type_).filter(|_| object.is(type_)).map(str::to_owned);
        }
        if is_running {
            self.running.insert(object.uid().to_owned());
        } else {
            self.running.remove(object.uid());
        }
    }

    pub(super) fn note_page(&mut self, Revision { object, before, .. }: &Revision) {
        let (old, new) = (before.as_deref().map(runs_on).unwrap_or_default(), runs_on(object));
        assert!(new.starts_with(&old), "a page has lost or changed a run");
        for run in &new[old.len()..] {
            assert!(self.stored.insert(run.id.to_string()), "{} is recorded twice", run.id);
        }
    }

    /// Call it when every Workload is gone, and everything is written.
    pub(in crate::simulation) fn check(&self, server: &ApiServer) {
        let mut recorded = BTreeMap::<_, Vec<Run>>::new();
        for run in server.list(WatchedKind::History).flat_map(runs_on).filter(|run| run.outcome != Outcome::ExcessPods)
        {
            assert!(self.runs.contains_key(run.workload_uid()), "no Workload had the run {}", run.id);
            recorded.entry(run.workload_uid().to_owned()).or_default().extend(run.started_at.is_some().then_some(run));
        }
        for (uid, reasons) in &self.runs {
            let mut runs = recorded.remove(uid).unwrap_or_default();
            runs.sort_by_key(|run| (run.started_at.map(Timestamp::as_second), run.id.clone()));
            assert_eq!(
                runs.len(),
                reasons.len(),
                "Workload {uid} had runs that ended as {reasons:?}, but the history has {runs:#?}"
            );
            for (run, reason) in runs.iter().zip(reasons) {
                let expected = match reason.as_deref() {
                    Some("Succeeded") => Outcome::Succeeded,
                    Some("Preempted") => Outcome::Preempted,
                    Some("WorkloadSliceReplaced") => Outcome::Resized,
                    _ => continue,
                };
                assert_eq!(run.outcome, expected, "{run:#?}");
            }
        }
    }
}
