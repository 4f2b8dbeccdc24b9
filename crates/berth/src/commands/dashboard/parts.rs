//! Bars, legends and headings that several pages share.

use std::collections::BTreeSet;

use berth_report::answers::Top;
use maud::{Markup, html};

use crate::output::number;

const COLOURS: usize = 8;
pub(super) const OTHERS: &str = "others";

/// Gives each namespace the same colour on every page.
pub(super) struct Palette(Vec<String>);

/// A part of a bar.
pub(super) struct Slice {
    /// The CSS class that gives its colour.
    pub(super) class: String,
    name: String,
    pub(super) amount: f64,
}

impl Palette {
    pub(super) fn of(top: &Top) -> Self {
        Self(BTreeSet::from_iter(top.teams.iter().map(|team| team.namespace.clone())).into_iter().collect())
    }

    /// The CSS class of a namespace's colour. A namespace without a LocalQueue gets [`OTHERS`].
    pub(super) fn class(&self, namespace: &str) -> String {
        let place = self.0.binary_search_by(|known| known.as_str().cmp(namespace));
        place.map_or(OTHERS.to_owned(), |place| format!("c{}", place % COLOURS))
    }

    pub(super) fn slice(&self, namespace: &str, amount: f64) -> Slice {
        slice(&self.class(namespace), namespace, amount)
    }
}

pub(super) fn slice(class: &str, name: &str, amount: f64) -> Slice {
    Slice { class: class.to_owned(), name: name.to_owned(), amount }
}

pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
}

fn present(slices: &[Slice]) -> impl Iterator<Item = &Slice> {
    slices.iter().filter(|slice| slice.amount > 0.0)
}

pub(super) fn in_words(slices: &[Slice]) -> String {
    let words = Vec::from_iter(present(slices).map(|Slice { name, amount, .. }| format!("{name} {}", number(*amount))));
    if words.is_empty() { "nothing".to_owned() } else { words.join(", ") }
}

pub(super) fn bar(slices: &[Slice], whole: f64) -> Markup {
    html! {
        div.bar role="img" aria-label=(in_words(slices)) title=(in_words(slices)) {
            @for Slice { class, amount, .. } in present(slices) { span class=(class) style={ "width:" (percent(*amount, whole)) } {} }
        }
    }
}

/// If `has_amounts`, each entry shows its amount, and empty slices are left out.
pub(super) fn legend(slices: &[Slice], has_amounts: bool) -> Markup {
    html! {
        ul.legend {
            @for Slice { class, name, amount } in slices.iter().filter(|slice| !has_amounts || slice.amount > 0.0) {
                li { i class=(class) {} (name) @if has_amounts { " " b { (number(*amount)) } } }
            }
        }
    }
}

pub(super) fn heading(title: &str, lead: &str) -> Markup {
    html! { h1 { (title) } p.lead { (lead) } }
}

pub(super) fn empty(words: &str) -> Markup {
    html! { p.card.empty { (words) } }
}
