//! Topology assignments: v1beta1 lists the domains, and v1beta2 packs them into slices.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Fields;
use crate::resources::{
    TopologyAssignmentSlice as Slice, TopologyAssignmentSliceLevelIndividualValues as IndividualValues,
    TopologyAssignmentSliceLevelValues as LevelValues, TopologyAssignmentSlicePodCounts as PodCounts,
};

const MAX_DOMAINS_PER_SLICE: usize = 100_000;
/// A few bytes can describe billions of identical domains, so no more than this many of them are expanded.
const MAX_UNLISTED_DOMAINS: usize = 10_000;

/// A topology domain, by its label value at each level, and the number of pods that go there.
#[derive(Serialize, Deserialize)]
pub struct Domain {
    pub values: Vec<String>,
    pub count: i32,
}

pub(super) fn pack(assignment: &mut Fields) {
    let Some(Ok(domains)) = assignment.get("domains").map(Vec::<Domain>::deserialize) else { return };
    assignment.remove("domains");
    assignment.insert("slices".into(), json!(pack_slices(&domains)));
}

pub fn pack_slices(domains: &[Domain]) -> Vec<Slice> {
    // Domains with too few or too many values get slices of their own, so that validation reports them.
    let runs = domains.chunk_by(|a, b| a.values.len() == b.values.len());
    runs.flat_map(|run| run.chunks(MAX_DOMAINS_PER_SLICE)).map(pack_slice).collect()
}

fn pack_slice(domains: &[Domain]) -> Slice {
    let levels = domains.first().map_or(0, |domain| domain.values.len());
    let values_at = |level| domains.iter().filter_map(|domain| domain.values.get(level)).map(String::as_str).collect();
    let counts: Vec<_> = domains.iter().map(|domain| domain.count).collect();
    Slice {
        domain_count: domains.len() as i32,
        values_per_level: (0..levels).map(|level| pack_level(values_at(level))).collect(),
        pod_counts: match only_value(&counts) {
            Some(count) => PodCounts { universal: Some(count), individual: Vec::new() },
            None => PodCounts { universal: None, individual: counts },
        },
    }
}

fn only_value<T: Copy + PartialEq>(values: &[T]) -> Option<T> {
    values.first().copied().filter(|first| values.iter().all(|value| value == first))
}

fn pack_level(values: Vec<&str>) -> LevelValues {
    if let Some(value) = only_value(&values) {
        return LevelValues { universal: Some(value.to_owned()), individual: None };
    }
    let prefix = values.iter().copied().reduce(|a, b| &a[..shared_bytes(a.chars(), b.chars())]).unwrap_or_default();
    let rests = || values.iter().map(|value| &value[prefix.len()..]);
    let suffix =
        rests().reduce(|a, b| &a[a.len() - shared_bytes(a.chars().rev(), b.chars().rev())..]).unwrap_or_default();
    let unless_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let individual = IndividualValues {
        prefix: unless_empty(prefix),
        suffix: unless_empty(suffix),
        roots: rests().map(|rest| rest[..rest.len() - suffix.len()].to_owned()).collect(),
    };
    LevelValues { universal: None, individual: Some(individual) }
}

fn shared_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(shared, _)| shared.len_utf8()).sum()
}

pub(super) fn unpack(assignment: &mut Fields) {
    let Some(Ok(slices)) = assignment.get("slices").map(Vec::<Slice>::deserialize) else { return };
    let Some(domains) = unpack_slices(&slices) else { return };
    assignment.remove("slices");
    assignment.insert("domains".into(), json!(domains));
}

/// None if the slices are inconsistent, or claim too many identical domains.
pub fn unpack_slices(slices: &[Slice]) -> Option<Vec<Domain>> {
    let mut domains = Vec::new();
    let mut allowance = MAX_UNLISTED_DOMAINS;
    for slice in slices {
        let count = usize::try_from(slice.domain_count).ok()?;
        if slice.values_per_level.iter().all(|level| level.individual.is_none()) {
            allowance = allowance.checked_sub(count)?;
        }
        for index in 0..count {
            domains.push(Domain {
                values: slice.values_per_level.iter().map(|level| value_at(level, index)).collect::<Option<_>>()?,
                count: slice.pod_counts.universal.or_else(|| slice.pod_counts.individual.get(index).copied())?,
            });
        }
    }
    Some(domains)
}

fn value_at(level: &LevelValues, index: usize) -> Option<String> {
    let Some(IndividualValues { prefix, suffix, roots }) = &level.individual else { return level.universal.clone() };
    Some([prefix.as_deref().unwrap_or_default(), roots.get(index)?, suffix.as_deref().unwrap_or_default()].concat())
}
