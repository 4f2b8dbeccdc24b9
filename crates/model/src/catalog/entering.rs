//! Takes in Kueue's resources as people write them, rather than as the API server has stored them.

use berth_api::problem::Problems;
use berth_api::resources::{
    Cohort, MultiKueueCluster, MultiKueueConfig, ProvisioningRequestConfig, WorkloadPriorityClass,
};
use berth_api::validation::read;
use serde_json::Value;

use super::{Catalog, set};

impl Catalog {
    /// For any kind but Workload. An AdmissionCheck counts as active.
    pub fn enter(&mut self, kind: &str, (namespace, name): (&str, &str), object: Value) -> Result<(), Problems> {
        let (rules, checked) = (self.settings.rules(), &mut Problems::default());
        match kind {
            "ResourceFlavor" => self.set_flavor(name, Some(read(object, rules)?), checked),
            "ClusterQueue" => self.set_cluster_queue(name, Some(&read(object, rules)?), checked),
            "Cohort" => set(&mut self.cohorts, name, Some(read::<Cohort>(object, rules)?.spec.into())),
            "LocalQueue" => self.set_local_queue((namespace, name), Some(read(object, rules)?), checked),
            "WorkloadPriorityClass" => {
                set(&mut self.workload_priorities, name, Some(read::<WorkloadPriorityClass>(object, rules)?.value))
            }
            "AdmissionCheck" => self.set_check(name, Some((&read(object, rules)?, true))),
            "Topology" => self.set_topology(name, Some(read(object, rules)?)),
            "ProvisioningRequestConfig" => {
                set(&mut self.provisioning_configs, name, Some(read::<ProvisioningRequestConfig>(object, rules)?.spec))
            }
            "MultiKueueConfig" => read::<MultiKueueConfig>(object, rules).map(|_| false)?,
            _ => read::<MultiKueueCluster>(object, rules).map(|_| false)?,
        };
        Ok(())
    }
}
