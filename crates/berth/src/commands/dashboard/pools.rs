//! The Pools page: GPU usage by team and pool.

use std::collections::BTreeMap;

use berth_model::amounts::{several, short_name};
use berth_report::answers::{Pool, Top};
use maud::{Markup, html};

use super::Site;
use super::parts::{OTHERS, Palette, bar, empty, heading, legend, slice};
use crate::commands::top::{describe_unavailable, main_pools};
use crate::output::number;

pub(super) fn page(Site { reports, token }: &Site) -> anyhow::Result<Markup> {
    let top: Top = reports.fetch("top")?;
    let (pools, palette) = (main_pools(&top), Palette::of(&top));
    let has_gpus = pools.iter().any(|pool| pool.is_accelerator);
    let main_pools = || pools.iter().filter(|pool| pool.is_accelerator || (!has_gpus && &*pool.resource == "cpu"));
    let [used, quota] =
        [|pool: &Pool| pool.used, |pool: &Pool| pool.quota].map(|of| main_pools().map(|pool| of(pool)).sum::<f64>());
    let running: i32 = top.teams.iter().map(|team| team.running).sum();
    let waiting: i32 = top.teams.iter().map(|team| team.waiting).sum();
    Ok(html! {
        (heading("Pools", "Who holds the quota of each pool now."))
        div.figures {
            div.card { b { (number(used)) small { " of " (number(quota)) } } @if has_gpus { "GPUs" } @else { "CPUs" } " in use" }
            div.card { b { (running) } "jobs running" }
            a.card href=(token.link("/line")) { b { (waiting) } "jobs waiting" }
        }
        @if pools.is_empty() { (empty("There are no queues yet.")) }
        div.pools { @for pool in &pools { (card(pool, &top, &palette)) } }
        @if !top.teams.is_empty() {
            h2 { "Teams" }
            div.card.scroll { table {
                thead { tr {
                    th scope="col" { "Team" } th scope="col" { "ClusterQueue" }
                    @for pool in &pools { th.number scope="col" { (pool.flavor) " " (short_name(&pool.resource)) } }
                    th.number scope="col" { "Running" } th.number scope="col" { "Waiting" }
                } }
                tbody { @for team in &top.teams { tr {
                    th scope="row" { i class=(palette.class(&team.namespace)) {} (team.namespace) "/" (team.local_queue) }
                    td { (team.cluster_queue) }
                    @for amount in pools.iter().map(|pool| team.amount_in(pool)).chain([team.running, team.waiting].map(f64::from)) {
                        td.number.zero[amount == 0.0] { (number(amount)) }
                    }
                } } }
            } }
        }
    })
}

fn card(pool: &Pool, top: &Top, palette: &Palette) -> Markup {
    let mut held = BTreeMap::<_, f64>::new();
    top.teams.iter().for_each(|team| *held.entry(&team.namespace).or_default() += team.amount_in(pool));
    let elsewhere = pool.used - held.values().sum::<f64>();
    let mut slices = Vec::from_iter(held.into_iter().map(|(namespace, amount)| palette.slice(namespace, amount)));
    slices.push(slice(OTHERS, "other teams", (elsewhere * 1e3).round() / 1e3));
    slices.push(slice("idle", "unused", pool.quota - pool.used));
    html! {
        section.card {
            div.title { h2 { (pool.flavor) } span { b { (number(pool.used)) } " of " (several(number(pool.quota), short_name(&pool.resource))) } }
            (bar(&slices, pool.quota.max(pool.used)))
            (legend(&slices, true))
            p.note { (number(pool.capacity)) " " (pool.resource) " on " (several(pool.nodes, "node")) }
            @if let Some(closed) = &pool.closed { p { span.tag.bad { (describe_unavailable(closed)) } } }
        }
    }
}
