//! The header, the menu and the heading around every page's content.

use maud::{DOCTYPE, Markup, html};

use super::access::TOKEN;
use super::parts::forms::hidden;
use super::visit::{Address, PAGE, TEAM, Visit};

/// The paths and the names of the pages in the menu. `/job` and `/node` count as `/jobs` and `/nodes`.
const MENU: [(&str, &str); 7] = [
    ("/", "Overview"),
    ("/jobs", "Jobs"),
    ("/timeline", "Timeline"),
    ("/quota", "Quota"),
    ("/nodes", "Nodes"),
    ("/history", "History"),
    ("/usage", "Usage"),
];

pub(super) struct Page {
    pub(super) title: String,
    pub(super) lead: &'static str,
    /// Form fields. They are outside the content, so that a refresh does not disturb someone who is typing.
    pub(super) controls: Markup,
    pub(super) content: Markup,
    pub(super) refresh_seconds: u32,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, content: Markup) -> Self {
        Self { title: title.into(), lead: "", controls: Markup::default(), content, refresh_seconds: 3 }
    }
}

/// `visit` is None if the visitor's rights could not be found out.
pub(super) fn around(address: &Address, visit: Option<&Visit>, page: &Page) -> Markup {
    let zone = visit.map(|visit| visit.zone.iana_name().unwrap_or("the dashboard's time zone"));
    let is_current = |path: &str| path == address.path || path.strip_suffix('s') == Some(&address.path);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · Berth" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href=(address.link("/style.css", &[]));
                script defer src=(address.link("/live.js", &[])) {}
            }
            body data-refresh-seconds=(page.refresh_seconds) data-zone=[zone] {
                a.skip href="#main" { "Skip to the content" }
                header {
                    strong { "Berth" }
                    nav aria-label="Pages" {
                        @for (path, name) in MENU {
                            a href=(address.link(path, &[])) aria-current=[is_current(path).then_some("page")] { (name) }
                        }
                    }
                    @if let Some(visit) = visit { (team_menu(visit)) }
                    form.find action="/jobs" role="search" {
                        (hidden(address, |name| name == TOKEN || name == TEAM))
                        input name="search" type="search" required aria-label="Find a job" placeholder="Find a job";
                    }
                    div.pulse { span #pulse role="status" {} button #pause type="button" { "Pause updates" } }
                    p #stale role="alert" hidden {}
                }
                main #main tabindex="-1" {
                    h1 { (page.title) }
                    @if !page.lead.is_empty() { p.lead { (page.lead) } }
                    (page.controls)
                    div #content { (page.content) }
                }
                @if let Some(zone) = zone { footer { "Times are in " (zone) ". A team is a namespace." } }
            }
        }
    }
}

fn team_menu(Visit { address, teams, team, .. }: &Visit) -> Markup {
    let unlisted = team.iter().filter(|name| !teams.namespaces.contains(name));
    // A job belongs to one team, so choosing another leads to the list.
    let is_job = address.path == "/job";
    html! {
        form.team action=[is_job.then_some("/jobs")] {
            (hidden(address, |name| name == TOKEN || !(is_job || name == TEAM || name == PAGE)))
            select name=(TEAM) aria-label="Team" {
                @if teams.may_see_all { option value="" { "All teams" } }
                @for name in teams.namespaces.iter().chain(unlisted) { option selected[team.as_ref() == Some(name)] { (name) } }
            }
            noscript { button { "Show" } }
        }
    }
}
