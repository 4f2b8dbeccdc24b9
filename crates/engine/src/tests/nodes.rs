//! Nodes, and pods that run on them, for the scenarios.

use super::*;

pub(super) const GPU: &str = "nvidia.com/gpu";
pub(super) const LEVELS: [&str; 3] = ["block", "rack", HOSTNAME];

/// A node of flavor `a`, in the block and the rack that a name such as `b1-r2-n3` begins with.
pub(super) fn node(name: &str, gpus: Amount) -> Node {
    node_with(name, &[(GPU, gpus)], &[("pool", "a")])
}

pub(super) fn node_with(name: &str, amounts: &[(&str, Amount)], labels: &[(&str, &str)]) -> Node {
    let labels = ["block", "rack"].into_iter().zip(name.split('-')).chain([(HOSTNAME, name)]).chain(labels.to_vec());
    let amounts = amounts.iter().chain(&[(PODS, 110)]).map(|(resource, amount)| (Name::from(*resource), *amount));
    let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
    Node::new(name.into(), labels, Vec::new(), &Vec::from_iter(amounts))
}

pub(super) fn footprint(
    requests: &[(Name, Amount)],
    app: &str,
    wishes: (Vec<HostPort>, Vec<AntiAffinity>),
) -> Arc<Footprint> {
    Arc::new(Footprint::new("team", [("app", Some(app))].into_iter(), requests, wishes))
}

pub(super) fn gang(count: u32, gpus: Amount) -> PodSet {
    gang_of(count, vec![(GPU.into(), gpus)])
}

pub(super) fn gang_of(count: u32, requests: Vec<(Name, Amount)>) -> PodSet {
    let profile = PodProfile {
        footprint: footprint(&requests, "plain", Default::default()),
        requests: requests.clone(),
        constraints: Arc::default(),
        is_modelled: true,
        topology_request: None,
    };
    PodSet { requests, profile: Some(Arc::new(profile)), ..pods(count, 0) }
}

pub(super) fn averse_to(app: &str, scope: &str) -> AntiAffinity {
    AntiAffinity::new(None, &[Requirement { key: "app".into(), operator: Operator::In(vec![app.into()]) }], scope)
}

impl PodSet {
    pub(super) fn with(mut self, change: impl FnOnce(&mut PodProfile)) -> Self {
        change(Arc::make_mut(self.profile.as_mut().unwrap()));
        self
    }

    pub(super) fn wishing(self, app: &str, ports: Vec<HostPort>, anti_affinities: Vec<AntiAffinity>) -> Self {
        self.with(|profile| profile.footprint = footprint(&profile.requests, app, (ports, anti_affinities)))
    }

    pub(super) fn on(self, hostname: &str) -> Self {
        let selector = vec![Requirement { key: HOSTNAME.into(), operator: Operator::In(vec![hostname.into()]) }];
        self.with(|profile| profile.constraints = Arc::new(NodeConstraints { selector, ..NodeConstraints::default() }))
    }

    pub(super) fn arranged(self, change: impl FnOnce(&mut TopologyRequest)) -> Self {
        self.with(|profile| change(profile.topology_request.get_or_insert_default()))
    }

    pub(super) fn requiring(self, level: &str) -> Self {
        self.arranged(|wanted| (wanted.level, wanted.is_required) = (Some(level.into()), true))
    }
}

/// A queue with this many GPUs of each of the flavors `a`, `b`, …
pub(super) fn gpu_queue(gpus: &[Amount], check: CapacityCheck) -> ClusterQueue {
    let mut queue = queue(gpus).with_flavors(|flavor| flavor.check = check);
    queue.groups[0].resources = vec![GPU.into()];
    queue
}

pub(super) fn topology_queue(levels: &[&str]) -> ClusterQueue {
    let levels: Vec<_> = levels.iter().copied().map(Name::from).collect();
    gpu_queue(&[1000], CapacityCheck::Off).with_flavors(|flavor| flavor.topology = Some(levels.clone()))
}

impl ClusterQueue {
    pub(super) fn with_flavors(mut self, change: impl Fn(&mut Flavor)) -> Self {
        self.groups[0].flavors.iter_mut().for_each(|offer| change(Arc::make_mut(&mut offer.flavor)));
        self
    }
}

impl World {
    pub(super) fn with_nodes(mut self, nodes: &[(&str, Amount)]) -> Self {
        nodes
            .iter()
            .for_each(|(name, gpus)| self.engine.node_cache_mut().put_node(node(name, *gpus), NodeHealth::Schedulable));
        self
    }

    pub(super) fn run(&mut self, name: &'static str, priority: i64, pods: PodSet) -> String {
        self.submit_sets(name, "q", priority, vec![pods])
    }

    /// A pod of the named Workload's first set, or of none.
    pub(super) fn pod(&mut self, id: u64, node: &str, (owner, gpus): (&str, Amount), state: PodState) -> String {
        let owner = self.workloads.get(owner).map(|known| (known.0, 0));
        let pod = BoundPod { owner, footprint: gang(1, gpus).profile.unwrap().footprint.clone(), state };
        self.engine.node_cache_mut().put_pod(PodId(id), &node.into(), pod);
        self.schedule()
    }

    pub(super) fn pod_ends(&mut self, id: u64) -> String {
        self.engine.node_cache_mut().remove_pod(PodId(id));
        self.schedule()
    }

    pub(super) fn id(&self, name: &str) -> WorkloadId {
        self.workloads[name].0
    }

    /// The placement, such as `n1:2 n2:1`, with a bar between pod sets.
    pub(super) fn placement(&self, name: &str) -> String {
        let told = |given: &Assignment| {
            let domains = given.placement.iter().flat_map(|placement| &placement.domains);
            Vec::from_iter(domains.map(|(values, pods)| format!("{}:{pods}", values.join("/")))).join(" ")
        };
        Vec::from_iter(self.engine.allocation(self.id(name)).unwrap().admission.pod_sets.iter().map(told)).join(" | ")
    }

    pub(super) fn obstacle(&self, name: &str) -> Obstacle {
        let Reason::NoFlavor { mut flavors, .. } = self.why(name) else { panic!("{:?}", self.why(name)) };
        flavors.remove(0).1
    }
}
