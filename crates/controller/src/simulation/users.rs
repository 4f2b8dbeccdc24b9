//! What users and administrators do, as far as the webhooks would let them.

use berth_api::keys;
use serde_json::{Value, json};

use super::scenario::{MOST_PODS, PRIORITIES};
use super::server::{JOB, NAMESPACE};
use super::stored::Stored;
use super::world::{Author, World};
use crate::watched_kind::WatchedKind;

const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
/// More pods than the whole cohort has room for.
pub(super) const OVERSIZED: u64 = 50;

impl World {
    pub(super) fn submit(&mut self, name: String) {
        let queue = self.dice.pick(&self.scenario.queues);
        // In a strict queue it would rightly hold up the others for ever.
        let is_oversized = !queue.is_strict && self.dice.percent(5);
        let pods = if is_oversized { OVERSIZED } else { self.dice.roll(1..=MOST_PODS) };
        let labels = json!({keys::QUEUE: queue.name, keys::PRIORITY_CLASS: self.dice.pick(&PRIORITIES)});
        let container = json!({"name": "main", "image": "work", "resources": {"requests": {"cpu": "1"}}});
        let mut job = json!({
            "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
            "spec": {
                "suspend": true,
                "parallelism": pods,
                "completions": pods + self.dice.pick(&[0, 0, 1]),
                "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
            },
        });
        if (2..=MOST_PODS).contains(&pods) && self.dice.percent(25) {
            job["metadata"]["annotations"] = json!({MIN_PARALLELISM: self.dice.roll(1..=pods - 1).to_string()});
        }
        self.create(JOB, job);
    }

    pub(super) fn meddle(&mut self) {
        let source =
            self.dice.pick(&[JOB, JOB, JOB, WatchedKind::Workload, WatchedKind::Workload, WatchedKind::ClusterQueue]);
        let candidates = self.server.list(source).filter(|object| !object.has_ended() && !object.is("Finished"));
        let candidates: Vec<_> = candidates.collect();
        if candidates.is_empty() {
            return;
        }
        let object = self.dice.pick(&candidates).clone();
        match source {
            JOB => self.meddle_with_job(&object),
            WatchedKind::Workload if self.dice.percent(30) => self.delete(Author::User, source, object.name()),
            WatchedKind::Workload => {
                let is_active = object["spec"]["active"] == false || self.dice.percent(10);
                self.set_active(object.name(), is_active);
            }
            _ => {
                let source = self.dice.pick(&[WatchedKind::ClusterQueue, WatchedKind::LocalQueue]);
                let policy = self.dice.pick(&["None", "None", "Hold", "HoldAndDrain", "HoldAndDrain"]);
                self.set_stop_policy((source, object.name()), policy);
            }
        }
    }

    fn meddle_with_job(&mut self, job: &Value) {
        let (name, is_oversized) = (job.name(), job.number("spec", "parallelism") == OVERSIZED);
        let is_waiting = job.is_suspended() && job["metadata"]["annotations"]["kueue.x-k8s.io/stopping"].is_null();
        let is_partial = !job["metadata"]["annotations"][MIN_PARALLELISM].is_null();
        let change = match self.dice.roll(0..=5) {
            0 if self.scenario.has_nodes && self.dice.percent(50) => return self.orphan_pods(job),
            0 => return self.delete(Author::User, JOB, name),
            1 => {
                self.delete(Author::User, JOB, name);
                return self.submit(name.to_owned());
            }
            2 if is_waiting && !is_oversized => {
                json!({"metadata": {"labels": {keys::QUEUE: self.dice.pick(&self.scenario.queues).name}}})
            }
            3 | 4 if !is_partial => json!({"spec": {"parallelism": self.dice.roll(1..=MOST_PODS)}}),
            _ => json!({"metadata": {"labels": {keys::PRIORITY_CLASS: self.dice.pick(&PRIORITIES)}}}),
        };
        self.edit(Author::User, (JOB, name), &change);
    }

    fn set_active(&mut self, workload: &str, is_active: bool) {
        self.edit(Author::User, (WatchedKind::Workload, workload), &json!({"spec": {"active": is_active}}));
    }

    fn set_stop_policy(&mut self, queue: (WatchedKind, &str), policy: &str) {
        self.edit(Author::User, queue, &json!({"spec": {"stopPolicy": policy}}));
    }

    /// Restarts every queue and reactivates every Workload.
    pub(super) fn lift_holds(&mut self) {
        for source in [WatchedKind::ClusterQueue, WatchedKind::LocalQueue] {
            self.server.names(source).iter().for_each(|name| self.set_stop_policy((source, name), "None"));
        }
        let inactive = self.server.list(WatchedKind::Workload).filter(|workload| workload["spec"]["active"] == false);
        for name in inactive.map(|workload| workload.name().to_owned()).collect::<Vec<_>>() {
            self.set_active(&name, true);
        }
    }
}
