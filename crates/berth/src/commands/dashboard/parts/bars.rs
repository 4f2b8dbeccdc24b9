//! Bars and their legends. A colour stands for a state, such as free or borrowed. Teams are told apart by labels.

use maud::{Markup, html};

use crate::output::number;

/// A part of a bar.
pub(crate) struct Slice {
    /// The CSS class that gives its colour.
    pub(crate) class: &'static str,
    pub(crate) name: String,
    pub(crate) amount: f64,
}

pub(crate) fn slice(class: &'static str, name: impl Into<String>, amount: f64) -> Slice {
    Slice { class, name: name.into(), amount }
}

pub(crate) fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
}

/// Amounts have three decimals at most, so anything smaller is an error of rounding.
pub(crate) fn present(slices: &[Slice]) -> impl Iterator<Item = &Slice> {
    slices.iter().filter(|slice| slice.amount > 1e-6)
}

pub(crate) fn in_words(slices: &[Slice]) -> String {
    let words = Vec::from_iter(present(slices).map(|Slice { name, amount, .. }| format!("{name} {}", number(*amount))));
    if words.is_empty() { "nothing".to_owned() } else { words.join(", ") }
}

pub(crate) fn bar(slices: &[Slice], whole: f64) -> Markup {
    html! {
        div.bar role="img" aria-label=(in_words(slices)) title=(in_words(slices)) {
            @for Slice { class, amount, .. } in present(slices) { span class=(class) style={ "width:" (percent(*amount, whole)) } {} }
        }
    }
}

/// Names each colour.
pub(crate) fn legend(slices: &[Slice]) -> Markup {
    html! { ul.legend { @for Slice { class, name, .. } in slices { li { i class=(class) {} (name) } } } }
}

/// Names each colour that occurs, with its amount.
pub(crate) fn legend_with_amounts(slices: &[Slice]) -> Markup {
    html! {
        ul.legend { @for Slice { class, name, amount } in present(slices) { li { i class=(class) {} (name) " " b { (number(*amount)) } } } }
    }
}
