//! `berth queue`

use std::io::{Result, Write};
use std::time::Duration;

use berth_report::answers::{PendingJob, QueueQuery, QueueReport};

use crate::cluster::reports::ReportClient;
use crate::output::clock::Clock;
use crate::output::{self, Format, escape, or_dash, short_duration, terminal};

const REFRESH: Duration = Duration::from_secs(2);

/// Show who waits, why, and when they will start
#[derive(clap::Args)]
#[command(after_help = "\
\"by\" is when a job starts if everyone runs to their time limit, \"about\" if they run as long as like jobs have.
Both assume that nobody else arrives. Times are in your own time zone.

Examples:
  berth queue
  berth queue train -n nlp --watch")]
pub(crate) struct Options {
    /// Only this ClusterQueue or LocalQueue
    #[arg(value_name = "QUEUE")]
    queue: Option<String>,
    /// Show the queue again whenever it changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// The most jobs to show for each ClusterQueue
    #[arg(long, value_name = "COUNT", default_value_t = QueueQuery::default().limit)]
    limit: usize,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    reports: ReportClient,
}

pub(crate) fn run(Options { queue, watch, limit, output, reports }: &Options) -> anyhow::Result<()> {
    let report = format!("queue?{}", serde_urlencoded::to_string(QueueQuery { queue: queue.clone(), limit: *limit })?);
    let (mut out, mut shown) = (terminal::stdout(), None);
    let redraws = *watch && out.is_terminal() && matches!(output, Format::Table);
    loop {
        match reports.fetch::<QueueReport>(&report) {
            Ok(line) => {
                let content = Some(serde_json::to_vec(&(&line.waiting, &line.cluster_queues))?);
                if redraws || content != shown {
                    let mut text = Vec::new();
                    match output {
                        Format::Json => output::json(&mut text, &line)?,
                        Format::Table => tables(&mut text, &line)?,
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

fn tables(out: &mut impl Write, line: &QueueReport) -> Result<()> {
    if line.waiting.is_empty() && line.omitted == 0 {
        return writeln!(out, "Nothing is waiting.");
    }
    for group in line.waiting.chunk_by(|a, b| a.cluster_queue == b.cluster_queue) {
        match line.cluster_queues.iter().find(|queue| Some(&queue.name) == group[0].cluster_queue.as_ref()) {
            Some(queue) => writeln!(
                out,
                "ClusterQueue {} ({}): {} waiting",
                escape(&queue.name),
                escape(&queue.order),
                queue.waiting
            )?,
            None => writeln!(out, "Outside any line")?,
        }
        // Reasons are long and often the same, so each is printed once, as a footnote.
        let mut reasons = Vec::new();
        let rows = Vec::from_iter(group.iter().map(|waiter| {
            let number = reasons.iter().position(|known| *known == &waiter.reason).unwrap_or_else(|| {
                reasons.push(&waiter.reason);
                reasons.len() - 1
            });
            row(waiter, number + 1, &Clock::at(line.at))
        }));
        let header = ["#", "JOB", "QUEUE", "PRIORITY", "ASKS", "LIMIT", "WAITED", "WHY", "STARTS"];
        output::table(out, &header, rows.into_iter(), usize::MAX)?;
        (1..).zip(reasons).try_for_each(|(number, reason)| writeln!(out, "[{number}] {}", escape(reason)))?;
        writeln!(out)?;
    }
    match line.omitted {
        0 => Ok(()),
        more => writeln!(out, "… and {more} more; raise --limit to see them"),
    }
}

fn row(waiter: &PendingJob, reason: usize, clock: &Clock) -> [String; 9] {
    let asks = Vec::from_iter(waiter.requests.iter().map(|(resource, amount)| format!("{resource}={amount}")));
    [
        or_dash(waiter.position.map(|position| position.to_string())),
        format!("{}/{}", waiter.namespace, waiter.title()),
        or_dash(Some(waiter.local_queue.clone())),
        waiter.priority.to_string(),
        or_dash(Some(asks.join(","))),
        or_dash(waiter.time_limit_seconds.map(|seconds| short_duration(seconds as f64))),
        clock.since(waiter.queued_at),
        format!("[{reason}]{}", if waiter.has_reservation { " reserved" } else { "" }),
        clock.start(&waiter.start),
    ]
}
