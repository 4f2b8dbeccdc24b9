//! Benchmarks the engine's node cache with 5,000 nodes and 100,000 pods, and no API server. Linux only.

mod objects;
#[path = "../support/report.rs"]
mod report;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_api::problem::Problems;
use berth_api::resources::ClusterQueueSpec;
use berth_engine::{BoundPod, Decision, Engine, NodeHealth, PodId, PodState, Workload, WorkloadId};
use berth_model::catalog::{Catalog, PodAdditions};
use berth_model::digest::SpecDigest;
use berth_model::node::PartialNode;
use berth_model::pod::PartialPod;
use serde_json::{Value, from_value, json};

use self::objects::{GPU, NODES, PODS};
use self::report::{count, header, row, time};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 21;

fn resident_mib() -> Result<u64> {
    report::mebibytes(std::process::id(), "VmRSS").context("no VmRSS")
}

fn catalog() -> Result<Catalog> {
    let mut catalog = Catalog::default();
    let levels = ["block", "rack", "kubernetes.io/hostname"].map(|level| json!({"nodeLabel": level}));
    catalog.set_topology("racks", Some(from_value(json!({"spec": {"levels": levels}}))?));
    for (name, topology) in [("free", None), ("topology", Some("racks"))] {
        let metadata = json!({"annotations": {berth_api::keys::CAPACITY_CHECK: "Free"}});
        let flavor = json!({"metadata": metadata, "spec": {"nodeLabels": {"pool": "gpu"}, "topologyName": topology}});
        catalog.set_flavor(name, Some(from_value(flavor)?), &mut Problems::default());
        let quotas = ["cpu", GPU].map(|resource| json!({"name": resource, "nominalQuota": "1M"}));
        let group = json!({"coveredResources": ["cpu", GPU], "flavors": [{"name": name, "resources": quotas}]});
        let queue = json!({"resourceGroups": [group], "preemption": {"withinClusterQueue": "LowerPriority"}});
        catalog.cluster_queues.insert(name.into(), from_value::<ClusterQueueSpec>(queue)?.into());
    }
    catalog.resolve();
    Ok(catalog)
}

fn gang(
    catalog: &Catalog,
    (queue, priority): (&str, i64),
    (pods, gpus): (u32, u32),
    topology: &Value,
) -> Result<Arc<Workload>> {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "4", GPU: gpus.to_string()}}});
    let pod_set =
        json!({"count": pods, "template": {"spec": {"containers": [container]}}, "topologyRequest": topology});
    let spec = SpecDigest::read(&from_value(json!({"podSets": [pod_set]}))?);
    let pod_sets = catalog.pod_sets("default", &spec, &[]).ok().context("the gang is not valid")?;
    let pod_sets = catalog.with_profiles(("default", &spec), PodAdditions::default(), &pod_sets);
    Ok(Arc::new(Workload { queue: queue.into(), priority, queued_at: 0, pod_sets, ..Workload::default() }))
}

/// Parses a pod's JSON and adds the pod to the node cache.
fn put_pod(engine: &mut Engine, index: usize, json: &str) -> Result<()> {
    let digest = serde_json::from_str::<PartialPod>(json)?.digest().context("the pod is nowhere")?;
    let pod = BoundPod { owner: None, footprint: digest.footprint, state: PodState::Bound };
    engine.node_cache_mut().put_pod(PodId(index as u64), &digest.node.unwrap_or_default(), pod);
    Ok(())
}

/// Measures the time from a multi-pod Workload's arrival to the decision. Prints the median and the first time.
fn place(what: &str, engine: &Engine, gang: &Arc<Workload>, is_expected: fn(&Decision) -> bool) -> Result<()> {
    let (mut engine, mut times) = (engine.clone(), Vec::new());
    for round in 0..ROUNDS {
        let (id, start) = (WorkloadId((PODS + round) as u64), Instant::now());
        engine.put(id, gang.clone(), None);
        let decisions = engine.schedule(0);
        times.push(start.elapsed());
        ensure!(decisions.iter().any(is_expected), "the decisions were {decisions:?}");
        engine.remove(id);
    }
    let first = times[0];
    times.sort_unstable();
    row(&[what, &time(times[ROUNDS / 2]), &time(first)]);
    Ok(())
}

/// Measures the mean time to remove a pod and to add one, including the scheduling that follows.
fn churn(engine: &mut Engine) -> Result<[String; 2]> {
    let (mut spent, events) = ([Duration::ZERO; 2], PODS / 5);
    engine.schedule(0);
    for index in (0..events).map(|event| event * 7919 % PODS) {
        let (json, start) = (objects::pod(index).to_string(), Instant::now());
        engine.node_cache_mut().remove_pod(PodId(index as u64));
        engine.schedule(0);
        let gone = Instant::now();
        put_pod(engine, index, &json)?;
        engine.schedule(0);
        spent = [spent[0] + (gone - start), spent[1] + gone.elapsed()];
    }
    Ok(spent.map(|spent| time(spent / events as u32)))
}

fn main() -> Result<()> {
    let (catalog, mut engine, before) = (catalog()?, Engine::default(), resident_mib()?);
    engine.configure(catalog.cluster());
    for index in 0..NODES {
        engine
            .node_cache_mut()
            .put_node(from_value::<PartialNode>(objects::node(index))?.digest().node, NodeHealth::Schedulable);
    }
    (0..PODS).try_for_each(|index| put_pod(&mut engine, index, &objects::pod(index).to_string()))?;
    engine.schedule(0);
    header(&["What", "Cost", "The first time after a node or a flavor has changed"]);
    row(&["Memory of the node cache", &format!("{} MiB", resident_mib()? - before), ""]);
    let [removing, adding] = churn(&mut engine.clone())?;
    row(&["Adding a pod, including parsing its JSON", &adding, ""]);
    row(&["Removing a pod", &removing, ""]);
    // When a Workload does not fit, the larger ones behind it are skipped. So the order of the queue matters.
    for (order, flip) in [("smallest", 0), ("largest", u64::MAX)] {
        let mut backlogged = engine.clone();
        for waiting in 0..1000 {
            let size = (4000 + waiting % 50, 5 + waiting % 4);
            backlogged.put(
                WorkloadId(u64::from(waiting) ^ flip),
                gang(&catalog, ("free", 0), size, &Value::Null)?,
                None,
            );
        }
        let [removing, _] = churn(&mut backlogged)?;
        row(&[&format!("Removing a pod while 1,000 gangs of 200 sizes wait, with the {order} first"), &removing, ""]);
    }

    let admits = |decision: &Decision| matches!(decision, Decision::Admit { .. });
    let sliced = json!({"preferred": "block", "podSetSliceRequiredTopology": "rack", "podSetSliceSize": 10});
    let cases = [
        ("A gang under the capacity check `Free`", "free", Value::Null),
        ("A gang within one block", "topology", json!({"required": "block"})),
        ("A gang in slices of a rack", "topology", sliced),
    ];
    for (case, queue, topology) in cases {
        place(case, &engine, &gang(&catalog, (queue, 0), (1000, 2), &topology)?, admits)?;
    }

    let small = gang(&catalog, ("free", 0), (1, 2), &Value::Null)?;
    (0..12_000).for_each(|id| engine.put(WorkloadId(id), small.clone(), None));
    let running = engine.schedule(0).iter().filter(|decision| admits(decision)).count();
    let preempts = |decision: &Decision| matches!(decision, Decision::NewReason(_));
    let urgent = gang(&catalog, ("free", 1), (1000, 4), &Value::Null)?;
    place(&format!("A gang that must preempt, among {} Workloads", count(running)), &engine, &urgent, preempts)
}
