//! Admission fair sharing: interprets the Configuration's resource weights, and converts usage to and from a
//! LocalQueue's status.

use berth_api::config::{Settings, WeightUnits};
use berth_api::duration::milliseconds;
use berth_api::quantity::{ExactQuantity, Format};
use berth_api::resources::{AdmissionMode, ClusterQueueSpec, LocalQueueAdmissionFairSharingStatus, ResourceList};
use berth_engine::{AccountScore, Name, ResourceWeights, UsageDecay, UsageSnapshot};

use crate::amounts::{GIB, is_bytes, one, unit};

/// A weight for a resource in bytes is read as per GiB if it is at least this. Kueue's manual has administrators write
/// 9.31e-10.
const MIN_WEIGHT_PER_GIB: f64 = 0.0001;
/// Usage below this fraction of a CPU, a GiB or a device is written as zero, so that decaying usage stops causing
/// status writes.
const NEGLIGIBLE: f64 = 1e-6;

pub(crate) fn usage_decay(settings: &Settings) -> Option<UsageDecay> {
    settings.admission_fair_sharing.as_ref().map(|sharing| UsageDecay {
        half_life: milliseconds(sharing.usage_half_life),
        interval: milliseconds(sharing.usage_sampling_interval),
    })
}

/// None for a queue that does not admit by usage.
pub(crate) fn resource_weights(settings: &Settings, queue: &ClusterQueueSpec) -> Option<ResourceWeights> {
    settings.admission_fair_sharing.as_ref()?;
    let scope = queue.admission_scope.as_ref()?;
    (scope.admission_mode == AdmissionMode::UsageBasedAdmissionFairSharing).then(|| weights(settings, queue))
}

/// How the resources of the queue add up to the score of a LocalQueue or of a user.
pub(crate) fn weights(settings: &Settings, queue: &ClusterQueueSpec) -> ResourceWeights {
    let Some(weights) = settings.admission_fair_sharing.as_ref().map(|sharing| &sharing.resource_weights) else {
        return ResourceWeights::Fractions;
    };
    if weights.is_empty() && settings.sharing_units == WeightUnits::Natural {
        return ResourceWeights::Fractions;
    }
    let weight_of = |resource: &String| {
        let weight = weights.get(resource).copied().unwrap_or(1.0);
        let is_per_gib = may_be_per_gib(settings, weight) && counts_bytes(queue, resource);
        (resource.as_str().into(), weight / if is_per_gib { GIB } else { one(resource) })
    };
    ResourceWeights::Given(queue.covered_resources().map(weight_of).collect())
}

fn may_be_per_gib(settings: &Settings, weight: f64) -> bool {
    settings.sharing_units == WeightUnits::Natural && weight >= MIN_WEIGHT_PER_GIB
}

/// Whether teams are ranked as Kueue would rank them by the same usage.
pub fn reads_weights_as_kueue(settings: &Settings) -> bool {
    let Some(sharing) =
        settings.admission_fair_sharing.as_ref().filter(|_| settings.sharing_units == WeightUnits::Natural)
    else {
        return true;
    };
    let mut of_bytes = sharing.resource_weights.iter().filter(|(resource, _)| is_bytes(resource));
    sharing.resource_weights.contains_key("memory") && of_bytes.all(|(_, weight)| !may_be_per_gib(settings, *weight))
}

/// A sentence that says how the weights are interpreted.
pub fn describe_weights(settings: &Settings) -> Option<String> {
    let weights = &settings.admission_fair_sharing.as_ref()?.resource_weights;
    let rest = match settings.sharing_units {
        WeightUnits::Natural if weights.is_empty() => {
            return Some("each resource counts as its fraction of what the ClusterQueue can use".to_owned());
        }
        WeightUnits::Natural => "an unlisted resource counts 1, per GiB if it is in bytes",
        WeightUnits::Kueue => "an unlisted resource counts 1, per byte if it is in bytes, as in Kueue",
    };
    let listed = weights.iter().map(|(resource, &weight)| {
        let unit = match (is_bytes(resource), may_be_per_gib(settings, weight)) {
            (true, true) => "per GiB",
            (true, false) => "per byte",
            (false, _) => "each",
        };
        format!("{resource} counts {weight} {unit}; ")
    });
    Some(listed.chain([rest.to_owned()]).collect())
}

/// Whether a resource is measured in bytes. Built-in resources are recognised by name, and others by a quota such as
/// `80Gi`.
fn counts_bytes(queue: &ClusterQueueSpec, resource: &str) -> bool {
    let quotas = queue.resource_groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| &flavor.resources);
    let mut of_resource = quotas.filter(|quota| quota.name == resource && resource != "cpu");
    is_bytes(resource)
        || of_resource.any(|quota| quota.nominal_quota.parse().is_ok_and(|exact| exact.format() == Format::Binary))
}

/// The `consumedResources` of a LocalQueue's status, in Kueue's units: unweighted CPUs, bytes and devices. Each
/// `covered` resource is listed, even if it is unused.
pub fn consumed_resources<'a>(score: &AccountScore, covered: impl Iterator<Item = &'a Name>) -> ResourceList {
    let mut consumed: ResourceList =
        covered.map(|resource| (resource.to_string(), ExactQuantity::from_nanos(0, Format::Decimal).into())).collect();
    let parts = score.parts.iter().map(|part| {
        let quantity = part.consumed / one(&part.resource);
        let nanos = match quantity {
            _ if part.consumed < NEGLIGIBLE * unit(&part.resource) => 0,
            1e3.. => (quantity.round() as i128).saturating_mul(1_000_000_000),
            _ => (quantity * 1e6).round() as i128 * 1000,
        };
        (part.resource.to_string(), ExactQuantity::from_nanos(nanos, Format::Decimal).into())
    });
    consumed.extend(parts);
    consumed
}

pub fn is_nothing(consumed: &ResourceList) -> bool {
    consumed.values().all(|quantity| quantity.parse().is_ok_and(ExactQuantity::is_zero))
}

pub fn recollection(status: &LocalQueueAdmissionFairSharingStatus) -> UsageSnapshot {
    let consumed = status.consumed_resources.iter().filter_map(|(resource, quantity)| {
        let nanos = Some(quantity.parse().ok()?.nanos()).filter(|nanos| *nanos != 0)?;
        Some((resource.as_str().into(), nanos as f64 / 1e9 * one(resource)))
    });
    UsageSnapshot { at: status.last_update.0.as_millisecond(), consumed: consumed.collect() }
}

#[cfg(test)]
mod tests {
    use berth_engine::ResourceScore;
    use serde_json::{Value, json};

    use super::*;
    use crate::catalog::Catalog;

    fn settings(weights: Value) -> Result<Settings, String> {
        let sharing = json!({"admissionFairSharing": {"usageHalfLifeTime": "1h", "resourceWeights": weights}});
        crate::config::from_value(sharing).map(|loaded| loaded.settings).map_err(|problems| problems.to_string())
    }

    fn queue() -> ClusterQueueSpec {
        let quotas = [("cpu", "8"), ("memory", "64G"), ("example.com/vram", "80Gi")];
        serde_json::from_value(json!({
            "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
            "resourceGroups": [{
                "coveredResources": quotas.map(|(name, _)| name),
                "flavors": [{"name": "any", "resources": quotas.map(|(name, most)| json!({"name": name, "nominalQuota": most}))}],
            }],
        }))
        .unwrap()
    }

    /// The weights of one CPU, one GiB of memory and one GiB of `example.com/vram`.
    fn points(settings: &Settings) -> Vec<f64> {
        let Some(ResourceWeights::Given(resource_weights)) = resource_weights(settings, &queue()) else {
            panic!("no prices are given")
        };
        resource_weights
            .iter()
            .zip([1000.0, GIB, GIB])
            .map(|((_, weight_of), amount)| (weight_of * amount * 100.0).round() / 100.0)
            .collect()
    }

    #[test]
    fn a_weight_for_bytes_is_per_gib_unless_it_is_tiny() {
        assert_eq!(points(&settings(json!({"cpu": 2, "memory": 4})).unwrap()), [2.0, 4.0, 1.0]);
        assert_eq!(points(&settings(json!({"memory": 9.31e-10})).unwrap()), [1.0, 1.0, 1.0]);
        assert_eq!(resource_weights(&settings(json!({})).unwrap(), &queue()), Some(ResourceWeights::Fractions));
    }

    #[test]
    fn kueues_units_are_raw() {
        let raw = Settings { sharing_units: WeightUnits::Kueue, ..settings(json!({})).unwrap() };
        assert_eq!(points(&raw), [1.0, GIB, GIB]);
    }

    #[test]
    fn a_weight_that_is_no_sane_number_is_refused_by_name() {
        for weight in ["-1", "heavy", "1e300", ".inf", ".nan", "1e999"] {
            let refusal =
                crate::config::from_yaml(&format!("admissionFairSharing: {{resourceWeights: {{cpu: {weight}}}}}"));
            assert!(refusal.as_ref().unwrap_err().to_string().contains("cpu"), "{refusal:?}");
        }
    }

    #[test]
    fn a_weight_that_no_queue_covers_earns_a_warning() {
        let mut catalog = Catalog::new(settings(json!({"cpu": 1, "memroy": 4})).unwrap().into());
        catalog.cluster_queues.insert("lab".into(), queue().into());
        let [warning] = &catalog.weight_warnings()[..] else { panic!("not one warning") };
        assert!(warning.contains("\"memroy\"") && warning.contains("memory"), "{warning}");
    }

    #[test]
    fn usage_is_written_in_kueues_units_and_read_back() {
        let part =
            |(resource, consumed): (&str, f64)| ResourceScore { resource: resource.into(), consumed, points: 0.0 };
        let parts = [("cpu", 1500.0), ("memory", GIB + 0.25), ("nvidia.com/gpu", 1e-7)].map(part).into();
        let consumed_resources = consumed_resources(&AccountScore { parts, ..AccountScore::default() }, [].iter());
        assert_eq!(json!(consumed_resources), json!({"cpu": "1500m", "memory": "1073741824", "nvidia.com/gpu": "0"}));
        let read = recollection(&LocalQueueAdmissionFairSharingStatus { consumed_resources, ..Default::default() });
        assert_eq!(read.consumed[..2], [("cpu".into(), 1500.0), ("memory".into(), GIB)]);
    }
}
