//! Writes to what administrators set up: finalizers, statuses, and the list of guarded namespaces.

use std::sync::Arc;
use std::time::Duration;

use berth_api::validation::RESOURCE_IN_USE_FINALIZER;
use berth_engine::Name;
use berth_install::manifests::{GuardedNamespaces, set_guarded_namespaces};
use berth_model::jobs::JOB_KINDS;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::directory::Key;
use super::exchange::Move;
use super::lanes::Lane;
use super::setup::SetupRecord;
use super::{Id, State};
use crate::lifecycle::after;
use crate::managed_fields::without_managed_fields;
use crate::object::Meta;
use crate::request::Request;
use crate::source::Source;

const SHORTEST_GAP: Duration = Duration::from_millis(100);
const LONGEST_GAP: Duration = Duration::from_secs(3);

/// A change after a quiet spell is written at once. While changes keep coming, the gaps between writes double.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace {
    last: Timestamp,
    gap: Duration,
}

impl Pace {
    fn next(self, now: Timestamp) -> Timestamp {
        after(self.last.min(now), self.gap)
    }

    fn written(self, now: Timestamp) -> Self {
        let is_busy = now < after(self.last, self.gap * 2 + SHORTEST_GAP);
        Self { last: now, gap: if is_busy { (self.gap * 2).clamp(SHORTEST_GAP, LONGEST_GAP) } else { SHORTEST_GAP } }
    }
}

impl State {
    pub(super) fn touch(&mut self, source: Source, key: &Key) {
        if let Some(id) = self.directory.find(source, key) {
            self.lanes.push(Lane::Setup, id, self.now);
        }
    }

    /// With its cohorts, if their shares are reported.
    pub(super) fn touch_cluster_queue(&mut self, name: &Name) {
        self.touch(Source::ClusterQueue, &(Arc::default(), name.clone()));
        let cluster = self.catalog.cluster();
        let cohort =
            self.catalog.settings.fair_sharing.as_ref().and_then(|_| cluster.queues.get(name)?.cohort.as_ref());
        for cohort in cohort.and_then(|cohort| cluster.cohort_path(cohort).ok()).unwrap_or_default() {
            self.touch(Source::Cohort, &(Arc::default(), cohort));
        }
    }

    pub(super) fn examine_setup(&mut self, id: Id) -> Move {
        let Some(record) = self.setup.get(&id) else { return Move::Rest(None) };
        let (next, pace) = (record.pace.next(self.now), record.pace.written(self.now));
        if next > self.now && record.pace.last <= self.now {
            return Move::Rest(Some(next));
        }
        let Some(request) = self.upkeep(record) else { return Move::Rest(self.next_sample(record)) };
        let sending = Move::send(request, &record.object.meta.resource_version, Vec::new());
        self.setup.entry(id).and_modify(|record| record.pace = pace);
        sending
    }

    fn upkeep(&self, SetupRecord { source, object, .. }: &SetupRecord) -> Option<Request> {
        let meta = &object.meta;
        let whole = || Some(without_managed_fields(&object.json)).filter(Value::is_object);
        if source.only_name().is_some() {
            let mut configuration = whole()?;
            let kinds =
                Vec::from_iter(JOB_KINDS.iter().copied().filter(|kind| kind.is_followed(&self.catalog.settings)));
            return set_guarded_namespaces(&mut configuration, &self.guarded(), &kinds)
                .then(|| Request::update(*source, meta, configuration));
        }
        let (part, change) = match self.finalizers(*source, meta) {
            Some(finalizers) => ("metadata", json!({"finalizers": finalizers})),
            None => ("status", self.new_status(*source, object)?),
        };
        let mut body = whole()?;
        if part == "status" {
            body[part] = change;
            return Some(Request::update(*source, meta, body).on_status());
        }
        json_patch::merge(&mut body[part], &change);
        Some(Request::update(*source, meta, body))
    }

    /// The finalizers that it should have, if it has others.
    fn finalizers<'a>(&self, source: Source, meta: &'a Meta) -> Option<Vec<&'a str>> {
        let mut specs = self.catalog.cluster_queues.values().map(|queue| &queue.spec);
        let is_needed = match source {
            Source::ClusterQueue | Source::ResourceFlavor | Source::Topology | Source::AdmissionCheck
                if !meta.is_deleting() =>
            {
                true
            }
            Source::ClusterQueue => {
                let tally = self.tallies.get(source, &(Arc::default(), meta.name.clone()));
                tally.is_some_and(|tally| tally.reserving > 0) || self.unstored.has_admissions_in(&meta.name)
            }
            Source::ResourceFlavor => specs.any(|spec| spec.flavor_names().any(|name| **name == *meta.name)),
            Source::Topology => {
                self.catalog.flavors.values().any(|own| own.topology_name.as_deref() == Some(&meta.name))
            }
            Source::AdmissionCheck => specs.any(|spec| spec.check_names().any(|name| **name == *meta.name)),
            _ => return None,
        };
        let others = meta.finalizers.iter().map(String::as_str).filter(|name| *name != RESOURCE_IN_USE_FINALIZER);
        let wanted: Vec<_> = others.chain(is_needed.then_some(RESOURCE_IN_USE_FINALIZER)).collect();
        let can_change = !(is_needed && meta.is_deleting());
        (can_change && wanted.len() != meta.finalizers.len()).then_some(wanted)
    }

    /// Where jobs without a queue label must not slip past while Berth is down.
    fn guarded(&self) -> GuardedNamespaces {
        let namespaces =
            self.catalog.namespaces.keys().filter_map(|name| Some((name, self.catalog.namespace_policy(name)?)));
        if self.catalog.settings.manage_jobs_without_queue_name {
            GuardedNamespaces::AllBut(
                namespaces
                    .filter(|(_, namespace_policy)| !namespace_policy.is_managed)
                    .map(|(name, _)| name.clone())
                    .collect(),
            )
        } else {
            let queued = namespaces
                .filter(|(_, namespace_policy)| namespace_policy.is_managed && namespace_policy.has_default_queue);
            GuardedNamespaces::Only(queued.map(|(name, _)| name.clone()).collect())
        }
    }
}
