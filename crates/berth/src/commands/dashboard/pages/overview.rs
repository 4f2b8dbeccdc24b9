//! The first page: how many jobs are in each state, who holds each pool, and the chosen team's jobs or all the teams.

use std::collections::BTreeMap;

use berth_model::amounts::{several, short_name};
use berth_report::answers::{JobCounts, JobFilter, JobList, JobOrder, JobsQuery, Pool, Team, Top};
use maud::{Markup, html};

use crate::commands::dashboard::failure::Answer;
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::bars::{bar, legend_with_amounts, slice};
use crate::commands::dashboard::parts::job_table;
use crate::commands::dashboard::parts::pager::Pager;
use crate::commands::dashboard::parts::{empty, number_cell, table_head};
use crate::commands::dashboard::visit::{Address, TEAM, Visit};
use crate::commands::top::amount_in_words;
use crate::output::number;

const JOBS_SHOWN: usize = 10;
const NEXT_JOBS_SHOWN: usize = 3;
/// How many of a pool's largest users its card names.
const TEAMS_OF_A_POOL: usize = 6;
const INACTIVE_QUEUES_SHOWN: usize = 5;
const TEAMS_OF_A_PAGE: usize = 20;

pub(super) fn page(visit: &Visit) -> Answer<Page> {
    let limit = if visit.team.is_some() { JOBS_SHOWN } else { 0 };
    let (top, jobs): (Top, JobList) =
        (visit.report("top", ())?, visit.report("jobs", JobsQuery { limit, ..JobsQuery::default() })?);
    let (address, pools) = (&visit.address, top.main_pools());
    let hides_waiting =
        visit.team.is_some() && jobs.counts.waiting > 0 && jobs.jobs.iter().all(|job| job.state != JobFilter::Waiting);
    let next_query = JobsQuery {
        state: Some(JobFilter::Waiting),
        sort: JobOrder::Start,
        limit: NEXT_JOBS_SHOWN,
        ..JobsQuery::default()
    };
    let next_to_start = hides_waiting.then(|| visit.report::<JobList>("jobs", next_query)).transpose()?;
    let content = html! {
        (figures(address, jobs.counts))
        (inactive_queues(&top))
        (reservations(visit, &top))
        (clusters(&top))
        @if visit.team.is_some() {
            h2 { "Jobs" }
            @if jobs.jobs.is_empty() { (empty("This team has no jobs.")) } @else { (job_table::table(visit, &jobs, false)) }
            @if let Some(next) = &next_to_start { h2 { "Next to start" } (job_table::table(visit, next, false)) }
            @if jobs.total > limit { p { a href=(address.link("/jobs", &[])) { "All " (jobs.total) " jobs" } } }
        }
        h2 { "Pools" }
        @if !pools.is_empty() {
            p.lead { "The quota that admitted jobs hold. " a href=(address.link("/nodes", &[])) { "The nodes" } " may have more or fewer GPUs free, because of Pending pods and pods outside the queues." }
        }
        @if pools.is_empty() { (empty("There are no pools yet. An administrator makes them with ResourceFlavors and ClusterQueues.")) }
        div.pools { @for pool in &pools { (pool_card(visit, pool, &top)) } }
        @if visit.team.is_none() && !top.teams.is_empty() { h2 { "Teams" } (teams(address, &top, &pools)) }
    };
    Ok(Page::new(visit.team.as_ref().map_or("Overview".to_owned(), |team| format!("Overview of {team}")), content))
}

fn figures(address: &Address, counts: JobCounts) -> Markup {
    let figures = [
        (JobFilter::Running, "running", "running"),
        (JobFilter::Starting, "starting", "admitted, not yet running"),
        (JobFilter::Waiting, "waiting", "waiting"),
        (JobFilter::Blocked, "blocked", "can't start until someone acts"),
    ];
    html! {
        div.figures { @for (state, value, words) in figures {
            a class={ "card " (if counts.of(state) > 0 { value } else { "inactive" }) } href=(address.link("/jobs", &[("state", value)])) {
                b { (counts.of(state)) } " " (words)
            }
        } }
    }
}

/// Empty if every LocalQueue admits jobs.
fn inactive_queues(top: &Top) -> Markup {
    let inactive = Vec::from_iter(top.teams.iter().filter_map(|team| Some((team, team.inactive_because.as_ref()?))));
    html! {
        @if !inactive.is_empty() {
            div.card.failure {
                @for (team, cause) in inactive.iter().take(INACTIVE_QUEUES_SHOWN) {
                    div { b { (team.namespace) "/" (team.local_queue) } " admits no jobs. " (cause) }
                }
                @if inactive.len() > INACTIVE_QUEUES_SHOWN { div.note { "And " (inactive.len() - INACTIVE_QUEUES_SHOWN) " more. berth doctor lists them." } }
            }
        }
    }
}

/// Empty if there is none.
fn clusters(top: &Top) -> Markup {
    html! {
        @if !top.clusters.is_empty() {
            h2 { "Clusters" }
            div.card {
                @for cluster in &top.clusters {
                    div {
                        b { (cluster.name) } ": " (cluster.state) ", " (cluster.running) " running, " (cluster.waiting) " waiting. "
                        (crate::commands::top::quotas_in_words(cluster))
                    }
                }
            }
        }
    }
}

fn reservations(visit: &Visit, top: &Top) -> Markup {
    let clock = visit.clock(top.at);
    html! {
        @if !top.reservations.is_empty() {
            h2 { "Reservations" }
            div.card {
                @for reservation in &top.reservations {
                    div { b { (reservation.name) } ": " (reservation.in_words(|at| clock.time(at))) }
                }
            }
        }
    }
}

fn pool_card(Visit { address, team, .. }: &Visit, pool: &Pool, top: &Top) -> Markup {
    let mut held = BTreeMap::<_, f64>::new();
    top.teams.iter().for_each(|team| *held.entry(&*team.namespace).or_default() += team.amount_in(pool));
    let mut holders = Vec::from_iter(held.into_iter().filter(|(_, amount)| *amount > 0.0));
    holders.sort_by(|a, b| b.1.total_cmp(&a.1));
    let own = if team.is_some() { holders.iter().map(|(_, amount)| amount).sum() } else { pool.used };
    let slices = [
        slice("held", team.as_deref().unwrap_or("held"), own),
        slice("others", "other teams", pool.used - own),
        slice("free", "unused quota", pool.quota - pool.used),
    ];
    let (largest, rest) = holders.split_at(holders.len().min(TEAMS_OF_A_POOL));
    let most = largest.first().map_or(0.0, |(_, amount)| *amount);
    html! {
        section.card {
            div.title {
                h3 { a href=(address.link("/nodes", &[("flavor", &pool.flavor)])) { (pool.flavor) } }
                span { b { (number(pool.used)) } " of " (amount_in_words(pool.quota, &pool.resource)) }
            }
            (bar(&slices, pool.quota.max(pool.used)))
            (legend_with_amounts(&slices))
            @if team.is_none() && !largest.is_empty() {
                div.holders { @for (namespace, amount) in largest {
                    a href=(address.link("/jobs", &[(TEAM, namespace), ("flavor", &pool.flavor)])) { (namespace) }
                    (bar(&[slice("held", *namespace, *amount)], most))
                    span { (number(*amount)) }
                } }
                @if !rest.is_empty() {
                    p.note { (several(rest.len(), "more team")) ": " (amount_in_words(rest.iter().map(|(_, amount)| amount).sum(), &pool.resource)) }
                }
            }
            p.note { (amount_in_words(pool.capacity, &pool.resource)) " on " (several(pool.nodes, "node")) }
            (free_devices(pool, top))
            @if let Some(unavailable) = &pool.closed { p { span.tag.blocked { (amount_in_words(unavailable.capacity, &pool.resource)) " unavailable, on " (several(unavailable.nodes, "node")) ": " (unavailable.cause) } } }
        }
    }
}

/// Empty unless the pool's nodes have devices that pods claim.
fn free_devices(pool: &Pool, top: &Top) -> Markup {
    let of_pool = top.devices.iter().filter(|devices| devices.flavor == pool.flavor && pool.is_accelerator);
    let kinds = Vec::from_iter(of_pool.map(|it| format!("{} of {} × {}", it.free, it.when_empty, it.device)));
    html! { @if !kinds.is_empty() { p.note { "Free now: " (kinds.join("; ")) } } }
}

/// The LocalQueues, with the largest users first.
fn teams(address: &Address, top: &Top, pools: &[&Pool]) -> Markup {
    let mut teams = Vec::from_iter(&top.teams);
    teams.sort_by(|a, b| b.cmp_usage(a, pools));
    let names = Vec::from_iter(pools.iter().map(|pool| format!("{} {}", pool.flavor, short_name(&pool.resource))));
    let labels = || names.iter().map(String::as_str).chain(["Running", "Not yet running", "Not admitted"]);
    let numbers = |team: &Team| {
        let counts = [team.running, team.starting, team.waiting].map(f64::from);
        Vec::from_iter(pools.iter().map(|pool| team.amount_in(pool)).chain(counts))
    };
    let pager = Pager::of(address, TEAMS_OF_A_PAGE);
    html! {
        div.card.table { table {
            (table_head(["Team", "LocalQueue", "ClusterQueue"].into_iter().chain(labels()), 3))
            tbody { @for team in pager.rows(&teams) { tr {
                th scope="row" { a href=(address.link("/", &[(TEAM, &team.namespace)])) { (team.namespace) } }
                td data-label="LocalQueue" { (team.local_queue) }
                td data-label="ClusterQueue" { (team.cluster_queue) }
                @for (label, amount) in labels().zip(numbers(team)) { (number_cell(label, amount)) }
            } } }
        } }
        (pager.links(address, teams.len()))
    }
}
