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
use crate::output::clock::Clock;
use crate::output::{self, Format, escape};

/// The most preemption victims that are listed, one per line.
const MAX_VICTIMS: usize = 5;

/// Say why a job is not running, who must act, and when it will start
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  berth why job/finetune -n nlp
  berth why rayjob/tune -o json
  berth why finetune")]
pub(crate) struct Options {
    /// A job of any kind that is queued, a pod or a Workload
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

fn write(out: &mut impl Write, why: &Why) -> Result<()> {
    let summary = summary(why).map(|words| format!(" ({words})")).unwrap_or_default();
    writeln!(out, "{}", escape(&format!("{}/{}: {}{summary}", why.namespace, why.job, state(why))))?;
    if why.flavors.is_empty() {
        writeln!(out, "  {}", escape(&why.diagnosis.cause))?;
    }
    let details = || why.flavors.iter().chain(&why.details);
    let width = details().map(|detail| detail.subject.chars().count()).max().unwrap_or(0);
    for Detail { subject, text } in details() {
        writeln!(out, "  {:width$}  {}", escape(subject), escape(text))?;
    }
    next_steps(why).iter().try_for_each(|(label, text)| writeln!(out, "{label:9} {}", escape(text)))
}

/// The job's state in a few words, such as `waiting 14m for quota`.
pub(crate) fn state(why: &Why) -> String {
    let age = why.since.map(|since| format!(" {}", Clock::at(why.at).since(since))).unwrap_or_default();
    let awaited = match (why.stage, why.category.unwrap_or_default()) {
        (JobPhase::NotQueued, _) => return "not queued".to_owned(),
        (JobPhase::Running, _) => return format!("running{age}"),
        (JobPhase::Starting, _) if age.is_empty() => return "not all its pods run".to_owned(),
        (JobPhase::Starting, _) => return format!("admitted{age} ago, but not all its pods run"),
        (JobPhase::Stopping, _) => return "stopping".to_owned(),
        (JobPhase::Deactivated, _) => return "deactivated".to_owned(),
        (JobPhase::Finished, _) => return "finished".to_owned(),
        (_, PendingCategory::Misconfigured | PendingCategory::Impossible) => ", and will never start as things stand",
        (_, PendingCategory::Quota) => " for quota",
        (_, PendingCategory::Nodes) => " for room on the nodes",
        (_, PendingCategory::Turn) => " for its turn",
        (_, PendingCategory::Preemption) => " to preempt",
        (_, PendingCategory::Budget) => " for its budget",
        (_, PendingCategory::Stopped) => " in a stopped queue",
        (_, PendingCategory::Checks) => " for admission checks",
        (_, PendingCategory::Backoff) => " to be queued again",
        (_, PendingCategory::Gated | PendingCategory::Unjudged) => "",
    };
    format!("waiting{age}{awaited}")
}

fn ordinal(number: usize) -> String {
    let ending = match (number % 100, number % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        _ => "rd",
    };
    format!("{number}{ending}")
}

/// The job's size, its queues and its queue position.
pub(crate) fn summary(why: &Why) -> Option<String> {
    let queue = why.local_queue.as_ref().filter(|name| !name.is_empty()).map(|local| {
        let shared = why.cluster_queue.as_ref().map(|name| format!(" → {name}"));
        let place = why.position.zip(why.line_length).map(|(place, all)| format!(", {} of {all}", ordinal(place)));
        format!("queue {local}{}{}", shared.unwrap_or_default(), place.unwrap_or_default())
    });
    Some(Vec::from_iter(why.asks.clone().into_iter().chain(queue)).join("; ")).filter(|words| !words.is_empty())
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
pub(crate) fn next_steps(why: &Why) -> Vec<(&'static str, String)> {
    let (clock, diagnosis) = (Clock::at(why.at), &why.diagnosis);
    let earlier = why.earlier.as_ref().map(|LastEviction { at, text, times, lost }| {
        let at = at.map(|at| format!("at {}: ", clock.time(at))).unwrap_or_default();
        let lost = lost.as_ref().map(|lost| format!("; {lost} lost")).unwrap_or_default();
        let times = if *times > 1 { format!(" (evicted {times} times in all)") } else { String::new() };
        ("Earlier", format!("{at}{text}{lost}{times}"))
    });
    let start =
        why.start.as_ref().filter(|start| start.outlook != EstimateStatus::Never && diagnosis.actor == Actor::Nobody);
    let actor = match diagnosis.actor {
        Actor::User => Some("yours"),
        Actor::Administrator => Some("an administrator's"),
        Actor::Nobody => matches!(why.stage, JobPhase::Waiting).then_some("nobody's; it stays in line"),
    };
    let mut lines = Vec::from_iter(earlier);
    lines.extend(why.failures.iter().map(|failed| ("Failed", failure(failed, &clock))));
    lines.extend(why.next_try.map(|next| {
        (
            "Next try",
            clock.until(next).map_or("due now".to_owned(), |left| format!("in {left}, at {}", clock.time(next))),
        )
    }));
    lines.extend(stopping(why, &clock));
    lines.extend(start.map(|start| ("Starts", clock.start(start))));
    lines.extend(actor.map(|actor| ("Move", actor.to_owned())));
    lines.extend(diagnosis.user_can.iter().map(|step| ("You can", step.clone())));
    lines.extend(diagnosis.administrator_can.iter().map(|step| ("Admin can", step.clone())));
    lines
}

#[cfg(test)]
mod tests {
    use berth_report::answers::{Detail, Why};

    #[test]
    fn positions_are_english_ordinals() {
        assert_eq!([1, 2, 3, 4, 10, 12, 21, 113].map(super::ordinal).join(" "), "1st 2nd 3rd 4th 10th 12th 21st 113th");
    }

    #[test]
    fn a_message_cannot_control_the_terminal() {
        let (why, mut out) = (Why { details: vec![Detail::new("\u{1b}[2J", "a\rb")], ..Why::default() }, Vec::new());
        super::write(&mut out, &why).unwrap();
        assert!(String::from_utf8(out).unwrap().contains(r"\u{1b}[2J  a\rb"));
    }
}
