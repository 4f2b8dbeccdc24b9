//! The Cohorts page: the cohort tree, with what each member borrows and lends.

use berth_model::amounts::{amount, in_units, short_name};
use berth_report::answers::{Balance, Pool, QuotaOwner, Share, Top};
use maud::{Markup, html};

use super::parts::{Slice, bar, empty, heading, legend, slice};
use crate::cluster::reports::ReportClient;
use crate::commands::top::main_pools;
use crate::output::number;

pub(super) fn page(reports: &ReportClient) -> anyhow::Result<Markup> {
    let (share, top): (Share, Top) = (reports.fetch("share")?, reports.fetch("top")?);
    let tree = Tree { share: &share, pools: main_pools(&top) };
    Ok(html! {
        (heading("Cohorts", "Each ClusterQueue owns some quota, and may borrow what others in its cohort leave idle."))
        (legend(&slices([0.0; 4]), false))
        @if share.cluster_queues.is_empty() { (empty("There are no queues yet.")) }
        div.tree { (tree.below(None)) }
    })
}

fn slices([owns, uses, borrows, lends]: [f64; 4]) -> [Slice; 4] {
    let within_quota = uses - borrows;
    [
        slice("own", "uses of its own", within_quota),
        slice("lent", "lends", lends),
        slice("idle", "idle", owns - within_quota - lends),
        slice("borrowed", "borrows", borrows),
    ]
}

struct Tree<'a> {
    share: &'a Share,
    pools: Vec<&'a Pool>,
}

impl Tree<'_> {
    /// The subtree under `parent`. Cohorts whose parents form a cycle are under no root, so they are not drawn. `berth
    /// doctor` reports them.
    fn below(&self, parent: Option<&str>) -> Markup {
        let is_known = |name: &&str| self.share.cohorts.iter().any(|cohort| *cohort.name == **name);
        let is_child = |member: &&QuotaOwner| member.parent.as_deref().filter(is_known) == parent;
        html! {
            ul {
                @for cohort in self.share.cohorts.iter().filter(is_child) {
                    li { (self.member(cohort, "Cohort")) (self.below(Some(&cohort.name))) }
                }
                @for queue in self.share.cluster_queues.iter().filter(is_child) { li { (self.member(queue, "ClusterQueue")) } }
            }
        }
    }

    fn member(&self, member: &QuotaOwner, kind: &str) -> Markup {
        let is_main = |balance: &&Balance| {
            self.pools.iter().any(|pool| (&pool.flavor, &pool.resource) == (&balance.flavor, &balance.resource))
        };
        html! {
            section.card.member {
                div { h2 { (member.name) } span.note { (kind) } }
                div.balances { @for balance in member.balances.iter().filter(is_main) { (row(balance)) } }
            }
        }
    }
}

fn row(Balance { flavor, resource, owns, uses, borrows, lends }: &Balance) -> Markup {
    let amounts = [owns, uses, borrows, lends]
        .map(|quantity| quantity.parse().map_or(0.0, |exact| in_units(resource, amount(resource, exact))));
    let [owns, uses, borrows, lends] = amounts;
    html! {
        span { (flavor) " " span.note { (short_name(resource)) } }
        (bar(&slices(amounts), owns + borrows))
        span {
            b { (number(uses)) } " of " (number(owns))
            @if borrows > 0.0 { " " span.tag.borrowed { "borrows " (number(borrows)) } }
            @if lends > 0.0 { " " span.tag.lent { "lends " (number(lends)) } }
        }
    }
}
