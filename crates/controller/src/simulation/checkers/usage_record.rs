//! The record of usage counts nothing twice, and loses nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::pods::PodCounter;
use crate::simulation::api_server::{ApiServer, Revision};
use crate::simulation::object_ext::{ObjectExt, items};
use crate::watched_kind::WatchedKind;

/// The longest that a watch is late or broken. For that long, the controller may count a Workload that is gone.
const MAX_WATCH_LAG_SECONDS: i64 = 60;

/// What one Workload has used.
#[derive(Default)]
struct Meter {
    /// Since when it has held how many CPUs.
    running: Option<(i64, u64)>,
    cpu_seconds: i64,
    /// By how much the record may differ. A change that the Workload does not date is dated by the watch.
    tolerance: i64,
    /// Whether a new slice has taken its quota over. It uses nothing from then on, although it has yet to finish.
    is_replaced: bool,
}

#[derive(Default)]
pub(in crate::simulation) struct UsageRecordChecker {
    /// By the Workload's UID.
    meters: BTreeMap<String, Meter>,
}

fn changed_at(workload: &Value, type_: &str) -> Option<i64> {
    Some(workload.condition(type_)?.text(&["lastTransitionTime"]).parse::<Timestamp>().unwrap().as_second())
}

impl UsageRecordChecker {
    pub(super) fn update(&mut self, server: &ApiServer, revision @ Revision { object, is_removed, .. }: &Revision) {
        if revision.sets("QuotaReserved")
            && let Some(predecessor) = object.predecessor().and_then(|name| server.get(WatchedKind::Workload, name))
            && let Some(meter) = self.meters.get_mut(predecessor.uid())
            && let Some((since, cpus)) = meter.running.take()
        {
            meter.cpu_seconds += (changed_at(object, "QuotaReserved").unwrap() - since).max(0) * cpus as i64;
            meter.is_replaced = true;
        }
        let (meter, now) = (self.meters.entry(object.uid().to_owned()).or_default(), server.now.as_second());
        let is_running = object.is("Admitted") && !object.is("Finished") && !is_removed && !meter.is_replaced;
        let cpus = is_running.then(|| object.reserved_pods());

        let Some((since, cpus_before)) = meter.running else {
            return meter.running = changed_at(object, "Admitted").zip(cpus);
        };
        let stated_end = match cpus {
            Some(cpus) if cpus == cpus_before => return,
            Some(_) => changed_at(object, "berth.dev/EarlierSizes").filter(|time| *time > since),
            None if object.is("Finished") => changed_at(object, "Finished"),
            None => changed_at(object, "Admitted").filter(|_| !object.is("Admitted")),
        };
        let end = stated_end.unwrap_or(now).max(since);
        meter.cpu_seconds += (end - since) * cpus_before as i64;
        if stated_end.is_none() {
            meter.tolerance += MAX_WATCH_LAG_SECONDS * (cpus_before - cpus.unwrap_or(0)) as i64;
        }
        meter.running = cpus.map(|cpus| (end, cpus));
    }

    /// Call it when nothing runs any more and everything is written.
    pub(in crate::simulation) fn check(&self, server: &ApiServer, pods: &PodCounter) {
        let pages = server.list(WatchedKind::UsagePage).map(|page| page.text(&["data", "usage.json"]));
        let used = |page: Value| items(&page["rows"]).iter().map(|row| row[4].as_f64().unwrap()).sum::<f64>();
        let recorded = pages.map(|page| used(serde_json::from_str(page).unwrap())).sum::<f64>() as i64;
        let min: i64 = self.meters.values().map(|meter| (meter.cpu_seconds - meter.tolerance).max(0)).sum();
        let of_workloads: i64 = self.meters.values().map(|meter| meter.cpu_seconds + meter.tolerance).sum();
        let max = of_workloads + pods.max_seconds_on_record(MAX_WATCH_LAG_SECONDS);
        assert!((min..=max).contains(&recorded), "{recorded} CPU-seconds are on record, not {min} to {max}");
    }
}
