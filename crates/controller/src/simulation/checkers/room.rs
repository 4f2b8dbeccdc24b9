//! Pods are sent only to nodes that their Workloads name. While nothing disturbs the nodes, no job is queued again for
//! them, and stored assignments never promise a node more than it has.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::nodes::{CPUS, HOSTNAME};
use crate::simulation::server::{Revision, Server};
use crate::simulation::stored::{Stored, items};
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(in crate::simulation) struct Room {
    pub(in crate::simulation) is_disturbed: bool,
    /// By the name of each Workload, every node that it has been assigned.
    assigned: BTreeMap<String, Vec<String>>,
}

/// A node for each pod.
fn nodes(workload: &Value) -> Vec<String> {
    let slice = workload.assignment().map_or(&Value::Null, |given| &given["topologyAssignment"]["slices"][0]);
    let (values, counts) = (&slice["valuesPerLevel"][0], &slice["podCounts"]);
    let pods = |domain: usize| {
        let part = |field: &str| values["individual"].text(&[field]);
        let root = values["individual"]["roots"][domain].as_str().unwrap_or(values.text(&["universal"]));
        let count = counts["universal"].as_u64().or(counts["individual"][domain].as_u64()).unwrap();
        vec![[part("prefix"), root, part("suffix")].concat(); count as usize]
    };
    (0..slice["domainCount"].as_u64().unwrap_or(0) as usize).flat_map(pods).collect()
}

impl Room {
    pub(super) fn check(&mut self, server: &Server, revision: &Revision, coverage: &mut Coverage) {
        let (object, before) = (&*revision.object, revision.before.as_deref().unwrap_or(&Value::Null));
        if revision.source == WatchedKind::Pod && before.is_gated() && !object.is_gated() {
            let workload = object.text(&["metadata", "annotations", "kueue.x-k8s.io/workload"]);
            let node = object.text(&["spec", "nodeSelector", HOSTNAME]).to_owned();
            assert!(self.assigned[workload].contains(&node), "{} is sent astray, to {node:?}", object.name());
            coverage.reach(Milestone::Release);
        } else if revision.source == WatchedKind::Workload {
            self.assigned.entry(object.name().to_owned()).or_default().extend(nodes(object));
            if before.assignment().is_some() && object.assignment().is_some() && nodes(before) != nodes(object) {
                coverage.reach(Milestone::Relocation);
            }
            if !self.is_disturbed {
                assert_ne!(object.reason("Evicted"), Some("NodeFailures"), "{} is stranded for nothing", object.name());
                check_promises(server);
            }
        }
    }
}

/// Which seats a Workload has given back early is not stored, so those that have are left out.
fn check_promises(server: &Server) {
    let whole =
        server.list(WatchedKind::Workload).filter(|workload| items(&workload["status"]["reclaimablePods"]).is_empty());
    let promised: Vec<_> = whole.flat_map(nodes).collect();
    for node in &promised {
        assert!(promised.iter().filter(|other| *other == node).count() <= CPUS, "node {node} is over-promised");
    }
}
