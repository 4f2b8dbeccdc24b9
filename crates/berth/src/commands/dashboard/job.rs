//! The page that shows `berth why` for one job.

use anyhow::anyhow;
use berth_api::names;
use berth_model::jobs::JobKind;
use berth_report::answers::{Detail, JobPhase};
use berth_report::diagnosis::Actor;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::token::Token;
use crate::cluster::reports::ReportClient;
use crate::commands::why;

#[derive(Serialize, Deserialize)]
pub(super) struct JobQuery {
    /// `NAMESPACE/KIND/NAME`, `NAMESPACE/NAME`, or `[KIND/]NAME` in the context's namespace.
    find: String,
}

pub(super) fn address(token: &Token, namespace: &str, job: &str) -> String {
    let query = serde_urlencoded::to_string(JobQuery { find: format!("{namespace}/{job}") }).unwrap_or_default();
    format!("{}&{query}", token.link("/job"))
}

pub(super) fn page(reports: &ReportClient, JobQuery { find }: JobQuery) -> anyhow::Result<Markup> {
    let client = reports.client()?;
    let is_namespaced = |(first, rest): &(&str, &str)| rest.contains('/') || JobKind::named(first).is_none();
    let (namespace, job) = find.trim().split_once('/').filter(is_namespaced).unwrap_or((client.namespace(), &find));
    names::dns_label(namespace).map_err(|rule| anyhow!("the namespace {namespace:?} {rule}"))?;
    let answer = why::fetch(client, namespace, job.to_owned())?;
    let tag_class = match (answer.stage, answer.diagnosis.actor) {
        (JobPhase::Running | JobPhase::Finished, _) => "good",
        (_, Actor::Nobody) => "borrowed",
        _ => "bad",
    };
    let (details, outlook) = (Vec::from_iter(answer.flavors.iter().chain(&answer.details)), why::next_steps(&answer));
    Ok(html! {
        h1 { (answer.namespace) "/" (answer.job) }
        p.lead { span class={ "tag " (tag_class) } { (why::state(&answer)) } " " (why::summary(&answer).unwrap_or_default()) }
        section.card {
            h2 { "Why" }
            @if answer.flavors.is_empty() { p { (answer.diagnosis.cause) } }
            dl { @for Detail { subject, text } in details { dt { (subject) } dd { (text) } } }
        }
        @if !outlook.is_empty() {
            section.card { h2 { "What next" } dl { @for (label, text) in outlook { dt { (label) } dd { (text) } } } }
        }
    })
}
