//! A run as a row of a table, and as rows of CSV.

use std::io::{Result, Write};

use berth_model::history::{Outcome, Run, RunResource};
use berth_report::messages::ending_in_words;
use jiff::Timestamp;

use crate::commands::top::amount_in_words;
use crate::output::clock::Clock;
use crate::output::{self, escape, or_dash, short_duration};

/// The most nodes that a row of a table names.
const MAX_NODES: usize = 2;

pub(crate) fn outcome(outcome: Outcome) -> String {
    outcome.name().replace('_', " ")
}

/// Its GPUs or, without any, its CPUs, such as `8 GPUs of h100`.
pub(crate) fn held(run: &Run) -> String {
    let shown = run.main_resources();
    Vec::from_iter(
        shown.iter().map(|held| format!("{} of {}", amount_in_words(held.amount, &held.resource), held.flavor)),
    )
    .join(", ")
}

pub(crate) fn nodes(run: &Run) -> String {
    if let Some(cluster) = &run.cluster {
        return format!("cluster {cluster}");
    }
    let named = &run.nodes[..run.nodes.len().min(MAX_NODES)];
    match run.node_count.saturating_sub(named.len()) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

pub(crate) fn length(run: &Run, now: Timestamp) -> Option<String> {
    Some(short_duration(run.ended_at.unwrap_or(now).duration_since(run.started_at?).as_secs_f64()))
}

/// None if the outcome says it all.
pub(crate) fn explanation(run: &Run) -> Option<String> {
    (run.message.is_some() && run.outcome != Outcome::TimedOut || !run.outcome.is_of_run())
        .then(|| ending_in_words(run))
}

pub(super) fn table(out: &mut impl Write, runs: &[Run], at: Timestamp) -> Result<()> {
    if runs.is_empty() {
        return writeln!(out, "The history has no such run.");
    }
    let (clock, has_costs, mut notes) = (Clock::at(at), runs.iter().any(|run| run.cost() > 0.0), Vec::new());
    let rows = Vec::from_iter(runs.iter().map(|run| {
        let note = explanation(run).map(|text| {
            let index = notes.iter().position(|known| *known == text).unwrap_or(notes.len());
            notes.extend((index == notes.len()).then_some(text));
            format!(" [{}]", index + 1)
        });
        let cells = [
            Some(format!("{}/{}", run.namespace, run.job)),
            run.user.as_deref().map(str::to_owned),
            Some(run.local_queue.to_string()),
            Some(clock.time(run.submitted_at)),
            run.started_at.map(|time| clock.time(time)),
            run.ended_at.map(|time| clock.time(time)),
            length(run, at),
            Some(held(run)),
            Some(nodes(run)),
            Some(outcome(run.outcome) + &note.unwrap_or_default()),
        ];
        cells.map(or_dash).into_iter().chain(has_costs.then(|| format!("{:.2}", run.cost())))
    }));
    let mut header =
        vec!["JOB", "USER", "LOCALQUEUE", "SUBMITTED", "STARTED", "ENDED", "RAN", "HELD", "NODES", "OUTCOME"];
    header.extend(has_costs.then_some("COST"));
    output::table(out, &header, rows.into_iter(), usize::MAX)?;
    (1..).zip(notes).try_for_each(|(number, note)| writeln!(out, "[{number}] {}", escape(&note)))
}

pub(super) fn csv_header() -> Vec<String> {
    let names = "id namespace job user queue cluster_queue submitted_at started_at ended_at outcome explanation nodes \
        flavor resource amount hours cost cluster";
    names.split(' ').map(str::to_owned).collect()
}

/// One row for each resource of each flavor, so that hours and costs can be summed.
pub(super) fn csv(run: &Run) -> Vec<Vec<String>> {
    fn text(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let of_run = [
        run.id.to_string(),
        run.namespace.to_string(),
        run.job.clone(),
        text(run.user.as_ref()),
        run.local_queue.to_string(),
        text(run.cluster_queue.as_ref()),
        run.submitted_at.to_string(),
        text(run.started_at),
        text(run.ended_at),
        run.outcome.name().to_owned(),
        text(explanation(run)),
        run.nodes.join(" "),
    ];
    let cells = |RunResource { flavor, resource, amount, hours, cost, .. }: &RunResource| {
        [flavor.to_string(), resource.to_string(), amount.to_string(), hours.to_string(), cost.to_string()]
    };
    let resources = run.resources.iter().map(cells).chain(run.resources.is_empty().then(Default::default));
    resources.map(|held| [&of_run[..], &held, &[text(run.cluster.as_ref())]].concat()).collect()
}
