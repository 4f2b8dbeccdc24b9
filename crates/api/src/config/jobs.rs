//! Which jobs Berth manages: their kinds and their namespaces.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use super::section::{Section, Version, unique};
use super::{FeatureGates, Gate};
use crate::paths::group_of;
use crate::selector;
use crate::spelling::suggestion;

/// The label in which every namespace carries its name.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Identifies a kind of job. How its jobs are read and started is up to the `JobKind` of `berth_model`.
#[derive(Clone, Copy, Debug)]
pub struct Framework {
    /// Its name under `integrations.frameworks`.
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    /// The feature gate without which its jobs are not queued.
    pub gate: Option<Gate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Integrations {
    /// The names under `integrations.frameworks`. See [`Self::enables`] for the default.
    pub frameworks: Vec<&'static str>,
    pub external_frameworks: Vec<ExternalFramework>,
    pub label_keys_to_copy: Vec<String>,
}

impl Integrations {
    /// Whether jobs of the framework are queued. If the Configuration lists none, all are that are not external.
    pub fn enables(&self, framework: &Framework, gates: &FeatureGates) -> bool {
        let is_external = |other: &ExternalFramework| other.kind == framework.kind && other.group == framework.group;
        let is_default = self.frameworks.is_empty() && !self.external_frameworks.iter().any(is_external);
        (is_default || self.frameworks.contains(&framework.name))
            && framework.gate.is_none_or(|gate| gates.enabled(gate))
    }

    /// Whether the kind is listed under `externalFrameworks`.
    pub fn is_external(&self, api_version: &str, kind: &str) -> bool {
        self.external_frameworks.iter().any(|known| known.kind == kind && known.group == group_of(api_version))
    }
}

/// A kind of job whose Workloads another controller makes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ExternalFramework {
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl ExternalFramework {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let parts = text.split_once('.').and_then(|(kind, rest)| Some((kind, rest.split_once('.')?)));
        let (kind, (version, group)) = parts.ok_or("must be Kind.version.group, such as Trainer.v1.example.com")?;
        Ok(Self { group: group.into(), version: version.into(), kind: kind.into() })
    }
}

pub(super) fn integrations(section: &mut Section<'_>, gates: &FeatureGates, supported: &[Framework]) -> Integrations {
    let mut seen = BTreeSet::new();
    let frameworks = section.parsed_list("frameworks", |name: String| {
        let mut known = supported.iter().map(|kind| kind.name);
        let fix = suggestion(&name, known.clone());
        unique(&mut seen, known.find(|known| *known == name).ok_or(format!("is not a known framework; {fix}"))?)
    });
    for kind in supported.iter().filter(|kind| frameworks.contains(&kind.name)) {
        if let Some(gate) = kind.gate.filter(|gate| !gates.enabled(*gate)) {
            let name = kind.name;
            section
                .warn(format_args!("integrations.frameworks: {name} is not queued without the feature gate {gate:?}"));
        }
    }
    let mut seen = BTreeSet::new();
    let external_frameworks = section.parsed_list("externalFrameworks", |text: String| {
        let is_it = |kind: &Framework| [kind.kind, kind.version, kind.group].join(".") == text;
        match supported.iter().find(|kind| is_it(kind) && frameworks.contains(&kind.name)) {
            Some(kind) => Err(format!("is already listed under frameworks as {}; keep one", kind.name)),
            None => unique(&mut seen, ExternalFramework::parse(&text)?),
        }
    });
    if section.only_in(Version::V1beta1, "podOptions", "use managedJobsNamespaceSelector") {
        section.optional("podOptions", |options| {
            options.is_enabled = false;
            label_selector(options, "namespaceSelector");
            label_selector(options, "podSelector");
            options.warn("integrations.podOptions has no effect, as in Kueue; use managedJobsNamespaceSelector");
        });
    }
    Integrations { frameworks, external_frameworks, label_keys_to_copy: section.list("labelKeysToCopy") }
}

/// The selector must exclude `kube-system` and Berth's own namespace. If their pods were queued, no controller might be
/// left to admit them.
pub(super) fn namespace_selector(root: &mut Section<'_>, own_namespace: &str) -> LabelSelector {
    const KEY: &str = "managedJobsNamespaceSelector";
    let exempt = ["kube-system", own_namespace].map(String::from);
    let Some(selector) = label_selector(root, KEY) else {
        let values = Some(exempt.into());
        let others = LabelSelectorRequirement { key: NAMESPACE_NAME.into(), operator: "NotIn".into(), values };
        return LabelSelector { match_expressions: Some(vec![others]), match_labels: None };
    };
    for name in BTreeSet::from(exempt) {
        if selector::matches(&selector, &BTreeMap::from([(NAMESPACE_NAME.into(), name.clone())])) {
            root.add(KEY, format_args!("must not select {name}; add an expression {NAMESPACE_NAME} NotIn [{name}]"));
        }
    }
    selector
}

pub(super) fn label_selector(parent: &mut Section<'_>, key: &'static str) -> Option<LabelSelector> {
    let selector = parent.optional(key, |section| {
        let labels: BTreeMap<_, _> = section.entries("matchLabels", Ok::<String, &str>);
        let expressions = section.sections("matchExpressions", |expression| LabelSelectorRequirement {
            key: expression.text("key").unwrap_or_default(),
            operator: expression.text("operator").unwrap_or_default(),
            values: Some(expression.list("values")).filter(|values| !values.is_empty()),
        });
        LabelSelector {
            match_labels: Some(labels).filter(|labels| !labels.is_empty()),
            match_expressions: Some(expressions).filter(|expressions| !expressions.is_empty()),
        }
    })?;
    if parent.is_enabled {
        let problems = selector::validate(&selector, &parent.path(key));
        parent.diagnostics.problems.append(problems);
    }
    Some(selector)
}
