//! Loads a Configuration, whose `integrations.frameworks` are checked against [`JOB_KINDS`].

use berth_api::config::{ConfigError, Framework, LoadedConfig, Settings};
use berth_api::problem::Problems;
use serde_json::Value;

use crate::jobs::JOB_KINDS;

/// The frameworks that a Configuration may list.
pub fn frameworks() -> Vec<Framework> {
    JOB_KINDS.iter().map(|kind| kind.as_framework()).collect()
}

/// Empty text gives the defaults.
pub fn from_yaml(text: &str) -> Result<LoadedConfig, ConfigError> {
    Settings::from_yaml_in(None, text, None, &frameworks())
}

pub fn from_value(value: Value) -> Result<LoadedConfig, Problems> {
    Settings::from_value(value, &frameworks())
}
