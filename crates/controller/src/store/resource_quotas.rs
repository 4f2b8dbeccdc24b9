//! The ResourceQuotas of each namespace.

use std::collections::BTreeMap;
use std::collections::btree_map::Values;
use std::sync::Arc;

use berth_model::resource_quota::ResourceQuotaDigest;
use rustc_hash::FxHashMap;

use super::setup::Setup;
use crate::change::{Change, Changes};
use crate::ids::NamespacedName;
use crate::managed_fields::without_managed_fields;
use crate::object::Object;

/// By namespace and name. A namespace without ResourceQuotas has no entry.
#[derive(Default)]
pub(crate) struct ResourceQuotas(FxHashMap<Arc<str>, BTreeMap<Arc<str>, ResourceQuotaDigest>>);

impl ResourceQuotas {
    pub(crate) fn of(&self, namespace: &str) -> Values<'_, Arc<str>, ResourceQuotaDigest> {
        self.0.get(namespace).map(BTreeMap::values).unwrap_or_default()
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.keys()
    }

    /// `object` is None if the ResourceQuota was deleted.
    pub(super) fn set(
        &mut self,
        (namespace, name): &NamespacedName,
        object: Option<&Object>,
        setup: &mut Setup,
        changes: &mut Changes,
    ) {
        let new = object.map(|object| ResourceQuotaDigest::read(&without_managed_fields(&object.json)));
        let quotas = self.0.entry(namespace.clone()).or_default();
        let old = quotas.remove(name);
        let has_new_limits = old.zip(new.clone()).is_none_or(|(old, new)| old.edited_to(new) != old);
        quotas.extend(new.map(|new| (name.clone(), new)));
        if quotas.is_empty() {
            self.0.remove(namespace);
        }
        if has_new_limits {
            setup.unresolved.namespaces.insert(namespace.clone());
        }
        changes.push_back(Change::ResourceQuota { namespace: namespace.clone(), has_new_limits });
    }
}
