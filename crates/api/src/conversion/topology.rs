//! Topology assignments: v1beta1 lists the domains, and v1beta2 packs them into slices.

use berth_engine::{Name, Placement};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Fields;
use crate::resources::{
    TopologyAssignment, TopologyAssignmentSlice as Slice,
    TopologyAssignmentSliceLevelIndividualValues as IndividualValues,
    TopologyAssignmentSliceLevelValues as LevelValues, TopologyAssignmentSlicePodCounts as PodCounts,
};

const MAX_DOMAINS_PER_SLICE: usize = 100_000;
/// A few bytes can claim billions of identical domains. No more than this many are spelt out.
const MAX_UNLISTED_DOMAINS: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Domain {
    values: Vec<String>,
    count: i32,
}

pub(crate) fn assignment_of(Placement { levels, domains }: &Placement) -> TopologyAssignment {
    let texts = |names: &[Name]| names.iter().map(ToString::to_string).collect();
    let domain = |(values, pods): &(Vec<Name>, u32)| Domain {
        values: texts(values),
        count: i32::try_from(*pods).unwrap_or(i32::MAX),
    };
    let domains: Vec<_> = domains.iter().map(domain).collect();
    TopologyAssignment {
        levels: texts(levels),
        slices: domains.chunks(MAX_DOMAINS_PER_SLICE).map(pack_slice).collect(),
    }
}

/// None if the assignment makes no sense.
pub(crate) fn placement_of(TopologyAssignment { levels, slices }: &TopologyAssignment) -> Option<Placement> {
    let names = |texts: &[String]| texts.iter().map(|text| Name::from(text.as_str())).collect();
    let domain = |Domain { values, count }: Domain| {
        Some((names(&values), u32::try_from(count).ok()?)).filter(|_| values.len() == levels.len())
    };
    Some(Placement {
        levels: names(levels),
        domains: unpack_slices(slices)?.into_iter().map(domain).collect::<Option<_>>()?,
    })
}

pub(super) fn pack(assignment: &mut Fields) {
    let Some(Ok(domains)) = assignment.get("domains").map(Vec::<Domain>::deserialize) else { return };
    // Domains with too few or too many values get slices of their own, for validation to find.
    let runs = domains.chunk_by(|a, b| a.values.len() == b.values.len());
    let slices: Vec<_> = runs.flat_map(|run| run.chunks(MAX_DOMAINS_PER_SLICE)).map(pack_slice).collect();
    assignment.remove("domains");
    assignment.insert("slices".into(), json!(slices));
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

fn unpack_slices(slices: &[Slice]) -> Option<Vec<Domain>> {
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
