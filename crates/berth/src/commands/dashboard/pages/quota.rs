//! What each ClusterQueue owns, uses, borrows and lends, with one table for each cohort and pool.

use std::collections::BTreeMap;

use berth_api::quantity::Quantity;
use berth_model::amounts::{amount, in_units, short_name};
use berth_report::answers::{Balance, Pool, QuotaOwner, Share, Top};
use maud::{Markup, html};

use crate::commands::dashboard::failure::Answer;
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::bars::{Slice, bar, legend, slice};
use crate::commands::dashboard::parts::forms::{filters, select_name};
use crate::commands::dashboard::parts::{empty, number_cell, table_head};
use crate::commands::dashboard::visit::Visit;
use crate::output::number;

const COLUMNS: [&str; 4] = ["Quota", "Used", "Borrowed", "Lent"];

/// In the order of [`COLUMNS`].
type Amounts = [f64; 4];

struct Member<'a> {
    owner: &'a QuotaOwner,
    is_cohort: bool,
}

pub(super) fn page(visit: &Visit) -> Answer<Page> {
    let (address, share, top): (_, Share, Top) = (&visit.address, visit.report("share", ())?, visit.report("top", ())?);
    let cohorts = share.cohorts.iter().map(|owner| Member { owner, is_cohort: true });
    let mut by_parent = BTreeMap::<_, Vec<_>>::new();
    for member in cohorts.chain(share.cluster_queues.iter().map(|owner| Member { owner, is_cohort: false })) {
        if member.owner.parent.is_some() || !member.is_cohort {
            by_parent.entry((member.owner.parent.is_none(), member.owner.parent.as_deref())).or_default().push(member);
        }
    }
    let is_chosen =
        |parameter: &str, name: Option<&str>| address.get(parameter).is_none_or(|chosen| name == Some(chosen));
    let pools = Vec::from_iter(top.main_pools().into_iter().filter(|pool| is_chosen("flavor", Some(&pool.flavor))));
    let fields = [
        select_name(address, ("cohort", "Cohort"), share.cohorts.iter().map(|cohort| &*cohort.name)),
        select_name(address, ("flavor", "Pool"), top.pools.iter().map(|pool| &*pool.flavor)),
    ];
    let content = html! {
        @if share.cluster_queues.is_empty() { (empty("There are no ClusterQueues yet.")) } @else { (legend(&slices([0.0; 4]))) }
        @for ((_, name), members) in by_parent.iter().filter(|((_, name), _)| is_chosen("cohort", *name)) {
            @let cohort = share.cohorts.iter().find(|cohort| Some(&*cohort.name) == *name);
            h2 {
                @if let Some(name) = name { "Cohort " (name) } @else { "In no cohort" }
                @if let Some(parent) = cohort.and_then(|cohort| cohort.parent.as_ref()) { " " span.note { "in cohort " (parent) } }
            }
            div.quotas { @for pool in &pools { (pool_table(visit, pool, cohort, members)) } }
        }
        @if visit.team.is_some() { p.note { "Only this team's ClusterQueues are shown, so what is lent and what is borrowed need not add up." } }
    };
    let lead = "Each ClusterQueue owns some quota, and may borrow what others in its cohort leave idle.";
    Ok(Page { lead, controls: filters(address, &fields), ..Page::new("Quota", content) })
}

fn slices([owns, uses, borrows, lends]: Amounts) -> [Slice; 4] {
    let within_quota = uses - borrows;
    [
        slice("held", "uses of its own", within_quota),
        slice("lent", "lends", lends),
        slice("free", "idle", owns - within_quota - lends),
        slice("borrowed", "borrows", borrows),
    ]
}

fn balance_in<'a>(owner: &'a QuotaOwner, pool: &Pool) -> Option<&'a Balance> {
    owner.balances.iter().find(|balance| (&balance.flavor, &balance.resource) == (&pool.flavor, &pool.resource))
}

fn units(pool: &Pool, quantity: &Quantity) -> f64 {
    quantity.parse().map_or(0.0, |exact| in_units(&pool.resource, amount(&pool.resource, exact)))
}

fn limits(owner: &QuotaOwner, pool: &Pool) -> Markup {
    let Some(Balance { borrowing_limit, lending_limit, .. }) = balance_in(owner, pool) else {
        return Markup::default();
    };
    html! {
        @for (verb, limit) in [("borrow", borrowing_limit), ("lend", lending_limit)] {
            @if let Some(limit) = limit { div.note { "may " (verb) " " (number(units(pool, limit))) } }
        }
    }
}

/// What the cohort itself lends to its members or takes from them, as labelled rows.
fn flows_of(cohort: &QuotaOwner, pool: &Pool) -> Vec<(String, Amounts)> {
    let Some(Balance { borrows, lends, own_quota, .. }) = balance_in(cohort, pool) else { return Vec::new() };
    let outside =
        cohort.parent.as_ref().map_or("Beyond all quota".to_owned(), |parent| format!("The rest of cohort {parent}"));
    let own = own_quota.as_ref().map_or([0.0; 4], |own| [units(pool, &own.nominal), 0.0, 0.0, units(pool, &own.lent)]);
    let rows =
        [("The cohort's own quota".to_owned(), own), (outside, [0.0, 0.0, units(pool, lends), units(pool, borrows)])];
    rows.into_iter().filter(|(_, amounts)| *amounts != [0.0; 4]).collect()
}

/// Empty if no member has or uses any of the pool.
fn pool_table(
    Visit { address, team, .. }: &Visit,
    pool: &Pool,
    cohort: Option<&QuotaOwner>,
    members: &[Member],
) -> Markup {
    let rows = members.iter().filter_map(|member| {
        let Balance { owns, uses, borrows, lends, .. } = balance_in(member.owner, pool)?;
        Some((member, [owns, uses, borrows, lends].map(|quantity| units(pool, quantity))))
    });
    let rows = Vec::from_iter(rows);
    let flows = cohort.filter(|_| team.is_none()).map(|cohort| flows_of(cohort, pool)).unwrap_or_default();
    let all = || rows.iter().map(|(_, amounts)| amounts).chain(flows.iter().map(|(_, amounts)| amounts));
    let totals: Amounts = std::array::from_fn(|column| all().map(|amounts| amounts[column]).sum());
    let widest = all().map(|[owns, _, borrows, _]| owns + borrows).fold(0.0, f64::max);
    let cells = |amounts: &Amounts| html! { @for (label, amount) in COLUMNS.iter().zip(amounts) { (number_cell(label, *amount)) } };
    html! {
        @if !rows.is_empty() {
            section.card.table {
                h3 { (pool.flavor) " " span.note { (short_name(&pool.resource)) } }
                table.compact {
                    (table_head(["Member", ""].into_iter().chain(COLUMNS), 2))
                    tbody {
                        @for (Member { owner, is_cohort }, amounts) in &rows { tr {
                            th scope="row" {
                                @if *is_cohort { a href=(address.changed(&[("cohort", &owner.name)])) { (owner.name) } " " span.note { "cohort" } }
                                @else { a href=(address.link("/jobs", &[("cluster_queue", &owner.name)])) { (owner.name) } }
                                (limits(owner, pool))
                            }
                            td.graph { (bar(&slices(*amounts), widest)) }
                            (cells(amounts))
                        } }
                        @for (label, amounts) in &flows { tr { th scope="row" { (label) } td.graph {} (cells(amounts)) } }
                    }
                    @if team.is_none() { tfoot { tr { th scope="row" { "Total" } td.graph {} (cells(&totals)) } } }
                }
            }
        }
    }
}
