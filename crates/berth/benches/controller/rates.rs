//! How fast Workloads, Jobs and pods start, and what each costs.

use std::time::Instant;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use crate::inputs::*;
use crate::report::{count, row, time};
use crate::rig::{Rig, Starts};

/// Measures how fast `objects` start after `load`, and what each costs until Berth is idle again.
async fn throughput(
    (case, work): (&str, &str),
    rig: &Rig,
    (starts, objects): (&Starts, usize),
    load: impl Future<Output = Result<Vec<Value>>>,
) -> Result<()> {
    rig.wait_until_idle().await?;
    let (writes, cpu, start) = (rig.writes().await?, rig.cpu_time()?, Instant::now());
    load.await?;
    starts.until(|seen| (seen.len() == objects).then_some(())).await;
    let rate = format!("{:.0} a second", objects as f64 / start.elapsed().as_secs_f64());
    rig.wait_until_idle().await?;
    let writes = format!("{:.2}", (rig.writes().await? - writes) / objects as f64);
    let (cpu, work) = (time((rig.cpu_time()? - cpu) / objects as u32), format!("{} {work}", count(objects)));
    row(&[&format!("`{case}`"), &work, &rate, &writes, &cpu, &rig.peak_memory()?]);
    Ok(())
}

/// The API server's own limit: one prepared status update per Workload, with no controller and no webhook.
pub(crate) async fn floor(rig: &mut Rig) -> Result<()> {
    rig.berth.kill()?;
    rig.delete_webhooks().await?;
    rig.wait_until_idle().await?;
    let (stored, starts) = (held_workloads(rig).await?, admissions(rig).await?);
    let updates = stored.into_iter().map(|mut workload| {
        workload["status"] = admitted();
        (format!("{WORKLOAD_PATH}/{}/status", workload["metadata"]["name"].as_str().unwrap_or_default()), workload)
    });
    rig.wait_until_idle().await?;
    let start = Instant::now();
    rig.call_all(Method::PUT, updates).await?;
    starts.until(|seen| (seen.len() == WORKLOADS).then_some(())).await;
    let rate = format!("{:.0} a second", WORKLOADS as f64 / start.elapsed().as_secs_f64());
    row(&[
        "`floor`",
        &format!("{} ready-made status updates, with no controller", count(WORKLOADS)),
        &rate,
        "",
        "",
        "",
    ]);
    Ok(())
}

/// Releases a backlog of held Workloads at once. All of them fit the quota.
pub(crate) async fn drain(rig: &Rig) -> Result<()> {
    make_queues(rig, QUEUES, WORKLOADS, "Hold").await?;
    held_workloads(rig).await?;
    let releases =
        (0..QUEUES).map(|index| (format!("{KUEUE}/clusterqueues/q{index}"), json!({"spec": {"stopPolicy": "None"}})));
    let case = ("drain", "held Workloads in 30 queues are released at once");
    throughput(case, rig, (&admissions(rig).await?, WORKLOADS), rig.call_all(Method::PATCH, releases)).await
}

/// Submits Jobs as fast as the API server accepts them. All fit the quota. Creating a Job counts as a write.
pub(crate) async fn jobs(rig: &Rig) -> Result<()> {
    make_queues(rig, QUEUES, WORKLOADS, "None").await?;
    let job = |index: usize| job(&format!("j{index}"), index % QUEUES);
    let starts = rig.watch(JOB_PATH, |job| job["spec"]["suspend"] != true).await?;
    throughput(
        ("jobs", "Jobs are created and started"),
        rig,
        (&starts, WORKLOADS / 2),
        rig.call_all(Method::POST, (0..WORKLOADS / 2).map(job)),
    )
    .await
}

/// Creates pod groups and waits until their gates are removed. Creating a pod counts as a write.
pub(crate) async fn group(rig: &Rig) -> Result<()> {
    make_queues(rig, 1, WORKLOADS, "None").await?;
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
        let case = ("group", "pods of one group are created and started");
        throughput(case, rig, (&starts, size), rig.call_all(Method::POST, (0..size).map(pod))).await?;
    }
    Ok(())
}

/// Workloads of different sizes are pending in a full queue. Only the last fits the quota that a finishing job frees.
pub(crate) async fn backlog(rig: &Rig) -> Result<()> {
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
    let (delay, writes) = handovers[handovers.len() / 2];
    let work = format!("A Workload finishes, and frees quota for the last of {} waiting Workloads", count(WORKLOADS));
    row(&[
        "`backlog`",
        &work,
        &format!("{} to its admission", time(delay)),
        &writes.to_string(),
        "",
        &rig.peak_memory()?,
    ]);
    Ok(())
}
