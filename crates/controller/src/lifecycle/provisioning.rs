//! Berth's answers to the provisioning admission check: its own, or the autoscaler's passed on.

use berth_api::resources::{AdmissionCheckState, CheckState, ProvisioningRequestConfigSpec as Config};
use berth_model::provisioning::{Provisioner, RequestDigest, managed, request_name};

use super::conditions::{ADMITTED, EVICTED, MAX_MESSAGE_BYTES, api_time, truncated};
use super::status_builder::StatusBuilder;
use super::{Event, StoredWorkload};

/// What has come of a ProvisioningRequest.
#[derive(Clone, Copy)]
pub(crate) enum RequestState<'a> {
    Created(&'a RequestDigest),
    Refused(&'a str),
}

fn attempt(check: &AdmissionCheckState) -> i32 {
    check.retry_count.unwrap_or(0).max(0).saturating_add(1)
}

/// The name of the request that the check goes by.
pub(crate) fn current_request_name(workload: &StoredWorkload, check: &AdmissionCheckState) -> String {
    request_name(&workload.meta.name, &check.name, attempt(check))
}

fn with(check: &AdmissionCheckState, state: CheckState, message: &str) -> AdmissionCheckState {
    AdmissionCheckState { state, message: truncated(message, MAX_MESSAGE_BYTES), ..check.clone() }
}

fn after_failure(check: &AdmissionCheckState, config: &Config, why: &str) -> AdmissionCheckState {
    let (rules, attempt) = (&config.retry_strategy, attempt(check));
    if attempt > rules.backoff_limit_count {
        return with(check, CheckState::Rejected, why);
    }
    let pause = rules.backoff_base_seconds.max(0).saturating_mul(2_i32.saturating_pow((attempt - 1).unsigned_abs()));
    let pause = if rules.backoff_max_seconds > 0 { pause.min(rules.backoff_max_seconds) } else { pause };
    let message = format!("Attempt {attempt} to get nodes failed: {why}");
    AdmissionCheckState { requeue_after_seconds: Some(pause), ..with(check, CheckState::Retry, &message) }
}

impl StatusBuilder<'_> {
    pub(super) fn answer_provisioning(&mut self) {
        if self.status.is_true(EVICTED) {
            return;
        }
        for index in 0..self.status.admission_checks.len() {
            let old = &self.status.admission_checks[index];
            let Some(mut new) = self.answer(old).filter(|new| new != old) else { continue };
            if new.state != old.state {
                new.last_transition_time = api_time(self.facts.now);
            }
            // A check that is met along with the reservation is not worth an Event.
            if self.facts.workload.admission().is_some() && (new.state != old.state || self.is_refused(old)) {
                let message = format!("Admission check {} is {:?}. {}", new.name, new.state, new.message);
                let note = Event::new("AdmissionCheckUpdated", message.trim_end());
                self.events.push(if new.state == CheckState::Ready { note } else { note.warning() });
            }
            self.status.admission_checks[index] = new;
        }
    }

    fn inquiry(&self, check: &AdmissionCheckState) -> Option<(&str, RequestState<'_>)> {
        let name = current_request_name(self.facts.workload, check);
        self.facts.pods.provisioning_requests.as_ref()?.iter().find(|(own, _)| *own == name).copied()
    }

    fn is_refused(&self, check: &AdmissionCheckState) -> bool {
        matches!(self.inquiry(check), Some((_, RequestState::Refused(_))))
    }

    fn answer(&self, check: &AdmissionCheckState) -> Option<AdmissionCheckState> {
        let (admission, is_pending) = (self.status.admission.as_ref()?, check.state == CheckState::Pending);
        if is_pending && self.facts.catalog.lacks_provisioning_config(&check.name) {
            let why = "The AdmissionCheck is inactive, since it names no ProvisioningRequestConfig that exists";
            return Some(with(check, check.state, why));
        }
        let (provisioner, config) = self.facts.catalog.provisioning(&check.name)?;
        let managed = managed(config, &self.facts.workload.spec, admission);
        if managed.is_empty() {
            return is_pending.then(|| with(check, CheckState::Ready, "It requests no managed resource"));
        }
        if provisioner == Provisioner::Berth {
            // The seats can lack only if the quota was reserved before this check applied, or by Kueue.
            return Some(
                match self.facts.pods.has_room_reserved.filter(|_| is_pending)? || self.status.is_true(ADMITTED) {
                    true => with(check, CheckState::Ready, "Room on the nodes is kept for its pods"),
                    false => AdmissionCheckState {
                        requeue_after_seconds: None,
                        ..with(check, CheckState::Retry, "The nodes have no room for its pods")
                    },
                },
            );
        }
        match self.inquiry(check)? {
            (name, RequestState::Created(request)) => self.pass_on(check, config, (name, request), &managed),
            (name, RequestState::Refused(why)) => is_pending
                .then(|| with(check, check.state, &format!("ProvisioningRequest {name} cannot be created: {why}"))),
        }
    }

    fn pass_on(
        &self,
        check: &AdmissionCheckState,
        config: &Config,
        (name, request): (&str, &RequestDigest),
        managed: &[(usize, u32)],
    ) -> Option<AdmissionCheckState> {
        let holds = |type_| request.condition(type_).filter(|condition| condition.status == "True");
        let expiry = holds("BookingExpired").filter(|_| !self.status.is_true(ADMITTED));
        if matches!(check.state, CheckState::Retry | CheckState::Rejected) {
            None
        } else if let Some(revoked) = holds("CapacityRevoked").filter(|_| holds("Failed").is_none()) {
            Some(with(check, CheckState::Rejected, &revoked.message))
        } else if let Some(failure) = holds("Failed").or(expiry) {
            Some(after_failure(check, config, &failure.message))
        } else if check.state == CheckState::Ready {
            None
        } else if let Some(done) = holds("Provisioned") {
            let pod_sets = &self.facts.workload.spec.pod_sets;
            let updates = managed.iter().map(|(place, _)| request.update(name, config, &pod_sets[*place].name));
            Some(AdmissionCheckState {
                pod_set_updates: updates.collect(),
                ..with(check, CheckState::Ready, &done.message)
            })
        } else {
            let waiting = format!("Waiting for the autoscaler to answer ProvisioningRequest {name}");
            Some(with(
                check,
                check.state,
                request.condition("Provisioned").map_or(&waiting, |progress| &progress.message),
            ))
        }
    }
}
