//! One job: what `berth why` says of it, with its times and its nodes.

use berth_report::answers::{Detail, JobList, JobPhase, JobSummary, JobsQuery, Why, WhyQuery};
use maud::{Markup, html};

use crate::commands::dashboard::failure::{Answer, Failure};
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::job_table::{node_links, size, state_tag};
use crate::commands::dashboard::visit::{Address, TEAM, Visit, namespace};
use crate::commands::why;
use crate::output::clock::Clock;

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
    let (details, next_steps) = (answer.flavors.iter().chain(&answer.details), why::next_steps(&answer, &clock));
    let content = html! {
        p.lead { @if let Some(summary) = summary { (state_tag(summary)) " " } (why::state(&answer)) }
        section.card {
            h2 { @if matches!(answer.stage, JobPhase::Running | JobPhase::Finished) { "Status" } @else { "Why" } }
            @if answer.flavors.is_empty() { p { (answer.diagnosis.cause) } }
            dl { @for Detail { subject, text } in details { dt { (subject) } dd { (text) } } }
        }
        @if !next_steps.is_empty() {
            section.card { h2 { "What next" } dl { @for (label, text) in next_steps { dt { (label) } dd { (text) } } } }
        }
        section.card { h2 { "Details" } dl { (queues(&visit.address, &answer)) @if let Some(summary) = summary { (run(&visit.address, summary, &clock)) } } }
        p.note { "In a terminal: " code { "berth why " (answer.job) " -n " (answer.namespace) } }
    };
    Ok(Page::new(format!("{}/{}", answer.namespace, answer.job), content))
}

fn queues(address: &Address, why: &Why) -> Markup {
    html! {
        dt { "Team" } dd { a href=(address.link("/jobs", &[(TEAM, &why.namespace)])) { (why.namespace) } }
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
        @if !job.nodes.is_empty() { dt { "Nodes" } dd { (node_links(address, &job.nodes, MAX_NODES)) } }
        @for (label, moment) in times { @if let Some(moment) = moment { dt { (label) } dd { (clock.time(moment)) } } }
        @if let Some(limit) = job.limit_at { dt { "Ends by" } dd { (clock.deadline(limit)) ", at its time limit" } }
    }
}
