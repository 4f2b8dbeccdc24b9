//! Which admission checks are provisioning checks, and who answers each.

use berth_api::resources::{
    AdmissionCheck, GROUP, ProvisioningRequestConfig, ProvisioningRequestConfigSpec as Config, Resource,
};

use super::{Catalog, set};

pub const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";
pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";

/// Who answers a provisioning check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provisioner {
    Berth,
    Autoscaler,
}

impl Catalog {
    /// Records which config an AdmissionCheck names, if it is a provisioning check.
    pub(super) fn set_provisioning_check(&mut self, name: &str, check: Option<&AdmissionCheck>) -> bool {
        let config = |check: &AdmissionCheck| {
            let parameters = check.spec.parameters.as_ref();
            let named = parameters.filter(|to| to.api_group == GROUP && to.kind == ProvisioningRequestConfig::KIND);
            named.map(|to| to.name.clone()).unwrap_or_default()
        };
        set(
            &mut self.provisioning_checks,
            name,
            check.filter(|check| check.spec.controller_name == PROVISIONING_CONTROLLER).map(config),
        )
    }

    /// Who answers the check, and its config. None if it is not a provisioning check, or its config does not exist.
    pub fn provisioning(&self, check: &str) -> Option<(Provisioner, &Config)> {
        let config = self.provisioning_configs.get(self.provisioning_checks.get(check)?)?;
        let is_answered_by_berth =
            config.provisioning_class_name == CHECK_CAPACITY && !self.settings.capacity.asks_autoscaler;
        Some((if is_answered_by_berth { Provisioner::Berth } else { Provisioner::Autoscaler }, config))
    }

    /// Whether it is a provisioning check whose config does not exist.
    pub fn lacks_provisioning_config(&self, check: &str) -> bool {
        self.provisioning_checks.contains_key(check) && self.provisioning(check).is_none()
    }

    /// Whether any check is answered by an autoscaler. A check whose config is missing counts too, since it may have
    /// created requests before the config was deleted.
    pub fn asks_autoscaler(&self) -> bool {
        let mut checks = self.provisioning_checks.keys().map(|check| self.provisioning(check));
        checks.any(|check| check.is_none_or(|(provisioner, _)| provisioner == Provisioner::Autoscaler))
    }
}
