use proptest::prelude::*;

use super::*;
use crate::Node;

/// The width and the starts of each kind of partition. The last kind is the whole GPU.
const KINDS: [(u32, &[u32]); 5] = [(1, &[0, 1, 2, 3, 4, 5, 6]), (2, &[0, 2, 4]), (4, &[0, 4]), (4, &[0]), (8, &[0])];

/// The query of each kind has its index.
fn gpus(count: u32) -> NodeDevices {
    let (mut devices, mut offers) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
    for gpu in 0..count {
        for (kind, start, width) in
            (0..).zip(KINDS).flat_map(|(kind, (width, starts))| starts.iter().map(move |start| (kind, start, width)))
        {
            offers
                .entry(QueryId(kind))
                .or_default()
                .push(Offer { device: devices.len() as u32, share: Box::default() });
            let (name, consumes) =
                (NameHash(devices.len() as u64), (*start..start + width).map(|slice| (gpu * 8 + slice, 1)).collect());
            devices.push(Device { name, label: "part".into(), slice: gpu, parent: gpu, consumes, capacities: None });
        }
    }
    NodeDevices {
        attributes: [(NameHash(0), devices.iter().map(|device| Some(device.parent)).collect())].into_iter().collect(),
        layout: Arc::new(DeviceLayout::new(devices, vec![1; count as usize * 8])),
        offers: offers.into_iter().map(|(query, offers)| (query, offers.into())).collect(),
    }
}

fn option(kind: u64, count: u32) -> DeviceOption {
    DeviceOption { query: QueryId(kind), count: Some(count), constraints: Vec::new(), label: "part".into() }
}

fn needs(requests: Vec<Vec<DeviceOption>>) -> Arc<DeviceNeeds> {
    let per_pod = requests.into_iter().map(|options| DeviceRequest { options, resource: None }).collect();
    Arc::new(DeviceNeeds { per_pod, ..DeviceNeeds::default() })
}

fn node() -> Node {
    Node::new("node".into(), Vec::new(), Vec::new(), &[])
}

#[test]
fn pods_fit_as_their_partitions_do() {
    let fit = |count, requests| {
        let devices = gpus(count);
        Load::new(&devices.layout).fit(&node(), &devices, &needs(requests), 100)
    };
    let with = |is_distinct, option| DeviceOption {
        constraints: vec![DeviceConstraint { number: 0, attribute: NameHash(0), is_distinct }],
        ..option
    };
    assert_eq!(fit(1, vec![vec![option(0, 1)]]), 7);
    // The first choice for the first request leaves nothing for the second.
    assert_eq!(fit(1, vec![vec![option(2, 1)], vec![option(3, 1)]]), 1);
    assert_eq!(fit(2, vec![vec![option(4, 3), option(2, 1)]]), 4);
    assert_eq!(fit(2, vec![vec![option(0, 4)]]), 3);
    assert_eq!(fit(2, vec![vec![with(false, option(0, 4))]]), 2);
    assert_eq!(fit(2, vec![vec![with(true, option(0, 3))]]), 0);
    assert_eq!(fit(1, vec![vec![DeviceOption { count: None, ..option(1, 0) }]]), 1);
}

#[test]
fn a_pod_waits_while_it_could_take_the_only_place_of_one_that_has_no_device_yet() {
    let (devices, small, large) = (gpus(1), needs(vec![vec![option(0, 1)]]), needs(vec![vec![option(3, 1)]]));
    let (mut waiting, mut allocated) = (Load::new(&devices.layout), Load::new(&devices.layout));
    waiting.add(&large, 1);
    devices.allocate(&node(), &mut allocated.used, &large.per_pod).unwrap();
    assert_eq!([&waiting, &allocated].map(|load| load.fit(&node(), &devices, &small, 9)), [0, 3]);
    assert!(allocated.has_gained_on(&waiting));
}

#[test]
fn a_partition_prefers_a_gpu_that_is_in_use() {
    let (devices, small) = (gpus(2), needs(vec![vec![option(0, 1)]]));
    let (empty, mut used) = (Load::new(&devices.layout), Load::new(&devices.layout));
    used.add(&small, 1);
    assert_eq!([&used, &empty].map(|load| load.looseness(&node(), &devices, &small)), [(0, 1), (1, 2)]);
}

proptest! {
    /// Pods are admitted in batches. Then each gets the first free partition, with the pods and the GPUs in any order.
    #[test]
    fn admitted_pods_get_their_devices_in_any_order(
        count in 1..4_u32,
        batches in prop::collection::vec(prop::collection::vec((0..5_u64, any::<u8>(), 0..3_usize), 1..6), 1..5),
    ) {
        let devices = gpus(count);
        let mut allocated = Load::new(&devices.layout);
        for mut batch in batches {
            let mut load = allocated.clone();
            batch.retain(|(kind, ..)| {
                let pod = needs(vec![vec![option(*kind, 1)]]);
                let pods = load.fit(&node(), &devices, &pod, 1);
                load.add(&pod, pods);
                pods == 1
            });
            batch.sort_by_key(|(_, turn, _)| *turn);
            for (kind, _, first_gpu) in batch {
                let offers = &devices.offers[&QueryId(kind)];
                let in_order = offers.iter().cycle().skip(first_gpu * offers.len() / count as usize).take(offers.len());
                let free = in_order.into_iter().find(|offer| allocated.used.is_free(&devices.layout, offer));
                prop_assert!(free.is_some(), "no partition of kind {kind}");
                free.inspect(|offer| allocated.used.take(&devices.layout, offer));
            }
        }
    }
}
