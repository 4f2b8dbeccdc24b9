//! One job: what `berth why` says of it, with its times and its nodes.

use berth_report::answers::{Detail, JobFilter, JobList, JobPhase, JobSummary, JobsQuery, Why, WhyQuery};
use maud::{Markup, html};

use crate::commands::dashboard::failure::{Answer, Failure};
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::job_table::{node_links, size, state, state_tag};
use crate::commands::dashboard::visit::{Address, TEAM, Visit, namespace};
use crate::commands::why;
use crate::output::clock::Clock;
use crate::output::short_duration;

const MAX_NODES: usize = 100;

pub(super) fn page(visit: &Visit) -> Answer<Page> {
    let incomplete = || Failure::BadRequest("It must name a job, as in /job?find=NAMESPACE/KIND/NAME.".to_owned());
    let (team, job) = visit.address.get("find").and_then(|find| find.split_once('/')).ok_or_else(incomplete)?;
    let scope = Some(namespace(team)?);
    let answer: Why =
        visit.report_in(scope, "why", WhyQuery { job: job.to_owned() }).map_err(|failure| match failure {
            Failure::BadRequest(cause) => Failure::not_found("No such job", cause),
            other => other,
        })?;
    let workload = answer.workload.as_deref().map(str::to_owned);
    let search = workload.is_none().then(|| format!("{team}/{}", answer.job));
    let list: JobList = visit.report_in(scope, "jobs", JobsQuery { workload, search, ..JobsQuery::default() })?;
    let summary = list.jobs.iter().find(|listed| listed.job == answer.job);
    let clock = visit.clock(answer.at);
    let details = answer.flavors.iter().chain(&answer.details);
    let (past, next_steps): (Vec<_>, Vec<_>) = why::next_steps(&answer, &clock)
        .into_iter()
        .partition(|(label, _)| [why::EVICTED, why::FAILED].contains(label));
    let content = html! {
        p.lead { (headline(&answer, summary)) }
        section.card {
            h2 { @if matches!(answer.stage, JobPhase::Running | JobPhase::Finished) { "Status" } @else { "Why" } }
            @if answer.flavors.is_empty() { p { (answer.diagnosis.cause) } }
            dl { @for Detail { subject, text } in details { dt { (subject) } dd { (text) } } }
        }
        @for (title, lines) in [("What next", next_steps), ("So far", past)] {
            @if !lines.is_empty() { section.card { h2 { (title) } dl { @for (label, text) in lines { dt { (label) } dd { (text) } } } } }
        }
        section.card { h2 { "Details" } dl { (queues(&visit.address, &answer)) @if let Some(summary) = summary { (run(&visit.address, summary, &clock)) } } }
        p.chips {
            a.chip href=(visit.address.link("/history", &[(TEAM, &answer.namespace), ("job", &answer.job)])) { "All its runs" }
        }
        p.note { "In a terminal: " code { "berth why " (answer.job) " -n " (answer.namespace) } }
    };
    Ok(Page::new(format!("{}/{}", answer.namespace, answer.job), content))
}

/// The job's state as a tag, followed by what `berth why` adds to it.
fn headline(answer: &Why, summary: Option<&JobSummary>) -> Markup {
    let words = why::state(answer);
    let Some(job) = summary else { return html! { (words) } };
    let rest = words.strip_prefix(&state(job).1.to_lowercase()).unwrap_or(&words);
    html! { (state_tag(job)) @if job.state != JobFilter::Ended { " " (rest) } }
}

fn queues(address: &Address, why: &Why) -> Markup {
    html! {
        dt { "Team" } dd { a href=(address.link("/jobs", &[(TEAM, &why.namespace)])) { (why.namespace) } }
        @if let Some(user) = &why.user { dt { "User" } dd { a href=(address.link("/jobs", &[("user", user)])) { (user) } } }
        @if let Some(queue) = why.local_queue.as_ref().filter(|name| !name.is_empty()) { dt { "LocalQueue" } dd { (queue) } }
        @if let Some(queue) = &why.cluster_queue {
            dt { "ClusterQueue" }
            dd {
                a href=(address.link("/jobs", &[("cluster_queue", queue)])) { (queue) }
                @if let Some((position, length)) = why.position.zip(why.line_length) { ", position " (position) " of " (length) }
            }
        }
        @if let Some(workload) = &why.workload { dt { "Workload" } dd { (workload) } }
        @if let Some(pods) = &why.asks { dt { "Pods" } dd { (pods) } }
    }
}

fn run(address: &Address, job: &JobSummary, clock: &Clock) -> Markup {
    let times = [("Submitted", Some(job.submitted_at)), ("Admitted", job.started_at), ("Ended", job.ended_at)];
    html! {
        @if !job.amounts.is_empty() { dt { "Size" } dd { (size(job)) } }
        @if let Some(priority) = job.priority { dt { "Priority" } dd { (priority) } }
        @if job.workload.is_some() { dt { "Time limit" } dd { (job.time_limit_seconds.map_or("none".to_owned(), |limit| short_duration(limit as f64))) } }
        @if !job.nodes.is_empty() { dt { "Nodes" } dd { (node_links(address, &job.nodes, MAX_NODES)) } }
        @for (label, moment) in times { @if let Some(moment) = moment { dt { (label) } dd { (clock.time(moment)) } } }
        @if let Some(limit) = job.limit_at { dt { "Ends by" } dd { (clock.deadline(limit)) ", at its time limit" } }
    }
}
