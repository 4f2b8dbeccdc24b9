//! Admission checks: which a Workload has, and what their answers lead to.

use berth_api::resources::{AdmissionCheckState, CheckState};
use jiff::SignedDuration;

use super::conditions::{evicted, stamp};
use super::draft::Draft;
use super::{Note, after};

impl Draft<'_> {
    /// Keeps the list of checks in step with the ClusterQueue's.
    pub(super) fn follow_checks(&mut self) {
        let (catalog, workload) = (self.facts.catalog, self.facts.workload);
        let admission = self.status.admission.as_ref();
        let local = || catalog.local_queue(&workload.meta.namespace, &workload.spec.queue);
        let queue = admission.map(|given| &given.cluster_queue).or_else(|| Some(&local()?.spec.cluster_queue));
        let Some(required) = queue.and_then(|queue| catalog.required_checks(queue, admission)) else { return };
        let checks = &mut self.status.admission_checks;
        checks.retain(|check| required.contains(&check.name));
        for name in required {
            if checks.iter().all(|check| check.name != *name) {
                checks.push(AdmissionCheckState {
                    name: name.clone(),
                    last_transition_time: stamp(self.facts.now),
                    ..Default::default()
                });
            }
        }
    }

    fn answers(&self, state: CheckState) -> Option<String> {
        let answered = self.status.admission_checks.iter().filter(|check| check.state == state);
        let named = answered.map(|check| match check.message.as_str() {
            "" => check.name.clone(),
            message => format!("{} ({message})", check.name),
        });
        Some(named.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    }

    /// Says whether any check has turned the Workload away.
    pub(super) fn obey_checks(&mut self) -> bool {
        if let Some(names) = self.answers(CheckState::Rejected) {
            let message = format!("it was rejected by admission check {names}");
            self.mark_for_deactivation(evicted::CHECK, &message);
            self.notes.push(Note::new("AdmissionCheckRejected", format!("Deactivated, since {message}")).warning());
        } else if let Some(names) = self.answers(CheckState::Retry) {
            let retries = self.status.admission_checks.iter().filter(|check| check.state == CheckState::Retry);
            let delayed = retries.filter_map(|check| {
                Some(after(
                    check.last_transition_time.0,
                    SignedDuration::from_secs(check.requeue_after_seconds?.into()),
                ))
            });
            if let Some(moment) = delayed.max().filter(|moment| *moment > self.facts.now) {
                self.status.requeue_state.get_or_insert_default().requeue_at = Some(stamp(moment));
            }
            self.evict(evicted::CHECK, "", &format!("To be tried again, at the request of admission check {names}"));
        } else {
            return false;
        }
        true
    }

    /// Answers hold for one reservation only.
    pub(super) fn reset_checks(&mut self) {
        for check in self.status.admission_checks.iter_mut().filter(|check| check.state != CheckState::Pending) {
            *check = AdmissionCheckState {
                name: check.name.clone(),
                message: format!("To be checked again after an eviction; it was {:?}", check.state),
                last_transition_time: stamp(self.facts.now),
                requeue_after_seconds: check.requeue_after_seconds,
                retry_count: (check.state == CheckState::Retry)
                    .then(|| check.retry_count.unwrap_or(0).saturating_add(1)),
                ..AdmissionCheckState::default()
            };
        }
    }
}
