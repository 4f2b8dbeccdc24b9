//! The controller on a real etcd and kube-apiserver, measured from outside. Linux only.

#[path = "../node_cache/objects.rs"]
mod objects;
mod questions;
mod rig;

use std::time::Instant;

use anyhow::Result;
use berth_api::resources::API_VERSION;
use berth_install::manifests::{MUTATING_CONFIGURATION, VALIDATING_CONFIGURATION};
use http::Method;
use serde_json::{Value, json};

use self::questions::{drain_under_queries, why};
use self::rig::{Rig, Starts};

const WORKLOADS: usize = 3000;
const QUEUES: usize = 30;
const KUEUE: &str = "/apis/kueue.x-k8s.io/v1beta2";
const WORKLOAD_PATH: &str = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads";
const POD_PATH: &str = "/api/v1/namespaces/default/pods";
const JOB_PATH: &str = "/apis/batch/v1/namespaces/default/jobs";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    for case in ["floor", "drain", "jobs", "backlog", "group", "room", "why", "asked"]
        .into_iter()
        .filter(|case| case.contains(&wanted))
    {
        let mut rig = Rig::start(if case == "group" { "pod" } else { "batch/job" }).await?;
        let figures = match case {
            "floor" => api_server_baseline(&mut rig).await?,
            "drain" => drain(&rig).await?,
            "jobs" => jobs(&rig).await?,
            "group" => group(&rig).await?,
            "why" => why(&rig).await?,
            "asked" => drain_under_queries(&rig).await?,
            "room" => room(&rig).await?,
            _ => backlog(&rig).await?,
        };
        println!("{case:8} {figures}");
    }
    Ok(())
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn template(millicpus: usize) -> Value {
    let container =
        json!({"name": "main", "image": "trainer", "resources": {"requests": {"cpu": format!("{millicpus}m")}}});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

fn workload(name: &str, queue: usize, millicpus: usize) -> (String, Value) {
    let spec = json!({"queueName": format!("q{queue}"), "podSets": [{"name": "main", "count": 1, "template": template(millicpus)}]});
    (WORKLOAD_PATH.to_owned(), object("Workload", name, &spec))
}

fn condition(type_: &str) -> Value {
    json!({"type": type_, "status": "True", "reason": type_, "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"})
}

async fn make_queues(rig: &Rig, count: usize, cpus: usize, stop_policy: &str) -> Result<()> {
    rig.call(Method::POST, &format!("{KUEUE}/resourceflavors"), &object("ResourceFlavor", "any", &json!({}))).await?;
    let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]});
    for index in 0..count {
        let (name, cohort) = (format!("q{index}"), format!("c{}", index / 6));
        let spec = json!({"cohortName": cohort, "namespaceSelector": {}, "resourceGroups": [group], "stopPolicy": stop_policy});
        rig.call(Method::POST, &format!("{KUEUE}/clusterqueues"), &object("ClusterQueue", &name, &spec)).await?;
        let local = object("LocalQueue", &name, &json!({"clusterQueue": name}));
        rig.call(Method::POST, &format!("{KUEUE}/namespaces/default/localqueues"), &local).await?;
    }
    Ok(())
}

async fn admissions(rig: &Rig) -> Result<Starts> {
    rig.watch(WORKLOAD_PATH, |workload| workload["status"]["admission"].is_object()).await
}

async fn held_workloads(rig: &Rig) -> Result<Vec<Value>> {
    rig.call_all(Method::POST, (0..WORKLOADS).map(|index| workload(&format!("w{index}"), index % QUEUES, 1000))).await
}

/// Measures how fast `count` objects start after `load`, and what each costs until Berth is idle again.
async fn throughput(
    rig: &Rig,
    starts: &Starts,
    count: usize,
    load: impl Future<Output = Result<Vec<Value>>>,
) -> Result<String> {
    rig.wait_until_idle().await?;
    let (writes, cpu, start) = (rig.writes().await?, rig.cpu_seconds()?, Instant::now());
    load.await?;
    starts.until(|seen| (seen.len() == count).then_some(())).await;
    let (count, seconds) = (count as f64, start.elapsed().as_secs_f64());
    rig.wait_until_idle().await?;
    let (writes, cpu) = ((rig.writes().await? - writes) / count, (rig.cpu_seconds()? - cpu) / count * 1000.0);
    Ok(format!(
        "{:.0} a second; each {writes:.2} writes and {cpu:.2} ms of CPU; peak {} MiB",
        count / seconds,
        rig.peak_mib()?
    ))
}

/// The API server's own limit: one prepared status update per Workload, with no controller and no webhook.
async fn api_server_baseline(rig: &mut Rig) -> Result<String> {
    rig.berth.kill()?;
    for (kind, name) in [("mutating", MUTATING_CONFIGURATION), ("validating", VALIDATING_CONFIGURATION)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{name}");
        rig.call(Method::DELETE, &path, &json!({})).await?;
    }
    rig.wait_until_idle().await?;
    let (stored, starts) = (held_workloads(rig).await?, admissions(rig).await?);
    let assignment = json!({"name": "main", "count": 1, "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": "1"}});
    let admission = json!({"clusterQueue": "q0", "podSetAssignments": [assignment]});
    let updates = stored.into_iter().map(|mut workload| {
        workload["status"] =
            json!({"admission": admission, "conditions": [condition("QuotaReserved"), condition("Admitted")]});
        (format!("{WORKLOAD_PATH}/{}/status", workload["metadata"]["name"].as_str().unwrap_or_default()), workload)
    });
    rig.wait_until_idle().await?;
    let start = Instant::now();
    rig.call_all(Method::PUT, updates).await?;
    starts.until(|seen| (seen.len() == WORKLOADS).then_some(())).await;
    Ok(format!("{:.0} a second", WORKLOADS as f64 / start.elapsed().as_secs_f64()))
}

/// Releases a backlog of held Workloads at once. All of them fit the quota.
async fn drain(rig: &Rig) -> Result<String> {
    make_queues(rig, QUEUES, WORKLOADS, "Hold").await?;
    held_workloads(rig).await?;
    let releases =
        (0..QUEUES).map(|index| (format!("{KUEUE}/clusterqueues/q{index}"), json!({"spec": {"stopPolicy": "None"}})));
    throughput(rig, &admissions(rig).await?, WORKLOADS, rig.call_all(Method::PATCH, releases)).await
}

/// Submits Jobs as fast as the API server accepts them. All fit the quota. Creating a Job counts as a write.
async fn jobs(rig: &Rig) -> Result<String> {
    make_queues(rig, QUEUES, WORKLOADS, "None").await?;
    let job = |index: usize| {
        let metadata =
            json!({"name": format!("j{index}"), "labels": {berth_api::keys::QUEUE: format!("q{}", index % QUEUES)}});
        (
            JOB_PATH.to_owned(),
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template(1000)}}),
        )
    };
    let starts = rig.watch(JOB_PATH, |job| job["spec"]["suspend"] != true).await?;
    throughput(rig, &starts, WORKLOADS / 2, rig.call_all(Method::POST, (0..WORKLOADS / 2).map(job))).await
}

/// Creates pod groups and waits until their gates are removed. Creating a pod counts as a write.
async fn group(rig: &Rig) -> Result<String> {
    make_queues(rig, 1, WORKLOADS, "None").await?;
    let mut figures = String::new();
    for size in [100, 500, 2000] {
        let pod = |index: usize| {
            let metadata = json!({
                "name": format!("g{size}-{index}"),
                "labels": {berth_api::keys::QUEUE: "q0", "kueue.x-k8s.io/pod-group-name": format!("g{size}")},
                "annotations": {"kueue.x-k8s.io/pod-group-total-count": size.to_string()},
            });
            (POD_PATH.to_owned(), json!({"metadata": metadata, "spec": template(1000)["spec"]}))
        };
        let group_path = format!("{POD_PATH}?labelSelector=kueue.x-k8s.io/pod-group-name=g{size}");
        let starts = rig.watch(&group_path, |pod| pod["spec"]["schedulingGates"].is_null()).await?;
        let measured = throughput(rig, &starts, size, rig.call_all(Method::POST, (0..size).map(pod))).await?;
        figures += &format!("\n  {size} pods: {measured}");
    }
    Ok(figures)
}

/// Workloads of different sizes are pending in a full queue. Only the last fits the quota that a finishing job frees.
async fn backlog(rig: &Rig) -> Result<String> {
    make_queues(rig, 1, 10, "None").await?;
    let starts = admissions(rig).await?;
    rig.call_all(Method::POST, [workload("tenant", 0, 9000), workload("small0", 0, 1000)].into_iter()).await?;
    starts.until(|seen| (seen.len() == 2).then_some(())).await;
    rig.call_all(Method::POST, (0..WORKLOADS).map(|index| workload(&format!("large{index}"), 0, 2000 + index))).await?;
    let mut handovers = Vec::new();
    for round in 0..5 {
        let (next, status) = (format!("small{}", round + 1), format!("{WORKLOAD_PATH}/small{round}/status"));
        rig.call_all(Method::POST, [workload(&next, 0, 1000)].into_iter()).await?;
        rig.wait_until_idle().await?;
        let finished = json!({"status": {"conditions": [condition("QuotaReserved"), condition("Admitted"), condition("Finished")]}});
        let (writes, start) = (rig.writes().await?, Instant::now());
        rig.call(Method::PATCH, &status, &finished).await?;
        let time = starts.until(|seen| seen.get(&next).copied()).await - start;
        rig.wait_until_idle().await?;
        handovers.push((time, rig.writes().await? - writes));
    }
    handovers.sort_by_key(|(time, _)| *time);
    let (time, writes) = handovers[handovers.len() / 2];
    Ok(format!(
        "{} ms and {writes} writes from a finish to the next admission; peak {} MiB",
        time.as_millis(),
        rig.peak_mib()?
    ))
}

/// In a large cluster with the capacity check `Free`, a Workload waits for one pod to leave its node.
async fn room(rig: &Rig) -> Result<String> {
    make_queues(rig, 1, 1000, "None").await?;
    let checked = json!({"metadata": {"annotations": {berth_api::keys::CAPACITY_CHECK: "Free"}}});
    rig.call(Method::PATCH, &format!("{KUEUE}/resourceflavors/any"), &checked).await?;
    rig.call_all(Method::POST, (0..objects::NODES).map(|index| ("/api/v1/nodes".to_owned(), objects::node(index))))
        .await?;
    let cpu = rig.cpu_seconds()?;
    for first in (0..objects::PODS).step_by(objects::NODES) {
        rig.call_all(
            Method::POST,
            (first..first + objects::NODES).map(|index| (POD_PATH.to_owned(), objects::pod(index))),
        )
        .await?;
    }
    rig.wait_until_idle().await?;
    let cpu = (rig.cpu_seconds()? - cpu) / objects::PODS as f64 * 1e6;
    let (starts, mut times) = (admissions(rig).await?, Vec::new());
    for round in 0..9 {
        // Each node has 56 CPUs free, and each pod takes two.
        let name = format!("wide{round}");
        rig.call_all(Method::POST, [workload(&name, 0, 58_000)].into_iter()).await?;
        rig.wait_until_idle().await?;
        let start = Instant::now();
        rig.call(Method::DELETE, &format!("{POD_PATH}/pod-{round}"), &json!({"gracePeriodSeconds": 0})).await?;
        times.push(starts.until(|seen| seen.get(&name).copied()).await - start);
    }
    times.sort_unstable();
    Ok(format!(
        "{} ms ({} at most) from a pod's deletion to the admission; {cpu:.0} µs of CPU for each new pod; peak {} MiB",
        times[times.len() / 2].as_millis(),
        times[times.len() - 1].as_millis(),
        rig.peak_mib()?
    ))
}
