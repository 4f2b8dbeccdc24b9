//! The list of jobs in every state, with its search, filters, sorting and pages.

use berth_report::answers::{EstimateStatus, JobFilter, JobList, JobsQuery, Top};
use maud::{Markup, html};

use crate::commands::dashboard::failure::Answer;
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::empty;
use crate::commands::dashboard::parts::forms::{chip, filters, input, select_name};
use crate::commands::dashboard::parts::job_table::{self, STATES};
use crate::commands::dashboard::parts::pager::Pager;
use crate::commands::dashboard::visit::{Address, TEAM, Visit};

const JOBS_OF_A_PAGE: usize = 25;

pub(super) fn page(visit: &Visit) -> Answer<Page> {
    let (address, query): (_, JobsQuery) = (&visit.address, visit.address.parse()?);
    let ((list, pager), top) = (one_page(visit, &query)?, visit.report::<Top>("top", ())?);
    let fields = [
        input("search", "search", "Name", query.search.as_deref()),
        input("search", "user", "User", query.user.as_deref()),
        select_name(address, ("cluster_queue", "ClusterQueue"), top.teams.iter().map(|team| &*team.cluster_queue)),
        select_name(address, ("flavor", "Pool"), top.pools.iter().map(|pool| &*pool.flavor)),
    ];
    let content = html! {
        (states(address, &list, query.state))
        @if list.jobs.is_empty() { (nothing(visit, &query)) } @else { (job_table::table(visit, &list, true)) }
        (pager.links(address, list.total))
        @if list.jobs.iter().filter_map(|job| job.start.as_ref()).any(|start| start.outlook == EstimateStatus::Estimated) {
            p.note {
                "“By” is the start if every job runs until its time limit. “About” is the start if jobs run as long as "
                "similar jobs have. Both assume that no other jobs are submitted. A job starts when it gets its quota, "
    "and its pods can still have to wait for a node."
            }
        }
    };
    Ok(Page { controls: filters(address, &fields), ..Page::new("Jobs", content) })
}

/// The page of the list that the address asks for.
pub(super) fn one_page(visit: &Visit, query: &JobsQuery) -> Answer<(JobList, Pager)> {
    let fetch = |pager: Pager| {
        visit.report::<JobList>("jobs", JobsQuery { offset: pager.offset(), limit: pager.size, ..query.clone() })
    };
    let asked = Pager::of(&visit.address, JOBS_OF_A_PAGE);
    let list = fetch(asked)?;
    let pager = asked.within(list.total);
    Ok((if pager.offset() == asked.offset() { list } else { fetch(pager)? }, pager))
}

fn states(address: &Address, list: &JobList, chosen: Option<JobFilter>) -> Markup {
    let all: usize = STATES.iter().map(|(state, ..)| list.counts.of(*state)).sum();
    html! {
        nav.chips aria-label="States" {
            (chip(&address.changed(&[("state", "")]), chosen.is_none(), html! { "All " b { (all) } }))
            @for (state, value, name) in STATES {
                (chip(&address.changed(&[("state", value)]), chosen == Some(state), html! { i class=(value) {} (name) " " b { (list.counts.of(state)) } }))
            }
        }
    }
}

fn nothing(Visit { address, team, teams, .. }: &Visit, query: &JobsQuery) -> Markup {
    let place = team.as_ref().map(|team| format!(" in {team}")).unwrap_or_default();
    let has_filter = query.state.is_some()
        || [&query.user, &query.cluster_queue, &query.flavor, &query.node].iter().any(|filter| filter.is_some());
    let Some(search) = &query.search else {
        return empty(&if has_filter {
            format!("No job{place} passes these filters.")
        } else {
            format!("There are no jobs{place}.")
        });
    };
    html! {
        p.card.empty {
            "No such job. No job" (place) @if has_filter { " that passes these filters" } " has “" (search) "” in its name. "
            "A job that was deleted is only in "
            a href=(address.link("/history", &[("job", search)])) { "the history" } ". "
            @if team.is_some() && teams.may_see_all { a href=(address.changed(&[(TEAM, "")])) { "Search all teams" } }
            @else if team.is_some() && teams.namespaces.len() > 1 { "Choose another team to search there." }
        }
    }
}
