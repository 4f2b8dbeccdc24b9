//! The embedded Kueue, which older releases of OpenShift AI run themselves: its namespace, and whether it is running.

use berth_api::json::text;
use berth_api::names;
use jiff::Timestamp;
use serde_json::Value;

/// The namespaces in which the embedded Kueue may run, given the cluster's DSCInitializations.
pub fn namespaces(initializations: &[Value]) -> Vec<&str> {
    let named =
        initializations.iter().find_map(|initialization| text(&initialization["spec"]["applicationsNamespace"]));
    let named = named.filter(|name| names::dns_label(name).is_ok());
    named.map_or(vec!["redhat-ods-applications", "opendatahub"], |name| vec![name])
}

/// Whether a Lease is held. This relies on the holder's clock agreeing with `now` to within the lease duration.
pub fn is_held(lease: &Value, now: Timestamp) -> bool {
    let spec = &lease["spec"];
    let renewed = spec["renewTime"].as_str().and_then(|moment| moment.parse::<Timestamp>().ok());
    let duration = spec["leaseDurationSeconds"].as_i64().unwrap_or(0);
    text(&spec["holderIdentity"]).is_some()
        && renewed.is_some_and(|at| at.as_second().saturating_add(duration) >= now.as_second())
}
