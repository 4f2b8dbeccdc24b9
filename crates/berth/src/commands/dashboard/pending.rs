//! The page of pending jobs, with their reasons and start estimates.

use berth_model::amounts::{amount, dominant_request, in_words};
use berth_report::answers::{EstimateStatus, PendingJob, QueueReport};
use maud::{Markup, html};

use super::Site;
use super::job::address;
use super::parts::{empty, heading};
use super::token::Token;
use crate::output::clock::Clock;

pub(super) fn page(Site { reports, token }: &Site) -> anyhow::Result<Markup> {
    let line: QueueReport = reports.fetch("queue")?;
    let clock = Clock::at(line.at);
    Ok(html! {
        (heading("Line", "“By” is when a job starts if everyone runs to their time limit, “about” if they run as like jobs have."))
        @if line.waiting.is_empty() { (empty("Nothing is waiting.")) }
        @for group in line.waiting.chunk_by(|a, b| a.cluster_queue == b.cluster_queue) {
            @match line.cluster_queues.iter().find(|queue| Some(&queue.name) == group[0].cluster_queue.as_ref()) {
                Some(queue) => h2 { (queue.name) " " span.note { (queue.waiting) " waiting · " (queue.order) } },
                None => h2 { "Outside any line" },
            }
            div.card.scroll { table.line {
                thead { tr { @for name in ["#", "Job", "Asks", "Waited", "Why", "Starts"] { th scope="col" { (name) } } } }
                tbody { @for waiter in group { (row(waiter, &clock, token)) } }
            } }
        }
        @if line.omitted > 0 { p.note { "… and " (line.omitted) " more; berth queue --limit lists them." } }
    })
}

fn row(waiter: &PendingJob, clock: &Clock, token: &Token) -> Markup {
    let requests = waiter
        .requests
        .iter()
        .filter_map(|(name, quantity)| Some((name.clone(), amount(name, quantity.parse().ok()?))));
    let asks = dominant_request(&Vec::from_iter(requests)).map(|(resource, all)| in_words(resource, *all));
    html! {
        tr {
            td.note { @if let Some(position) = waiter.position { (position) } }
            th scope="row" { a href=(address(token, &waiter.namespace, &waiter.title())) { (waiter.namespace) "/" (waiter.title()) } }
            td { (asks.unwrap_or_default()) }
            td { (clock.since(waiter.queued_at)) }
            td { @if waiter.has_reservation { span.tag.lent { "reserved" } " " } (waiter.reason) }
            td {
                @if waiter.start.outlook == EstimateStatus::Never { span.tag.bad { "never" } }
                @else { span.note[waiter.start.outlook == EstimateStatus::Unknown] { (clock.start(&waiter.start)) } }
            }
        }
    }
}
