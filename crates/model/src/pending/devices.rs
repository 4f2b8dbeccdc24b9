//! Why the devices that a pod claims cannot be counted against quota.

use std::fmt::{self, Display};

/// A `String` in a variant is the name of the object that causes the error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceError {
    GateOff,
    NoMappings,
    SharedClaim(String),
    NoTemplate(String),
    /// The template uses this unsupported field.
    Template(String, &'static str),
    UnmappedClass(String),
    PartitionedClass(String),
}

impl Display for DeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAPPINGS: &str = "the Configuration's resources.deviceClassMappings";
        match self {
            Self::GateOff => write!(f, "it has resourceClaims, and the feature gate KueueDRAIntegration is off"),
            Self::NoMappings => {
                write!(f, "it has resourceClaims; an administrator must add their DeviceClass to {MAPPINGS}")
            }
            Self::SharedClaim(name) => {
                write!(f, "ResourceClaim {name} may be shared with other jobs; name a ResourceClaimTemplate instead")
            }
            Self::NoTemplate(name) => write!(f, "there is no ResourceClaimTemplate {name}; create it, or name another"),
            Self::Template(name, field) => write!(
                f,
                "ResourceClaimTemplate {name} has {field}, which is not supported yet; request an exact count of one \
                 DeviceClass"
            ),
            Self::UnmappedClass(name) => {
                write!(f, "DeviceClass {name} has no quota; an administrator must add it to {MAPPINGS}")
            }
            Self::PartitionedClass(name) => {
                write!(
                    f,
                    "DeviceClass {name} has sources in its mapping, and partitioned devices are not supported yet"
                )
            }
        }
    }
}
