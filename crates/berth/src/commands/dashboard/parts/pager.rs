//! Divides a long list into pages.

use maud::{Markup, html};

use crate::commands::dashboard::visit::{Address, PAGE};

#[derive(Clone, Copy)]
pub(crate) struct Pager {
    /// Counted from 1.
    page: usize,
    pub(crate) size: usize,
}

impl Pager {
    pub(crate) fn of(address: &Address, size: usize) -> Self {
        Self { page: address.get(PAGE).and_then(|page| page.parse().ok()).unwrap_or(1).max(1), size }
    }

    /// The last page if this one is past the end, as happens when a list gets shorter.
    pub(crate) fn within(self, total: usize) -> Self {
        Self { page: self.page.min(total.div_ceil(self.size).max(1)), ..self }
    }

    pub(crate) fn offset(self) -> usize {
        (self.page - 1).saturating_mul(self.size)
    }

    pub(crate) fn rows<T>(self, all: &[T]) -> impl Iterator<Item = &T> {
        all.iter().skip(self.within(all.len()).offset()).take(self.size)
    }

    /// Empty if there is only one page.
    pub(crate) fn links(self, address: &Address, total: usize) -> Markup {
        let (pager, last) = (self.within(total), total.div_ceil(self.size));
        let (page, offset) = (pager.page, pager.offset());
        let link = |target: usize, text: &str| html! { a.chip href=(address.changed(&[(PAGE, &target.to_string())])) { (text) } };
        html! {
            @if last > 1 {
                nav.chips.pager aria-label="Pages of the list" {
                    @if page > 1 { (link(1, "First")) (link(page - 1, "Previous")) }
                    span.note { (offset + 1) " to " (total.min(offset + self.size)) " of " (total) }
                    @if page < last { (link(page + 1, "Next")) (link(last, "Last")) }
                }
            }
        }
    }
}
