//! `berth why`

use std::io::{Result, Write};

use berth_model::amounts::several;
use berth_model::pending::PendingCategory;
use berth_report::answers::{
    Detail, EstimateStatus, FailureSummary, JobPhase, LastEviction, StoppingJob, Why, WhyQuery,
};
use berth_report::diagnosis::Actor;

use crate::cluster::client::ApiClient;
use crate::cluster::connection::Connection;
use crate::cluster::reports::fetch_in;
use crate::output::clock::{Clock, start_legend};
use crate::output::{self, Format, escape};

/// The most preemption victims that are listed, one per line.
const MAX_VICTIMS: usize = 5;
pub(crate) const EVICTED: &str = "Evicted";
pub(crate) const FAILED: &str = "Failed";
const STARTS: &str = "Starts";

/// Explain why a job is not running, who must act, and when it will start
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  berth why job/finetune -n nlp
  berth why rayjob/tune -o json
  berth why finetune")]
pub(crate) struct Options {
    /// A job of any kind that Berth queues, a pod, or a Workload
    #[arg(value_name = "KIND/NAME")]
    job: String,
    /// The name, if KIND and NAME are given as two arguments
    #[arg(hide = true)]
    name: Option<String>,
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(Options { job, name, output, connection }: &Options) -> anyhow::Result<()> {
    let (client, job) = (connection.open()?, name.as_ref().map_or(job.clone(), |name| format!("{job}/{name}")));
    Ok(output::print(*output, &fetch(&client, client.namespace(), job)?, write)?)
}

pub(crate) fn fetch(client: &ApiClient, namespace: &str, job: String) -> anyhow::Result<Why> {
    fetch_in(client, namespace, &format!("why?{}", serde_urlencoded::to_string(WhyQuery { job })?))
}

pub(crate) fn write(out: &mut impl Write, why: &Why) -> Result<()> {
    writeln!(out, "{}", escape(&format!("{}/{}: {}", why.namespace, why.job, state(why))))?;
    let mut lines = Vec::from_iter(why.asks.clone().map(|size| ("Requests", size)));
    lines.extend(why.user.as_ref().map(|user| ("User", user.to_string())));
    lines.extend(queue(why).map(|queue| ("Queue", queue)));
    let label = if matches!(why.stage, JobPhase::Running | JobPhase::Finished) { "Status" } else { "Reason" };
    lines.extend(why.flavors.is_empty().then(|| (label, why.diagnosis.cause.clone())));
    lines.extend(why.flavors.iter().map(|Detail { subject, text }| (label, format!("flavor {subject}: {text}"))));
    lines.extend(why.details.iter().map(|Detail { subject, text }| ("Details", format!("{subject}: {text}"))));
    lines.extend(next_steps(why, &Clock::at(why.at)));
    for same_label in lines.chunk_by(|a, b| a.0 == b.0) {
        for (index, (label, text)) in same_label.iter().enumerate() {
            let label = if index == 0 { format!("{label}:") } else { String::new() };
            writeln!(out, "{label:10} {}", escape(text))?;
        }
    }
    let starts = Vec::from_iter(lines.into_iter().filter(|(label, _)| *label == STARTS).map(|(_, start)| start));
    start_legend(&starts).iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// The job's state in a few words, such as `waiting 14m for quota`.
pub(crate) fn state(why: &Why) -> String {
    let age = why.since.map(|since| format!(" {}", Clock::at(why.at).since(since))).unwrap_or_default();
    let awaited = match (why.stage, why.category.unwrap_or_default()) {
        (JobPhase::NotQueued, _) => return "not queued".to_owned(),
        (JobPhase::Running, _) => return format!("running{age}"),
        (JobPhase::Starting, _) if age.is_empty() => return "not all its pods are running".to_owned(),
        (JobPhase::Starting, _) => return format!("admitted{age} ago, but not all its pods are running"),
        (JobPhase::Stopping, _) => return "stopping".to_owned(),
        (JobPhase::Deactivated, _) => return "deactivated".to_owned(),
        (JobPhase::Finished, _) if why.workload.is_none() && !age.is_empty() => return format!("ended{age} ago"),
        (JobPhase::Finished, _) => return "finished".to_owned(),
        (_, PendingCategory::Misconfigured | PendingCategory::Impossible) => {
            ", and will never start unless something changes"
        }
        (_, PendingCategory::Quota) => " for quota",
        (_, PendingCategory::Nodes) => " for room on the nodes",
        (_, PendingCategory::Turn) => " for its turn",
        (_, PendingCategory::Preemption) => " to preempt other jobs",
        (_, PendingCategory::Budget) => " for its budget",
        (_, PendingCategory::UserLimit) => " for its user's other jobs",
        (_, PendingCategory::Dependency) => " for another job",
        (_, PendingCategory::Reservation) => " for a reservation to end",
        (_, PendingCategory::Stopped) => " in a stopped queue",
        (_, PendingCategory::Checks) => " for admission checks",
        (_, PendingCategory::Backoff) => " to be queued again",
        (_, PendingCategory::Gated | PendingCategory::Unjudged) => "",
    };
    format!("waiting{age}{awaited}")
}

/// The job's queues and its queue position.
fn queue(why: &Why) -> Option<String> {
    let local = why.local_queue.as_ref().filter(|name| !name.is_empty())?;
    let cluster_queue = why.cluster_queue.as_ref().map(|name| format!(" (ClusterQueue {name})"));
    let position = why.position.zip(why.line_length).map(|(position, all)| format!(", position {position} of {all}"));
    Some(format!("{local}{}{}", cluster_queue.unwrap_or_default(), position.unwrap_or_default()))
}

/// Who must act. None for a job that is not waiting and needs no action.
fn action(why: &Why) -> Option<&'static str> {
    let may_start = why.start.as_ref().is_none_or(|start| start.outlook != EstimateStatus::Never);
    Some(match why.diagnosis.actor {
        Actor::User => "needed from you.",
        Actor::Administrator => "needed from an administrator.",
        Actor::Nobody if why.stage != JobPhase::Waiting => return None,
        Actor::Nobody if why.category == Some(PendingCategory::Checks) => {
            "none needed. It starts once its admission checks pass."
        }
        Actor::Nobody if may_start => "none needed. It starts by itself.",
        Actor::Nobody => "none needed now. It stays in the queue.",
    })
}

fn failure(FailureSummary { cause, times, last_at, .. }: &FailureSummary, clock: &Clock) -> String {
    let last = if *times > 1 { ", last" } else { "" };
    let at = last_at.map(|at| format!("{last} at {}", clock.time(at))).unwrap_or_default();
    format!("{}{at}: {cause}", several(times, "time"))
}

fn stopping(why: &Why, clock: &Clock) -> Vec<(&'static str, String)> {
    let line = |StoppingJob { job, by, is_overdue }: &StoppingJob| {
        let when = match clock.until(*by) {
            Some(left) => format!("by {}, when its grace period ends (in {left})", clock.deadline(*by)),
            None if *is_overdue => format!("although its grace period ended at {}", clock.time(*by)),
            None => "any moment now".to_owned(),
        };
        match (why.stage, is_overdue) {
            (JobPhase::Stopping, true) => ("Stops", format!("not yet, {when}")),
            (JobPhase::Stopping, false) => ("Stops", when),
            _ => ("Waits for", format!("{} to stop, {when}", job.as_deref().unwrap_or("a job of another team"))),
        }
    };
    let mut lines = Vec::from_iter(why.stopping.iter().take(MAX_VICTIMS).map(line));
    let more = why.stopping.len() - lines.len();
    lines.extend((more > 0).then(|| ("Waits for", format!("{more} more; -o json has them all"))));
    lines
}

/// Labelled lines about the job's evictions and failures, its start estimate, and who can do what.
pub(crate) fn next_steps(why: &Why, clock: &Clock) -> Vec<(&'static str, String)> {
    let diagnosis = &why.diagnosis;
    let earlier = why.earlier.as_ref().map(|LastEviction { at, text, times, lost }| {
        let at = at.map(|at| format!("at {}. ", clock.time(at))).unwrap_or_default();
        let lost = lost.as_ref().map(|lost| format!("; that run had held {lost}")).unwrap_or_default();
        let times = if *times > 1 { format!(" ({times} evictions in total)") } else { String::new() };
        (EVICTED, format!("{at}{text}{lost}{times}"))
    });
    // If somebody must act, that a start is unknown says nothing new.
    let start = why.start.as_ref().filter(|start| match start.outlook {
        EstimateStatus::Estimated => true,
        EstimateStatus::Unknown => diagnosis.actor == Actor::Nobody,
        EstimateStatus::Never => false,
    });
    let mut lines = Vec::from_iter(earlier);
    lines.extend(why.failures.iter().map(|failed| (FAILED, failure(failed, clock))));
    lines.extend(why.next_try.map(|next| {
        (
            "Next try",
            clock.until(next).map_or("due now".to_owned(), |left| format!("in {left}, at {}", clock.time(next))),
        )
    }));
    lines.extend(stopping(why, clock));
    lines.extend(start.map(|start| (STARTS, clock.start(start))));
    lines.extend(action(why).map(|action| ("Action", action.to_owned())));
    lines.extend(diagnosis.user_can.iter().map(|step| ("You can", step.clone())));
    lines.extend(diagnosis.administrator_can.iter().map(|step| ("Admin can", step.clone())));
    lines
}

#[cfg(test)]
mod tests {
    use berth_report::answers::{Detail, Why};

    #[test]
    fn each_line_has_a_label_and_the_start_time_is_explained() {
        let why = serde_json::json!({
            "at": "2030-01-01T10:00:00Z", "since": "2030-01-01T09:46:00Z", "namespace": "nlp", "job": "job/tune",
            "stage": "waiting", "ground": "Quota", "asks": "1 pod × 8 GPUs", "local_queue": "train",
            "cluster_queue": "research", "position": 2, "line_length": 5, "cause": "", "mover": "nobody",
            "user_can": [], "administrator_can": [], "details": [],
            "flavors": [{"subject": "a100", "text": "full"}, {"subject": "h100", "text": "also full"}],
            "start": {"outlook": "estimated", "by": "2030-01-01T11:00:00Z"},
        });
        let mut out = Vec::new();
        super::write(&mut out, &serde_json::from_value(why).unwrap()).unwrap();
        let text = String::from_utf8(out).unwrap();
        let (before_time, after_time) = text.split_once("Starts:    by ").unwrap();
        let expected = "nlp/job/tune: waiting 14m for quota
Requests:  1 pod × 8 GPUs
Queue:     train (ClusterQueue research), position 2 of 5
Reason:    flavor a100: full
           flavor h100: also full
";
        assert_eq!(before_time, expected);
        assert!(after_time.contains("\nAction:    none needed. It starts by itself.\n\"by\" assumes"), "{text}");
    }

    #[test]
    fn a_message_cannot_control_the_terminal() {
        let (why, mut out) = (Why { details: vec![Detail::new("\u{1b}[2J", "a\rb")], ..Why::default() }, Vec::new());
        super::write(&mut out, &why).unwrap();
        assert!(String::from_utf8(out).unwrap().contains(r"\u{1b}[2J: a\rb"));
    }
}
