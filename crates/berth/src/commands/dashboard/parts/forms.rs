//! Filters. They are plain forms and links, so every view has an address that can be shared.

use maud::{Markup, html};

use crate::commands::dashboard::visit::{Address, PAGE};

/// The address's parameters that `is_kept` selects, as hidden fields.
pub(crate) fn hidden(address: &Address, is_kept: impl Fn(&str) -> bool) -> Markup {
    html! {
        @for (name, value) in address.parameters().filter(|(name, _)| is_kept(name)) {
            input type="hidden" name=(name) value=(value);
        }
    }
}

/// A field of a form, and the parameter that it sets.
pub(crate) struct Field {
    name: &'static str,
    markup: Markup,
}

/// A form that keeps all parameters but those of its fields.
pub(crate) fn filters(address: &Address, fields: &[Field]) -> Markup {
    html! {
        form.filters {
            (hidden(address, |name| name != PAGE && fields.iter().all(|field| field.name != name)))
            @for field in fields { (field.markup) }
            button { "Apply" }
        }
    }
}

/// `kind` is the type of an HTML input.
pub(crate) fn input(kind: &str, name: &'static str, label: &str, value: Option<&str>) -> Field {
    Field { name, markup: html! { label { span { (label) } input type=(kind) name=(name) value=[value]; } } }
}

/// Each option is a value and its label. The first is the default.
pub(crate) fn select(address: &Address, name: &'static str, label: &str, options: &[(&str, &str)]) -> Field {
    let chosen = address.get(name);
    let unlisted = chosen.filter(|chosen| options.iter().all(|(value, _)| value != chosen)).map(|value| (value, value));
    let markup = html! {
        label { span { (label) } select name=(name) {
            @for (value, text) in options.iter().copied().chain(unlisted) { option value=(value) selected[chosen == Some(value)] { (text) } }
        } }
    };
    Field { name, markup }
}

/// A choice among names, with "All" as the default.
pub(crate) fn select_name<'a>(
    address: &Address,
    (name, label): (&'static str, &str),
    names: impl IntoIterator<Item = &'a str>,
) -> Field {
    let names = std::collections::BTreeSet::from_iter(names).into_iter().map(|name| (name, name));
    select(address, name, label, &Vec::from_iter([("", "All")].into_iter().chain(names)))
}

/// A link in a row of alternatives.
pub(crate) fn chip(link: &str, is_current: bool, text: Markup) -> Markup {
    html! { a.chip href=(link) aria-current=[is_current.then_some("true")] { (text) } }
}
