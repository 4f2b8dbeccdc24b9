//! Sets the state of provisioning admission checks, from Berth's own placement or from the autoscaler's
//! ProvisioningRequest.

use std::time::Duration;

use berth_api::resources::{AdmissionCheckState, CheckState, ProvisioningRequestConfigSpec as Config};
use berth_model::catalog::Provisioner;
use berth_model::provisioning::{RequestDigest, managed, request_name};

use super::conditions::{ADMITTED, EVICTED, MAX_MESSAGE_BYTES, api_time, truncated};
use super::status_builder::StatusBuilder;
use super::{Event, StoredWorkload, backoff};

/// The result of creating a ProvisioningRequest.
#[derive(Clone, Copy)]
pub(crate) enum RequestState<'a> {
    Created(&'a RequestDigest),
    /// The API server refused to create it, with this message.
    Refused(&'a str),
}

fn attempt(check: &AdmissionCheckState) -> i32 {
    check.retry_count.unwrap_or(0).max(0).saturating_add(1)
}

/// The name of the ProvisioningRequest for the check's current attempt.
pub(crate) fn current_request_name(workload: &StoredWorkload, check: &AdmissionCheckState) -> String {
    request_name(&workload.meta.name, &check.name, attempt(check))
}

fn with_state(check: &AdmissionCheckState, state: CheckState, message: &str) -> AdmissionCheckState {
    AdmissionCheckState { state, message: truncated(message, MAX_MESSAGE_BYTES), ..check.clone() }
}

fn after_failure(check: &AdmissionCheckState, config: &Config, why: &str) -> AdmissionCheckState {
    let (rules, attempt) = (&config.retry_strategy, attempt(check));
    if attempt > rules.backoff_limit_count {
        return with_state(check, CheckState::Rejected, why);
    }
    let seconds = |count: i32| Duration::from_secs(count.max(0).unsigned_abs().into());
    let max = if rules.backoff_max_seconds > 0 { rules.backoff_max_seconds } else { i32::MAX };
    let delay = backoff(seconds(rules.backoff_base_seconds), (attempt - 1).unsigned_abs(), seconds(max));
    let message = format!("Attempt {attempt} to get nodes failed: {why}");
    AdmissionCheckState {
        requeue_after_seconds: delay.as_secs().try_into().ok(),
        ..with_state(check, CheckState::Retry, &message)
    }
}

impl StatusBuilder<'_> {
    pub(super) fn update_provisioning_checks(&mut self) {
        if self.status.is_true(EVICTED) {
            return;
        }
        for index in 0..self.status.admission_checks.len() {
            let old = &self.status.admission_checks[index];
            let Some(mut new) = self.next_state(old).filter(|new| new != old) else { continue };
            if new.state != old.state {
                new.last_transition_time = api_time(self.now);
            }
            // A check that becomes ready in the same write as the quota reservation gets no Event.
            if self.workload.admission().is_some() && (new.state != old.state || self.is_refused(old)) {
                let message = format!("Admission check {} is {:?}. {}", new.name, new.state, new.message);
                let event = Event::new("AdmissionCheckUpdated", message.trim_end());
                self.events.push(if new.state == CheckState::Ready { event } else { event.warning() });
            }
            self.status.admission_checks[index] = new;
        }
    }

    fn request_state(&self, check: &AdmissionCheckState) -> Option<(&str, RequestState<'_>)> {
        let name = current_request_name(self.workload, check);
        self.observed.pods.provisioning_requests.as_ref()?.iter().find(|(known, _)| *known == name).copied()
    }

    fn is_refused(&self, check: &AdmissionCheckState) -> bool {
        matches!(self.request_state(check), Some((_, RequestState::Refused(_))))
    }

    fn next_state(&self, check: &AdmissionCheckState) -> Option<AdmissionCheckState> {
        let (admission, is_pending) = (self.status.admission.as_ref()?, check.state == CheckState::Pending);
        if is_pending && self.catalog.lacks_provisioning_config(&check.name) {
            let why = "The AdmissionCheck is inactive, since it names no ProvisioningRequestConfig that exists";
            return Some(with_state(check, check.state, why));
        }
        let (provisioner, config) = self.catalog.provisioning(&check.name)?;
        let managed = managed(config, &self.workload.spec, admission);
        if managed.is_empty() {
            return is_pending.then(|| with_state(check, CheckState::Ready, "It requests no managed resource"));
        }
        if provisioner == Provisioner::Berth {
            // Room can be missing only if the quota was reserved before this check applied, or was reserved by Kueue.
            let has_room = self.observed.pods.has_room_reserved.filter(|_| is_pending)?;
            if has_room || self.status.is_true(ADMITTED) {
                return Some(with_state(check, CheckState::Ready, "Room on the nodes is reserved for its pods"));
            }
            let retry = with_state(check, CheckState::Retry, "The nodes have no room for its pods");
            return Some(AdmissionCheckState { requeue_after_seconds: None, ..retry });
        }
        match self.request_state(check)? {
            (name, RequestState::Created(request)) => self.state_from_request(check, config, (name, request), &managed),
            (name, RequestState::Refused(why)) => is_pending.then(|| {
                with_state(check, check.state, &format!("ProvisioningRequest {name} cannot be created: {why}"))
            }),
        }
    }

    fn state_from_request(
        &self,
        check: &AdmissionCheckState,
        config: &Config,
        (name, request): (&str, &RequestDigest),
        managed: &[(usize, u32)],
    ) -> Option<AdmissionCheckState> {
        let true_condition = |type_| request.condition(type_).filter(|condition| condition.status == "True");
        let expiry = true_condition("BookingExpired").filter(|_| !self.status.is_true(ADMITTED));
        if matches!(check.state, CheckState::Retry | CheckState::Rejected) {
            None
        } else if let Some(revoked) = true_condition("CapacityRevoked").filter(|_| true_condition("Failed").is_none()) {
            Some(with_state(check, CheckState::Rejected, &revoked.message))
        } else if let Some(failure) = true_condition("Failed").or(expiry) {
            Some(after_failure(check, config, &failure.message))
        } else if check.state == CheckState::Ready {
            None
        } else if let Some(done) = true_condition("Provisioned") {
            let pod_sets = &self.workload.spec.pod_sets;
            let updates = managed.iter().map(|(index, _)| request.update(name, config, &pod_sets[*index].name));
            Some(AdmissionCheckState {
                pod_set_updates: updates.collect(),
                ..with_state(check, CheckState::Ready, &done.message)
            })
        } else {
            let waiting = format!("Waiting for the autoscaler to answer ProvisioningRequest {name}");
            Some(with_state(
                check,
                check.state,
                request.condition("Provisioned").map_or(&waiting, |progress| &progress.message),
            ))
        }
    }
}
