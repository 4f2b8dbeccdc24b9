//! The flags that affect scheduling. They are shared, so that the controller and the simulator read them alike.

use berth_api::capacity::{CapacityCheck, parse_check};
use berth_api::config::WeightUnits;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// How jobs are checked against nodes, on flavors without the annotation berth.dev/capacity-check: Off, Warn, Shape
    /// or Free
    #[arg(long, value_name = "CHECK", default_value = "Warn", value_parser = parse_check)]
    pub(crate) capacity_check: CapacityCheck,
    /// The units of admissionFairSharing's weights: natural (memory per GiB; without weights, each resource as a
    /// fraction of the quota) or kueue (memory per byte, as in Kueue)
    #[arg(long, value_name = "UNITS", default_value = "natural")]
    pub(crate) fair_sharing_units: WeightUnits,
}
