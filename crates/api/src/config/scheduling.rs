//! What the Configuration says about admitting, evicting and deleting Workloads.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::devices::{self, DeviceClassMapping};
use super::section::{Section, Version, choose, unique};
use super::{FeatureGates, Gate};
use crate::quantity::{ExactQuantity, Quantity, QuantityError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitForPodsReady {
    pub timeout: Duration,
    /// `None` if a running Workload may stay unready for ever.
    pub recovery_timeout: Option<Duration>,
    pub block_admission: bool,
    pub requeuing_timestamp: RequeuingTimestamp,
    /// `None` if a Workload is requeued for ever.
    pub backoff_limit_count: Option<u32>,
    pub backoff_base: Duration,
    pub backoff_max: Duration,
}

/// The timestamp that orders a Workload in its queue after it was evicted because its pods were not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequeuingTimestamp {
    Eviction,
    Creation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FairSharing {
    /// One strategy, or both in the order of the enum.
    pub preemption_strategies: Vec<PreemptionStrategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptionStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionFairSharing {
    pub usage_half_life: Duration,
    pub usage_sampling_interval: Duration,
    pub resource_weights: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceSettings {
    pub quota_check_strategy: QuotaCheckStrategy,
    pub exclude_resource_prefixes: Vec<String>,
    /// No two transformations have the same input.
    pub transformations: Vec<Transformation>,
    pub device_class_mappings: Vec<DeviceClassMapping>,
}

/// How a request for a resource that the ClusterQueue does not cover is treated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuotaCheckStrategy {
    #[default]
    BlockUndeclared,
    IgnoreUndeclared,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transformation {
    pub input: String,
    pub strategy: TransformationStrategy,
    /// A resource whose request multiplies the outputs.
    pub multiply_by: Option<String>,
    /// The amounts that each unit of the input stands for.
    pub outputs: BTreeMap<String, ExactQuantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransformationStrategy {
    Retain,
    Replace,
}

/// How long Workloads are kept. `None` is for ever; zero deletes at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub after_finished: Option<Duration>,
    pub after_deactivated: Option<Duration>,
}

/// In v1beta2 this is on even if the section is absent. In v1beta1 it needs `enable`, and has other defaults.
pub(super) fn wait_for_pods_ready(section: &mut Section<'_>, gates: &FeatureGates) -> Option<WaitForPodsReady> {
    let is_v1beta1 =
        section.only_in(Version::V1beta1, "enable", "remove it; only the gate DisableWaitForPodsReady turns this off");
    let enabled = !is_v1beta1 || section.get("enable").unwrap_or(false);
    section.is_enabled = enabled && !gates.enabled(Gate::DisableWaitForPodsReady);
    let written = section.duration("timeout");
    if is_v1beta1 && written == Some(Duration::ZERO) {
        section.add("timeout", "must be longer than 0s");
    }
    let timeout =
        written.filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::from_mins(if is_v1beta1 { 5 } else { 30 }));
    let recovery_timeout = Some(section.duration("recoveryTimeout").unwrap_or(timeout)).filter(|t| !t.is_zero());
    let block_admission = section.get("blockAdmission").unwrap_or(is_v1beta1);
    let settings = section.section("requeuingStrategy", |strategy| {
        let timestamps = [("Eviction", RequeuingTimestamp::Eviction), ("Creation", RequeuingTimestamp::Creation)];
        WaitForPodsReady {
            timeout,
            recovery_timeout,
            block_admission,
            requeuing_timestamp: strategy.choice("timestamp", &timestamps).unwrap_or(RequeuingTimestamp::Eviction),
            backoff_limit_count: strategy.count("backoffLimitCount", 0),
            backoff_base: Duration::from_secs(strategy.count("backoffBaseSeconds", 0).unwrap_or(60).into()),
            backoff_max: Duration::from_secs(strategy.count("backoffMaxSeconds", 0).unwrap_or(3600).into()),
        }
    });
    section.is_enabled.then_some(settings)
}

pub(super) fn fair_sharing(section: &mut Section<'_>) -> Option<FairSharing> {
    use PreemptionStrategy::{LessThanInitialShare as Initial, LessThanOrEqualToFinalShare as Final};
    const KEY: &str = "preemptionStrategies";
    const BOTH: &str = "[LessThanOrEqualToFinalShare, LessThanInitialShare]";

    let is_v1beta1 =
        section.only_in(Version::V1beta1, "enable", "remove it; fair sharing is on whenever its section is there");
    section.is_enabled = !is_v1beta1 || section.get("enable").unwrap_or(false);
    let choices = [("LessThanOrEqualToFinalShare", Final), ("LessThanInitialShare", Initial)];
    let mut written = 0;
    let mut preemption_strategies = section.parsed_list(KEY, |name: String| {
        written += 1;
        choose(&name, &choices)
    });
    match preemption_strategies[..] {
        [] if is_v1beta1 => preemption_strategies = vec![Final, Initial],
        [] if written == 0 => section.add(KEY, format_args!("is required; the usual choice is {BOTH}")),
        [] | [_] | [Final, Initial] => {}
        _ => section.add(KEY, format_args!("must be one strategy, or {BOTH} in that order")),
    }
    section.is_enabled.then_some(FairSharing { preemption_strategies })
}

pub(super) fn admission_fair_sharing(root: &mut Section<'_>, gates: &FeatureGates) -> Option<AdmissionFairSharing> {
    let weight =
        |weight: f64| (0.0..=1e18).contains(&weight).then_some(weight).ok_or("must be 0 or more, and at most 1e18");
    let settings = root.optional("admissionFairSharing", |section| AdmissionFairSharing {
        usage_half_life: section.duration("usageHalfLifeTime").unwrap_or_default(),
        usage_sampling_interval: section.duration_or("usageSamplingInterval", Duration::from_mins(5)),
        resource_weights: section.entries("resourceWeights", weight),
    });
    settings.filter(|_| gates.enabled(Gate::AdmissionFairSharing)).inspect(|settings| {
        if settings.usage_half_life.is_zero() {
            root.warn(
                "admissionFairSharing has no usageHalfLifeTime, so no usage is remembered; set one, such as 168h",
            );
        }
    })
}

pub(super) fn resources(section: &mut Section<'_>, gates: &FeatureGates) -> ResourceSettings {
    let exclude_resource_prefixes = section.list("excludeResourcePrefixes");
    let quota_check_strategy = quota_check_strategy(section, gates);
    if quota_check_strategy == QuotaCheckStrategy::IgnoreUndeclared && !exclude_resource_prefixes.is_empty() {
        section.invalid(
            "quotaCheckStrategy",
            "IgnoreUndeclared",
            "cannot be combined with excludeResourcePrefixes; keep one",
        );
    }
    let mut inputs = BTreeSet::new();
    ResourceSettings {
        quota_check_strategy,
        exclude_resource_prefixes,
        transformations: section.sections("transformations", |entry| transformation(entry, &mut inputs)),
        device_class_mappings: devices::mappings(section, gates),
    }
}

fn quota_check_strategy(section: &mut Section<'_>, gates: &FeatureGates) -> QuotaCheckStrategy {
    use QuotaCheckStrategy::{BlockUndeclared, IgnoreUndeclared};
    const KEY: &str = "quotaCheckStrategy";

    if !section.only_in_v1beta2(KEY) {
        return BlockUndeclared;
    }
    if !gates.enabled(Gate::QuotaCheckStrategy) {
        section.text(KEY);
        return BlockUndeclared;
    }
    let choices = [("BlockUndeclared", BlockUndeclared), ("IgnoreUndeclared", IgnoreUndeclared)];
    section.choice(KEY, &choices).unwrap_or(BlockUndeclared)
}

fn transformation(entry: &mut Section<'_>, inputs: &mut BTreeSet<String>) -> Transformation {
    let input = entry.required("input", |input| unique(inputs, input));
    let strategy = entry.parsed("strategy", |name: String| match name.as_str() {
        "" | "Retain" => Ok(TransformationStrategy::Retain),
        "Replace" => Ok(TransformationStrategy::Replace),
        _ => Err("must be Retain or Replace"),
    });
    let amount = |value: Value| Quantity::deserialize(value).map_err(|_| QuantityError)?.parse();
    Transformation {
        input: input.unwrap_or_default(),
        strategy: strategy.unwrap_or(TransformationStrategy::Retain),
        multiply_by: entry.text("multiplyBy"),
        outputs: entry.entries("outputs", amount),
    }
}

pub(super) fn retention(section: &mut Section<'_>) -> Retention {
    Retention {
        after_finished: section.duration("afterFinished"),
        after_deactivated: section.duration("afterDeactivatedByKueue"),
    }
}

/// How `resourceWeights` are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WeightUnits {
    /// A weight for bytes is per GiB, unless it is so small that it must be per byte.
    #[default]
    Natural,
    /// Each weight multiplies the raw quantity, as in Kueue.
    Kueue,
}

impl std::str::FromStr for WeightUnits {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "natural" => Ok(Self::Natural),
            "kueue" => Ok(Self::Kueue),
            _ => Err("is not one of natural, kueue"),
        }
    }
}
