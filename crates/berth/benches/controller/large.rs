//! The whole controller in a large cluster, and in the same cluster at a tenth of that size.
//!
//! The rig's own controller is a standby throughout. It serves the webhooks and the reports while other replicas start,
//! lead and stop.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_sandbox::Process;
use http::Method;
use kube::config::Kubeconfig;
use serde_json::json;

use crate::inputs::{KUEUE, POD_PATH, WORKLOAD_PATH, make_queues, object, workload};
use crate::objects::{self, NODES, PODS};
use crate::report::{self, count, header, row, time};
use crate::rig::{Rig, Starts};

/// With each such Workload come as many pods.
const WAITING: usize = PODS;
const WAITING_IN_A_QUEUE: usize = 50;
const QUEUES_IN_A_COHORT: usize = 100;
const PODS_ON_A_NODE: usize = PODS / NODES;
/// The Workloads whose admissions are timed have this label. They go to the queue `q0`, which has room for all.
const PROBE: &str = "probe";

const ROWS: [&str; 8] = [
    "From the start of the process to its first admission",
    "Handover: from SIGTERM to the standby's first admission",
    "Failover: from SIGKILL to the standby's first admission",
    "From a pod's deletion to the admission that it makes room for",
    "`berth queue`",
    "`berth why`",
    "A scrape of the metrics",
    "Peak memory",
];

struct Replica {
    process: Process,
    metrics_port: u16,
}

/// `BERTH_WAITING` sets another number of waiting Workloads.
pub(crate) async fn measure(rig: &mut Rig) -> Result<()> {
    let full = std::env::var("BERTH_WAITING").map_or(Ok(WAITING), |text| text.parse()).context("BERTH_WAITING")?;
    make_queues(rig, 1, 1000, "None").await?;
    let checked = json!({"metadata": {"annotations": {berth_api::keys::CAPACITY_CHECK: "Free"}}});
    rig.call(Method::PATCH, &format!("{KUEUE}/resourceflavors/any"), &checked).await?;
    let subject = json!({"kind": "Group", "name": "system:serviceaccounts"});
    let role = json!({"kind": "ClusterRole", "name": "kueue-metrics-reader"});
    let binding = json!({"metadata": {"name": "metrics"}, "roleRef": role, "subjects": [subject]});
    rig.call(Method::POST, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await?;
    rig.delete_webhooks().await?;
    let probes = rig
        .watch(&format!("{WORKLOAD_PATH}?labelSelector={PROBE}"), |probe| probe["status"]["admission"].is_object())
        .await?;

    let mut columns = Vec::new();
    for added in [0..full / 10, full / 10..full] {
        grow(rig, added.clone()).await?;
        eprintln!("{} Workloads wait; writing their reasons", count(added.end));
        let mut leader = replica(rig, "loading")?;
        leader.wait_until_synced(rig).await?;
        leader.process.terminate().await?;
        let column = measure_size(rig, &probes, added.end).await?;
        eprintln!("measured: {}", column.join(", "));
        columns.push(column);
    }
    let [small, large] = [full / 10, full].map(|waiting| format!("{} waiting", count(waiting)));
    header(&["What", &small, &large]);
    ROWS.iter().zip(&columns[0]).zip(&columns[1]).for_each(|((what, small), large)| row(&[what, small, large]));
    Ok(())
}

/// Each queue has quota for one Workload. It gets one more than can wait, and its share of nodes and pods.
async fn grow(rig: &Rig, added: Range<usize>) -> Result<()> {
    let nodes = added.start / PODS_ON_A_NODE..added.end / PODS_ON_A_NODE;
    rig.call_each(Method::POST, nodes.clone().map(|index| ("/api/v1/nodes".to_owned(), objects::node(index)))).await?;
    let pods = nodes.flat_map(|node| (0..PODS_ON_A_NODE).map(move |position| objects::pod(position * NODES + node)));
    rig.call_each(Method::POST, pods.map(|pod| (POD_PATH.to_owned(), pod))).await?;
    let queues = 1 + added.start / WAITING_IN_A_QUEUE..=added.end / WAITING_IN_A_QUEUE;
    let both_queues = |index: usize| {
        let (name, cohort) = (format!("q{index}"), format!("large{}", (index - 1) / QUEUES_IN_A_COHORT));
        let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 1}]}]});
        let preemption = json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
        let spec =
            json!({"cohortName": cohort, "namespaceSelector": {}, "resourceGroups": [group], "preemption": preemption});
        [
            (format!("{KUEUE}/clusterqueues"), object("ClusterQueue", &name, &spec)),
            (
                format!("{KUEUE}/namespaces/default/localqueues"),
                object("LocalQueue", &name, &json!({"clusterQueue": name})),
            ),
        ]
    };
    rig.call_each(Method::POST, queues.clone().flat_map(both_queues)).await?;
    let limited = |(position, queue): (usize, usize)| {
        let (path, mut workload) = workload(&format!("w{queue}-{position}"), queue, 1000);
        workload["spec"]["maximumExecutionTimeSeconds"] = (36_000 + queue + position).into();
        (path, workload)
    };
    let all = (0..=WAITING_IN_A_QUEUE).flat_map(|position| queues.clone().map(move |queue| (position, queue)));
    rig.call_each(Method::POST, all.map(limited)).await
}

fn replica(rig: &mut Rig, name: &str) -> Result<Replica> {
    let [webhook_port, metrics_port, aggregated_port] = [(); 3].map(|()| rig.sandbox.reserve_port());
    let metrics_port = metrics_port?;
    let overrides = json!({
        "leaderElection": {"leaderElect": true},
        "webhook": {"port": webhook_port?},
        "metrics": {"bindAddress": format!("127.0.0.1:{metrics_port}")},
        "visibilityServer": {"bindPort": aggregated_port?},
        "health": {"healthProbeBindAddress": "0"},
    });
    Ok(Replica { process: rig.spawn_replica(name, &overrides)?, metrics_port })
}

impl Replica {
    /// Fails while the replica is still reading the cluster.
    async fn scrape(&self, rig: &Rig) -> Result<Duration> {
        let mut config = kube::Config::try_from(Kubeconfig::read_from(&rig.installation.kubeconfig)?)?;
        (config.cluster_url, config.accept_invalid_certs) =
            (format!("https://127.0.0.1:{}", self.metrics_port).parse()?, true);
        config.proxy_url = None;
        let (client, start) = (kube::Client::try_from(config)?, Instant::now());
        let text = client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        ensure!(text.contains("kueue_pending_workloads"), "the metrics have no queues");
        Ok(start.elapsed())
    }

    async fn wait_until_synced(&mut self, rig: &Rig) -> Result<()> {
        while self.scrape(rig).await.is_err() {
            self.process.check()?;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        rig.wait_until_idle().await
    }
}

async fn create_probe(rig: &Rig, name: &str, millicpus: usize) -> Result<()> {
    let (path, mut probe) = workload(name, 0, millicpus);
    probe["metadata"]["labels"] = json!({PROBE: ""});
    rig.call(Method::POST, &path, &probe).await.map(drop)
}

async fn admitted_since(rig: &Rig, probes: &Starts, name: &str, start: Instant) -> Result<Duration> {
    let elapsed = probes.until(|seen| seen.get(name).copied()).await - start;
    rig.call(Method::DELETE, &format!("{WORKLOAD_PATH}/{name}"), &json!({})).await?;
    Ok(elapsed)
}

async fn median(runs: usize, mut measure: impl AsyncFnMut(usize) -> Result<Duration>) -> Result<Duration> {
    let mut times = Vec::new();
    for run in 0..runs {
        times.push(measure(run).await?);
    }
    times.sort_unstable();
    Ok(times[runs / 2])
}

/// Returns a cell for each of [`ROWS`].
async fn measure_size(rig: &mut Rig, probes: &Starts, waiting: usize) -> Result<Vec<String>> {
    probes.forget();
    create_probe(rig, "start", 1000).await?;
    let (start, mut leader) = (Instant::now(), replica(rig, "first")?);
    let mut times = vec![admitted_since(rig, probes, "start", start).await?];
    for name in ["handover", "failover"] {
        let mut standby = replica(rig, name)?;
        standby.wait_until_synced(rig).await?;
        let start = Instant::now();
        if name == "handover" {
            leader.process.terminate().await?;
        } else {
            leader.process.kill()?;
        }
        create_probe(rig, name, 1000).await?;
        times.push(admitted_since(rig, probes, name, start).await?);
        leader = standby;
    }

    let rig = &*rig;
    let make_room = async |run| {
        // Each node has at most 56 CPUs free, and each pod takes two. The last nodes have no Workload.
        let (name, node) = (format!("wide{run}"), waiting / PODS_ON_A_NODE - 1 - run);
        create_probe(rig, &name, 58_000).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let start = Instant::now();
        rig.call(Method::DELETE, &format!("{POD_PATH}/pod-{node}"), &json!({"gracePeriodSeconds": 0})).await?;
        let elapsed = admitted_since(rig, probes, &name, start).await?;
        rig.call(Method::POST, POD_PATH, &objects::pod(node)).await.map(|_| elapsed)
    };
    times.push(median(9, make_room).await?);
    for command in [&["queue", "-A"][..], &["why", "workload/w1-25"]] {
        // A slow forecast is kept for ten seconds.
        tokio::time::sleep(Duration::from_secs(11)).await;
        let start = Instant::now();
        rig.command(command).await?;
        times.push(start.elapsed());
    }
    let scrape = async |_| {
        tokio::time::sleep(Duration::from_secs(2)).await;
        leader.scrape(rig).await
    };
    times.push(median(3, scrape).await?);
    let peaks = [&leader.process, &rig.berth].map(|process| report::mebibytes(process.id(), "VmHWM"));
    leader.process.terminate().await?;
    let peak = peaks.into_iter().max().flatten().context("Berth has ended")?;
    Ok(times.into_iter().map(time).chain([format!("{peak} MiB")]).collect())
}
