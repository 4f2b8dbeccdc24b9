//! Why a ClusterQueue admits nothing.

use std::fmt::{self, Display};

use berth_api::problem::Problems;
use berth_engine::{CohortError, MAX_COHORT_DEPTH, Name};

#[derive(Clone, Debug, PartialEq)]
pub enum InactiveReason {
    Terminating,
    Stopped,
    Invalid(Problems),
    Cohort(Name, CohortError),
    MissingFlavors(Vec<String>),
    MissingChecks(Vec<String>),
    InactiveChecks(Vec<String>),
    MultiKueue { code: &'static str, why: &'static str },
    MissingTopologies(Vec<String>),
}

impl InactiveReason {
    /// The `reason` of the condition `Active`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Terminating => "Terminating",
            Self::Stopped => "Stopped",
            Self::Invalid(_) => "Invalid",
            Self::Cohort(..) => "InvalidCohort",
            Self::MissingFlavors(_) => "FlavorNotFound",
            Self::MissingChecks(_) => "AdmissionCheckNotFound",
            Self::InactiveChecks(_) => "AdmissionCheckInactive",
            Self::MultiKueue { code, .. } => code,

            Self::MissingTopologies(_) => "TopologyNotFound",
        }
    }
}

impl Display for InactiveReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terminating => write!(f, "it is being deleted"),
            Self::Stopped => write!(f, "it is stopped by its stopPolicy"),
            Self::Invalid(problems) => write!(f, "it is not valid: {problems}"),
            Self::Cohort(name, CohortError::Cycle(cycle)) => {
                let circle: Vec<_> = cycle.iter().chain(cycle.first()).map(|name| &**name).collect();
                write!(f, "the parents of its cohort {name} form a cycle ({}); change a parentName", circle.join(" → "))
            }
            Self::Cohort(name, CohortError::TooDeep) => {
                write!(f, "its cohort {name} is more than {MAX_COHORT_DEPTH} levels deep; change a parentName")
            }
            Self::MissingFlavors(names) => write!(f, "there is no ResourceFlavor {}", names.join(" or ")),
            Self::MissingChecks(names) => write!(f, "there is no AdmissionCheck {}", names.join(" or ")),
            Self::MissingTopologies(names) => write!(f, "there is no Topology {}", names.join(" or ")),
            Self::MultiKueue { why, .. } => f.write_str(why),

            Self::InactiveChecks(names) => {
                write!(f, "no controller has activated AdmissionCheck {}", names.join(" or "))
            }
        }
    }
}
