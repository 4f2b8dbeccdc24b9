//! Selectors, affinities and tolerations in the engine's terms.

use berth_engine::{Constraints, Operator, Requirement, Toleration};
use k8s_openapi::api::core::v1 as core;

use super::Steering;

/// Kubernetes lets an expression that it cannot read match nothing.
const NOTHING: Operator = Operator::In(Vec::new());

pub(super) fn of(steering: &Steering, required: Option<core::NodeSelector>) -> Constraints {
    let label = |(key, value): (&String, &String)| Requirement {
        key: key.clone(),
        operator: Operator::In(vec![value.clone()]),
    };
    let term = |term: core::NodeSelectorTerm| term.match_expressions.into_iter().flatten().map(requirement).collect();
    Constraints {
        selector: steering.node_selector.iter().map(label).collect(),
        affinity: required.into_iter().flat_map(|required| required.node_selector_terms).map(term).collect(),
        tolerations: steering.tolerations.iter().map(toleration).collect(),
    }
}

fn requirement(expression: core::NodeSelectorRequirement) -> Requirement {
    let values = expression.values.unwrap_or_default();
    let bound = values.first().and_then(|value| value.parse().ok());
    let operator = match expression.operator.as_str() {
        "In" => Operator::In(values),
        "NotIn" => Operator::NotIn(values),
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::Absent,
        "Gt" => bound.map_or(NOTHING, Operator::Above),
        "Lt" => bound.map_or(NOTHING, Operator::Below),
        _ => NOTHING,
    };
    Requirement { key: expression.key, operator }
}

pub(crate) fn toleration(toleration: &core::Toleration) -> Toleration {
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let value = toleration.value.clone().unwrap_or_default();
    let value = match toleration.operator.as_deref().unwrap_or_default() {
        "" | "Equal" => Operator::In(vec![value]),
        "Exists" => Operator::Exists,
        "Gt" => value.parse().map_or(NOTHING, Operator::Above),
        "Lt" => value.parse().map_or(NOTHING, Operator::Below),
        _ => NOTHING,
    };
    Toleration { key: given(&toleration.key), value, effect: given(&toleration.effect) }
}
