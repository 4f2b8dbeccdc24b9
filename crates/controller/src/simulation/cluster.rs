//! The cluster's other controllers: for Jobs, for garbage, and for an admission check.

use serde_json::{Value, json};

use super::server::{JOB, Revision};
use super::stored::{Stored, items};
use super::world::{Action, Author, SECOND, World};
use crate::watched_kind::WatchedKind;

fn awaits_check(workload: &Value) -> bool {
    let is_pending = workload["status"]["admissionChecks"][0]["state"] == "Pending";
    is_pending && workload.assignment().is_some() && !workload.is("Evicted")
}

impl World {
    pub(super) fn alert_cluster(&mut self, Revision { source, before, object, is_gone }: &Revision) {
        if (*source == JOB && *is_gone) || (*source == WatchedKind::Workload && before.is_none()) {
            let delay = self.dice.delay(10 * SECOND);
            self.plan(delay, Action::CollectGarbage);
        }
        if self.scenario.has_nodes {
            self.alert_nodes(*source, object);
        }
        let delay = match *source {
            JOB if object.has_ended() => return,
            JOB if object.is_suspended() => self.dice.delay(8 * SECOND),
            JOB if object.number("status", "ready") == object.pods_wanted() => self.dice.roll(SECOND..=15 * SECOND),
            // A pod that finds no node for a while.
            JOB if self.has_faults && self.dice.percent(5) => 30 * SECOND,
            JOB => self.dice.delay(2 * SECOND),
            WatchedKind::Workload if awaits_check(object) => self.dice.delay(5 * SECOND),
            _ => return,
        };
        self.plan(delay, Action::Tend(*source, object.clone()));
    }

    pub(super) fn tend(&mut self, source: WatchedKind, object: &Value) {
        if self.server.get(source, object.name()).is_none_or(|last| last.version() != object.version()) {
            return;
        }
        let status = match source {
            WatchedKind::Pod => return self.tend_pod(object),
            JOB => {
                let status = self.next_job_status(object);
                if self.scenario.has_nodes { self.with_pods(object, status) } else { status }
            }
            _ => self.answer_check(object),
        };
        self.edit(Author::Cluster, (source, object.name()), &json!({"status": status}));
    }

    /// Pods stop, get ready and end one at a time.
    fn next_job_status(&mut self, job: &Value) -> Value {
        let [active, ready, succeeded] = ["active", "ready", "succeeded"].map(|field| job.number("status", field));
        let only = |type_: &str| json!([{"type": type_, "status": "True"}]);
        let wanted = job.pods_wanted();
        if job.is_suspended() && active == 0 {
            json!({"conditions": only("Suspended")})
        } else if job.is_suspended() {
            // A pod may succeed just as it is told to stop.
            let late = u64::from(wanted > 0 && self.dice.percent(10));
            json!({"active": active - 1, "ready": ready.min(active - 1), "succeeded": succeeded + late})
        } else if wanted == 0 || self.dice.percent(1) {
            json!({"active": 0, "ready": 0, "conditions": only(if wanted == 0 { "Complete" } else { "Failed" })})
        } else if active != wanted || job.is("Suspended") {
            json!({"active": wanted, "ready": ready.min(wanted), "startTime": self.server.stamp(), "conditions": []})
        } else if ready < active {
            json!({"ready": self.dice.roll(ready + 1..=active)})
        } else {
            let ending = self.dice.roll(1..=active);
            json!({"active": active - ending, "ready": ready - ending, "succeeded": succeeded + ending})
        }
    }

    fn answer_check(&mut self, workload: &Value) -> Value {
        let mut check = items(&workload["status"]["admissionChecks"])[0].clone();
        let answer = if self.has_faults && self.dice.percent(30) {
            json!({"state": "Retry", "requeueAfterSeconds": self.dice.roll(0..=5)})
        } else {
            json!({"state": "Ready", "podSetUpdates": [{"name": "main", "labels": {"paid": self.now.to_string()}}]})
        };
        json_patch::merge(&mut check, &answer);
        check["lastTransitionTime"] = self.server.stamp().into();
        json!({"admissionChecks": [check]})
    }

    pub(super) fn collect_garbage(&mut self) {
        let is_orphan = |workload: &&Value| self.server.list(JOB).all(|job| job.uid() != workload.owner());
        let orphans = self.server.list(WatchedKind::Workload).filter(is_orphan);
        for name in orphans.map(|workload| workload.name().to_owned()).collect::<Vec<_>>() {
            self.delete(Author::Cluster, WatchedKind::Workload, &name);
        }
        self.collect_pods();
    }
}
