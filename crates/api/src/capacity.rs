//! The annotations of a ResourceFlavor: how its nodes are checked, and what it costs.

use serde_json::Value;

use crate::annotations::{self, Reader};
use crate::by_resource::{Prices, parse_prices};
use crate::problem::Problems;
use crate::quantity::ExactQuantity;
use crate::resources::ObjectMeta;
use crate::{documents, keys, names};

const CHECKS: [(&str, CapacityCheck); 4] = [
    ("Off", CapacityCheck::Off),
    ("Warn", CapacityCheck::Warn),
    ("Shape", CapacityCheck::Shape),
    ("Free", CapacityCheck::Free),
];
const MAX_SHAPES: usize = 64;
const SHAPES_EXAMPLE: &str = "[{cpu: 96, memory: 1Ti, nvidia.com/gpu: 8}]";

/// What a flavor's nodes must offer before a pod set is given the flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapacityCheck {
    Off,
    /// If no node is large enough for a pod, the pod set gets only quota that no other Workload can use.
    Warn,
    /// Some node must be large enough for a pod.
    Shape,
    /// The nodes must have room for all pods now.
    Free,
}

/// The command-line flags about node capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CapacitySettings {
    /// The check for flavors that have no `berth.dev/capacity-check` annotation.
    pub check: CapacityCheck,
    /// Whether the class `check-capacity.autoscaling.x-k8s.io` is left to the autoscaler.
    pub asks_autoscaler: bool,
}

impl Default for CapacitySettings {
    fn default() -> Self {
        Self { check: CapacityCheck::Warn, asks_autoscaler: false }
    }
}

/// Parses the name of a check, in any letter case.
pub fn parse_check(text: &str) -> Result<CapacityCheck, String> {
    let known = CHECKS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    known.map(|(_, check)| *check).ok_or_else(|| format!("is not one of {}", CHECKS.map(|(name, _)| name).join(", ")))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlavorAnnotations {
    pub check: Option<CapacityCheck>,
    pub shapes: Vec<Vec<(String, ExactQuantity)>>,
    pub prices: Prices,
}

impl FlavorAnnotations {
    pub fn read(metadata: &ObjectMeta, problems: &mut Problems) -> Self {
        let readers: [Reader<Self>; _] = [
            (keys::CAPACITY_CHECK, |parsed, text| parse_check(text).map(|check| parsed.check = Some(check))),
            (keys::NODE_SHAPES, |parsed, text| parse_shapes(text).map(|shapes| parsed.shapes = shapes)),
            (keys::PRICE, |parsed, text| parse_prices(text).map(|prices| parsed.prices = prices)),
        ];
        annotations::read(metadata, &readers, problems)
    }
}

/// Parses `berth.dev/node-shapes`. The text is YAML or JSON: a list of maps from resource to quantity, or one such map.
fn parse_shapes(text: &str) -> Result<Vec<Vec<(String, ExactQuantity)>>, String> {
    let unreadable = |why: &str| format!("{why}; write a list of node sizes, such as {SHAPES_EXAMPLE}");
    let documents = documents::read(text).map_err(|error| unreadable(&format!("is not YAML: {}", error.message)))?;
    let items = documents.into_iter().flat_map(|document| match document.value {
        Value::Array(items) => items,
        other => vec![other],
    });
    let parse_resource = |(resource, written): (&String, &Value)| {
        names::qualified_name(resource).map_err(|why| format!("has the resource {resource:?}, which {why}"))?;
        let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
        match text.parse::<ExactQuantity>() {
            Ok(exact) if !exact.is_negative() => Ok((resource.clone(), exact)),
            Ok(_) => Err(format!("has a negative amount of {resource}")),
            Err(why) => Err(format!("has {resource}: {text:?}, which {why}")),
        }
    };
    let shape = |item: Value| match item.as_object().filter(|amounts| !amounts.is_empty()) {
        Some(amounts) => amounts.iter().map(parse_resource).collect(),
        None => Err(unreadable("has an item that is no map of resources")),
    };
    let shapes: Vec<_> = items.map(shape).collect::<Result<_, _>>()?;
    match shapes.len() {
        0 => Err(unreadable("names no size")),
        1..=MAX_SHAPES => Ok(shapes),
        _ => Err(format!("has more than {MAX_SHAPES} sizes; keep the largest")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(key: &str, text: &str) -> Result<FlavorAnnotations, String> {
        let (metadata, mut problems) = (json!({"annotations": {key: text}}), Problems::default());
        let parsed = FlavorAnnotations::read(&serde_json::from_value(metadata).unwrap(), &mut problems);
        problems.or(parsed).map_err(|problems| problems.to_string())
    }

    #[test]
    fn a_check_is_read_in_any_case_and_the_error_lists_the_valid_checks() {
        assert_eq!(read(keys::CAPACITY_CHECK, " free\r\n").unwrap().check, Some(CapacityCheck::Free));
        let refusal = r#"metadata.annotations[berth.dev/capacity-check]: "On" is not one of Off, Warn, Shape, Free"#;
        assert_eq!(read(keys::CAPACITY_CHECK, "On").unwrap_err(), refusal);
        assert!(read("berth.dev/capacity_check", "Free").unwrap_err().contains(keys::CAPACITY_CHECK));
    }

    #[test]
    fn shapes_mean_the_same_however_they_are_written() {
        let written =
            [r#"[{"cpu": "1.5", "nvidia.com/gpu": 8}]"#, "\u{feff}# large\r\ncpu: 1500m\r\nnvidia.com/gpu: 8\r\n"];
        for text in written {
            assert_eq!(
                read(keys::NODE_SHAPES, text).unwrap().shapes,
                [[("cpu".into(), "1.5".parse().unwrap()), ("nvidia.com/gpu".into(), "8".parse().unwrap())]]
            );
        }
        for text in ["", "cpu=8,memory=1Gi", "[{}]", "[{cpu: -1}]", "[{memory: 1 GB}]", "[{"] {
            assert!(read(keys::NODE_SHAPES, text).is_err(), "{text}");
        }
    }
}
