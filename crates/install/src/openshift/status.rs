//! The status of the `Kueue` resource, with the condition types and reasons that OpenShift AI looks for.

use berth_api::json::condition;
use jiff::Timestamp;
use serde_json::{Value, json};

pub const AVAILABLE: &str = "Available";
pub const DEGRADED: &str = "Degraded";
/// The reason of `Degraded` while another controller is running, or the DataScienceCluster asks for one.
pub const CONFLICT_REASON: &str = "Conflict";
/// How many failures one message lists.
const MAX_FAILURES_LISTED: usize = 5;

#[derive(Default)]
pub struct OperatorStatus {
    /// Why `spec.config` cannot be applied, if it cannot.
    pub refusal: Option<String>,
    /// Whether the scheduler has switched to the latest settings.
    pub is_adopted: bool,
    pub conflicts: Vec<String>,
    pub missing: Vec<String>,
    /// The errors from creating the default objects.
    pub failures: Vec<String>,
    pub unsupported: Vec<String>,
    pub ready_replicas: u64,
    pub replicas: u64,
    pub has_cert_manager: bool,
}

impl OperatorStatus {
    fn availability(&self) -> (bool, &'static str, String) {
        let notes = String::from_iter(self.unsupported.iter().map(|note| format!("; {note}")));
        match &self.refusal {
            Some(_) => (false, "InvalidConfiguration", "The last settings that could be applied are in force".into()),
            None if !self.is_adopted => (false, "Reconciling", "The cluster is being read under these settings".into()),
            None => (true, "AllReplicasReady", format!("These settings are in force{notes}")),
        }
    }

    /// The reason is that of the most serious cause. The message lists all causes.
    fn degradation(&self) -> (bool, &'static str, String) {
        let refusal = self.refusal.iter().map(|why| format!("spec.config cannot be applied: {why}"));
        let Self { ready_replicas: ready, replicas, .. } = self;
        let lacking = (ready < replicas).then(|| format!("Only {ready} of {replicas} replicas are ready"));
        let causes = [
            (CONFLICT_REASON, self.conflicts.clone()),
            ("InvalidConfiguration", refusal.collect()),
            ("MissingDependencies", self.missing.clone()),
            ("DefaultsNotCreated", self.failures.iter().take(MAX_FAILURES_LISTED).cloned().collect()),
            ("UnavailableReplicas", lacking.into_iter().collect()),
        ];
        let reason = causes.iter().find(|(_, messages)| !messages.is_empty()).map(|(reason, _)| *reason);
        (reason.is_some(), reason.unwrap_or("AsExpected"), causes.map(|(_, messages)| messages).concat().join(". "))
    }

    pub fn status(&self, kueue: &Value, now: Timestamp) -> Value {
        let progress = (!self.is_adopted, if self.is_adopted { "AsExpected" } else { "Reconciling" }, String::new());
        // OpenShift AI treats False as a fault, but Berth does not need cert-manager. So this condition is true or
        // absent.
        let cert_manager = (true, "CertManagerInstalled", String::new());
        let conditions = [(AVAILABLE, self.availability()), ("Progressing", progress), (DEGRADED, self.degradation())]
            .into_iter()
            .chain(self.has_cert_manager.then_some(("CertManagerAvailable", cert_manager)));
        let conditions = conditions.map(|(kind, (is_true, reason, message))| {
            let (status, before) = (if is_true { "True" } else { "False" }, condition(kueue, kind));
            let since = if before["status"] == status {
                before["lastTransitionTime"].clone()
            } else {
                format!("{now:.0}").into()
            };
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
        });
        json!({
            "observedGeneration": kueue["metadata"]["generation"],
            "readyReplicas": self.ready_replicas,
            "conditions": Value::from_iter(conditions),
        })
    }
}
