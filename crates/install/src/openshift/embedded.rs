//! The Kueue that OpenShift AI once ran itself: where it is, and whether it runs.

use berth_api::json::text;
use berth_api::names;
use jiff::Timestamp;
use serde_json::Value;

/// Where it may be, given the cluster's DSCInitializations.
pub fn namespaces(initializations: &[Value]) -> Vec<&str> {
    let named = initializations.iter().find_map(|own| text(&own["spec"]["applicationsNamespace"]));
    let named = named.filter(|name| names::dns_label(name).is_ok());
    named.map_or(vec!["redhat-ods-applications", "opendatahub"], |name| vec![name])
}

/// Whether somebody holds a Lease. That relies on the two clocks agreeing to within its duration.
pub fn is_held(lease: &Value, now: Timestamp) -> bool {
    let spec = &lease["spec"];
    let renewed = spec["renewTime"].as_str().and_then(|moment| moment.parse::<Timestamp>().ok());
    let lasts = spec["leaseDurationSeconds"].as_i64().unwrap_or(0);
    text(&spec["holderIdentity"]).is_some()
        && renewed.is_some_and(|at| at.as_second().saturating_add(lasts) >= now.as_second())
}
