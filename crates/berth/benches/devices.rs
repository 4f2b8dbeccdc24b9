//! The memory and the time that 1,000 nodes take whose GPUs can be partitioned.
//!
//! `cargo bench -p kube-berth --bench devices`

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use berth_engine::{Decision, Engine, HOSTNAME, Node, NodeHealth, WorkloadId};
use berth_model::catalog::Catalog;
use berth_model::devices::{Matcher, Slices, made_up};
use berth_model::digest::SpecDigest;
use berth_model::intake::Intake;
use serde_json::{Value, from_value, json};

const NODES: u32 = 1000;
/// With 19 devices each, these make a little over 200 for a node.
const GPUS: u32 = 11;
const PROFILES: [&str; 5] = ["1g.10gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"];

fn resident_mib() -> anyhow::Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).context("no RssAnon")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

fn catalog() -> anyhow::Result<Catalog> {
    let configuration = json!({"resources": {"deviceClassMappings": [made_up::mapping()]}});
    let mut catalog = Catalog::new(Arc::new(berth_model::config::from_value(configuration)?.settings));
    let flavors = json!([{"name": "mig", "resources": [{"name": "gpu-memory", "nominalQuota": "1Ei"}]}]);
    let queue =
        json!({"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["gpu-memory"], "flavors": flavors}]});
    for (kind, spec) in
        [("ResourceFlavor", json!({})), ("ClusterQueue", queue), ("LocalQueue", json!({"clusterQueue": "mig"}))]
    {
        let metadata = json!({"name": "mig", "annotations": {"berth.dev/capacity-check": "Free"}});
        let metadata = if kind == "ResourceFlavor" { metadata } else { json!({"name": "mig"}) };
        catalog.enter(
            kind,
            ("team", "mig"),
            json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}),
        )?;
    }
    for class in made_up::device_classes() {
        catalog.set_device_class(
            class["metadata"]["name"].as_str().unwrap_or_default(),
            Some(&from_value(class.clone())?),
        );
    }
    for profile in PROFILES {
        let selector =
            json!({"cel": {"expression": format!("device.attributes['gpu.nvidia.com'].profile == '{profile}'")}});
        let requests =
            json!([{"name": "gpu", "exactly": {"deviceClassName": "mig.nvidia.com", "selectors": [selector]}}]);
        let template = json!({"metadata": {}, "spec": {"spec": {"devices": {"requests": requests}}}});
        catalog.set_claim_template(("team", profile), Some(&from_value(template)?));
    }
    catalog.namespaces.insert("team".to_owned(), Default::default());
    catalog.knows_allocations = true;
    catalog.resolve();
    Ok(catalog)
}

fn spec(profile: &str, pods: u32) -> anyhow::Result<SpecDigest> {
    let pod: Value =
        json!({"containers": [], "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": profile}]});
    let spec = json!({"queueName": "mig", "podSets": [{"name": "main", "count": pods, "template": {"spec": pod}}]});
    Ok(SpecDigest::read(&from_value(spec)?))
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |part: f64| times.get((times.len().saturating_sub(1) as f64 * part) as usize).copied().unwrap_or_default();
    println!("{what}: {} decisions, median {:.2?}, 99th percentile {:.2?}", times.len(), at(0.5), at(0.99));
}

fn main() -> anyhow::Result<()> {
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let (mut catalog, mut slices, before) = (catalog()?, Slices::default(), resident_mib()?);
    let mut engine = Engine::default();
    engine.configure(catalog.cluster());
    for name in (0..NODES).map(|number| format!("node-{number}")) {
        for mut slice in made_up::resource_slices(&name, GPUS) {
            let spec = from_value(slice["spec"].take())?;
            slices.set(slice["metadata"]["name"].as_str().unwrap_or_default(), Some(spec));
        }
        let node =
            Node::new(name.as_str().into(), vec![(HOSTNAME.into(), name.into())], Vec::new(), &[("pods".into(), 110)]);
        engine.node_cache_mut().put_node(node, NodeHealth::Schedulable);
    }
    let (mut matcher, started) = (Matcher::new(&catalog.settings.resources.device_class_mappings), Instant::now());
    let index = Arc::new(matcher.run(&slices.list(), &catalog.device_queries()));
    println!("matching: {:.2?}, with {} evaluations of a selector", started.elapsed(), matcher.evaluations());
    engine.node_cache_mut().set_devices(&index.nodes, |_| false);
    engine.node_cache_mut().allocate_devices_itself();
    catalog.set_device_index(Some(index));
    println!("memory of the model: {:.0} MiB", resident_mib()? - before);

    // Jobs of 1 to 32 pods fill the cluster, and then wait.
    let (mut admitted, mut refused) = (Vec::new(), Vec::new());
    for number in 0..100_000 {
        let spec = spec(PROFILES[number % 5], 1 << (number % 6))?;
        let workload = Intake::new(&catalog, "team", &spec).pending().map_err(|why| anyhow::anyhow!("{why}"))?;
        let (id, started) = (WorkloadId(number as u64), Instant::now());
        engine.put(id, Arc::new(workload), None);
        if engine.schedule(0).iter().any(|decision| matches!(decision, Decision::Admit { .. })) {
            admitted.push(started.elapsed());
        } else {
            engine.explain(id).context("a pending Workload has no reason")?;
            refused.push(started.elapsed());
            engine.remove(id);
        }
        if refused.len() == 500 {
            break;
        }
    }
    report("admission", admitted);
    report("no room, with the reason", refused);
    println!("memory with the cluster full: {:.0} MiB", resident_mib()? - before);
    Ok(())
}
