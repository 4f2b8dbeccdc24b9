//! `berth queue`

use std::collections::BTreeSet;
use std::io::{Result, Write};
use std::time::Duration;

use berth_model::amounts::{amount, in_words, short_name};
use berth_report::answers::{PendingJob, QueueLength, QueueQuery, QueueReport};

use crate::cli::users::Whose;
use crate::cluster::reports::ReportClient;
use crate::output::clock::{Clock, start_legend};
use crate::output::{self, Format, escape, or_dash, short_duration, terminal};

const REFRESH: Duration = Duration::from_secs(2);

/// List the waiting jobs, why they wait, and when they will start
#[derive(clap::Args)]
#[command(after_help = "\
A start time with \"by\" assumes that jobs run until their time limits. One with \"about\" assumes that jobs run as \
long as similar jobs did. Both assume that no new job goes first. Times are in your own time zone.

Examples:
  berth queue
  berth queue --mine
  berth queue train -n nlp --watch")]
pub(crate) struct Options {
    /// Only this ClusterQueue or LocalQueue
    #[arg(value_name = "QUEUE")]
    queue: Option<String>,
    /// Show the queue again whenever it changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    whose: Whose,
    /// The most jobs to show for each ClusterQueue
    #[arg(long, value_name = "COUNT", default_value_t = QueueQuery::default().limit)]
    limit: usize,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

pub(crate) fn run(Options { queue, watch, whose, limit, output, reports }: &Options) -> anyhow::Result<()> {
    let query = QueueQuery { queue: queue.clone(), user: whose.submitted_by.clone(), mine: whose.mine, limit: *limit };
    let report = format!("queue?{}", serde_urlencoded::to_string(query)?);
    let (mut out, mut shown) = (terminal::stdout(), None);
    let redraws = *watch && out.is_terminal() && matches!(output, Format::Table);
    loop {
        match reports.fetch::<QueueReport>(&report) {
            Ok(answer) => {
                let content = Some(serde_json::to_vec(&(
                    &answer.waiting,
                    &answer.cluster_queues,
                    &answer.without_workload,
                    &answer.reservations,
                ))?);
                if redraws || content != shown {
                    let mut text = Vec::new();
                    match output {
                        Format::Json => output::json(&mut text, &answer)?,
                        Format::Table => tables(&mut text, &answer)?,
                    }
                    if redraws {
                        out.clear_screen()?;
                    }
                    out.write_all(&text).and_then(|()| out.flush())?;
                }
                shown = content;
            }
            // `--watch` continues through a restart of the controller.
            Err(error) if shown.is_some() => eprintln!("berth: {error:#}"),
            Err(error) => return Err(error),
        }
        if !watch {
            return Ok(());
        }
        std::thread::sleep(REFRESH);
    }
}

fn tables(out: &mut impl Write, report: &QueueReport) -> Result<()> {
    let clock = Clock::at(report.at);
    for reservation in &report.reservations {
        writeln!(
            out,
            "{}",
            escape(&format!("Reservation {}: {}", reservation.name, reservation.in_words(|at| clock.time(at))))
        )?;
    }
    if report.waiting.is_empty() && report.without_workload.is_empty() && report.omitted == 0 {
        return writeln!(out, "No job is waiting.");
    }
    let resources = BTreeSet::from_iter(report.waiting.iter().flat_map(|job| job.requests.keys()));
    let has_one_gpu_vendor = resources.iter().filter(|resource| is_gpu(resource)).count() <= 1;
    let has_users = report.waiting.iter().any(|job| job.user.is_some());
    for group in report.waiting.chunk_by(|a, b| a.cluster_queue == b.cluster_queue) {
        match report.cluster_queues.iter().find(|queue| Some(&queue.name) == group[0].cluster_queue.as_ref()) {
            Some(QueueLength { name, order, waiting }) => {
                let backfill = if order.ends_with("FIFO") { "" } else { " backfill" };
                writeln!(out, "ClusterQueue {} ({}{backfill}): {waiting} waiting", escape(name), escape(order))?;
            }
            None => writeln!(out, "Other waiting jobs, which have no position in a queue")?,
        }
        // Reasons are long and often the same, so each is printed once, as a footnote.
        let mut reasons = Vec::new();
        let rows = Vec::from_iter(group.iter().map(|job| {
            let index = reasons.iter().position(|known| *known == &job.reason).unwrap_or_else(|| {
                reasons.push(&job.reason);
                reasons.len() - 1
            });
            let mut cells = vec![
                or_dash(job.position.map(|position| position.to_string())),
                format!("{}/{}", job.namespace, job.title()),
                or_dash(Some(job.local_queue.clone())),
                job.priority.to_string(),
                or_dash(Some(requests(job, has_one_gpu_vendor))),
                or_dash(job.time_limit_seconds.map(|seconds| short_duration(seconds as f64))),
                clock.since(job.queued_at),
                format!("[{}]{}", index + 1, if job.has_reservation { ", has a reservation" } else { "" }),
                clock.start(&job.start),
            ];
            if has_users {
                cells.insert(2, or_dash(job.user.as_deref().map(str::to_owned)));
            }
            cells
        }));
        let mut header =
            vec!["POSITION", "JOB", "LOCALQUEUE", "PRIORITY", "REQUESTS", "TIME LIMIT", "WAITED", "REASON", "STARTS"];
        if has_users {
            header.insert(2, "USER");
        }
        output::table(out, &header, rows.into_iter(), usize::MAX)?;
        (1..).zip(reasons).try_for_each(|(number, reason)| writeln!(out, "[{number}] {}", escape(reason)))?;
        writeln!(out)?;
    }
    if !report.without_workload.is_empty() {
        writeln!(out, "Jobs that have no Workload, and so are in no queue")?;
        let rows = report.without_workload.iter().map(|job| {
            let name = format!("{}/{}", job.namespace, job.job);
            [name, or_dash(job.local_queue.clone()), clock.since(job.created_at), job.reason.clone()]
        });
        output::table(out, &["JOB", "LOCALQUEUE", "WAITED", "REASON"], rows, usize::MAX)?;
    }
    let starts = Vec::from_iter(report.waiting.iter().map(|job| clock.start(&job.start)));
    start_legend(&starts).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    match report.omitted {
        0 => Ok(()),
        more => writeln!(out, "… and {more} more; raise --limit to see them"),
    }
}

fn is_gpu(resource: &str) -> bool {
    short_name(resource) == "GPU"
}

/// Such as `8 GPUs, 4 CPUs, 16Gi memory`. With GPUs of several vendors, each has its resource's name.
fn requests(job: &PendingJob, has_one_gpu_vendor: bool) -> String {
    let mut requests = Vec::from_iter(&job.requests);
    requests.sort_by_key(|(resource, _)| !is_gpu(resource));
    let each = requests.into_iter().map(|(resource, quantity)| match quantity.parse() {
        Ok(exact) if has_one_gpu_vendor || !is_gpu(resource) => in_words(resource, amount(resource, exact)),
        _ => format!("{quantity} {resource}"),
    });
    Vec::from_iter(each).join(", ")
}
