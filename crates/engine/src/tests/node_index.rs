//! In a large cluster, the index of the nodes gives the answers that visiting every node gives.

use super::nodes::{GPU, averse_to, gang_of, node_with};
use super::random::Dice;
use super::*;
use crate::node_cache::{Occupancy, PodSetRequest};

const NODES: usize = 150;

fn random_node(dice: &mut Dice, index: usize) -> Node {
    let amounts = [(GPU, dice.pick(&[0, 2, 8])), ("cpu", dice.pick(&[8, 32])), ("memory", dice.pick(&[16, 64]))];
    node_with(&format!("n{index}"), &amounts, &[])
}

fn random_request(dice: &mut Dice) -> PodSetRequest {
    let requests = [(GPU, dice.pick(&[0, 1, 1, 4])), ("cpu", 1 + dice.amount(12)), ("memory", 1 + dice.amount(24))];
    let count = dice.pick(&[1, 1, 1, 3]);
    let mut pods = gang_of(count, requests.map(|(resource, amount)| (resource.into(), amount)).into());
    if dice.one_in(8) {
        pods = pods.wishing("shy", Vec::new(), vec![averse_to("shy", HOSTNAME)]);
    }
    PodSetRequest { pod_set: 0, profile: pods.profile.unwrap(), count, flavors: Default::default(), avoids: Vec::new() }
}

#[test]
fn pods_get_the_same_nodes_with_the_index_as_without() {
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..4 {
        let (mut dice, mut nodes) = (Dice(seed), NodeCache::default());
        (0..NODES).for_each(|index| nodes.put_node(random_node(&mut dice, index), NodeHealth::Schedulable));
        for step in 0..2000 {
            let index = dice.below(NODES);
            match dice.below(400) {
                0 => nodes.put_node(random_node(&mut dice, index), NodeHealth::Schedulable),
                1..20 => nodes
                    .set_health(&format!("n{index}"), dice.pick(&[NodeHealth::Schedulable, NodeHealth::Unschedulable])),
                20..250 => nodes.forget(WorkloadId(dice.below(step + 1) as u64)),
                _ => {}
            }
            let requests = [random_request(&mut dice)];
            // No pod is terminating, so this view sees the same room. It never uses the index.
            let expected = nodes.overlay(Occupancy::AfterTermination, None).place(&requests);
            assert!(nodes.overlay(Occupancy::Now, None).place(&requests) == expected, "seed {seed}, step {step}");
            assert_eq!(
                nodes.overlay(Occupancy::Now, None).fits(&requests),
                expected.is_some(),
                "seed {seed}, step {step}"
            );
            assert!(nodes.may_fit(&requests[0]) || expected.is_none(), "seed {seed}, step {step}");
            match expected {
                Some(assignment) => {
                    nodes.assume(WorkloadId(step as u64), &requests, &assignment, None);
                    placed += 1;
                }
                None => refused += 1,
            }
        }
    }
    assert!(placed > 1000 && refused > 1000, "too few to prove anything: {placed} placed, {refused} refused");
}
