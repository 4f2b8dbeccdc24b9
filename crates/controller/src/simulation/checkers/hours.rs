//! The record of usage doubles nothing, and loses nothing of a Workload that still exists.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::simulation::server::{Revision, Server};
use crate::simulation::stored::{Stored, items};
use crate::watched_kind::WatchedKind;

/// The longest that a watch is late or broken, and so counts a Workload that is gone.
const BLIND_SECONDS: i64 = 60;

#[derive(Default)]
struct Tab {
    /// Since when it has held how many CPUs.
    open: Option<(i64, u64)>,
    used: i64,
    /// What may go either way: a change whose note is empty is dated by the watch.
    doubt: i64,
    is_gone: bool,
}

#[derive(Default)]
pub(in crate::simulation) struct Hours(BTreeMap<String, Tab>);

fn changed_at(workload: &Value, type_: &str) -> Option<i64> {
    let condition = items(&workload["status"]["conditions"]).iter().find(|own| own["type"] == type_)?;
    Some(condition.text(&["lastTransitionTime"]).parse::<Timestamp>().unwrap().as_second())
}

impl Hours {
    pub(super) fn follow(&mut self, server: &Server, Revision { object, is_gone, .. }: &Revision) {
        let (tab, now) = (self.0.entry(object.uid().to_owned()).or_default(), server.now.as_second());
        let held = Some(object.pods_held()).filter(|_| object.is("Admitted") && !object.is("Finished") && !is_gone);
        tab.is_gone = *is_gone;
        let Some((since, before)) = tab.open else {
            return tab.open = changed_at(object, "Admitted").zip(held);
        };
        let stated = match held {
            Some(cpus) if cpus == before => return,
            Some(_) => changed_at(object, "berth.dev/EarlierSizes").filter(|moment| *moment > since),
            None if object.is("Finished") => changed_at(object, "Finished"),
            None => changed_at(object, "Admitted").filter(|_| !object.is("Admitted")),
        };
        let end = stated.unwrap_or(now).max(since);
        tab.used += (end - since) * before as i64;
        tab.doubt += if stated.is_some() { 0 } else { BLIND_SECONDS * (before - held.unwrap_or(0)) as i64 };
        tab.open = held.map(|cpus| (end, cpus));
    }

    /// Nothing runs any more, and all is written.
    pub(in crate::simulation) fn check(&self, server: &Server, pods: &super::pods::Pods) {
        let pages = server
            .list(WatchedKind::UsagePage)
            .map(|page| serde_json::from_str(page.text(&["data", "usage.json"])).unwrap());
        let used = |page: Value| items(&page["rows"]).iter().map(|row| row[4].as_f64().unwrap()).sum::<f64>();
        let recorded = pages.map(used).sum::<f64>() as i64;
        let least: i64 = self.0.values().filter(|tab| !tab.is_gone).map(|tab| (tab.used - tab.doubt).max(0)).sum();
        let most: i64 = self.0.values().map(|tab| tab.used + tab.doubt).sum();
        let most = most + pods.most_seconds_on_record(BLIND_SECONDS);
        assert!((least..=most).contains(&recorded), "{recorded} CPU-seconds are on record, not {least} to {most}");
    }
}
