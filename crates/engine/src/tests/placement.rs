//! Random nodes and events. The test keeps its own model of the nodes, and tries every placement of small gangs.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::nodes::*;
use super::*;

/// GPUs and CPUs.
type Size = [Amount; 2];

fn requests(size: Size) -> Vec<(Name, Amount)> {
    vec![(GPU.into(), size[0]), ("cpu".into(), size[1])]
}

fn outsider(size: Size) -> BoundPod {
    BoundPod { owner: None, footprint: footprint(&requests(size), "web", Default::default()), state: PodState::Bound }
}

fn name(index: usize) -> String {
    format!("b{}-r{}-n{index}", index % 2, index % 4)
}

fn put_node(engine: &mut Engine, index: usize, size: Size, health: NodeHealth) {
    let node = node_with(&name(index), &[(GPU, size[0]), ("cpu", size[1])], &[("pool", "a")]);
    engine.node_cache_mut().put_node(node, health);
}

#[derive(Clone, Debug)]
struct Gang {
    pods: u32,
    size: Size,
    has_port: bool,
    required: Option<&'static str>,
    /// Pods that must share a rack.
    slice: u32,
}

impl Gang {
    fn pod_set(&self) -> PodSet {
        let ports = Vec::from_iter(self.has_port.then(|| HostPort::new(80, "TCP", None)));
        let pods = gang_of(self.pods, requests(self.size)).wishing("plain", ports, vec![]);
        let pods = if let Some(level) = self.required { pods.requiring(level) } else { pods };
        if self.slice > 1 { pods.arranged(|wanted| wanted.slices = vec![("rack".into(), self.slice)]) } else { pods }
    }

    /// Whether these counts of pods by node place the whole gang in the topology that it asks for.
    fn is_arranged(&self, counts: &[u32]) -> bool {
        let used = || (0..counts.len()).filter(|&node| counts[node] > 0);
        let modulus = self.required.map_or(1, |level| if level == "block" { 2 } else { 4 });
        let in_rack = |rack: usize| used().filter(|node| node % 4 == rack).map(|node| counts[node]).sum::<u32>();
        counts.iter().sum::<u32>() == self.pods
            && BTreeSet::from_iter(used().map(|node| node % modulus)).len() == 1
            && (0..4).all(|rack| in_rack(rack) % self.slice == 0)
    }

    fn fits_somehow(&self, free: &[Size], counts: &mut Vec<u32>) -> bool {
        let Some(left) = free.get(counts.len()) else { return self.is_arranged(counts) };
        let most = if self.has_port { 1 } else { self.pods - counts.iter().sum::<u32>() };
        (0..=most).filter(|&pods| (0..2).all(|r| self.size[r] * Amount::from(pods) <= left[r].max(0))).any(|pods| {
            counts.push(pods);
            let fits = counts.iter().sum::<u32>() <= self.pods && self.fits_somehow(free, counts);
            counts.pop();
            fits
        })
    }
}

fn size(most: Amount) -> impl Strategy<Value = Size> {
    [0..=most, 0..=most]
}

fn gangs() -> impl Strategy<Value = Gang> {
    let level = prop::sample::select(vec![None, None, Some("block"), Some("rack")]);
    let gang =
        |(slices, slice, size, has_port, required)| Gang { pods: slices * slice, size, has_port, required, slice };
    let takes_a_flavor = size(3).prop_filter("a pod that requests nothing takes no flavor", |size| *size != [0, 0]);
    (1..4_u32, 1..3_u32, takes_a_flavor, prop::bool::weighted(0.2), level).prop_map(gang)
}

fn ample(queue: ClusterQueue) -> ClusterQueue {
    let mut queue = queue.preempting(VictimPolicy::LowerPriority, VictimPolicy::LowerPriority).within("all");
    queue.groups[0].resources.push("cpu".into());
    queue.groups[0].flavors[0].quotas.push(Quota { nominal: 1000, ..Quota::default() });
    queue
}

/// How many pods the admission sends to each node.
fn counts(given: &Assignment, nodes: usize) -> Vec<u32> {
    let domains = &given.placement.as_ref().unwrap().domains;
    (0..nodes).map(|node| domains.iter().filter(|at| *at.0[0] == name(node)).map(|at| at.1).sum()).collect()
}

#[derive(Clone, Debug)]
enum Event {
    Submit {
        gangs: Vec<Gang>,
        queue: usize,
        priority: i64,
    },
    /// These two name a Workload by its index among the admitted Workloads.
    Bind(usize),
    End(usize),
    Outsider(usize, Size),
    OutsiderLeaves,
    NodeHealth(usize, bool),
    Restart,
}

fn events() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => (vec(gangs(), 1..3), 0..2_usize, 0..3_i64)
            .prop_map(|(gangs, queue, priority)| Event::Submit { gangs, queue, priority }),
        3 => (0..9_usize).prop_map(Event::Bind),
        4 => (0..9_usize).prop_map(Event::End),
        2 => (0..9_usize, size(3)).prop_map(|(node, size)| Event::Outsider(node, size)),
        2 => Just(Event::OutsiderLeaves),
        1 => (0..9_usize, any::<bool>()).prop_map(|(node, is_open)| Event::NodeHealth(node, is_open)),
        1 => Just(Event::Restart),
    ]
}

/// The engine and the reference scheduler, given the same events.
struct NodeModel {
    engines: [Engine; 2],
    nodes: Vec<(Size, bool)>,
    outsiders: Vec<(usize, Size)>,
    workloads: BTreeMap<WorkloadId, (Arc<Workload>, Vec<Gang>)>,
    admitted: BTreeMap<WorkloadId, Arc<Admission>>,
    now: Time,
}

impl NodeModel {
    fn both(&mut self, act: impl Fn(&mut Engine)) {
        self.engines.iter_mut().for_each(act);
    }

    fn holder(&self, place: usize) -> Option<WorkloadId> {
        self.admitted.keys().nth(place % self.admitted.len().max(1)).copied()
    }

    fn happen(&mut self, event: Event) -> Option<()> {
        self.now += 1;
        match event {
            Event::Submit { gangs, queue, priority } => {
                let (id, pod_sets) = (WorkloadId(self.now.unsigned_abs()), gangs.iter().map(Gang::pod_set).collect());
                let queue = ["q", "r"][queue].into();
                let workload =
                    Arc::new(Workload { queue, priority, queued_at: self.now, pod_sets, ..Workload::default() });
                self.both(|engine| engine.put(id, workload.clone(), None));
                self.workloads.insert(id, (workload, gangs));
            }
            Event::Bind(place) => self.bind(self.holder(place)?),
            Event::End(place) => {
                let id = self.holder(place)?;
                let (workload, _) = self.workloads[&id].clone();
                let is_victim = self.engines[0].allocation(id)?.evicted;
                self.admitted.remove(&id);
                self.both(|engine| engine.node_cache_mut().remove_workload(id));
                self.both(|engine| {
                    if is_victim { engine.put(id, Arc::new(workload.preempted()), None) } else { engine.remove(id) }
                });
            }
            Event::Outsider(node, size) => {
                let (node, pod) = (node % self.nodes.len(), PodId(self.outsiders.len() as u64));
                let bound = outsider(size);
                self.both(|engine| engine.node_cache_mut().put_pod(pod, &name(node).into(), bound.clone()));
                self.outsiders.push((node, size));
                // Less room marks no tree dirty, though once in a while it makes a greedy search for victims succeed.
                self.both(|engine| engine.node_cache_mut().invalidate());
            }
            Event::OutsiderLeaves => {
                self.outsiders.pop()?;
                let pod = PodId(self.outsiders.len() as u64);
                self.both(|engine| engine.node_cache_mut().remove_pod(pod));
            }
            Event::NodeHealth(node, is_open) => {
                let (node, health) = (
                    node % self.nodes.len(),
                    if is_open { NodeHealth::Schedulable } else { NodeHealth::Unschedulable },
                );
                self.both(|engine| engine.node_cache_mut().set_health(&name(node), health));
                self.nodes[node].1 = is_open;
            }
            Event::Restart => {
                self.both(|engine| engine.set_synced(Synced::Nodes));
                self.both(|engine| engine.set_synced(Synced::NodesAndPods));
            }
        }
        Some(())
    }

    fn bind(&mut self, id: WorkloadId) {
        let (admission, workload, mut serial) = (self.admitted[&id].clone(), self.workloads[&id].0.clone(), id.0 << 16);
        for (pod_set, given) in admission.pod_sets.iter().enumerate() {
            let footprint = workload.pod_sets[pod_set].profile.as_ref().unwrap().footprint.clone();
            let bound = BoundPod { owner: Some((id, pod_set)), footprint, state: PodState::Bound };
            for (values, pods) in &given.placement.as_ref().unwrap().domains {
                for _ in 0..*pods {
                    serial += 1;
                    self.both(|engine| engine.node_cache_mut().put_pod(PodId(serial), &values[0], bound.clone()));
                }
            }
        }
    }

    /// For each node, what is left, and how many pods use the port.
    fn free(&self) -> Vec<(Size, u32)> {
        let mut free: Vec<_> = self.nodes.iter().map(|(size, _)| (*size, 0)).collect();
        let mut take = |node: usize, size: Size, pods: u32, has_port: bool| {
            (0..2).for_each(|r| free[node].0[r] -= size[r] * Amount::from(pods));
            free[node].1 += pods * u32::from(has_port);
        };
        self.outsiders.iter().for_each(|&(node, size)| take(node, size, 1, false));
        for (id, admission) in &self.admitted {
            for (gang, given) in self.workloads[id].1.iter().zip(&admission.pod_sets) {
                let counts = counts(given, self.nodes.len()).into_iter().enumerate();
                counts.for_each(|(node, pods)| take(node, gang.size, pods, gang.has_port));
            }
        }
        free
    }

    fn schedule(&mut self) {
        let ([fast, slow], now) = (&mut self.engines, self.now);
        let acts = |decision: &Decision| !matches!(decision, Decision::NewReason(_));
        let decisions = Vec::from_iter(fast.schedule(now).into_iter().filter(acts));
        assert_eq!(decisions, Vec::from_iter(slow.schedule_slowly(now).into_iter().filter(acts)));
        assert_eq!(fast.audit(), []);
        for decision in decisions {
            let Decision::Admit { id, admission } = decision else { continue };
            self.admitted.insert(id, admission.clone());
            let free = self.free();
            for (gang, given) in self.workloads[&id].1.iter().zip(&admission.pod_sets) {
                let counts = counts(given, self.nodes.len());
                assert!(gang.is_arranged(&counts), "{gang:?} got {counts:?}");
                for node in (0..counts.len()).filter(|&node| counts[node] > 0) {
                    let ((left, ports), is_open) = (free[node], self.nodes[node].1);
                    let has_room = (0..2).all(|r| gang.size[r] == 0 || left[r] >= 0);
                    assert!(is_open && has_room && ports <= 1, "node {node} is over-promised: {:?}", free[node]);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, ..ProptestConfig::default()
    })]

    #[test]
    fn a_gang_of_like_pods_is_admitted_exactly_if_some_placement_exists(
        nodes in vec((size(8), size(4)), 1..7), gang in gangs(), has_topology: bool,
    ) {
        let gang = if has_topology { gang } else { Gang { required: None, slice: 1, ..gang } };
        let queue = if has_topology { topology_queue(&LEVELS) } else { gpu_queue(&[99], CapacityCheck::Free) };
        let mut world = World::classical([("q", ample(queue))]);
        for (index, &(size, used)) in nodes.iter().enumerate() {
            put_node(&mut world.engine, index, size, NodeHealth::Schedulable);
            let bound = outsider(used);
            world.engine.node_cache_mut().put_pod(PodId(index as u64), &name(index).into(), bound);
        }
        let free: Vec<_> = nodes.iter().map(|(size, used)| [size[0] - used[0], size[1] - used[1]]).collect();
        prop_assert_eq!(world.run("gang", 0, gang.pod_set()) == "gang@aa", gang.fits_somehow(&free, &mut Vec::new()));
    }

    #[test]
    fn no_node_is_ever_over_promised_and_the_reference_agrees(
        sizes in vec(size(8), 2..7), events in vec(events(), 0..40),
        quota in 4..20_i128, is_strict: bool, is_fair: bool,
    ) {
        let mut queue = ample(topology_queue(&LEVELS));
        queue.groups[0].flavors[0].quotas[0].nominal = quota;
        let queues = [("q", ClusterQueue { strict: is_strict, ..queue.clone() }), ("r", queue)];
        let mut engine = World::new(if is_fair { fair() } else { Policy::default() }, queues).engine;
        sizes.iter().enumerate().for_each(|(index, &size)| put_node(&mut engine, index, size, NodeHealth::Schedulable));
        let nodes = sizes.iter().map(|&size| (size, true)).collect();
        let (outsiders, workloads, admitted) = Default::default();
        let mut model = NodeModel { engines: [engine.clone(), engine], nodes, outsiders, workloads, admitted, now: 0 };
        for event in events {
            model.happen(event);
            model.schedule();
        }
    }
}
