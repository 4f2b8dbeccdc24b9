//! A table of jobs, and the words for each of its cells.

use berth_model::amounts::several;
use berth_report::answers::{EstimateStatus, FlavorAmount, JobFilter, JobList, JobPhase, JobSummary, PodsOnNode};
use maud::{Markup, html};

use crate::commands::dashboard::visit::{Address, Visit};
use crate::commands::top::amount_in_words;
use crate::output::clock::Clock;
use crate::output::short_duration;

/// The most nodes that a row names.
const MAX_NODES: usize = 2;

/// Each state with its value in an address, and its name.
pub(crate) const STATES: [(JobFilter, &str, &str); 6] = [
    (JobFilter::Blocked, "blocked", "Needs action"),
    (JobFilter::Starting, "starting", "Not yet running"),
    (JobFilter::Running, "running", "Running"),
    (JobFilter::Waiting, "waiting", "Waiting"),
    (JobFilter::Inactive, "inactive", "Not queued"),
    (JobFilter::Ended, "ended", "Ended"),
];

/// Each column with the value of the parameter `sort` that sorts by it.
const COLUMNS: [(&str, Option<&str>); 7] = [
    ("Job", Some("name")),
    ("Team", Some("team")),
    ("State", Some("state")),
    ("Size", Some("size")),
    ("Time", Some("age")),
    ("Start and end", Some("start")),
    ("Nodes, or reason", None),
];

/// The CSS class and the name of the job's state.
pub(crate) fn state(job: &JobSummary) -> (&'static str, &'static str) {
    match (job.has_succeeded, job.stage) {
        (Some(true), _) => ("ended", "Succeeded"),
        (Some(false), _) => ("blocked", "Failed"),
        (_, JobPhase::Stopping) => ("starting", "Stopping"),
        (_, JobPhase::Deactivated) if job.state == JobFilter::Ended => ("blocked", "Timed out"),
        (_, JobPhase::Deactivated) => ("inactive", "Deactivated"),
        _ => STATES.iter().find(|(state, ..)| *state == job.state).map_or(("", ""), |(_, class, name)| (*class, *name)),
    }
}

pub(crate) fn state_tag(job: &JobSummary) -> Markup {
    let (class, name) = state(job);
    html! { span class={ "tag " (class) } { (name) } }
}

pub(crate) fn size(job: &JobSummary) -> Markup {
    html! {
        @for FlavorAmount { flavor, resource, amount } in &job.amounts {
            div { (amount_in_words(*amount, resource)) @if let Some(flavor) = flavor { " " span.note { (flavor) } } }
        }
    }
}

fn time(job: &JobSummary, clock: &Clock) -> String {
    match (job.state, job.started_at, job.ended_at) {
        (_, Some(start), Some(end)) => format!("ran {}", short_duration(end.duration_since(start).as_secs_f64())),
        (JobFilter::Running, Some(start), _) => format!("running {}", clock.since(start)),
        (JobFilter::Starting, Some(start), _) => format!("starting {}", clock.since(start)),
        (JobFilter::Waiting | JobFilter::Blocked, ..) => {
            format!("waiting {}", clock.since(job.since.unwrap_or(job.submitted_at)))
        }
        _ => format!("submitted {} ago", clock.since(job.submitted_at)),
    }
}

fn start_and_end(job: &JobSummary, clock: &Clock) -> Markup {
    let is_admitted = matches!(job.stage, JobPhase::Starting | JobPhase::Running);
    html! {
        @if let Some(end) = job.ended_at { "ended " (clock.time(end)) }
        @else if let Some(limit) = job.limit_at { "ends by " (clock.deadline(limit)) }
        @else if is_admitted { span.note { "no time limit" } }
        @else if let Some(start) = job.start.as_ref().filter(|start| start.outlook != EstimateStatus::Never) {
            @match clock.start_times(start) {
                Some(times) => span title=(clock.start(start)) { "starts " (times) },
                None => span.note title=(clock.start(start)) { "start unknown" },
            }
        }
    }
}

pub(crate) fn node_links(address: &Address, nodes: &[PodsOnNode], most: usize) -> Markup {
    html! {
        @for (index, PodsOnNode { node, pods }) in nodes.iter().take(most).enumerate() {
            @if index > 0 { ", " }
            a href=(address.link("/node", &[("name", node)])) { (node) }
            @if *pods > 1 { " " span.note { "(" (pods) " pods)" } }
        }
        @if nodes.len() > most { span.note { " and " (nodes.len() - most) " more" } }
    }
}

fn row(address: &Address, job: &JobSummary, clock: &Clock) -> Markup {
    let (kind, name) = job.job.split_once('/').unwrap_or(("", &job.job));
    let is_plain = job.stage == JobPhase::Running || job.has_succeeded == Some(true);
    html! {
        tr {
            th scope="row" { a href=(address.link_to_job(&job.namespace, &job.subject)) { (name) } @if kind != "job" { " " span.note { (kind) } } }
            td data-label="Team" {
                (job.namespace)
                @if let Some(user) = &job.user { div.note { a href=(address.link("/jobs", &[("user", user)])) { (user) } } }
            }
            td data-label="State" {
                (state_tag(job))
                @if let Some(position) = job.position.filter(|_| job.state == JobFilter::Waiting) {
                    div.note { "position " (position) @if job.has_reservation { ", reserved" } }
                }
                @if job.evictions > 0 && job.stage != JobPhase::Deactivated { div.note { (several(job.evictions, "eviction")) } }
            }
            td data-label="Size" { (size(job)) }
            td data-label="Time" { (time(job, clock)) }
            td data-label="Start and end" { (start_and_end(job, clock)) }
            td.wide {
                (node_links(address, &job.nodes, MAX_NODES))
                @if !is_plain { div.note { (job.reason) } }
            }
        }
    }
}

fn sorting_header(address: &Address, name: &str, key: &str) -> Markup {
    let (is_chosen, is_reversed) =
        (address.get("sort").unwrap_or("state") == key, address.get("reverse") == Some("true"));
    let link = address.changed(&[("sort", key), ("reverse", if is_chosen && !is_reversed { "true" } else { "" })]);
    let direction = is_chosen.then_some(if is_reversed { "descending" } else { "ascending" });
    html! { th.sorts scope="col" aria-sort=[direction] { a href=(link) { (name) } } }
}

pub(crate) fn table(visit: &Visit, list: &JobList, is_sortable: bool) -> Markup {
    let (address, clock) = (&visit.address, visit.clock(list.at));
    html! {
        div.card.table { table.jobs {
            thead { tr { @for (name, key) in COLUMNS {
                @if let Some(key) = key.filter(|_| is_sortable) { (sorting_header(address, name, key)) }
                @else { th scope="col" { (name) } }
            } } }
            tbody { @for job in &list.jobs { (row(address, job, &clock)) } }
        } }
    }
}
