//! The namespaces that a visitor may see. They only fill a menu: each report is authorized when it is fetched.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use berth_report::answers::Top;

use super::Visitor;
use crate::commands::dashboard::failure::{Answer, Failure};

const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Teams {
    pub(crate) may_see_all: bool,
    /// In alphabetical order.
    pub(crate) namespaces: Arc<[String]>,
}

impl Teams {
    pub(super) fn only(namespaces: impl IntoIterator<Item = String>) -> Self {
        Self { may_see_all: false, namespaces: BTreeSet::from_iter(namespaces).into_iter().collect() }
    }

    /// Every namespace that has a LocalQueue. `otherwise` is called if the visitor may not read the whole cluster.
    pub(super) fn all_or(visitor: &Visitor, otherwise: impl FnOnce() -> Answer<Self>) -> Answer<Self> {
        match visitor.report::<Top>(None, "top") {
            Ok(top) => Ok(Self { may_see_all: true, ..Self::only(top.teams.into_iter().map(|team| team.namespace)) }),
            Err(Failure::Forbidden(_)) => otherwise(),
            Err(failure) => Err(failure),
        }
    }
}

/// Only credentials that the API server has accepted get an entry.
pub(super) struct TeamsCache<Key>(Mutex<HashMap<Key, (Teams, Instant)>>);

impl<Key: Hash + Eq + Clone> TeamsCache<Key> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: &Key) -> Option<Teams> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|_, (_, found_at)| found_at.elapsed() < KEPT_FOR);
        entries.get(key).map(|(teams, _)| teams.clone())
    }

    pub(super) fn get_or(&self, key: &Key, find: impl FnOnce() -> Answer<Teams>) -> Answer<Teams> {
        if let Some(teams) = self.get(key) {
            return Ok(teams);
        }
        let teams = find()?;
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone(), (teams.clone(), Instant::now()));
        Ok(teams)
    }
}
