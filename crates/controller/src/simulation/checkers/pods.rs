//! Counts what each queue uses, from its Workloads and from its pods, whatever the Workloads say about those pods.
//!
//! A pod counts from when it has no scheduling gate until it has stopped. It is exempt only where no controller could
//! keep it within quota:
//! - its Job made it beyond the Workload's quota, without a gate that waits for quota;
//! - its Workload gave quota up before the watch had shown the pod to the leader;
//! - its node has been unreachable.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use berth_api::keys;
use serde_json::Value;

use crate::simulation::api_server::{ApiServer, Revision};
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::object_ext::ObjectExt;
use crate::simulation::process::ProcessId;
use crate::watched_kind::WatchedKind;

/// CPUs by ClusterQueue and flavor. Each pod takes one.
pub(super) type Usage<'a> = BTreeMap<(&'a str, &'a str), u64>;

/// What a pod is charged to. A Workload holds quota in one account for each of its flavors.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Account {
    workload: Rc<str>,
    queue: Rc<str>,
    flavor: Rc<str>,
}

/// A pod that has been given a Workload and has not stopped.
#[derive(PartialEq)]
struct LivePod {
    account: Account,
    node: String,
    is_gated: bool,
}

#[derive(Default)]
pub(in crate::simulation) struct PodCounter {
    pub(in crate::simulation) leader: Option<ProcessId>,
    /// By name, the Workloads that hold quota.
    workloads: BTreeMap<String, Rc<Value>>,
    reserved: BTreeMap<Account, u64>,
    pods: BTreeMap<String, LivePod>,
    /// By the pod's name, the processes that have been shown it.
    seen_by: BTreeMap<String, BTreeSet<ProcessId>>,
    exempt_pods: BTreeSet<String>,
    unreachable_nodes: BTreeSet<String>,
    /// For how many seconds in all pods have existed without quota.
    seconds_without_quota: i64,
    pods_without_quota: u64,
    counted_at: i64,
}

impl PodCounter {
    pub(in crate::simulation) fn note_seen(&mut self, process: ProcessId, pod: &str) {
        self.seen_by.entry(pod.to_owned()).or_default().insert(process);
    }

    /// Returns whether the usage may have changed.
    pub(super) fn update(&mut self, server: &ApiServer, revision: &Revision) -> bool {
        let has_changed = match revision.kind {
            WatchedKind::Workload => self.update_workload(revision),
            WatchedKind::Pod => self.update_pod(revision),
            WatchedKind::Node if !revision.object.is("Ready") => {
                self.unreachable_nodes.insert(revision.object.name().to_owned())
            }
            _ => false,
        };
        if has_changed {
            let now = server.now.as_second();
            self.seconds_without_quota += self.pods_without_quota.cast_signed() * (now - self.counted_at);
            let pods = self.count(|_, _| true).into_iter();
            self.pods_without_quota = pods.map(|(account, pods)| pods.saturating_sub(self.reserved_in(account))).sum();
            self.counted_at = now;
        }
        has_changed
    }

    fn update_workload(&mut self, Revision { object, is_removed, .. }: &Revision) -> bool {
        if object.holds_quota() && !is_removed {
            self.workloads.insert(object.name().to_owned(), object.clone());
        } else if self.workloads.remove(object.name()).is_none() {
            return false;
        }
        // A slice that holds quota has taken over the quota of its predecessor.
        let replaced = Vec::from_iter(self.workloads.values().filter_map(|slice| slice.predecessor()));
        let mut reserved = BTreeMap::new();
        for (_, workload) in self.workloads.iter().filter(|(name, _)| !replaced.contains(&name.as_str())) {
            for assignment in workload.assignments() {
                let account = Account {
                    workload: workload.name_on_pods().into(),
                    queue: workload.text(&["status", "admission", "clusterQueue"]).into(),
                    flavor: assignment.text(&["flavors", "cpu"]).into(),
                };
                *reserved.entry(account).or_default() += workload.reserved_pods_of(assignment);
            }
        }
        let before = std::mem::replace(&mut self.reserved, reserved);
        for (name, pod) in &self.pods {
            let has_lost_quota = before.get(&pod.account) > self.reserved.get(&pod.account);
            let is_unseen = |leader| self.seen_by.get(name).is_none_or(|processes| !processes.contains(&leader));
            if has_lost_quota && self.leader.is_some_and(is_unseen) {
                self.exempt_pods.insert(name.clone());
            }
        }
        before != self.reserved
    }

    fn update_pod(&mut self, Revision { object: pod, before, is_removed, .. }: &Revision) -> bool {
        let can_never_start = pod.is_deleting() && pod.node().is_empty();
        if *is_removed || pod.has_exited() || can_never_start || pod.name_on_pods().is_empty() {
            return self.pods.remove(pod.name()).is_some();
        }
        let account = Account {
            workload: pod.name_on_pods().into(),
            queue: pod.label(keys::POD_CLUSTER_QUEUE).into(),
            flavor: pod.text(&["spec", "nodeSelector", "pool"]).into(),
        };
        if before.is_none() && !pod.has_gate(keys::ELASTIC) {
            let others = self.pods.values().filter(|other| other.account == account).count() as u64;
            self.exempt_pods.extend((others >= self.reserved_in(&account)).then(|| pod.name().to_owned()));
        }
        let live = LivePod { account, node: pod.node().to_owned(), is_gated: pod.is_gated() };
        let has_changed = self.pods.get(pod.name()) != Some(&live);
        self.pods.insert(pod.name().to_owned(), live);
        has_changed
    }

    fn reserved_in(&self, account: &Account) -> u64 {
        self.reserved.get(account).copied().unwrap_or(0)
    }

    fn count(&self, counts: impl Fn(&str, &LivePod) -> bool) -> BTreeMap<&Account, u64> {
        let mut by_account = BTreeMap::new();
        for (_, pod) in self.pods.iter().filter(|(name, pod)| counts(name, pod)) {
            *by_account.entry(&pod.account).or_default() += 1;
        }
        by_account
    }

    /// Each Workload uses the larger of the quota that it holds and what its pods take.
    pub(super) fn usage(&self, coverage: &mut Coverage) -> Usage<'_> {
        let running = self.count(|name, pod| {
            !pod.is_gated && !self.exempt_pods.contains(name) && !self.unreachable_nodes.contains(&pod.node)
        });
        let excess =
            running.into_iter().map(|(account, pods)| (account, pods.saturating_sub(self.reserved_in(account))));
        let excess = Vec::from_iter(excess.filter(|(_, pods)| *pods > 0));
        coverage.extend((!excess.is_empty()).then_some(Milestone::PodsOutliveQuota));
        let mut usage = Usage::new();
        for (account, cpus) in self.reserved.iter().map(|(account, cpus)| (account, *cpus)).chain(excess) {
            *usage.entry((&account.queue, &account.flavor)).or_default() += cpus;
        }
        usage
    }

    /// The most CPU-seconds that pods can add to the record of usage, if the watch shows each pod's end `watch_lag`
    /// seconds late.
    pub(in crate::simulation) fn max_seconds_on_record(&self, watch_lag: i64) -> i64 {
        if self.seen_by.is_empty() { 0 } else { self.seconds_without_quota + self.seen_by.len() as i64 * watch_lag }
    }
}
