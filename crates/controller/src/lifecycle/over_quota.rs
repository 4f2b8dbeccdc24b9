//! Evicts a Workload whose job runs, or is about to run, more than it holds quota for.

use std::time::Duration;

use super::conditions::{EvictionReason, api_time};
use super::owner::Owner;
use super::status_builder::StatusBuilder;
use super::{after, backoff};

const BACKOFF_BASE: Duration = Duration::from_secs(10);
const BACKOFF_MAX: Duration = Duration::from_secs(3600);

impl StatusBuilder<'_> {
    /// Returns whether the Workload was evicted.
    pub(super) fn enforce_quota(&mut self) -> bool {
        let (workload, catalog) = (self.workload, self.catalog);
        let reclaimed = catalog.effective_reclaimable(&workload.status.reclaimable_pods);
        let has_restarted = matches!(self.observed.owner, Owner::Job(job) if job.digest.needs_reclaimed_pods(&workload.spec, reclaimed));
        let restart = has_restarted.then_some("it restarted a Job that had succeeded and released its quota");
        let Some(why) = restart.or(self.observed.pods.over_quota) else { return false };

        // The first such eviction requeues at once. Later ones back off, or the eviction would repeat in a tight loop.
        let counts = self.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
        let earlier: i32 = counts
            .filter(|count| count.reason == EvictionReason::PodsExceedQuota)
            .map(|count| count.count)
            .max()
            .unwrap_or(0);
        if earlier > 0 {
            let delay = backoff(BACKOFF_BASE, earlier.unsigned_abs() - 1, BACKOFF_MAX);
            self.status.requeue_state.get_or_insert_default().requeue_at = Some(api_time(after(self.now, delay)));
        }
        self.evict(EvictionReason::PodsExceedQuota, "", &format!("Queued again, since {why}"));
        if let Some(event) = self.events.last_mut() {
            (event.about_job, event.is_warning) = (matches!(self.observed.owner, Owner::Job(_)), true);
        }
        true
    }
}
