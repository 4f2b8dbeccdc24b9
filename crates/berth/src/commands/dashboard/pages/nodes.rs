//! The nodes with their free and stranded GPUs, and the jobs on one node.

use std::collections::BTreeMap;

use berth_model::amounts::several;
use berth_report::answers::{JobsQuery, NodeMap, NodeQuery, NodeUse};
use maud::{Markup, html};
use serde::Deserialize;

use super::jobs::one_page;
use crate::commands::dashboard::failure::{Answer, Failure};
use crate::commands::dashboard::frame::Page;
use crate::commands::dashboard::parts::bars::{Slice, bar, legend_with_amounts, present, slice};
use crate::commands::dashboard::parts::empty;
use crate::commands::dashboard::parts::forms::{filters, input, select, select_name};
use crate::commands::dashboard::parts::job_table;
use crate::commands::dashboard::parts::pager::Pager;
use crate::commands::dashboard::visit::Visit;
use crate::commands::top::amount_in_words;
use crate::output::number;

/// A node with up to this many GPUs gets one cell per GPU. A larger node gets a bar.
const MAX_CELLS: f64 = 16.0;
const NODES_OF_A_PAGE: usize = 48;
const NO_POOL: &str = "In no pool";
const STRANDED: &str =
    "A free GPU is stranded if jobs that may use its node are waiting, but none of their pods fits there.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filters {
    name: String,
    flavor: Option<String>,
    show: Option<Condition>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Free,
    Stranded,
    Unavailable,
}

impl Filters {
    fn accept(&self, node: &NodeUse) -> bool {
        let is_shown = |condition| match condition {
            Condition::Free => node.is_open && node.free > 0.0,
            Condition::Stranded => node.is_stranded,
            Condition::Unavailable => !node.is_open,
        };
        node.name.contains(&self.name.to_lowercase())
            && self.flavor.as_deref().is_none_or(|flavor| node.flavors.iter().any(|name| **name == *flavor))
            && self.show.is_none_or(is_shown)
    }
}

fn pool_of(node: &NodeUse) -> String {
    if node.flavors.is_empty() { NO_POOL.to_owned() } else { node.flavors.join(" + ") }
}

/// How the nodes' resource is used. `team` is the namespace that is shown.
fn slices(nodes: &[&NodeUse], team: Option<&str>) -> [Slice; 5] {
    let sum = |amount: fn(&NodeUse) -> f64| nodes.iter().map(|node| amount(node)).sum();
    [
        slice("held", team.unwrap_or("in use"), sum(|node| node.held.values().sum())),
        slice("others", "other teams", sum(|node| node.held_by_others)),
        slice("free", "free", sum(|node| if node.is_open && !node.is_stranded { node.free } else { 0.0 })),
        slice("stranded", "stranded", sum(|node| if node.is_stranded { node.free } else { 0.0 })),
        slice("unavailable", "unavailable", sum(|node| if node.is_open { 0.0 } else { node.free })),
    ]
}

pub(super) fn list(visit: &Visit) -> Answer<Page> {
    let (address, asked, map): (_, Filters, NodeMap) =
        (&visit.address, visit.address.parse()?, visit.report("nodes", ())?);
    let mut nodes = Vec::from_iter(map.nodes.iter().filter(|node| asked.accept(node)));
    // Shorter names come first, so that node-2 comes before node-10.
    nodes
        .sort_by_cached_key(|node| (&*node.resource == "cpu", node.flavors.is_empty(), pool_of(node), node.name.len()));
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for node in &nodes {
        pools.entry((&*node.resource == "cpu", pool_of(node), &node.resource)).or_default().push(*node);
    }
    let conditions =
        [("", "All"), ("free", "With room"), ("stranded", "With stranded GPUs"), ("unavailable", "Unavailable")];
    let fields = [
        input("search", "name", "Name", address.get("name")),
        select_name(address, ("flavor", "Pool"), map.nodes.iter().flat_map(|node| &node.flavors).map(|name| &**name)),
        select(address, "show", "Show", &conditions),
    ];
    let pager = Pager::of(address, NODES_OF_A_PAGE);
    let content = html! {
        @if map.nodes.is_empty() { (empty("There are no nodes.")) }
        @else if nodes.is_empty() { (empty("No node passes these filters.")) }
        div.pools { @for ((_, name, resource), nodes) in &pools {
            @let (parts, capacity) = (slices(nodes, visit.team.as_deref()), nodes.iter().map(|node| node.capacity).sum());
            section.card {
                div.title { h3 { (name) } span.note { (amount_in_words(capacity, resource)) " on " (several(nodes.len(), "node")) } }
                (bar(&parts, capacity)) (legend_with_amounts(&parts))
            }
        } }
        ul.nodes { @for node in pager.rows(&nodes) { li.card { (tile(visit, node)) } } }
        (pager.links(address, nodes.len()))
    };
    Ok(Page { lead: STRANDED, controls: filters(address, &fields), ..Page::new("Nodes", content) })
}

fn tile(Visit { address, team, .. }: &Visit, node: &NodeUse) -> Markup {
    let parts = slices(&[node], team.as_deref());
    let cells = present(&parts).flat_map(|Slice { class, amount, .. }| std::iter::repeat_n(class, *amount as usize));
    let by_team = node.held.iter().map(|(namespace, amount)| slice("held", &**namespace, *amount));
    let labelled = Vec::from_iter(by_team.chain(slices(&[node], None).into_iter().skip(1)));
    html! {
        div.title { a href=(address.link("/node", &[("name", &node.name)])) { b { (node.name) } } span.note { (pool_of(node)) } }
        @if &*node.resource != "cpu" && node.capacity <= MAX_CELLS {
            div.cells aria-hidden="true" { @for class in cells.take(node.capacity as usize) { i class=(class) {} } }
        } @else { (bar(&parts, node.capacity)) }
        p.note { (amount_in_words(node.capacity, &node.resource)) ": " @for (index, Slice { name, amount, .. }) in present(&labelled).enumerate() { @if index > 0 { ", " } span.together { (name) " " (number(*amount)) } } }
        @if !node.is_open { p { span.tag.blocked { (node.closed_because.as_deref().unwrap_or("unavailable")) } } }
    }
}

pub(super) fn one(visit: &Visit) -> Answer<Page> {
    let (address, name) = (&visit.address, visit.address.get("name").unwrap_or_default());
    let map: NodeMap = visit.report("nodes", NodeQuery { name: Some(name.to_owned()) })?;
    let usable = visit.team.as_ref().map(|team| format!(" in the pools of {team}")).unwrap_or_default();
    let missing = || Failure::not_found("No such node", format!("There is no node {name:?}{usable}."));
    let node = map.nodes.first().ok_or_else(missing)?;
    let (jobs, pager) = one_page(visit, &JobsQuery { node: Some(name.to_owned()), ..address.parse()? })?;
    let listed = |namespace: &&str| jobs.jobs.iter().any(|job| *job.namespace == **namespace);
    let unqueued = Vec::from_iter(
        node.held.keys().map(|name| &**name).filter(|name| jobs.total == jobs.jobs.len() && !listed(name)),
    );
    let content = html! {
        section.card.node { (tile(visit, node)) @if node.is_stranded { p.note { (STRANDED) } } }
        h2 { "Jobs on this node" @if let Some(team) = &visit.team { " that belong to " (team) } }
        @if jobs.jobs.is_empty() { (empty("No job has a pod here.")) } @else { (job_table::table(visit, &jobs, true)) }
        (pager.links(address, jobs.total))
        @if !unqueued.is_empty() { p.note { "Pods that belong to no listed job run here too, from these namespaces: " (unqueued.join(", ")) "." } }
    };
    Ok(Page::new(format!("Node {name}"), content))
}
