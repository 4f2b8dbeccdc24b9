//! Adds Kueue resources to the catalog from manifests, which have not been defaulted or validated by an API server.

use berth_api::problem::Problems;
use berth_api::resources::{
    Cohort, MultiKueueCluster, MultiKueueConfig, ProvisioningRequestConfig, WorkloadPriorityClass,
};
use berth_api::validation::read;
use serde_json::Value;

use super::{Catalog, set};

impl Catalog {
    /// Takes any of Kueue's kinds except Workload. An AdmissionCheck counts as active.
    pub fn enter(&mut self, kind: &str, (namespace, name): (&str, &str), object: Value) -> Result<(), Problems> {
        let (rules, ignored) = (self.settings.rules(), &mut Problems::default());
        match kind {
            "ResourceFlavor" => self.set_flavor(name, Some(read(object, rules)?), ignored),
            "ClusterQueue" => self.set_cluster_queue(name, Some(&read(object, rules)?), ignored),
            "Cohort" => self.set_cohort(name, Some(&read::<Cohort>(object, rules)?), ignored),
            "LocalQueue" => self.set_local_queue((namespace, name), Some(read(object, rules)?), ignored),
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
