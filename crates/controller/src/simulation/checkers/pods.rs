//! Counts what each queue uses from its pods, whatever their Workloads say.
//!
//! A pod counts from when it can run until it is gone. It is excused only where no controller could keep the rule: if
//! its Job made it without quota for it, if its Workload gave quota up before the watch had shown the pod, or if its
//! node has been silent.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::process::ProcessId;
use crate::simulation::server::{Revision, Server};
use crate::simulation::stored::Stored;
use crate::watched_kind::WatchedKind;

/// CPUs by ClusterQueue and flavor. Each pod takes one.
pub(super) type Usage<'a> = BTreeMap<(&'a str, &'a str), u64>;

#[derive(Default)]
pub(in crate::simulation) struct Pods {
    pub(in crate::simulation) leader: Option<ProcessId>,
    /// Pods by their names, with each process that has been shown them.
    seen: BTreeSet<(ProcessId, String)>,
    excused: BTreeSet<String>,
    silent_nodes: BTreeSet<String>,
    /// How many pods there have been, and for how many seconds in all they have existed without quota.
    made: i64,
    seconds_without_quota: i64,
    /// How many had no quota at the last revision, and when that was.
    without_quota: (i64, i64),
}

fn workload_of(pod: &Value) -> &str {
    pod.text(&["metadata", "annotations", "kueue.x-k8s.io/workload"])
}

fn pods_held(server: &Server, workload: &str) -> u64 {
    server.get(WatchedKind::Workload, workload).map_or(0, |workload| workload.pods_held())
}

fn pods_of<'a>(server: &'a Server, workload: &'a str) -> impl Iterator<Item = &'a Value> {
    server.list(WatchedKind::Pod).filter(move |pod| workload_of(pod) == workload)
}

impl Pods {
    pub(in crate::simulation) fn note_seen(&mut self, process: ProcessId, source: WatchedKind, name: &str) {
        self.seen.extend((source == WatchedKind::Pod).then(|| (process, name.to_owned())));
    }

    pub(super) fn follow(&mut self, server: &Server, Revision { source, before, object, .. }: &Revision) {
        let name = object.name();
        match (source, before) {
            (WatchedKind::Node, _) if !object.is("Ready") => drop(self.silent_nodes.insert(name.to_owned())),
            (WatchedKind::Pod, None) => {
                let workload = workload_of(object);
                let is_surplus = pods_of(server, workload).count() as u64 > pods_held(server, workload);
                self.excused.extend(is_surplus.then(|| name.to_owned()));
                self.made += 1;
            }
            (WatchedKind::Workload, Some(before)) if pods_held(server, name) < before.pods_held() => {
                let is_unseen =
                    |pod: &String| self.leader.is_some_and(|leader| !self.seen.contains(&(leader, pod.clone())));
                let unseen = Vec::from_iter(pods_of(server, name).map(|pod| pod.name().to_owned()).filter(is_unseen));
                self.excused.extend(unseen);
            }
            _ => {}
        }
        let workloads =
            BTreeSet::from_iter(server.list(WatchedKind::Pod).map(workload_of).filter(|name| !name.is_empty()));
        let beyond = |name| (pods_of(server, name).count() as u64).saturating_sub(pods_held(server, name));
        let now = (workloads.into_iter().map(beyond).sum::<u64>().cast_signed(), server.now.as_second());
        let (pods, since) = std::mem::replace(&mut self.without_quota, now);
        self.seconds_without_quota += pods * (now.1 - since);
    }

    /// For each Workload, the larger of the quota that it holds and what its pods use.
    pub(super) fn usage<'a>(&self, server: &'a Server, coverage: &mut Coverage) -> Usage<'a> {
        let mut by_workload = BTreeMap::<_, [u64; 2]>::new();
        for workload in server.list(WatchedKind::Workload) {
            let Some(assignment) = workload.assignment() else { continue };
            let pool = (workload.text(&["status", "admission", "clusterQueue"]), assignment.text(&["flavors", "cpu"]));
            by_workload.entry((pool, workload.name())).or_default()[0] = workload.pods_held();
        }
        let counts = |pod: &&Value| {
            !pod.is_gated()
                && !workload_of(pod).is_empty()
                && !self.excused.contains(pod.name())
                && !self.silent_nodes.contains(pod.node())
        };
        for pod in server.list(WatchedKind::Pod).filter(counts) {
            let queue = pod.text(&["metadata", "labels", "kueue.x-k8s.io/cluster-queue-name"]);
            by_workload.entry(((queue, pod.text(&["spec", "nodeSelector", "pool"])), workload_of(pod))).or_default()
                [1] += 1;
        }
        let mut usage = Usage::new();
        for ((pool, _), [held, running]) in by_workload {
            if running > held {
                coverage.reach(Milestone::PodsOutliveQuota);
            }
            *usage.entry(pool).or_default() += held.max(running);
        }
        usage
    }

    /// The most that pods can add to the record of usage, if the watch shows the end of each so much too late.
    pub(in crate::simulation) fn most_seconds_on_record(&self, watch_lag: i64) -> i64 {
        self.seconds_without_quota + self.made * watch_lag
    }
}
