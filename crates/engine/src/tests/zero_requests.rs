//! A request of zero has no say in the choice of flavors.

use super::nodes::*;
use super::*;

/// CPUs of flavor `a`, and GPUs of the tainted flavor `g`.
fn with_gpu_group(cpus: Amount) -> ClusterQueue {
    let taint = Taint { key: GPU.into(), value: String::new(), effect: "NoSchedule".into() };
    let gpus = gpu_queue(&[4], CapacityCheck::Off).with_flavors(|flavor| {
        (flavor.name, flavor.taints) = ("g".into(), vec![taint.clone()]);
    });
    ClusterQueue { groups: [queue(&[cpus]).groups, gpus.groups].concat(), ..ClusterQueue::default() }
}

fn asking(cpu: Amount, gpus: Amount) -> PodSet {
    gang_of(1, vec![("cpu".into(), cpu), (GPU.into(), gpus)])
}

#[test]
fn a_resource_group_of_which_nothing_is_requested_gives_no_flavor() {
    let mut world = World::classical([("q", with_gpu_group(4))]);
    assert_eq!(world.run("plain", 0, asking(1, 0)), "plain@a");
    assert_eq!(world.run("nothing", 0, asking(0, 0)), "nothing@");
    assert_eq!(world.run("trainer", 0, asking(1, 1)), "", "the taint still keeps out those who want a GPU");
}

#[test]
fn a_request_of_zero_needs_no_quota_in_the_queue() {
    let mut world = World::classical([("q", queue(&[4]))]);
    assert_eq!(world.run("plain", 0, asking(1, 0)), "plain@a");
}

#[test]
fn borrowed_gpus_do_not_turn_a_request_for_none_to_another_flavor() {
    let with_gpus = |gpus| {
        let mut queue = queue(&[4, 4]).within("all");
        queue.fungibility.next_if_borrowing = true;
        queue.groups[0].resources.push(GPU.into());
        queue.groups[0].flavors[0].quotas.push(Quota { nominal: gpus, ..Quota::default() });
        queue.groups[0].flavors[1].quotas.push(Quota::default());
        queue
    };
    let mut world = World::classical([("q", with_gpus(0)), ("lender", with_gpus(2))]);
    assert_eq!(world.run("trainer", 0, asking(1, 2)), "trainer@aa");
    assert_eq!(world.run("plain", 0, asking(1, 0)), "plain@aa");
}

#[test]
fn an_admission_that_has_a_flavor_for_a_request_of_zero_stands_and_is_charged() {
    let queue = with_gpu_group(1).with_flavors(|flavor| flavor.check = CapacityCheck::Warn);
    let mut world = World::classical([("q", queue)]);
    world.engine.node_cache_mut().put_node(node_with("n1", &[("cpu", 8)], &[("pool", "a")]), NodeHealth::Schedulable);
    world.run("old", 0, asking(1, 0));
    let (id, workload) = world.workloads["old"].clone();
    let mut allocation = world.engine.allocation(id).unwrap().clone();
    let nothing = AssignedResource { resource: GPU.into(), flavor: "g".into(), amount: 0 };
    Arc::make_mut(&mut allocation.admission).pod_sets[0].resources.push(nothing);
    world.engine.put(id, workload, Some(allocation));
    assert_eq!(world.run("next", 0, asking(1, 0)), "");
    assert_eq!(world.engine.audit(), []);
    assert_eq!(world.finish("old"), "next@a");
}
