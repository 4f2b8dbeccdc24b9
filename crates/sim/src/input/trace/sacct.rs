//! Reads the output of Slurm's `sacct --parsable2` or `--parsable`.

use berth_model::intake::submitter;
use std::collections::hash_map::Entry;

use berth_api::resources::MAX_POD_SETS;
use berth_engine::Time;
use rustc_hash::FxHashMap;

use super::lines::Lines;
use super::row::{Row, whole_number};
use super::table::{Format, Table};
use super::tres::{self, Tres};
use super::{Builder, Job, Run};

pub(super) const JOBS: Format = Format {
    required: &[
        &["JobID", "JobIDRaw"],
        &["Submit"],
        &["Elapsed", "ElapsedRaw", "End"],
        &["Start", "Elapsed", "ElapsedRaw"],
        &["AllocTRES", "ReqTRES", "AllocCPUS", "NCPUS", "ReqCPUS"],
    ],
    optional: &[
        "Cluster",
        "Eligible",
        "State",
        "Timelimit",
        "TimelimitRaw",
        "NNodes",
        "AllocNodes",
        "ReqNodes",
        "ReqMem",
        "User",
    ],
    free_text: &[
        "JobName",
        "AdminComment",
        "Comment",
        "Constraints",
        "Container",
        "Extra",
        "StdErr",
        "StdIn",
        "StdOut",
        "SubmitLine",
        "SystemComment",
        "WorkDir",
    ],
    advice: "for Slurm, run sacct --parsable2 --format JobID,Submit,Eligible,Start,End,Elapsed,Timelimit,AllocTRES",
};

/// Finds the job that a row belongs to. The values are indexes into [`super::Trace::jobs`], and the ids include the
/// cluster's name.
#[derive(Default)]
struct Records {
    /// By id, submit time and start time. A job that spans two periods appears in the output for both.
    runs: FxHashMap<(Box<str>, Time, Option<Time>), usize>,
    /// How often each component of a heterogeneous job has run.
    component_runs: FxHashMap<Box<str>, u32>,
    /// By the id that the components share, and the number of the run.
    heterogeneous: FxHashMap<(Box<str>, u32), usize>,
}

pub(super) fn read(table: &Table, lines: &mut Lines, builder: &mut Builder) {
    builder.trace.has_slurm_gpu_types = true;
    if !table.has("AllocTRES") && !table.has("ReqTRES") {
        let name = lines.name();
        builder.trace.warnings.push(format!("{name} has no column AllocTRES, so its jobs ask for no GPUs"));
    }
    let mut records = Records::default();
    table.read(lines, |lines, row| records.take(table, row, lines, builder));
}

impl Records {
    fn take(&mut self, table: &Table, row: &Row, lines: &mut Lines, builder: &mut Builder) -> Result<(), String> {
        let id_column = if table.has("JobID") { "JobID" } else { "JobIDRaw" };
        let Some(id) = job_id(row.name(id_column)?).map_err(|why| row.refusal(id_column, why))? else {
            return Ok(());
        };
        let submitted = builder.timeline.required(row, "Submit")?;
        let start = builder.timeline.optional(row, "Start")?;
        let Some(run) = run(table, row, start, builder)? else {
            builder.skip("that never started");
            return Ok(());
        };
        let (shared_id, component) = id.split_once('+').map_or((id, None), |(id, offset)| (id, Some(offset)));
        let job = Job {
            line: row.line,
            name: format!("job-{shared_id}").into(),
            // Until it is eligible, a job waits for a dependency, a begin time or a release, and not for resources.
            at: builder.timeline.optional(row, "Eligible")?.unwrap_or(submitted).max(submitted),
            run,
            limit_seconds: time_limit(row)?,
            submitter: row.value("User").map_or(0, submitter),
            pods: builder.shared(&resources(row)?.pods()),
        };
        let in_cluster = |id: &str| Box::<str>::from(format!("{}/{id}", row.text("Cluster")));
        let entry = match self.runs.entry((in_cluster(id), submitted, start)) {
            Entry::Vacant(entry) => entry,
            Entry::Occupied(entry) => {
                let known = &mut builder.trace.jobs[*entry.get()];
                known.run = known.run.max(run);
                builder.skip("that repeat an earlier row");
                return Ok(());
            }
        };
        let mut index = builder.trace.jobs.len();
        if component.is_some() {
            let runs = self.component_runs.entry(in_cluster(id)).and_modify(|runs| *runs += 1).or_default();
            index = *self.heterogeneous.entry((in_cluster(shared_id), *runs)).or_insert(index);
        }
        if index < builder.trace.jobs.len() {
            join(builder, index, &job).map_err(|why| row.refusal(id_column, &why))?;
        } else {
            builder.add(lines, job);
        }
        entry.insert(index);
        Ok(())
    }
}

/// Checks `17`, `17_3` (a task of an array), `17_[4-9%2]` (its pending tasks) or `17+1` (a component of a heterogeneous
/// job). None for a step such as `17.batch` or `17_3.0`, which runs within its job's allocation.
fn job_id(text: &str) -> Result<Option<&str>, &'static str> {
    let (id, step) = text.split_once('.').map_or((text, None), |(id, step)| (id, Some(step)));
    let (number, part) = id.split_once(['_', '+']).map_or((id, None), |(number, part)| (number, Some(part)));
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if !is_number(number) || !part.is_none_or(|part| is_number(part) || part.starts_with('[')) {
        return Err("is not the id of a Slurm job, such as 17, 17_3, 17+1 or 17.batch");
    }
    Ok(step.is_none().then_some(id))
}

/// The components of a heterogeneous job start together, so they are the pod sets of one Workload.
fn join(builder: &mut Builder, index: usize, component: &Job) -> Result<(), String> {
    let mut all = builder.trace.jobs[index].pods.to_vec();
    for pods in component.pods.iter() {
        match all.iter_mut().find(|known| known.request_the_same(pods)) {
            Some(known) => known.count = known.count.saturating_add(pods.count),
            None => all.push(pods.clone()),
        }
    }
    if all.len() > MAX_POD_SETS {
        return Err(format!("gives its job more than the limit of {MAX_POD_SETS} sizes of pod; delete the job's rows"));
    }
    let pods = builder.shared(&all);
    let job = &mut builder.trace.jobs[index];
    (job.pods, job.at, job.run) = (pods, job.at.max(component.at), job.run.max(component.run));
    job.limit_seconds = job.limit_seconds.zip(component.limit_seconds).map(|(first, other)| first.max(other));
    Ok(())
}

/// None if the job never started.
fn run(table: &Table, row: &Row, start: Option<Time>, builder: &mut Builder) -> Result<Option<Run>, String> {
    let end = builder.timeline.optional(row, "End")?;
    // Elapsed leaves out the time for which the job was suspended, and does not jump when the clocks change.
    let seconds = row.parsed("Elapsed", duration)?.or(row.parsed("ElapsedRaw", whole_number)?);
    let elapsed = seconds.map(|seconds| Time::from(seconds) * 1000);
    let state = row.text("State").to_ascii_uppercase();
    let is_instant = elapsed.map_or(start == end, |elapsed| elapsed == 0);
    let has_no_allocation = table.has("AllocTRES") && row.value("AllocTRES").is_none();
    // For a job that is cancelled while pending, some versions of Slurm set the start time to the end time.
    let was_never_placed = is_instant && (has_no_allocation || state.starts_with("CANCELLED"));
    if state.starts_with("PENDING") || was_never_placed {
        return Ok(None);
    }
    if table.has("Start") && start.is_none() && elapsed.is_none_or(|elapsed| elapsed == 0) {
        return Ok(None);
    }
    let is_running = if table.has("End") { end.is_none() } else { matches!(&*state, "RUNNING" | "SUSPENDED") };
    Ok(Some(match (elapsed, start, end) {
        (Some(elapsed), ..) if is_running => Run::SoFar(elapsed),
        (Some(elapsed), ..) => Run::Ended(elapsed),
        (None, Some(start), Some(end)) if end < start => {
            return Err(row.refusal("End", "is before Start, as when the clocks go back; add the column Elapsed"));
        }
        (None, Some(start), Some(end)) => Run::Ended(end - start),
        (None, Some(start), None) if is_running => Run::Since(start),
        _ => return Err(row.missing(if table.has("Elapsed") { "Elapsed" } else { "ElapsedRaw" }, "the job's run time")),
    }))
}

fn time_limit(row: &Row) -> Result<Option<u32>, String> {
    let minutes = |text: &str| whole_number(text).map(|minutes| minutes.saturating_mul(60));
    let seconds = |column, parse: &dyn Fn(&str) -> Result<u32, String>| {
        let is_none = |word: &str| row.text(column).eq_ignore_ascii_case(word);
        if ["UNLIMITED", "Partition_Limit", "INVALID"].into_iter().any(is_none) {
            return Ok(None);
        }
        row.parsed(column, parse)
    };
    let limit = seconds("Timelimit", &duration)?.or(seconds("TimelimitRaw", &minutes)?);
    // A Workload's limit ends at 68 years, which is as good as none.
    Ok(limit.filter(|seconds| (1..=i32::MAX.unsigned_abs()).contains(seconds)))
}

/// The seconds of `1-02:03:04`, `02:03:04` or `03:04`.
fn duration(text: &str) -> Result<u32, String> {
    let seconds = || {
        let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let parts = clock.split(':').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()?;
        let (days, hours, minutes, seconds) = match (days, &parts[..]) {
            (days, &[hours, minutes @ ..60, seconds @ ..60]) => (days.unwrap_or("0"), hours, minutes, seconds),
            (None, &[minutes @ ..60, seconds @ ..60]) => ("0", 0, minutes, seconds),
            _ => return None,
        };
        let hours = days.parse::<u32>().ok()?.checked_mul(24)?.checked_add(hours)?;
        hours.checked_mul(3600)?.checked_add(minutes * 60 + seconds)
    };
    seconds().ok_or_else(|| "is not a duration such as 02:03:04 or 1-02:03:04".to_owned())
}

/// What the job was given, or else what it asked for.
fn resources(row: &Row) -> Result<Tres, String> {
    match (row.parsed("AllocTRES", Tres::parse)?, row.parsed("ReqTRES", Tres::parse)?) {
        // A job that accepted any GPU is not restricted to the type that it happened to get.
        (Some(given), asked) => Ok(Tres { gpu_types: asked.map(|asked| asked.gpu_types).unwrap_or_default(), ..given }),
        (None, Some(asked)) => Ok(asked),
        (None, None) => resources_without_tres(row),
    }
}

fn resources_without_tres(row: &Row) -> Result<Tres, String> {
    let first_count = |columns: [&str; 3]| -> Result<_, String> {
        let counts =
            columns.map(|column| row.parsed(column, tres::count)).into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(counts.into_iter().flatten().find(|count| *count > 0))
    };
    let cpus = first_count(["AllocCPUS", "NCPUS", "ReqCPUS"])?;
    let cpus = cpus.ok_or("the job ran, but neither AllocTRES nor a column such as AllocCPUS gives its CPUs")?;
    let nodes = first_count(["AllocNodes", "NNodes", "ReqNodes"])?.unwrap_or(1);
    // Before Slurm 21.08, `4Gc` is for each CPU and `4Gn` for each node. `0?` is not known.
    let memory = row.parsed("ReqMem", |text| {
        let per_unit = [('c', cpus), ('n', nodes), ('?', 0)];
        let suffixed = per_unit.into_iter().find_map(|(suffix, times)| Some((text.strip_suffix(suffix)?, times)));
        let (amount, times) = suffixed.unwrap_or((text, 1));
        Ok(tres::mebibytes(amount)?.saturating_mul(times.into()))
    })?;
    Ok(Tres { nodes, cpus, memory_mib: memory.unwrap_or(0), ..Tres::default() })
}
