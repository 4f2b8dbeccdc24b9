//! Why the devices that a pod claims cannot be counted against quota, and what a pod lacks of them on the nodes.

use std::fmt::{self, Display};

use berth_engine::DeviceShortage;

use crate::amounts::several;

/// A `String` in a variant is the name of the object that causes the error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceError {
    GateOff,
    NoMappings,
    NoClaim(String),
    NoTemplate(String),
    NoClass(String),
    UnmappedClass(String),
    /// The ResourceSlices cannot be read.
    NoSlices,
    /// The selectors are being evaluated, which takes a moment.
    NotMatchedYet,
    /// Holds the selector, and what is wrong with it.
    Selector(String),
    TooFew {
        class: String,
        asked: i64,
    },
    /// One claim asks for so many devices.
    TooMany(i64),
    /// Too few of the matching devices have what the sources of the mapping `resource` name.
    NoSource {
        class: String,
        resource: String,
    },
}

impl DeviceError {
    /// Whether the job's user can put it right.
    pub fn is_for_user(&self) -> bool {
        matches!(
            self,
            Self::TooMany(_)
                | Self::NoClaim(_)
                | Self::NoTemplate(_)
                | Self::NoClass(_)
                | Self::Selector(_)
                | Self::TooFew { .. }
        )
    }
}

impl Display for DeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAPPINGS: &str = "the Configuration's resources.deviceClassMappings";
        match self {
            Self::GateOff => write!(f, "it has resourceClaims, and the feature gate KueueDRAIntegration is off"),
            Self::NoMappings => {
                write!(f, "it has resourceClaims; an administrator must add their DeviceClass to {MAPPINGS}")
            }
            Self::NoClaim(name) => write!(
                f,
                "there is no ResourceClaim {name} that pods can share, or Berth may not read it; create it, or name another"
            ),
            Self::NoTemplate(name) => write!(f, "there is no ResourceClaimTemplate {name}; create it, or name another"),
            Self::NoClass(name) => {
                write!(f, "there is no DeviceClass {name}; name one that kubectl get deviceclasses lists")
            }
            Self::UnmappedClass(name) => {
                write!(f, "DeviceClass {name} has no quota; an administrator must add it to {MAPPINGS}")
            }
            Self::NoSlices => write!(f, "their charge depends on the ResourceSlices, and Berth has none to read"),
            Self::TooMany(asked) => write!(
                f,
                "one claim asks for {asked} devices, and Kubernetes allows {}; use several claims",
                berth_engine::MAX_DEVICES_OF_CLAIM
            ),
            Self::NotMatchedYet => write!(f, "their selectors are still being evaluated"),
            Self::Selector(why) => write!(f, "the selector {why}"),
            Self::TooFew { class, asked } => write!(
                f,
                "it asks for {} of class {class}, and the cluster has too few that match its selectors and capacity \
                 requests; compare those with kubectl get resourceslices -o yaml",
                several(asked, "device")
            ),
            Self::NoSource { class, resource } => write!(
                f,
                "too few devices of class {class} have the counter or capacity that {resource} counts; an \
                 administrator must check its sources in {MAPPINGS}"
            ),
        }
    }
}

/// `one 3g.40gb`, `2 × 3g.40gb`, `2 devices of class gpu`.
pub(super) fn needed(DeviceShortage { label, asked, .. }: &DeviceShortage) -> String {
    match asked {
        _ if label.starts_with("of class ") => format!("{} {label}", several(asked, "device")),
        1 => format!("one {label}"),
        _ => format!("{asked} × {label} on one node"),
    }
}

/// What is free of what a pod needs. It changes while the pod waits.
pub(super) fn free(shortage: &DeviceShortage, pods: u32) -> String {
    match (shortage.offered, &shortage.largest_free) {
        (0, Some(largest)) => format!("the largest free partition is {largest}"),
        (0, None) => "none is free".to_owned(),
        (offered, _) if offered < shortage.asked => format!("no node has more than {offered} free"),
        _ if pods > 1 => "too few are free for all its pods".to_owned(),
        _ => "other pods are about to get those that are free, or they do not go with its other devices".to_owned(),
    }
}
