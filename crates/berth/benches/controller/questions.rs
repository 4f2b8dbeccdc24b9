//! How fast `berth why` responds, and how much its queries slow admission.

use std::time::{Duration, Instant};

use anyhow::Result;
use http::Method;
use serde_json::json;

use crate::rig::Rig;
use crate::{KUEUE, QUEUES, WORKLOADS, admissions, held_workloads, make_queues, workload};

const WAITING: usize = 10_000;

/// Creates pending Workloads with time limits in the ClusterQueue `q30`, whose quota is all in use.
async fn fill_queue(rig: &Rig) -> Result<()> {
    let limited = |index: usize| {
        let (path, mut workload) = workload(&format!("long{index}"), QUEUES, WORKLOADS * 100);
        workload["spec"]["maximumExecutionTimeSeconds"] = (36_000 + index).into();
        (path, workload)
    };
    make_queues(rig, QUEUES + 1, WORKLOADS, "Hold").await?;
    rig.call(Method::PATCH, &format!("{KUEUE}/clusterqueues/q{QUEUES}"), &json!({"spec": {"stopPolicy": "None"}}))
        .await?;
    rig.call_all(Method::POST, (0..WAITING + 10).map(limited)).await?;
    rig.wait_until_idle().await
}

async fn time_why(rig: &Rig, place: usize) -> Result<Duration> {
    let start = Instant::now();
    rig.command(&["why", &format!("workload/long{}", place + 10)]).await?;
    Ok(start.elapsed())
}

/// Times the whole command, for Workloads from the head of the queue to its tail.
pub(crate) async fn why(rig: &Rig) -> Result<String> {
    fill_queue(rig).await?;
    let mut times = Vec::new();
    for place in (0..WAITING).step_by(WAITING / 100) {
        times.push(time_why(rig, place).await?);
    }
    times.sort_unstable();
    let [median, slowest] = [times[times.len() / 2], times[times.len() - 1]].map(|time| time.as_millis());
    Ok(format!("{median} ms ({slowest} at most) with {WAITING} waiting; peak {} MiB", rig.peak_mib()?))
}

/// Drains the queues in thirds: without queries, while `berth why` runs back to back, and without queries again.
pub(crate) async fn drain_under_queries(rig: &Rig) -> Result<String> {
    fill_queue(rig).await?;
    held_workloads(rig).await?;
    let (starts, mut figures) = (admissions(rig).await?, String::new());
    for (third, is_asked) in [false, true, false].into_iter().enumerate() {
        rig.wait_until_idle().await?;
        starts.forget();
        let releases = (0..QUEUES).filter(|index| index % 3 == third);
        let releases =
            releases.map(|index| (format!("{KUEUE}/clusterqueues/q{index}"), json!({"spec": {"stopPolicy": "None"}})));
        let (start, mut times) = (Instant::now(), Vec::new());
        let draining = async {
            rig.call_all(Method::PATCH, releases).await?;
            starts.until(|seen| (seen.len() >= WORKLOADS / 3).then_some(())).await;
            anyhow::Ok((WORKLOADS / 3) as f64 / start.elapsed().as_secs_f64())
        };
        let asking = async {
            loop {
                match time_why(rig, WAITING - 1).await {
                    Ok(time) => times.push(time),
                    Err(error) => return error,
                }
            }
        };
        let rate = tokio::select! {
            rate = draining => rate?,
            error = asking, if is_asked => return Err(error),
        };
        let slowest = times.iter().max().map(|time| format!("; the slowest answer {} ms", time.as_millis()));
        figures += &format!("\n  asked {} times: {rate:.0} a second{}", times.len(), slowest.unwrap_or_default());
    }
    Ok(figures)
}
