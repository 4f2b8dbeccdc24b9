//! What one pod takes of its node: resources, devices, host ports, and anti-affinity to other pods.

use std::sync::Arc;

use crate::DeviceNeeds;
use crate::node::narrow;
use crate::symbol::Symbol;
use crate::{Amount, HOSTNAME, Name, Operator, Requirement};

/// Every pod takes one of this resource.
pub const PODS: &str = "pods";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    number: i32,
    protocol: Symbol,
    /// All of the node's addresses if absent.
    address: Option<Symbol>,
}

impl HostPort {
    pub fn new(number: i32, protocol: &str, address: Option<&str>) -> Self {
        Self { number, protocol: Symbol::of(protocol), address: address.map(Symbol::of) }
    }

    fn collides(&self, other: &Self) -> bool {
        (self.number, self.protocol) == (other.number, other.protocol)
            && self.address.zip(other.address).is_none_or(|(address, other)| address == other)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct LabelTest {
    key: Symbol,
    /// Any value if absent.
    values: Option<Box<[Symbol]>>,
    is_negated: bool,
}

/// One term of a required anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AntiAffinity {
    /// All namespaces if absent.
    namespaces: Option<Box<[Symbol]>>,
    tests: Box<[LabelTest]>,
    /// The topology key: the term holds among nodes with the same value of this label. Absent for the hostname.
    pub(crate) scope: Option<Name>,
}

impl AntiAffinity {
    pub fn new(namespaces: Option<&[&str]>, selector: &[Requirement], scope: &str) -> Self {
        let test = |Requirement { key, operator }: &Requirement| LabelTest {
            key: Symbol::of(key),
            values: match operator {
                Operator::In(values) | Operator::NotIn(values) => Some(values.iter().map(|v| Symbol::of(v)).collect()),
                _ => None,
            },
            is_negated: matches!(operator, Operator::NotIn(_) | Operator::Absent),
        };
        Self {
            namespaces: namespaces.map(|names| names.iter().map(|name| Symbol::of(name)).collect()),
            tests: selector.iter().map(test).collect(),
            scope: (scope != HOSTNAME).then(|| scope.into()),
        }
    }

    pub(crate) fn may_match(&self, pod: &Footprint) -> bool {
        let passes = |test: &LabelTest| match pod.labels.iter().find(|(key, _)| *key == test.key) {
            Some((_, value)) if *value == Symbol::UNKNOWN => true,
            Some((_, value)) => test.values.as_ref().is_none_or(|values| values.contains(value)) != test.is_negated,
            None => test.is_negated,
        };
        self.namespaces.as_ref().is_none_or(|names| names.contains(&pod.namespace)) && self.tests.iter().all(passes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// Requests of zero are left out.
    pub(crate) requests: Box<[(Symbol, i64)]>,
    ports: Box<[HostPort]>,
    pub(crate) anti_affinities: Box<[AntiAffinity]>,
    namespace: Symbol,
    labels: Box<[(Symbol, Symbol)]>,
    /// Only in the footprint of a pod set. The devices of an existing pod are those of its claims.
    pub(crate) devices: Option<Arc<DeviceNeeds>>,
}

fn symbolic(requests: &[(Name, Amount)]) -> Box<[(Symbol, i64)]> {
    let asked = requests.iter().filter(|(name, amount)| *amount > 0 && &**name != PODS);
    asked.map(|(name, amount)| (Symbol::of(name), narrow(*amount))).chain([(Symbol::of(PODS), 1)]).collect()
}

impl Footprint {
    /// A label without a value stands for a label whose value is set later. Any selector may match it.
    pub fn new<'a>(
        namespace: &str,
        labels: impl Iterator<Item = (&'a str, Option<&'a str>)>,
        requests: &[(Name, Amount)],
        (ports, anti_affinities): (Vec<HostPort>, Vec<AntiAffinity>),
    ) -> Self {
        Self {
            requests: symbolic(requests),
            ports: ports.into(),
            anti_affinities: anti_affinities.into(),
            namespace: Symbol::of(namespace),
            devices: None,
            labels: labels.map(|(key, value)| (Symbol::of(key), value.map_or(Symbol::UNKNOWN, Symbol::of))).collect(),
        }
    }

    #[must_use]
    pub fn resized(&self, requests: &[(Name, Amount)]) -> Self {
        Self { requests: symbolic(requests), ..self.clone() }
    }

    #[must_use]
    pub fn with_devices(self, devices: Option<Arc<DeviceNeeds>>) -> Self {
        Self { devices, ..self }
    }

    pub fn has_devices(&self) -> bool {
        self.devices.is_some()
    }

    /// Whether a node that does not list the extended resource may still provide it, as devices.
    pub(crate) fn may_claim(&self, resource: Symbol) -> bool {
        let requests = self.devices.iter().flat_map(|needs| &needs.per_pod);
        requests.filter_map(|request| request.resource.as_ref()).any(|name| Symbol::of(name) == resource)
    }

    pub fn request(&self, resource: &str) -> Amount {
        let wanted = Symbol::of(resource);
        self.requests.iter().find(|(symbol, _)| *symbol == wanted).map_or(0, |(_, amount)| (*amount).into())
    }

    /// Whether it needs more of anything than `other` does.
    pub fn exceeds(&self, other: &Self) -> bool {
        let is_covered = |(key, amount): &(_, i64)| other.requests.iter().any(|(k, most)| k == key && most >= amount);
        !self.requests.iter().all(is_covered) || self.ports.iter().any(|port| !other.ports.contains(port))
    }

    /// Whether it has host ports or anti-affinity, and so can clash with another pod whatever their sizes are.
    pub(crate) fn has_constraints(&self) -> bool {
        !self.ports.is_empty() || !self.anti_affinities.is_empty()
    }

    pub(crate) fn clashes(&self, other: &Self) -> bool {
        self.ports.iter().any(|port| other.ports.iter().any(|taken| port.collides(taken)))
            || self.anti_affinities.iter().any(|term| term.may_match(other))
            || other.anti_affinities.iter().any(|term| term.may_match(self))
    }
}
