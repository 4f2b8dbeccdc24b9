//! The conditions of a Workload that is not admitted, under the gate `UnadmittedWorkloadsObservability`.

use berth_api::resources::CheckState;

use super::conditions::{ADMITTED, QUOTA_RESERVED};
use super::status_builder::StatusBuilder;

const PENDING_EVALUATION: &str = "PendingEvaluation";

impl StatusBuilder<'_> {
    /// The reason to store in `QuotaReserved=False` when the quota is given up.
    pub(super) fn reason_without_quota<'a>(&self, plain: &'a str) -> &'a str {
        match plain {
            _ if !self.catalog.settings.features().fine_reasons => plain,
            "Pending" => PENDING_EVALUATION,
            "Inadmissible" => "Suspended",
            other => other,
        }
    }

    pub(super) fn say_why_unadmitted(&mut self) {
        let features = self.catalog.settings.features();
        if !features.fine_reasons || self.status.is_true(ADMITTED) {
            return;
        }
        let has_quota = self.status.admission.is_some();
        match self.status.condition(QUOTA_RESERVED).map(|condition| condition.reason.as_str()) {
            _ if has_quota => {}
            _ if !self.workload.spec.active => self.set((QUOTA_RESERVED, false), "Deactivated", "It is deactivated"),
            None if !features.explicit_status => return,
            None | Some("Deactivated") => {
                self.set((QUOTA_RESERVED, false), PENDING_EVALUATION, "It has not been evaluated yet")
            }
            Some(_) => {}
        }
        let (reason, message) = if !has_quota {
            ("NoReservation", "It holds no quota")
        } else if self.has_passed_checks()
            || self.status.admission_checks.iter().any(|check| check.state != CheckState::Ready)
        {
            ("UnsatisfiedAdmissionChecks", "Not all of its admission checks have passed")
        } else {
            ("PendingDelayedTopologyRequests", "Its pods have no nodes yet")
        };
        self.set((ADMITTED, false), reason, message);
    }
}
