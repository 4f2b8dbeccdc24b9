//! The ConfigMaps of the history: the pages of runs, the prices, and the past usage of users and borrowers.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use berth_engine::Time;
use berth_model::accounting::PriceList;
use berth_model::history::{HistoryPage, MAX_BYTES, MAX_PAGES, StoredPastUsage, read_document};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use crate::change::{Change, Changes};
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object};

pub(crate) const PRICES: &str = "berth-prices";
pub(crate) const PAST_USAGE: &str = "berth-past-usage";

pub(crate) struct StoredPage {
    pub(crate) meta: Meta,
    pub(crate) page: Arc<HistoryPage>,
    ids: Vec<u64>,
}

pub(crate) struct Document<T> {
    pub(crate) meta: Meta,
    /// None if it cannot be read, and so must not be written.
    pub(crate) content: Option<T>,
}

#[derive(Default)]
pub(crate) struct History {
    /// By number.
    pub(crate) pages: BTreeMap<u32, StoredPage>,
    /// The hashes of the ids of all runs on the pages.
    ids: FxHashSet<u64>,
    /// Rises with each change of a page.
    pub(crate) version: u64,
    pub(crate) prices: Option<Document<PriceList>>,
    pub(crate) past_usage: Option<Document<StoredPastUsage>>,
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}

fn warn(meta: &Meta, why: &str) {
    tracing::warn!(name = %meta.name, why, "A ConfigMap of the history is left alone; fix or delete the ConfigMap");
}

fn document<T: DeserializeOwned>(Object { meta, json }: &Object) -> Document<T> {
    let content = read_document(&without_managed_fields(json)).inspect_err(|why| warn(meta, why));
    Document { meta: meta.clone(), content: content.ok() }
}

impl History {
    /// The runs on the pages that were deleted had all ended by this time. None if no page was deleted.
    pub(crate) fn horizon(&self, now: Time) -> Option<Time> {
        let mut readable = self.pages.values().filter(|stored| stored.page.ends.is_some());
        readable.next()?.page.after.filter(|after| *after <= now)
    }

    /// Whether the run is on a page, or is so old that it may have been on a page that was deleted.
    pub(crate) fn has(&self, id: &str, [end, now]: [Time; 2]) -> bool {
        self.ids.contains(&hash(id)) || self.horizon(now).is_some_and(|horizon| end <= horizon)
    }

    /// Oldest first.
    pub(crate) fn shared_pages(&self) -> Vec<Arc<HistoryPage>> {
        self.pages.values().map(|stored| stored.page.clone()).collect()
    }

    /// The oldest page, if the history has outgrown its bound.
    pub(crate) fn surplus_page(&self) -> Option<&Meta> {
        let bytes: usize = self.pages.values().map(|stored| stored.page.bytes).sum();
        let is_too_large = self.pages.len() > MAX_PAGES || (bytes > MAX_BYTES && self.pages.len() > 1);
        self.pages.values().next().filter(|_| is_too_large).map(|oldest| &oldest.meta)
    }

    /// `object` is None if the ConfigMap was deleted.
    pub(super) fn set(&mut self, name: &str, object: Option<&Object>, changes: &mut Changes) {
        match (name, HistoryPage::number(name)) {
            (PRICES, _) => {
                self.prices = object.map(document);
                changes.push_back(Change::Prices);
            }
            (PAST_USAGE, _) => {
                self.past_usage = object.map(document);
                changes.push_back(Change::PastUsage);
            }
            (_, Some(number)) => self.set_page(number, object, changes),
            (_, None) => {}
        }
    }

    fn set_page(&mut self, number: u32, object: Option<&Object>, changes: &mut Changes) {
        let (old, mut new_runs) = (self.pages.remove(&number), Vec::new());
        if let Some(Object { meta, json }) = object {
            let (page, runs) = HistoryPage::read(&without_managed_fields(json)).unwrap_or_else(|why| {
                warn(meta, &why);
                (HistoryPage::unreadable(json.get().len()), Vec::new())
            });
            let ids = runs.iter().map(|run| hash(&run.id)).collect();
            new_runs.extend(runs.into_iter().filter(|run| !self.ids.contains(&hash(&run.id))));
            self.pages.insert(number, StoredPage { meta: meta.clone(), page: Arc::new(page), ids });
        }
        old.iter().flat_map(|old| &old.ids).for_each(|id| _ = self.ids.remove(id));
        self.ids.extend(self.pages.get(&number).into_iter().flat_map(|new| &new.ids));
        self.version += 1;
        changes.push_back(Change::HistoryPage(new_runs));
    }
}
