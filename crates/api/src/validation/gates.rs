//! Admission gates: an annotation that lists the controllers which must each release a job before it may be admitted.

use std::collections::BTreeSet;

use super::duplicates;
use crate::keys::ADMISSION_GATES;
use crate::names;
use crate::problem::{FieldPath, Problems};
use crate::resources::ObjectMeta;

const MAX_GATE_LENGTH: usize = 63;

/// Checks the gates of a Workload or a job. After creation, gates can only be removed.
pub fn validate_admission_gates(metadata: &ObjectMeta, old: Option<&ObjectMeta>) -> Problems {
    let mut problems = Problems::default();
    let mut refuse = |gate: &str, why: &str| {
        problems.invalid(FieldPath::new("metadata.annotations").at(ADMISSION_GATES), gate, why);
    };
    let before: Option<BTreeSet<_>> = old.map(|old| gates(old).collect());
    for gate in gates(metadata) {
        if !is_gate_name(gate) {
            refuse(
                gate,
                "is not a gate; write names like example.com/budget, of at most 63 characters, between commas",
            );
        } else if before.as_ref().is_some_and(|before| !before.contains(gate)) {
            refuse(gate, "cannot be added after creation; gates can only be removed");
        }
    }
    duplicates(gates(metadata)).for_each(|(_, gate)| refuse(gate, super::LISTED_TWICE));
    problems
}

fn gates(metadata: &ObjectMeta) -> impl Iterator<Item = &str> {
    let list = super::workload::annotation(metadata, ADMISSION_GATES).filter(|list| !list.trim().is_empty());
    list.into_iter().flat_map(|list| list.split(',')).map(str::trim)
}

fn is_gate_name(gate: &str) -> bool {
    let fits_a_url = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+;=:".contains(c);
    gate.len() <= MAX_GATE_LENGTH
        && gate.split_once('/').is_some_and(|(domain, path)| {
            names::dns_subdomain(domain).is_ok() && !path.is_empty() && path.chars().all(fits_a_url)
        })
}
