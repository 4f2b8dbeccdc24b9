//! Dynamic resource allocation: the devices that drivers publish, and which of them each request matches.
//!
//! [`Slices`] holds the ResourceSlices, and the catalog holds the requests. A [`Matcher`] turns both into a
//! [`DeviceIndex`]. That evaluates the users' selectors, so the controller does it on a thread of its own.

mod charge;
mod claim;
mod index;
mod interner;
mod layout;
pub mod made_up;
mod matcher;
mod selectors;
mod slice;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

pub use self::claim::{ClaimAllocation, is_made_for_pod};
pub(crate) use self::claim::{ClaimSpec, Filter, RequestOption};
pub(crate) use self::index::{Charge, Matches, Query};
pub use self::index::{DeviceIndex, Queries};
pub use self::matcher::Matcher;
pub use self::slice::{SliceList, Slices};

pub const DEVICE_API: &str = "resource.k8s.io/v1";

pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A pool is nearly always named after its node. Leaving that name out makes the devices of alike nodes equal.
fn device_name(node: &str, (driver, pool): (&str, &str), device: &str) -> berth_engine::NameHash {
    berth_engine::NameHash(hash((driver, Some(pool).filter(|pool| *pool != node), device)))
}

/// The domain and the name of an attribute or a capacity. A name without a domain belongs to the driver.
fn qualified<'a>(driver: &'a str, written: &'a str) -> (&'a str, &'a str) {
    written.split_once('/').unwrap_or((driver, written))
}

/// In thousandths, as counters and capacities may have fractions. An amount that cannot be read counts as 0.
fn milli(quantity: &k8s_openapi::apimachinery::pkg::api::resource::Quantity) -> i64 {
    let exact = quantity.0.parse::<berth_api::quantity::ExactQuantity>();
    exact.map_or(0, |exact| i64::try_from(exact.milli().max(0)).unwrap_or(i64::MAX))
}
