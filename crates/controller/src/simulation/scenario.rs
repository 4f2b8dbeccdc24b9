//! What a seed sets up: the Configuration, the queues, and how often each fault strikes.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::config::Settings;
use serde_json::{Value, json};

use super::coverage::Fault;
use super::dice::Dice;
use super::server::NAMESPACE;
use crate::watched_kind::WatchedKind;

pub(super) const PRIORITIES: [&str; 3] = ["low", "middle", "high"];
/// Every queue has at least this much of each flavor, so a job of this many pods is admissible.
pub(super) const MOST_PODS: u64 = 4;
const CHECK: &str = "budget";

/// A ClusterQueue, and the LocalQueue of the same name.
#[derive(Clone, Debug)]
pub(super) struct Queue {
    pub(super) name: &'static str,
    pub(super) is_strict: bool,
    pub(super) nominal: u64,
    pub(super) borrowing_limit: Option<u64>,
    has_check: bool,
    preemption: Value,
}

pub(super) struct Scenario {
    pub(super) settings: Arc<Settings>,
    pub(super) flavors: &'static [&'static str],
    /// All in one cohort.
    pub(super) queues: Vec<Queue>,
    /// In percent. Each seed leaves some out, so that the others get further.
    pub(super) fault_rates: BTreeMap<Fault, u64>,
    pub(super) most_under_way: u64,
    pub(super) has_standby: bool,
    /// Whether there are nodes, and jobs have pods.
    pub(super) has_nodes: bool,
    /// Whether the flavors are checked for free room. Otherwise the nodes are so large that only quota limits the pods.
    pub(super) checks_room: bool,
    /// Whether Berth may read and write ConfigMaps.
    pub(super) keeps_books: bool,
}

impl Scenario {
    pub(super) fn new(seed: u64, dice: &mut Dice) -> Self {
        let keeps_books = seed % 4 < 2;
        let mut configuration = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "integrations": {"frameworks": ["batch/job"]},
            "waitForPodsReady": {
                "timeout": dice.pick(&["10s", "30m"]),
                "blockAdmission": dice.percent(15),
                "requeuingStrategy": {"backoffBaseSeconds": 2, "backoffMaxSeconds": 20},
            },
        });
        if dice.percent(40) {
            let strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
            configuration["fairSharing"] = json!({"preemptionStrategies": strategies});
        }
        if dice.percent(25) {
            configuration["objectRetentionPolicies"] = json!({"workloads": {"afterFinished": "5s"}});
        }
        // From the seed itself, so that it moves no roll.
        if keeps_books && seed % 8 < 4 {
            configuration["admissionFairSharing"] = json!({"usageHalfLifeTime": "10s", "usageSamplingInterval": "20s"});
        }
        let names = ["a", "b", "c"].into_iter().take(dice.pick(&[1, 2, 2, 3, 3]));
        Self {
            settings: Arc::new(berth_model::config::from_value(configuration).unwrap().settings),
            flavors: dice.pick(&[&["spot"][..], &["spot"], &["spot", "reserved"]]),
            queues: names.map(|name| Queue::new(name, dice)).collect(),
            fault_rates: Fault::ALL.into_iter().map(|fault| (fault, dice.pick(&[0, 1, 4, 12]))).collect(),
            most_under_way: dice.pick(&[1, 4, 32]),
            has_standby: dice.percent(30),
            // From copies of the dice, so that they move no later roll.
            has_nodes: Dice(!dice.0).percent(65),
            checks_room: Dice(!dice.0).percent(35),
            keeps_books,
        }
    }

    pub(super) fn cpus_of_a_node(&self) -> usize {
        if self.checks_room { super::nodes::CPUS } else { 100 }
    }

    pub(super) fn objects(&self) -> Vec<(WatchedKind, Value)> {
        let named = |name: &str, spec: Value| json!({"metadata": {"name": name}, "spec": spec});
        let mut check = named(CHECK, json!({"controllerName": "example.com/budget"}));
        check["status"] = json!({"conditions": [{
            "type": "Active", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]});
        let mut objects = vec![
            (WatchedKind::Namespace, named(NAMESPACE, json!({}))),
            (WatchedKind::Cohort, named("all", json!({}))),
            (WatchedKind::AdmissionCheck, check),
        ];
        for (value, name) in PRIORITIES.into_iter().enumerate() {
            objects.push((WatchedKind::WorkloadPriorityClass, json!({"metadata": {"name": name}, "value": value})));
        }
        for name in self.flavors {
            let mut flavor = named(name, json!({"nodeLabels": {"pool": name}}));
            if self.checks_room {
                flavor["metadata"]["annotations"] = json!({berth_api::keys::CAPACITY_CHECK: "Free"});
            }
            if self.has_nodes {
                objects.extend(super::nodes::pool(name, self.cpus_of_a_node()).map(|node| (WatchedKind::Node, node)));
            }
            objects.push((WatchedKind::ResourceFlavor, flavor));
        }
        for queue in &self.queues {
            let mut local = named(queue.name, json!({"clusterQueue": queue.name}));
            local["metadata"]["namespace"] = NAMESPACE.into();
            objects.push((WatchedKind::ClusterQueue, named(queue.name, queue.spec(self.flavors))));
            objects.push((WatchedKind::LocalQueue, local));
        }
        objects
    }
}

impl Queue {
    fn new(name: &'static str, dice: &mut Dice) -> Self {
        Self {
            name,
            is_strict: dice.percent(40),
            nominal: dice.roll(MOST_PODS..=MOST_PODS + 2),
            borrowing_limit: dice.pick(&[None, None, Some(0), Some(2), Some(4)]),
            has_check: dice.percent(25),
            preemption: json!({
                "withinClusterQueue": dice.pick(&["Never", "LowerPriority", "LowerPriority"]),
                "reclaimWithinCohort": dice.pick(&["Never", "LowerPriority", "Any", "Any"]),
            }),
        }
    }

    fn spec(&self, flavors: &[&str]) -> Value {
        let mut quota = json!({"name": "cpu", "nominalQuota": self.nominal.to_string()});
        if let Some(limit) = self.borrowing_limit {
            quota["borrowingLimit"] = limit.to_string().into();
        }
        let flavors: Vec<_> = flavors.iter().map(|name| json!({"name": name, "resources": [quota]})).collect();
        let mut spec = json!({
            "cohortName": "all",
            "namespaceSelector": {},
            "queueingStrategy": if self.is_strict { "StrictFIFO" } else { "BestEffortFIFO" },
            "preemption": self.preemption,
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
        });
        if self.has_check {
            spec["admissionChecksStrategy"] = json!({"admissionChecks": [{"name": CHECK}]});
        }
        spec
    }
}
