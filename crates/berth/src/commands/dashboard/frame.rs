//! The header, navigation and search field around every page's content.

use maud::{DOCTYPE, Markup, html};

use super::TABS;
use super::token::{self, Token};

pub(super) fn around(path: &str, title: &str, token: &Token, content: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Berth" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href=(token.link("/style.css"));
                script defer src=(token.link("/live.js")) {}
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header {
                    strong { "Berth" }
                    nav aria-label="Pages" {
                        @for tab in &TABS { a href=(token.link(tab.path)) aria-current=[(tab.path == path).then_some("page")] { (tab.title) } }
                    }
                    form action="/job" role="search" {
                        input name=(token::PARAMETER) type="hidden" value=(token.as_str());
                        input name="find" type="search" required aria-label="Find a job" placeholder="namespace/job/name";
                    }
                    span #pulse role="status" {}
                    button #pause type="button" { "Pause" }
                }
                main #content tabindex="-1" { (content) }
            }
        }
    }
}

pub(super) fn failure(error: &anyhow::Error) -> Markup {
    html! { h1 { "No answer" } p.card.failure { (format!("{error:#}")) } }
}
