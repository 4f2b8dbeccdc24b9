//! What a seed sets up: the Configuration, the cohort tree, the flavors, and how often each fault happens.
//!
//! The main choices cycle with the seed instead of being random, so that a few dozen seeds cover each evenly.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_api::config::Settings;
use berth_api::keys;
use serde_json::{Value, json};

use super::api_server::NAMESPACE;
use super::kinds::Kind;
use super::network::Fault;
use super::nodes;
use super::object_ext::merged;
use super::rng::Rng;
use crate::watched_kind::WatchedKind;

pub(super) const PRIORITIES: [&str; 3] = ["low", "middle", "high"];
/// Every queue and every rack has at least this many CPUs of each flavor, so a job of this many pods is admissible.
pub(super) const MAX_PODS: u64 = 4;
pub(super) const ROOT_COHORT: &str = "root";
pub(super) const MAX_JOBS_OF_USER: usize = 2;
const CHECK: &str = "budget";

/// How much Berth has to do with pods and nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placement {
    /// Berth may not list pods, and goes by the status of jobs.
    PodsUnreadable,
    /// The nodes are so large that only quota limits the pods.
    QuotaOnly,
    /// The flavors are checked for free room.
    CapacityCheck,
    /// The flavors have a Topology of racks and nodes.
    Topology,
}

/// The CPUs of a ClusterQueue or a Cohort. They are the same for each flavor.
#[derive(Clone, Debug)]
pub(super) struct Quota {
    pub(super) name: &'static str,
    pub(super) parent: Option<&'static str>,
    pub(super) nominal: u64,
    pub(super) borrowing_limit: Option<u64>,
    pub(super) lending_limit: Option<u64>,
}

/// A ClusterQueue, and the LocalQueue of the same name.
#[derive(Clone, Debug)]
pub(super) struct Queue {
    pub(super) quota: Quota,
    pub(super) is_strict: bool,
    has_check: bool,
    preemption: Value,
}

pub(super) struct Scenario {
    pub(super) settings: Arc<Settings>,
    pub(super) flavors: &'static [&'static str],
    /// The root comes first.
    pub(super) cohorts: Vec<Quota>,
    pub(super) queues: Vec<Queue>,
    pub(super) placement: Placement,
    pub(super) node_disruptions: u64,
    /// In percent. Each seed leaves some faults out, so that the others get further.
    pub(super) fault_rates: BTreeMap<Fault, u64>,
    pub(super) has_standby: bool,
    /// Whether Berth may read and write ConfigMaps.
    pub(super) records_usage: bool,
    /// Whether the queues limit and rank their users, and the root cohort its borrowers. The flavors then have a price too.
    has_user_rules: bool,
    /// Whether Jobs wait for each other, flavors are drained, victims get notice, and queues give trial runs.
    pub(super) has_plans: bool,
}

fn settings(has_fair_sharing: bool, rng: &mut Rng) -> Settings {
    let [lease, renewal] = rng.pick(&[["15s", "10s"], ["15s", "10s"], ["45s", "20s"]]);
    let mut configuration = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "integrations": {"frameworks": ["batch/job", "jobset.x-k8s.io/jobset", "pod"]},
        "leaderElection": {"leaderElect": true, "leaseDuration": lease, "renewDeadline": renewal, "retryPeriod": "2s"},
        "clientConnection": {"qps": rng.pick(&[20, 500]), "burst": rng.pick(&[1, 4, 500])},
        "waitForPodsReady": {
            "timeout": rng.pick(&["15s", "30m"]),
            "blockAdmission": rng.percent(15),
            "requeuingStrategy": {"backoffBaseSeconds": 2, "backoffMaxSeconds": 20},
        },
    });
    if has_fair_sharing {
        let strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
        configuration["fairSharing"] = json!({"preemptionStrategies": strategies});
    }
    if rng.percent(25) {
        configuration["objectRetentionPolicies"] = json!({"workloads": {"afterFinished": "5s"}});
    }
    if rng.percent(25) {
        configuration["admissionFairSharing"] = json!({"usageHalfLifeTime": "10s", "usageSamplingInterval": "20s"});
    }
    berth_model::config::from_value(configuration).unwrap().settings
}

impl Scenario {
    pub(super) fn new(seed: u64, rng: &mut Rng) -> Self {
        use Placement::{CapacityCheck, PodsUnreadable, QuotaOnly, Topology};
        let placement = [PodsUnreadable, QuotaOnly, CapacityCheck, Topology, Topology][seed as usize % 5];
        let (is_tree, has_fair_sharing) = (!seed.is_multiple_of(3), seed % 2 == 1);
        // Fair sharing preempts only if two queues compete for what they can borrow.
        let nominal = if has_fair_sharing { 4 } else { rng.range(0..=1) };
        let root = Quota { name: ROOT_COHORT, parent: None, nominal, borrowing_limit: None, lending_limit: None };
        let (mut cohorts, mut parents) = (vec![root], [ROOT_COHORT; 3]);
        if is_tree {
            cohorts.extend(["left", "right"].map(|name| Quota::new(name, ROOT_COHORT, rng.range(0..=1), rng)));
            parents = ["left", rng.pick(&["right", ROOT_COHORT]), rng.pick(&["left", "right"])];
        }
        let queues = ["a", "b", "c"].into_iter().zip(parents).take(rng.pick(&[1, 2, 2, 2, 2, 2, 3, 3]));
        let mut queues = Vec::from_iter(queues.map(|(name, parent)| Queue::new(name, parent, rng)));
        if has_fair_sharing {
            queues.iter_mut().for_each(|queue| queue.quota.borrowing_limit = None);
        }
        Self {
            queues,
            settings: Arc::new(settings(has_fair_sharing, rng)),
            flavors: rng.pick(&[&["spot"][..], &["spot"], &["spot"], &["spot"], &["spot", "reserved"]]),
            cohorts,
            placement,
            node_disruptions: rng.pick(&[0, 12, 20]),
            fault_rates: Fault::ALL.into_iter().map(|fault| (fault, rng.pick(&[0, 1, 3, 8]))).collect(),
            has_standby: rng.percent(30),
            records_usage: rng.percent(65),
            has_user_rules: seed % 7 < 2,
            has_plans: (1..=3).contains(&(seed % 7)),
        }
    }

    pub(super) fn kinds(&self) -> &'static [Kind] {
        if self.can_read(WatchedKind::Pod) { &Kind::ALL } else { &[Kind::Job, Kind::Job, Kind::JobSet] }
    }

    pub(super) fn can_read(&self, kind: WatchedKind) -> bool {
        match kind {
            WatchedKind::Pod => self.placement != Placement::PodsUnreadable,
            WatchedKind::UsagePage | WatchedKind::History => self.records_usage,
            _ => true,
        }
    }

    /// A limit lets other jobs pass in a StrictFIFO queue, which the check of the order does not allow for.
    pub(super) fn user_in(&self, queue: &str, rng: &mut Rng) -> Option<&'static str> {
        (self.has_user_rules && !self.is_strict(queue)).then(|| rng.pick(&["ada", "ada", "bo"]))
    }

    fn is_strict(&self, queue: &str) -> bool {
        self.queues.iter().any(|known| known.quota.name == queue && known.is_strict)
    }

    /// A Reservation lets other jobs pass in a StrictFIFO queue, which the check of the order does not allow for.
    pub(super) fn has_drains(&self) -> bool {
        self.has_plans && self.queues.iter().all(|queue| !queue.is_strict)
    }

    /// Whether Berth chooses the nodes of pods.
    pub(super) fn places_pods(&self) -> bool {
        matches!(self.placement, Placement::CapacityCheck | Placement::Topology)
    }

    /// If Berth places pods, a flavor's nodes mostly have less room than its queues have quota.
    pub(super) fn cpus_per_node(&self) -> usize {
        if self.places_pods() { 2 } else { 100 }
    }

    pub(super) fn objects(&self) -> Vec<(WatchedKind, Value)> {
        let named = |name: &str, spec: Value| json!({"metadata": {"name": name}, "spec": spec});
        let mut check = named(CHECK, json!({"controllerName": "example.com/budget"}));
        check["status"] = json!({"conditions": [{
            "type": "Active", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]});
        let mut objects =
            vec![(WatchedKind::Namespace, named(NAMESPACE, json!({}))), (WatchedKind::AdmissionCheck, check)];
        for (value, name) in PRIORITIES.into_iter().enumerate() {
            objects.push((WatchedKind::WorkloadPriorityClass, json!({"metadata": {"name": name}, "value": value})));
        }
        if self.placement == Placement::Topology {
            let levels = [nodes::RACK, nodes::HOSTNAME].map(|label| json!({"nodeLabel": label}));
            objects.push((WatchedKind::Topology, named("racks", json!({"levels": levels}))));
        }
        for name in self.flavors {
            let mut flavor = named(name, json!({"nodeLabels": {"pool": name}}));
            match self.placement {
                Placement::CapacityCheck => {
                    flavor["metadata"]["annotations"] = json!({keys::CAPACITY_CHECK: "Free"});
                }
                Placement::Topology => flavor["spec"]["topologyName"] = "racks".into(),
                Placement::PodsUnreadable | Placement::QuotaOnly => {}
            }
            if self.has_user_rules {
                flavor["metadata"]["annotations"][keys::PRICE] = "cpu=3600".into();
            }
            objects.extend(nodes::of_flavor(name, self.cpus_per_node()).map(|node| (WatchedKind::Node, node)));
            objects.push((WatchedKind::ResourceFlavor, flavor));
        }
        for cohort in &self.cohorts {
            let spec = merged(cohort.spec(self.flavors), json!({"parentName": cohort.parent}));
            let mut object = named(cohort.name, spec);
            if self.has_user_rules {
                object["metadata"]["annotations"] = json!({keys::RANK_BORROWERS: "20s"});
            }
            objects.push((WatchedKind::Cohort, object));
        }
        for queue in &self.queues {
            let name = queue.quota.name;
            let mut local = named(name, json!({"clusterQueue": name}));
            local["metadata"]["namespace"] = NAMESPACE.into();
            if self.has_user_rules {
                local["metadata"]["annotations"] = json!({keys::PER_USER_LIMIT: format!("jobs={MAX_JOBS_OF_USER}"), keys::RANK_USERS: (!queue.is_strict).then_some("20s")});
                local["metadata"]["annotations"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
            }
            let mut cluster_queue = named(name, queue.spec(self.flavors));
            if self.has_plans && !queue.is_strict {
                cluster_queue["metadata"]["annotations"] =
                    json!({keys::EVICTION_NOTICE: "3s", keys::BACKFILL: "Easy", keys::TRIAL_RUN: "4s"});
            }
            objects.push((WatchedKind::ClusterQueue, cluster_queue));
            objects.push((WatchedKind::LocalQueue, local));
        }
        objects
    }
}

impl Quota {
    fn new(name: &'static str, parent: &'static str, nominal: u64, rng: &mut Rng) -> Self {
        Self {
            name,
            parent: Some(parent),
            nominal,
            borrowing_limit: rng.pick(&[None, None, None, Some(0), Some(1), Some(3)]),
            lending_limit: rng.percent(40).then(|| rng.range(0..=nominal.min(2))),
        }
    }

    fn spec(&self, flavors: &[&str]) -> Value {
        let limits = json!({"borrowingLimit": self.borrowing_limit, "lendingLimit": self.lending_limit});
        let quota = merged(json!({"name": "cpu", "nominalQuota": self.nominal}), limits);
        let flavors = Vec::from_iter(flavors.iter().map(|name| json!({"name": name, "resources": [quota]})));
        json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]})
    }
}

impl Queue {
    fn new(name: &'static str, cohort: &'static str, rng: &mut Rng) -> Self {
        Self {
            quota: Quota::new(name, cohort, MAX_PODS + rng.pick(&[0, 0, 1]), rng),
            is_strict: rng.percent(40),
            has_check: rng.percent(30),
            preemption: json!({
                "withinClusterQueue": rng.pick(&["Never", "LowerPriority", "LowerPriority", "LowerPriority"]),
                "reclaimWithinCohort": rng.pick(&["Never", "LowerPriority", "Any", "Any", "Any"]),
            }),
        }
    }

    fn spec(&self, flavors: &[&str]) -> Value {
        let policies = json!({
            "cohortName": self.quota.parent,
            "namespaceSelector": {},
            "queueingStrategy": if self.is_strict { "StrictFIFO" } else { "BestEffortFIFO" },
            "preemption": self.preemption,
            "admissionChecksStrategy": self.has_check.then(|| json!({"admissionChecks": [{"name": CHECK}]})),
        });
        merged(self.quota.spec(flavors), policies)
    }
}
