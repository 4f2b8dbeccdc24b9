//! Label selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube_core::{Selector, SelectorExt};

use crate::names;
use crate::problem::{FieldPath, Problems};

/// An empty selector matches everything. A malformed selector, such as one with an unknown operator, matches nothing.
pub fn matches(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
}

/// The selector in the syntax of `kubectl get -l`.
pub fn to_string(selector: &LabelSelector) -> String {
    Selector::try_from(selector.clone())
        .map_or_else(|error| format!("an invalid selector ({error})"), |selector| selector.to_string())
}

pub fn validate(selector: &LabelSelector, path: &FieldPath) -> Problems {
    let mut problems = Problems::default();
    if let Some(labels) = &selector.match_labels {
        problems.append(validate_labels(labels, &path.field("matchLabels")));
    }
    for (index, expression) in selector.match_expressions.iter().flatten().enumerate() {
        validate_expression(expression, &path.field("matchExpressions").at(index), &mut problems);
    }
    problems
}

pub(crate) fn validate_labels(labels: &BTreeMap<String, String>, path: &FieldPath) -> Problems {
    let mut problems = Problems::default();
    for (key, value) in labels {
        if let Err(why) = names::qualified_name(key) {
            problems.invalid(path.clone(), key, why);
        }
        if let Err(why) = names::label_value(value) {
            problems.invalid(path.at(key.escape_debug()), value, why);
        }
    }
    problems
}

fn validate_expression(expression: &LabelSelectorRequirement, path: &FieldPath, problems: &mut Problems) {
    if let Err(why) = names::qualified_name(&expression.key) {
        problems.invalid(path.field("key"), &expression.key, why);
    }
    let values = expression.values.as_deref().unwrap_or_default();
    match (expression.operator.as_str(), values.is_empty()) {
        ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
        (operator @ ("In" | "NotIn"), true) => {
            problems.add(path.field("values"), format_args!("needs at least one value for the operator {operator}"));
        }
        (operator @ ("Exists" | "DoesNotExist"), false) => {
            problems.invalid(
                path.field("values"),
                values,
                format_args!("must be left out for the operator {operator}"),
            );
        }
        (operator, _) => {
            problems.invalid(path.field("operator"), operator, "is not one of In, NotIn, Exists, DoesNotExist");
        }
    }
    for (index, value) in values.iter().enumerate() {
        if let Err(why) = names::label_value(value) {
            problems.invalid(path.field("values").at(index), value, why);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn selector(value: Value) -> LabelSelector {
        serde_json::from_value(value).unwrap()
    }

    fn expression(key: &str, operator: &str, values: &[String]) -> LabelSelector {
        selector(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}))
    }

    #[test]
    fn every_problem_is_reported_with_its_path() {
        let bad = selector(json!({
            "matchLabels": {"team": "a b"},
            "matchExpressions": [{"key": "-", "operator": "In"}, {"key": "tier", "operator": "Equals"}],
        }));
        let paths: Vec<_> = validate(&bad, &FieldPath::default()).iter().map(|p| p.path.to_string()).collect();
        let expected = [
            "matchLabels[team]",
            "matchExpressions[0].key",
            "matchExpressions[0].values",
            "matchExpressions[1].operator",
        ];
        assert_eq!(paths, expected);
    }

    #[test]
    fn an_unknown_operator_matches_nothing() {
        assert!(!matches(&expression("team", "Equals", &[]), &BTreeMap::new()));
    }

    proptest! {
        #[test]
        fn opposite_operators_disagree(
            labels in btree_map("[abc]", "[xy]?", 0..3), key in "[abc]", values in vec("[xy]?", 1..3),
        ) {
            let with = |operator, values| matches(&expression(&key, operator, values), &labels);
            prop_assert_ne!(with("In", &values), with("NotIn", &values));
            prop_assert_ne!(with("Exists", &[]), with("DoesNotExist", &[]));
            prop_assert_eq!(with("Exists", &[]), labels.contains_key(&key));
        }

        #[test]
        fn match_labels_is_short_for_in(
            labels in btree_map("[abc]", "[xy]?", 0..4), wanted in btree_map("[abc]", "[xy]?", 0..3),
        ) {
            let each = wanted.iter().all(|(k, v)| matches(&expression(k, "In", std::slice::from_ref(v)), &labels));
            prop_assert_eq!(matches(&selector(json!({"matchLabels": wanted})), &labels), each);
        }
    }
}
