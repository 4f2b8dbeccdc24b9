//! The ConfigMaps that hold the record of usage. Their rows go to the scheduler's ledger, so only metadata is kept.

use std::collections::BTreeMap;

use berth_model::accounting::{Page, PageId};

use crate::change::{Change, Changes};
use crate::managed_fields::without_managed_fields;
use crate::object::{Meta, Object};

#[derive(Default)]
pub(crate) struct UsagePages(BTreeMap<PageId, Meta>);

impl UsagePages {
    pub(crate) fn get(&self, id: PageId) -> Option<&Meta> {
        self.0.get(&id)
    }

    pub(crate) fn oldest(&self) -> Option<(&PageId, &Meta)> {
        self.0.first_key_value()
    }

    pub(super) fn put(&mut self, Object { meta, json }: &Object, changes: &mut Changes) {
        let Some(id) = PageId::from_name(&meta.name) else { return };
        let page = Page::read(id.day, &without_managed_fields(json)).unwrap_or_else(|why| {
            tracing::warn!(name = %meta.name, why, "A ConfigMap of usage is left alone, and its rows are not counted; \
             fix or delete the ConfigMap");
            Page::sealed(id)
        });
        self.0.insert(id, meta.clone());
        changes.push_back(Change::UsagePage { id, page: Some(Box::new(page)) });
    }

    pub(super) fn remove(&mut self, name: &str, changes: &mut Changes) {
        let Some(id) = PageId::from_name(name) else { return };
        self.0.remove(&id);
        changes.push_back(Change::UsagePage { id, page: None });
    }
}
