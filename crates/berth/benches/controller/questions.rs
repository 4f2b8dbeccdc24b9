//! What the commands that read many Workloads cost, and how much their queries slow admission.

use std::time::{Duration, Instant};

use anyhow::Result;
use http::Method;
use serde_json::json;

use crate::inputs::{KUEUE, QUEUES, WORKLOADS, admissions, make_queues, workload};
use crate::report::{count, header, row, time};
use crate::rig::Rig;

const WAITING: usize = 10_000;
const LISTED: usize = 20_000;
/// Whether the client asks during each release. A drift of the rate affects both kinds of release alike.
const RELEASES: [bool; 10] = [false, true, true, false, false, true, true, false, false, true];
const RELEASED: usize = 1200;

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
pub(crate) async fn why(rig: &Rig) -> Result<()> {
    fill_queue(rig).await?;
    let mut times = Vec::new();
    for place in (0..WAITING).step_by(WAITING / 100) {
        times.push(time_why(rig, place).await?);
    }
    times.sort_unstable();
    header(&["Command", "Median", "Slowest", "The controller's peak memory"]);
    let command = format!("`berth why` in a queue of {}", count(WAITING));
    row(&[&command, &time(times[times.len() / 2]), &time(times[times.len() - 1]), &rig.peak_memory()?]);
    Ok(())
}

pub(crate) async fn list(rig: &Rig) -> Result<()> {
    make_queues(rig, QUEUES, 0, "None").await?;
    rig.delete_webhooks().await?;
    rig.call_each(Method::POST, (0..LISTED).map(|index| workload(&format!("w{index}"), index % QUEUES, 1000))).await?;
    rig.wait_until_idle().await?;
    header(&[&format!("Command, with {} waiting Workloads", count(LISTED)), "Time", "Peak memory"]);
    for command in ["list workload", "list workload -o json"] {
        let start = Instant::now();
        let peak = rig.peak_of_command(&Vec::from_iter(command.split(' ')))?;
        row(&[&format!("`berth {command}`"), &time(start.elapsed()), &format!("{peak} MiB")]);
    }
    Ok(())
}

/// Releases held Workloads in batches. During half of the batches, `berth why` runs back to back.
pub(crate) async fn drain_under_queries(rig: &Rig) -> Result<()> {
    fill_queue(rig).await?;
    let held = (0..RELEASES.len() * RELEASED).map(|index| workload(&format!("w{index}"), index % QUEUES, 1000));
    rig.call_each(Method::POST, held).await?;
    let (starts, mut spent, mut answers) = (admissions(rig).await?, [Duration::ZERO; 2], Vec::new());
    for (batch, is_asked) in RELEASES.into_iter().enumerate() {
        rig.wait_until_idle().await?;
        starts.forget();
        let releases = (0..QUEUES).filter(|index| index % RELEASES.len() == batch);
        let releases =
            releases.map(|index| (format!("{KUEUE}/clusterqueues/q{index}"), json!({"spec": {"stopPolicy": "None"}})));
        let start = Instant::now();
        let draining = async {
            rig.call_all(Method::PATCH, releases).await?;
            starts.until(|seen| (seen.len() >= RELEASED).then_some(())).await;
            anyhow::Ok(start.elapsed())
        };
        let asking = async {
            loop {
                match time_why(rig, WAITING - 1).await {
                    Ok(time) => answers.push(time),
                    Err(error) => return error,
                }
            }
        };
        spent[usize::from(is_asked)] += tokio::select! {
            elapsed = draining => elapsed?,
            error = asking, if is_asked => return Err(error),
        };
    }
    let [alone, asked] =
        spent.map(|spent| format!("{:.0}", (RELEASES.len() / 2 * RELEASED) as f64 / spent.as_secs_f64()));
    header(&["Client", "Admissions a second", "Answers", "Slowest answer"]);
    row(&["None", &alone, "", ""]);
    row(&[
        "One asks without a pause",
        &asked,
        &count(answers.len()),
        &time(answers.iter().max().copied().unwrap_or_default()),
    ]);
    Ok(())
}
