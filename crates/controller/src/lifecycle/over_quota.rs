//! Evicts a Workload whose job runs, or is about to run, more than it holds quota for.

use std::time::Duration;

use super::after;
use super::conditions::{EvictionReason, api_time};
use super::owner::Owner;
use super::status_builder::StatusBuilder;

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

impl StatusBuilder<'_> {
    /// Says whether it was evicted.
    pub(super) fn enforce_quota(&mut self) -> bool {
        let (workload, catalog) = (self.facts.workload, self.facts.catalog);
        let done = catalog.effective_reclaimable(&workload.status.reclaimable_pods);
        let has_restarted =
            matches!(self.facts.owner, Owner::Job(job) if job.digest.needs_reclaimed_pods(&workload.spec, done));
        let restart = has_restarted.then_some("it runs a Job again that had succeeded and had given back its quota");
        let Some(why) = restart.or(self.facts.pods.over_quota) else { return false };

        // The first time it keeps its place in line. If it happens again, it would otherwise repeat without a pause.
        let counts = self.status.scheduling_stats.iter().flat_map(|stats| &stats.evictions);
        let earlier: i32 = counts
            .filter(|count| count.reason == EvictionReason::PodsExceedQuota)
            .map(|count| count.count)
            .max()
            .unwrap_or(0);
        if earlier > 0 {
            let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(earlier.unsigned_abs() - 1)).min(LONGEST_PAUSE);
            self.status.requeue_state.get_or_insert_default().requeue_at = Some(api_time(after(self.facts.now, pause)));
        }
        self.evict(EvictionReason::PodsExceedQuota, "", &format!("Queued again, since {why}"));
        if let Some(note) = self.events.last_mut() {
            (note.about_job, note.is_warning) = (matches!(self.facts.owner, Owner::Job(_)), true);
        }
        true
    }
}
