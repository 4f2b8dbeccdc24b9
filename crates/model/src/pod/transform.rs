//! Applies the Configuration's `resources.transformations` and `excludeResourcePrefixes` to a pod's requests.

use berth_api::config::{ResourceSettings, TransformationStrategy};
use berth_api::quantity::ExactQuantity;
use berth_engine::{Amount, Name};

use super::Amounts;
use super::requests::add;
use crate::amounts::amount;

/// What a pod with these requests is charged. An excluded resource is not charged itself, but still counts as a
/// transformation's `input` or `multiplyBy`.
pub(crate) fn charged(mut requests: Amounts, rules: &ResourceSettings) -> Vec<(Name, Amount)> {
    let (mut generated, mut replaced) = (Amounts::new(), Vec::new());
    for rule in &rules.transformations {
        let Some(&input) = requests.get(&rule.input) else { continue };
        let factor = rule.multiply_by.as_ref().and_then(|resource| requests.get(resource));
        let input = factor.map_or(input, |factor| input.saturating_mul(*factor));
        add(
            &mut generated,
            &rule.outputs.iter().map(|(name, each)| (name.clone(), input.saturating_mul(*each))).collect(),
        );
        replaced.extend((rule.strategy == TransformationStrategy::Replace).then_some(&rule.input));
    }
    let is_excluded =
        |resource: &str| rules.exclude_resource_prefixes.iter().any(|prefix| resource.starts_with(prefix));
    requests.retain(|resource, _| !replaced.contains(&resource) && !is_excluded(resource));
    // Negative outputs are discounts on other outputs, never on what was requested.
    generated.values_mut().for_each(|sum| *sum = ExactQuantity::ZERO.max(*sum));
    add(&mut requests, &generated);
    counted(requests)
}

/// Converts quantities to the engine's integer units.
pub(crate) fn counted(requests: Amounts) -> Vec<(Name, Amount)> {
    requests.into_iter().map(|(resource, each)| (Name::from(&*resource), amount(&resource, each))).collect()
}
