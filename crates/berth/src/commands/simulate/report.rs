//! A simulation's report as tables for a terminal.

use std::io::{Result, Write};
use std::time::Duration;

use berth_api::duration;
use berth_report::answers::Grouping;
use berth_sim::{NodeReport, Outcome, Report, Seconds, Summary, WorkloadReport};

use crate::output::{self, or_dash};

pub(super) const MAX_ROWS: usize = 100;

fn time(Seconds(milliseconds): Seconds) -> String {
    duration::format(Duration::from_millis(milliseconds.unsigned_abs()))
}

pub(crate) fn outcome(workload: &WorkloadReport) -> &'static str {
    match workload.outcome {
        Outcome::Finished => "finished",
        Outcome::OutOfTime => "hit time limit",
        Outcome::NeverAdmitted => "never admitted",
        Outcome::Displaced => "preempted, never readmitted",
        Outcome::Unschedulable => "fits no node",
    }
}

pub(crate) fn name(workload: &WorkloadReport) -> String {
    format!("{}/{}", workload.namespace, workload.name)
}

fn table<const N: usize>(
    out: &mut impl Write,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    output::table(out, &header, rows, MAX_ROWS)
}

pub(crate) fn write(out: &mut impl Write, report: &Report) -> Result<()> {
    let workloads = report.workloads.iter().map(|workload| {
        let has_run = workload.started_seconds.is_some();
        [
            name(workload),
            or_dash(workload.cluster_queue.as_deref().map(str::to_owned)),
            or_dash(Some(workload.flavors.join(","))),
            time(workload.submitted_seconds),
            or_dash(workload.started_seconds.map(time)),
            or_dash(workload.ended_seconds.map(time)),
            or_dash(has_run.then(|| time(workload.wait_seconds))),
            outcome(workload).to_owned(),
        ]
    });
    table(out, ["WORKLOAD", "CLUSTERQUEUE", "FLAVORS", "ARRIVED", "STARTED", "ENDED", "WAITED", "OUTCOME"], workloads)?;

    // Workloads that never ended come first, so that the row limit does not cut them off.
    let by_ending =
        |has_ended| report.workloads.iter().filter(move |workload| workload.ended_seconds.is_some() == has_ended);
    let waits = by_ending(false)
        .chain(by_ending(true))
        .filter_map(|workload| Some([name(workload), workload.waited_because.as_deref()?.to_owned()]));
    table(out, ["WORKLOAD", "WHY IT WAITED"], waits)?;

    let preemptions = report.preemptions.iter().map(|preemption| {
        let by = format!("{}, {}", preemption.preemptor, preemption.explanation);
        [preemption.victim.clone(), time(preemption.at_seconds), time(preemption.lost_seconds), by]
    });
    table(out, ["WORKLOAD", "PREEMPTED AT", "RUN TIME LOST", "PREEMPTED BY"], preemptions)?;

    let quotas = report.queues.iter().flat_map(|queue| queue.resources.iter().map(move |used| (queue, used)));
    let quotas = quotas.map(|(queue, used)| {
        let mean = or_dash(used.utilization.map(|fraction| format!("{:.0}%", fraction * 100.0)));
        [
            queue.name.to_string(),
            used.flavor.to_string(),
            used.resource.to_string(),
            used.nominal_quota.clone(),
            used.peak.clone(),
            mean,
        ]
    });
    table(out, ["CLUSTERQUEUE", "FLAVOR", "RESOURCE", "QUOTA", "PEAK USED", "MEAN % OF QUOTA"], quotas)?;
    crate::commands::usage::table(out, Grouping::QUEUE, &report.usage, MAX_ROWS)?;
    crate::commands::usage::table(out, Grouping::USER, &report.usage_by_user, MAX_ROWS)?;
    summary(out, &report.summary)?;
    report.nodes.as_ref().map_or(Ok(()), |node_report| nodes(out, node_report))
}

fn nodes(out: &mut impl Write, report: &NodeReport) -> Result<()> {
    let NodeReport {
        count,
        gpus,
        admitted_pods,
        pods_without_node,
        idle_gpu_hours,
        stranded_gpu_hours,
        peak_stranded_gpus,
    } = report;
    writeln!(
        out,
        "Nodes: {count}, with {gpus} GPUs. Admitted pods: {admitted_pods}, of which {pods_without_node} fit on no \
         node when admitted."
    )?;
    if *gpus == 0 {
        return Ok(());
    }
    writeln!(
        out,
        "Idle GPU-hours: {idle_gpu_hours:.1}, of which {stranded_gpu_hours:.1} were stranded on nodes where no \
         waiting pod fit (at most {peak_stranded_gpus} GPUs at once)."
    )
}

fn summary(out: &mut impl Write, summary: &Summary) -> Result<()> {
    let Summary { workloads, finished, never_admitted, preemptions, mean_bounded_slowdown, .. } = summary;
    if summary.skipped_trace_rows > 0 {
        writeln!(out, "Skipped rows of the trace: {}.", summary.skipped_trace_rows)?;
    }
    if *workloads == 0 {
        return writeln!(out, "There is no queued Job or Workload to simulate.");
    }
    let out_of_time = if summary.out_of_time > 0 {
        format!(", hit their time limit: {}", summary.out_of_time)
    } else {
        String::new()
    };
    writeln!(
        out,
        "Workloads: {workloads}, finished: {finished}{out_of_time}, never admitted: {never_admitted}, preemptions: \
         {preemptions}."
    )?;
    if summary.trial_runs_ended > 0 {
        let (count, lost) = (summary.trial_runs_ended, time(summary.trial_seconds_lost));
        writeln!(out, "Trial runs after which the job was queued again: {count}, with {lost} of run time lost.")?;
    }
    let mean = time(Seconds(summary.mean_wait_seconds.round() as i64 * 1000));
    let (longest, end) = (time(summary.longest_wait_seconds), time(summary.end_seconds));
    writeln!(
        out,
        "Mean wait: {mean}, longest wait: {longest}, mean bounded slowdown: {mean_bounded_slowdown:.2}. Simulated \
         time: {end}."
    )
}
