//! The values that a selector works with: the variable `device`, quantities and semantic versions.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};

use cel::ExecutionError;
use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelBool, CelInt, CelMap, CelMapKey, CelString, Type};
use cel::common::value::{CowVal, StaticVal, Val};

use super::{DeviceView, PropertyValue};
use crate::quantity::ExactQuantity;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Quantity(pub(super) ExactQuantity);

/// Without its build metadata, which does not count in comparisons.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub(super) semver::Version);

impl Version {
    pub(super) fn parse(text: &str) -> Option<Self> {
        Some(Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? }))
    }
}

macro_rules! cel_value {
    ($type:ident, $name:literal) => {
        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: std::sync::LazyLock<Type> = std::sync::LazyLock::new(|| Type::new_opaque_type($name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl StaticVal for $type {}
    };
}

cel_value!(Quantity, "kubernetes.Quantity");
cel_value!(Version, "kubernetes.Semver");

/// A map from domains to their properties. A domain that the device lacks gives an empty map, not an error.
#[derive(Debug)]
struct Domains(Box<dyn Val>);

impl Val for Domains {
    fn get_type(&self) -> &Type {
        self.0.get_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self(self.0.clone_as_boxed()))
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.0.as_iterable()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>>
    where
        Self: 'v,
    {
        Some(self)
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let found = self.0.as_indexer().and_then(|domains| domains.get(domain).ok());
        Ok(found.unwrap_or_else(|| CowVal::owned(CelMap::default())))
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(domain).map(CowVal::into_owned)
    }
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Box<dyn Val>)>) -> Box<dyn Val> {
    let entries = entries.into_iter().map(|(key, value)| (CelMapKey::String(CelString::from(key.to_owned())), value));
    Box::new(CelMap::from(HashMap::from_iter(entries)))
}

pub(super) fn device(device: &DeviceView) -> Box<dyn Val> {
    let [mut attributes, mut capacities] = [(); 2].map(|()| BTreeMap::<&str, Vec<(&str, Box<dyn Val>)>>::new());
    for property in device.properties {
        let value: Box<dyn Val> = match &property.value {
            PropertyValue::Text(text) => Box::new(CelString::from(text.to_string())),
            PropertyValue::Integer(number) => Box::new(CelInt::from(*number)),
            PropertyValue::Boolean(is_true) => Box::new(CelBool::from(*is_true)),
            PropertyValue::Capacity(amount) => Box::new(Quantity(*amount)),
            PropertyValue::Version(text) => match Version::parse(text) {
                Some(version) => Box::new(version),
                None => continue,
            },
        };
        let of_kind =
            if matches!(property.value, PropertyValue::Capacity(_)) { &mut capacities } else { &mut attributes };
        of_kind.entry(&property.domain).or_default().push((&property.name, value));
    }
    let [attributes, capacities] = [attributes, capacities]
        .map(|by_domain| Box::new(Domains(map(by_domain.into_iter().map(|(domain, values)| (domain, map(values)))))));
    map([
        ("driver", Box::new(CelString::from(device.driver.to_owned())) as Box<dyn Val>),
        ("allowMultipleAllocations", Box::new(CelBool::from(device.allows_multiple_allocations))),
        ("attributes", attributes),
        ("capacity", capacities),
    ])
}
