//! The Nodes page: a map of the nodes, grouped by pool.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::amounts::{several, short_name};
use berth_report::answers::{NodeMap, NodeUse};
use maud::{Markup, html};

use super::parts::{OTHERS, Palette, Slice, bar, empty, heading, in_words, legend, slice};
use crate::cluster::reports::ReportClient;
use crate::output::number;

/// A node with up to this many GPUs gets one cell per GPU. A larger node gets a bar.
const MAX_CELLS: f64 = 16.0;
const MAX_NODES_OF_A_POOL: usize = 1000;

pub(super) fn page(reports: &ReportClient) -> anyhow::Result<Markup> {
    let (map, palette): (NodeMap, _) = (reports.fetch("nodes")?, Palette::of(&reports.fetch("top")?));
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    map.nodes
        .iter()
        .for_each(|node| pools.entry((node.flavors.is_empty(), node.flavors.join(" + "))).or_default().push(node));
    let teams = BTreeSet::from_iter(map.nodes.iter().flat_map(|node| node.held.keys()));
    let mut key = Vec::from_iter(teams.into_iter().map(|namespace| palette.slice(namespace, 0.0)));
    key.extend(
        [(OTHERS, "others"), ("idle", "free"), ("stranded", "stranded")].map(|(class, name)| slice(class, name, 0.0)),
    );
    Ok(html! {
        (heading("Nodes", "The pods on each node. A free GPU is stranded when pods wait for GPUs, and none of them fits there."))
        (legend(&key, false))
        @if pools.is_empty() { (empty("There are no nodes.")) }
        @for ((is_apart, name), nodes) in &pools {
            h2 { @if *is_apart { "In no pool" } @else { (name) } " " span.note { (several(nodes.len(), "node")) } }
            ul.nodes { @for node in nodes.iter().take(MAX_NODES_OF_A_POOL) { (tile(node, &palette)) } }
            @if nodes.len() > MAX_NODES_OF_A_POOL { p.note { "The first " (MAX_NODES_OF_A_POOL) " are shown." } }
        }
    })
}

fn tile(node: &NodeUse, palette: &Palette) -> Markup {
    let mut slices: Vec<Slice> =
        node.held.iter().map(|(namespace, amount)| palette.slice(namespace, *amount)).collect();
    slices.push(slice(OTHERS, "others", node.held_by_others));
    slices.push(if node.is_stranded {
        slice("stranded", "stranded", node.free)
    } else {
        slice("idle", "free", node.free)
    });
    let cells = slices.iter().flat_map(|Slice { class, amount, .. }| std::iter::repeat_n(class, *amount as usize));
    html! {
        li.card {
            div.title { b { (node.name) } @if !node.is_open { span.tag.bad { (node.closed_because.as_deref().unwrap_or("closed")) } } }
            @if &*node.resource != "cpu" && node.capacity <= MAX_CELLS {
                div.cells aria-hidden="true" { @for class in cells.take(node.capacity as usize) { i class=(class) {} } }
            } @else { (bar(&slices, node.capacity)) }
            p.note { (several(number(node.capacity), short_name(&node.resource))) ": " (in_words(&slices)) }
        }
    }
}
