//! The runs of jobs, the latest first, with what `berth history` says of each.

use berth_model::history::{Outcome, Run};
use berth_report::answers::{History, HistoryQuery, Since};
use jiff::civil::Date;
use maud::{Markup, html};
use serde::Deserialize;

use crate::commands::dashboard::failure::Answer;
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::forms::{filters, input, select};
use crate::commands::dashboard::parts::{empty, table_head};
use crate::commands::dashboard::visit::{PAGE, Visit};
use crate::commands::history::{period, rows};

#[derive(Deserialize)]
struct Days {
    from: Option<Date>,
    to: Option<Date>,
}

pub(super) fn page(visit: &Visit) -> Answer<Page> {
    let (address, asked, Days { from, to }): (_, HistoryQuery, _) =
        (&visit.address, visit.address.parse()?, visit.address.parse()?);
    let [since, until] = period(from.map(Since::Date), to);
    let after = address.get(PAGE).and_then(|cursor| cursor.to_owned().try_into().ok());
    let history: History = visit.report("history", HistoryQuery { since, until, after, limit: 50, ..asked })?;
    let names = Outcome::ALL.map(|(outcome, value)| (value, rows::outcome(outcome)));
    let outcomes = Vec::from_iter([("", "All")].into_iter().chain(names.iter().map(|(value, name)| (*value, &**name))));
    let field = |kind, name, label| input(kind, name, label, address.get(name));
    let fields = [
        field("search", "job", "Job"),
        field("search", "user", "User"),
        field("search", "queue", "Queue"),
        field("search", "flavor", "Pool"),
        select(address, "outcome", "Outcome", &outcomes),
        field("date", "from", "First day"),
        field("date", "to", "Last day"),
    ];
    let next = history.next.clone().map(String::from);
    let content = html! {
        @if let Some(warning) = &history.warning { p.card role="alert" { (warning) } }
        @if history.runs.is_empty() { (empty("The history has no such run.")) } @else { (table(visit, &history)) }
        nav.chips.pager aria-label="Pages of the list" {
            @if address.get(PAGE).is_some() { a.chip href=(address.changed(&[])) { "Latest" } }
            @if let Some(next) = &next { a.chip href=(address.changed(&[(PAGE, next)])) { "Earlier" } }
        }
        @if let Some(kept) = history.kept_since.filter(|_| next.is_none()) {
            p.note { "The cluster no longer has the runs that ended before " (visit.clock(history.at).time(kept)) "." }
        }
    };
    let lead = "One row for each time that a job was admitted, also after the job is deleted. Days are in UTC.";
    Ok(Page { lead, controls: filters(address, &fields), refresh_seconds: 30, ..Page::new("History", content) })
}

fn class(run: &Run) -> &'static str {
    match run.outcome {
        Outcome::Running => "running",
        Outcome::Succeeded | Outcome::Resized => "ended",
        Outcome::Failed | Outcome::TimedOut => "blocked",
        Outcome::Preempted | Outcome::Evicted => "starting",
        Outcome::Cancelled | Outcome::ExcessPods | Outcome::UnusedReservation => "inactive",
    }
}

fn table(visit: &Visit, History { at, runs, .. }: &History) -> Markup {
    let (address, clock, has_costs) = (&visit.address, visit.clock(*at), runs.iter().any(|run| run.cost() > 0.0));
    let columns = ["Job", "Team", "Outcome", "Held", "Submitted", "Ran", "Nodes, and how it ended"];
    html! {
        div.card.table { table.jobs {
            (table_head(columns.into_iter().chain(has_costs.then_some("Cost")), columns.len()))
            tbody { @for run in runs {
                tr {
                    th scope="row" { a href=(address.link_to_job(&run.namespace, &run.job)) { (run.job.strip_prefix("job/").unwrap_or(&run.job)) } }
                    td data-label="Team" {
                        (run.namespace)
                        @if let Some(user) = &run.user { div.note { a href=(address.changed(&[("user", user)])) { (user) } } }
                    }
                    td data-label="Outcome" { span class={ "tag " (class(run)) } { (rows::outcome(run.outcome)) } }
                    td data-label="Held" { (rows::held(run)) }
                    td data-label="Submitted" { (clock.time(run.submitted_at)) }
                    td data-label="Ran" {
                        @if let Some(length) = rows::length(run, *at) { (length) }
                        div.note {
                            @if let Some(start) = run.started_at { "from " (clock.time(start)) " " }
                            @if let Some(end) = run.ended_at { "until " (clock.time(end)) }
                        }
                    }
                    td.wide { (rows::nodes(run)) @if let Some(text) = rows::explanation(run) { div.note { (text) } } }
                    @if has_costs { td.number data-label="Cost" { (format!("{:.2}", run.cost())) } }
                }
            } }
        } }
    }
}
