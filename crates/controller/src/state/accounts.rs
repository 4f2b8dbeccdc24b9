//! LocalQueues as the engine's accounts, and their past usage on its way into their statuses and back.

use std::sync::Arc;
use std::time::Duration;

use berth_api::problem::Problems;
use berth_api::resources::{LocalQueue, LocalQueueAdmissionFairSharingStatus, Resource};
use berth_engine::{Name, PastRun};
use berth_model::sharing::{consumed_resources, is_nothing, recollection};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::State;
use super::setup::SetupRecord;
use crate::lifecycle::after;
use crate::lifecycle::conditions::{FINISHED, api_time};
use crate::object::decode;
use crate::source::Source;

pub(super) struct Sample {
    pub(super) status: LocalQueueAdmissionFairSharingStatus,
    /// Whether it is worth a write of its own.
    pub(super) is_due: bool,
    /// When the next one may be.
    next_at: Option<Timestamp>,
}

fn stored_sample(queue: &LocalQueue) -> Option<&LocalQueueAdmissionFairSharingStatus> {
    queue.status.fair_sharing.as_ref()?.admission_fair_sharing_status.as_ref()
}

impl State {
    /// Says whether anything changed.
    pub(super) fn enter_local_queue(
        &mut self,
        (namespace, name): (&Arc<str>, &Arc<str>),
        queue: Option<LocalQueue>,
        problems: &mut Problems,
    ) -> bool {
        let leads_to = |state: &Self| {
            let spec = &state.catalog.local_queue(namespace, name)?.spec;
            Some((Name::from(spec.cluster_queue.as_str()), spec.weight()))
        };
        let before = leads_to(self);
        if !self.catalog.set_local_queue((namespace, name), queue, problems) {
            return false;
        }
        let (after, account) = (leads_to(self), self.catalog.settings.account(namespace, name));
        if let Some((left, _)) = before.filter(|(old, _)| after.as_ref().is_none_or(|(new, _)| old != new)) {
            self.engine.set_account(&left, &account, None);
        }
        after.inspect(|(queue, weight)| self.engine.set_account(queue, &account, Some(*weight)));
        self.budgets.due.insert((namespace.clone(), name.clone()));
        true
    }

    /// Starts from what the statuses say, and adds the runs that the Workloads show since.
    pub(super) fn recall_usage(&mut self) {
        let settings = self.catalog.settings.clone();
        if settings.admission_fair_sharing.is_none() {
            return;
        }
        let queues = self.setup.values().filter(|record| record.source == Source::LocalQueue);
        let recollections = FxHashMap::from_iter(queues.filter_map(|SetupRecord { object, .. }| {
            let (queue, _) = decode::<LocalQueue>(&object.json);
            let account = settings.account(&object.meta.namespace, &object.meta.name);
            Some(((queue.spec.cluster_queue.as_str().into(), account), recollection(stored_sample(&queue)?)))
        }));
        let mut ended = Vec::new();
        for stored in self.workloads.values().map(|record| &record.stored) {
            let evicted = stored.earlier_runs().into_iter().filter(|run| run.is_over());
            let evicted = evicted.map(|run| (run.admission(), [run.began, run.until], run.queue));
            let finished = stored
                .started_at()
                .zip(stored.true_since(FINISHED))
                .and_then(|(from, to)| Some((self.last_held(stored)?, [from, to], stored.spec.queue.as_str().into())));
            for (admission, span, local) in evicted.chain(finished) {
                let Some(route) = self.catalog.local_queue(&stored.meta.namespace, &local) else { continue };
                let account = settings.account(&stored.meta.namespace, &local);
                ended.push(PastRun { queue: route.spec.cluster_queue.as_str().into(), account, admission, span });
            }
        }
        self.engine.restore_usage(&recollections, &ended);
    }

    /// None if no usage is remembered.
    pub(super) fn sample(&self, queue: &LocalQueue) -> Option<Sample> {
        let settings = &self.catalog.settings;
        let interval = settings.admission_fair_sharing.as_ref()?.usage_sampling_interval.max(Duration::from_secs(1));
        let key = (queue.metadata.namespace.as_deref().unwrap_or_default().into(), queue.name().into());
        let standing = self
            .engine
            .account_score(&queue.spec.cluster_queue, &settings.account(Arc::as_ref(&key.0), queue.name()))?;
        let shared = self.catalog.cluster().queues.get(&*queue.spec.cluster_queue);
        let covered = shared.into_iter().flat_map(|shared| &shared.groups).flat_map(|group| &group.resources);
        let (consumed_resources, stored) = (consumed_resources(&standing, covered), stored_sample(queue));
        let has_usage =
            !is_nothing(&consumed_resources) || stored.is_some_and(|own| !is_nothing(&own.consumed_resources));
        let accrues = self.tallies.get(Source::LocalQueue, &key).is_some_and(|tally| tally.admitted > 0);
        let written_at = stored.map(|own| own.last_update.0).filter(|moment| *moment <= self.now);
        let rests_until = written_at.map(|moment| after(moment, interval)).filter(|moment| *moment > self.now);
        Some(Sample {
            status: LocalQueueAdmissionFairSharingStatus { consumed_resources, last_update: api_time(self.now) },
            is_due: has_usage && rests_until.is_none(),
            next_at: (has_usage || accrues).then(|| rests_until.unwrap_or_else(|| after(self.now, interval))),
        })
    }

    pub(super) fn next_sample(&self, SetupRecord { source, object, .. }: &SetupRecord) -> Option<Timestamp> {
        self.catalog.settings.admission_fair_sharing.as_ref().filter(|_| *source == Source::LocalQueue)?;
        self.sample(&decode(&object.json).0)?.next_at
    }
}
