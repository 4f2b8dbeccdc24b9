//! Pods are sent only to nodes that their Workloads name, and pods that require one rack get one. While no node is
//! disrupted, no job is evicted for a node failure, and stored assignments never promise a node more than it has.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::keys;
use serde_json::Value;

use crate::simulation::api_server::{ApiServer, Revision};
use crate::simulation::coverage::{Coverage, Milestone};
use crate::simulation::nodes::{HOSTNAME, RACK, rack_of};
use crate::simulation::object_ext::{ObjectExt, items};
use crate::simulation::scenario::Scenario;
use crate::watched_kind::WatchedKind;

#[derive(Default)]
pub(super) struct PlacementChecker {
    /// By the Workload name that pods carry, every node that has ever been assigned.
    assigned: BTreeMap<String, BTreeSet<String>>,
}

/// The node of each pod of a pod set assignment.
fn nodes_of_pod_set(assignment: &Value) -> Vec<String> {
    let mut nodes = Vec::new();
    for slice in items(&assignment["topologyAssignment"]["slices"]) {
        let (values, counts) = (items(&slice["valuesPerLevel"]).last().unwrap(), &slice["podCounts"]);
        for domain in 0..slice["domainCount"].as_u64().unwrap() as usize {
            let [prefix, suffix] = ["prefix", "suffix"].map(|part| values["individual"].text(&[part]));
            let root = values["individual"]["roots"][domain].as_str().unwrap_or(values.text(&["universal"]));
            let count = counts["universal"].as_u64().or(counts["individual"][domain].as_u64()).unwrap();
            nodes.extend(vec![[prefix, root, suffix].concat(); count as usize]);
        }
    }
    nodes
}

fn nodes(workload: &Value) -> Vec<String> {
    workload.assignments().iter().flat_map(nodes_of_pod_set).collect()
}

impl PlacementChecker {
    pub(super) fn check(
        &mut self,
        scenario: &Scenario,
        server: &ApiServer,
        revision: &Revision,
        coverage: &mut Coverage,
    ) {
        let (object, name) = (&*revision.object, revision.object.name());
        if revision.kind == WatchedKind::Pod && revision.lifts(keys::TOPOLOGY_GATE) {
            let node = object.text(&["spec", "nodeSelector", HOSTNAME]);
            assert!(
                self.assigned[object.name_on_pods()].contains(node),
                "{name} is sent to {node:?}, which is not assigned"
            );
            coverage.insert(Milestone::PodPlaced);
        }
        if revision.kind != WatchedKind::Workload {
            return;
        }
        let is_undisrupted = scenario.node_disruptions == 0;
        assert!(!is_undisrupted || object.reason("Evicted") != Some("NodeFailures"), "no node of {name} has failed");
        let (old, new) = (nodes(revision.previous()), nodes(object));
        if new.is_empty() || new == old {
            return;
        }
        coverage.extend((!old.is_empty()).then_some(Milestone::Relocation));
        self.assigned.entry(object.name_on_pods().to_owned()).or_default().extend(new);
        check_racks(object, coverage);
        if is_undisrupted {
            check_capacity(server, scenario.cpus_per_node());
        }
    }
}

fn check_racks(workload: &Value, coverage: &mut Coverage) {
    let pod_sets = items(&workload["spec"]["podSets"]).iter().zip(workload.assignments());
    for (_, assignment) in pod_sets.filter(|(pod_set, _)| pod_set["topologyRequest"]["required"] == RACK) {
        let nodes = nodes_of_pod_set(assignment);
        let racks = BTreeSet::from_iter(nodes.iter().map(|node| rack_of(node)));
        assert!(racks.len() <= 1, "{} requires one rack, and gets {racks:?}", workload.name());
        coverage.extend((nodes.len() > 1).then_some(Milestone::RackRequired));
    }
}

/// Which nodes a Workload has given back early is not stored, so Workloads that have given any back are left out. So
/// are slices whose successor has taken over their nodes.
fn check_capacity(server: &ApiServer, cpus_per_node: usize) {
    let holding = server.select(WatchedKind::Workload, |workload| workload.holds_quota());
    let is_replaced = |workload: &Value| holding.iter().any(|slice| slice.predecessor() == Some(workload.name()));
    let whole = holding.iter().filter(|it| nodes(it).len() as u64 == it.reserved_pods() && !is_replaced(it));
    let promised = Vec::from_iter(whole.flat_map(|workload| nodes(workload)));
    for node in &promised {
        let pods = promised.iter().filter(|other| *other == node).count();
        assert!(pods <= cpus_per_node, "node {node} is promised to {pods} pods");
    }
}
