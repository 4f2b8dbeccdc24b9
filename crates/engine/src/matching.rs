//! Label requirements, taints and tolerations.

use std::collections::BTreeMap;

use crate::Node;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl Requirement {
    pub(crate) fn matches(&self, node: &Node) -> bool {
        let if_absent = matches!(self.operator, Operator::NotIn(_) | Operator::Absent);
        node.label(&self.key).map_or(if_absent, |value| self.operator.accepts(value))
    }
}

impl Operator {
    pub(crate) fn accepts(&self, value: &str) -> bool {
        match self {
            Self::In(values) => values.iter().any(|listed| listed == value),
            Self::NotIn(values) => values.iter().all(|listed| listed != value),
            Self::Exists => true,
            Self::Absent => false,
            Self::Above(bound) => value.parse().is_ok_and(|number: i64| number > *bound),
            Self::Below(bound) => value.parse().is_ok_and(|number: i64| number < *bound),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// Any key if absent.
    pub key: Option<String>,
    pub value: Operator,
    /// Any effect if absent.
    pub effect: Option<String>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
            && self.value.accepts(&taint.value)
    }
}
