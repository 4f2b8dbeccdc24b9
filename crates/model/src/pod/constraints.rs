//! Converts node selectors, node affinities and tolerations to the engine's types.

use std::sync::Arc;

use berth_engine::{NODE_NAME, NodeConstraints, Operator, Requirement, Toleration};
use k8s_openapi::api::core::v1 as core;

use super::PodSetInfo;

/// In Kubernetes, an invalid expression matches nothing.
const NOTHING: Operator = Operator::In(Vec::new());

pub(super) fn of(info: &PodSetInfo, required: Option<core::NodeSelector>, node: Option<&str>) -> NodeConstraints {
    let label = |(key, value): (&String, &String)| Requirement {
        key: key.clone(),
        operator: Operator::In(vec![value.clone()]),
    };

    let named = node.filter(|name| !name.is_empty()).map(|name| label((&NODE_NAME.to_owned(), &name.to_owned())));
    NodeConstraints {
        selector: info.node_selector.iter().map(label).chain(named).collect(),
        affinity: required.into_iter().flat_map(|required| required.node_selector_terms).map(term).collect(),
        tolerations: info.tolerations.iter().map(toleration).collect(),
        ..NodeConstraints::default()
    }
}

/// Adds the node selector and the tolerations of `more`.
pub(crate) fn narrow(constraints: &mut Arc<NodeConstraints>, more: &PodSetInfo) {
    let more = of(more, None, None);
    if more != NodeConstraints::default() {
        let NodeConstraints { selector, tolerations, .. } = Arc::make_mut(constraints);
        selector.extend(more.selector);
        tolerations.extend(more.tolerations);
    }
}

pub(super) fn term(term: core::NodeSelectorTerm) -> Vec<Requirement> {
    let by_name = |field| Requirement { key: NODE_NAME.to_owned(), ..requirement(field) };
    let by_labels = term.match_expressions.into_iter().flatten().map(requirement);
    by_labels.chain(term.match_fields.into_iter().flatten().map(by_name)).collect()
}

pub(crate) fn requirement(
    core::NodeSelectorRequirement { key, operator: name, values }: core::NodeSelectorRequirement,
) -> Requirement {
    Requirement { key, operator: operator(&name, values.unwrap_or_default()) }
}

pub(super) fn operator(name: &str, values: Vec<String>) -> Operator {
    let bound = values.first().and_then(|value| value.parse().ok());
    match name {
        "In" => Operator::In(values),
        "NotIn" => Operator::NotIn(values),
        "Exists" => Operator::Exists,
        "DoesNotExist" => Operator::Absent,
        "Gt" => bound.map_or(NOTHING, Operator::Above),
        "Lt" => bound.map_or(NOTHING, Operator::Below),
        _ => NOTHING,
    }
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
