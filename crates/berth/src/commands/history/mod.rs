//! `berth history`

pub(crate) mod rows;

use std::collections::HashSet;
use std::io::{BufWriter, Write};

use berth_model::accounting::{DAY, start_of};
use berth_model::history::{Outcome, Run, moment};
use berth_report::answers::{History, HistoryQuery, Since};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::cli::period::{day, month};
use crate::cli::users::Whose;
use crate::cluster::reports::ReportClient;
use crate::output::{self, RecordFormat, escape, terminal};

/// List the runs of jobs: when each ran, what it held, and how it ended
#[derive(clap::Args)]
#[command(after_help = "\
A job has one run for each time that it was admitted, and its runs are kept after it is deleted. With a period, hours \
and costs count only within it. Dates are in UTC, and the table's times are in your own time zone.

Examples:
  berth history --mine
  berth history job/finetune -n nlp
  berth history --outcome preempted --since 7d
  berth history --month 2027-03 -o csv > march.csv")]
// Here `--user` means what it does to sacct, and not what it does to kubectl.
#[command(mut_arg("user", |flag| flag.long("kubeconfig-user")), mut_arg("submitted_by", |flag| flag.long("user")))]
pub(crate) struct Options {
    /// Only the runs of this job or Workload
    #[arg(value_name = "[KIND/]NAME")]
    job: Option<String>,
    /// The name, if KIND and NAME are given as two arguments
    #[arg(hide = true)]
    name: Option<String>,
    #[command(flatten)]
    whose: Whose,
    /// Only the runs in this LocalQueue or ClusterQueue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Only the runs that held this ResourceFlavor
    #[arg(long, value_name = "NAME")]
    flavor: Option<String>,
    /// running, succeeded, failed, cancelled, timed-out, preempted, evicted, resized or excess-pods
    #[arg(long, value_name = "OUTCOME", value_parser = outcome)]
    outcome: Option<Outcome>,
    /// How far back to go, or the first date
    #[arg(long, value_name = "DURATION|DATE", allow_hyphen_values = true, value_parser = since)]
    since: Option<Since>,
    /// The last day that counts
    #[arg(long, value_name = "DATE", value_parser = day)]
    until: Option<Date>,
    /// One calendar month, such as 2027-03
    #[arg(long, value_name = "YEAR-MONTH", value_parser = month, conflicts_with_all = ["since", "until"])]
    month: Option<Date>,
    /// Only so many of the latest runs [default: 50 in a table, and all in JSON and CSV]
    #[arg(long, value_name = "COUNT")]
    limit: Option<std::num::NonZeroUsize>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: RecordFormat,
    #[command(flatten)]
    reports: ReportClient,
}

fn since(text: &str) -> Result<Since, String> {
    if text.contains(':') {
        Err("has a time of day; write a date, or a duration such as 2h".to_owned())
    } else {
        text.parse()
    }
}

fn outcome(text: &str) -> Result<Outcome, String> {
    let plain =
        |name: &str| name.trim().to_ascii_lowercase().replace(['-', '_', ' '], "").replace("canceled", "cancelled");
    let found = Outcome::ALL.into_iter().find(|(_, name)| plain(name) == plain(text));
    found
        .map(|(outcome, _)| outcome)
        .ok_or_else(|| format!("is not one of {}", Outcome::ALL.map(|(_, name)| name.replace('_', "-")).join(", ")))
}

/// From the start of `since` to the end of the day `until`.
pub(crate) fn period(since: Option<Since>, until: Option<Date>) -> [Option<Timestamp>; 2] {
    let (now, end) = (Timestamp::now().as_millisecond(), until.map(|last| start_of(last).saturating_add(DAY)));
    let start = since.map(|since| match since {
        Since::Ago(span) => end.unwrap_or(now).min(now).saturating_sub(berth_api::duration::milliseconds(span)),
        Since::Date(first) => start_of(first),
    });
    [start, end].map(|time| Some(moment(time?.min(Timestamp::MAX.as_second() * 1000))))
}

impl Options {
    fn query(&self) -> HistoryQuery {
        let whole_month = self.month.map(|first| period(Some(Since::Date(first)), Some(first.last_of_month())));
        let [since, until] = whole_month.unwrap_or_else(|| period(self.since, self.until));
        HistoryQuery {
            job: self.job.as_ref().map(|job| self.name.as_ref().map_or(job.clone(), |name| format!("{job}/{name}"))),
            user: self.whose.submitted_by.clone(),
            mine: self.whose.mine,
            queue: self.queue.clone(),
            flavor: self.flavor.clone(),
            outcome: self.outcome,
            since,
            until,
            ..HistoryQuery::default()
        }
    }

    /// Calls `take` for each answer, from the latest runs to the earliest. Returns whether the limit left runs out.
    fn fetch(&self, mut take: impl FnMut(History) -> anyhow::Result<()>) -> anyhow::Result<bool> {
        let mut query = self.query();
        query.check().map_err(anyhow::Error::msg)?;
        if let Some(since) = query.since.filter(|since| *since > Timestamp::now()) {
            anyhow::bail!("the period begins on {} (UTC), which is in the future", since.strftime("%F"));
        }
        let default = if self.output == RecordFormat::Table { query.limit } else { usize::MAX };
        let (mut left, mut running) = (self.limit.map_or(default, Into::into), HashSet::new());
        loop {
            query.limit = left.min(HistoryQuery::MAX_LIMIT);
            let mut answer: History =
                self.reports.fetch(&format!("history?{}", serde_urlencoded::to_string(&query)?))?;
            (left, query.after) = (left.saturating_sub(answer.runs.len()), answer.next.take());
            // A run that ends between two requests comes again.
            answer.runs.retain(|run| !running.contains(&run.id));
            running.extend(answer.runs.iter().filter(|run| run.ended_at.is_none()).map(|run| run.id.clone()));
            let (warning, kept_since) =
                (answer.warning.clone(), answer.kept_since.filter(|kept| query.since < Some(*kept)));
            take(answer)?;
            if query.after.is_some() && left > 0 {
                continue;
            }
            warning.inspect(|warning| eprintln!("berth: warning: {}", escape(warning)));
            kept_since.filter(|_| query.after.is_none()).inspect(|kept| {
                eprintln!("berth: the cluster no longer has the runs that ended before {}", kept.strftime("%F %R UTC"));
            });
            return Ok(query.after.is_some());
        }
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let (mut out, mut at, mut listed) = (BufWriter::new(terminal::stdout()), None, Vec::<Run>::new());
    let mut separator = "";
    // JSON and CSV are printed as the answers come, since there may be millions of runs.
    let has_more = options.fetch(|answer| {
        let is_first = at.replace(answer.at).is_none();
        match options.output {
            RecordFormat::Table => listed.extend(answer.runs),
            RecordFormat::Csv => output::csv(
                &mut out,
                is_first.then(rows::csv_header).into_iter().chain(answer.runs.iter().flat_map(rows::csv)),
            )?,
            RecordFormat::Json => {
                if is_first {
                    write!(out, r#"{{"at": "{}", "runs": ["#, answer.at)?;
                }
                for run in &answer.runs {
                    write!(out, "{}\n{}", std::mem::replace(&mut separator, ","), serde_json::to_string(run)?)?;
                }
            }
        }
        Ok(())
    })?;
    match options.output {
        RecordFormat::Table => {
            listed.reverse();
            rows::table(&mut out, &listed, at.unwrap_or_default())?;
            if has_more {
                writeln!(out, "These are the latest {}; raise --limit to see earlier runs.", listed.len())?;
            }
        }
        RecordFormat::Json => writeln!(out, "\n]}}")?,
        RecordFormat::Csv => {}
    }
    Ok(out.flush()?)
}
