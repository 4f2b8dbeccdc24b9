//! Feature gates, from the file's `featureGates` or from `--feature-gates`.

use std::collections::{BTreeMap, BTreeSet};

use super::gate_table::{DEPENDENTS, Gate, Stage, Support};
use super::section::{Diagnostics, Section};
use crate::json::parse_bool;
use crate::problem::FieldPath;
use crate::spelling::suggestion;

pub(super) const FLAG: &str = "--feature-gates";

/// Names that set every gate of a stage, except the gates that are set individually.
const GROUPS: [(&str, Stage); 2] = [("AllAlpha", Stage::Alpha), ("AllBeta", Stage::Beta)];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FeatureGates {
    /// The gates that differ from their default.
    flipped: BTreeSet<Gate>,
}

impl FeatureGates {
    /// Whether the gate would be on in Kueue, regardless of whether Berth has the feature.
    pub fn enabled(&self, gate: Gate) -> bool {
        gate.spec().default != self.flipped.contains(&gate)
    }

    pub fn enable(&mut self, gate: Gate) {
        if gate.spec().default {
            self.flipped.remove(&gate);
        } else {
            self.flipped.insert(gate);
        }
    }
}

pub(super) fn read(root: &mut Section<'_>, flag: Option<&str>) -> FeatureGates {
    let flag = flag.filter(|flag| !flag.trim().is_empty());
    if flag.is_some() && root.has("featureGates") {
        root.add("featureGates", format_args!("cannot be combined with {FLAG}; set the gates in one place"));
    }
    let mut path = root.path("featureGates");
    let mut written: BTreeMap<String, bool> = root.entries("featureGates", Ok::<bool, &str>);
    if let Some(flag) = flag {
        path = FieldPath::new(FLAG);
        written = parse_flag(flag, &path, root.diagnostics);
    }
    let named = named_gates(&written, &path, root.diagnostics);
    let chosen = |gate: Gate| {
        let group = GROUPS.iter().find(|(_, stage)| *stage == gate.spec().stage);
        named.get(&gate).or_else(|| written.get(group?.0)).copied()
    };
    let flipped = Gate::ALL.iter().copied().filter(|&gate| chosen(gate) == Some(!gate.spec().default)).collect();
    let gates = FeatureGates { flipped };
    for (needed, dependents) in DEPENDENTS.iter().filter(|(needed, _)| !gates.enabled(*needed)) {
        for gate in dependents.iter().filter(|gate| named.get(gate) == Some(&true)) {
            let message = format_args!("needs the gate {} too", needed.spec().name);
            root.diagnostics.problems.add(path.at(gate.spec().name), message);
        }
    }
    warn_of_ignored(&gates, &named, root.diagnostics);
    gates
}

fn parse_flag(flag: &str, path: &FieldPath, diagnostics: &mut Diagnostics) -> BTreeMap<String, bool> {
    let mut written = BTreeMap::new();
    for pair in flag.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let Some(on) = parse_bool(value.trim()) else {
            diagnostics.problems.invalid(path.clone(), pair, "must be Name=true or Name=false");
            continue;
        };
        written.insert(name.trim().to_owned(), on);
    }
    written
}

fn named_gates(
    written: &BTreeMap<String, bool>,
    path: &FieldPath,
    diagnostics: &mut Diagnostics,
) -> BTreeMap<Gate, bool> {
    let mut named = BTreeMap::new();
    for (name, &on) in written.iter().filter(|(name, _)| GROUPS.iter().all(|(group, _)| group != name)) {
        match Gate::ALL.iter().find(|gate| gate.spec().name == name) {
            Some(gate) if gate.spec().stage == Stage::Locked && on != gate.spec().default => {
                diagnostics.problems.invalid(
                    path.at(name),
                    &on,
                    format_args!("is not allowed: the gate is locked to {}", !on),
                );
            }
            Some(&gate) => drop(named.insert(gate, on)),
            None => {
                let fix = suggestion(name, Gate::ALL.iter().map(|gate| gate.spec().name));
                let message = format_args!("is not a feature gate of Kueue v0.19.2; {fix}");
                diagnostics.problems.add(path.at(name.escape_debug()), message);
            }
        }
    }
    named
}

fn warn_of_ignored(gates: &FeatureGates, named: &BTreeMap<Gate, bool>, diagnostics: &mut Diagnostics) {
    let is_ignored = |gate: &&Gate| match gate.spec().support {
        Support::AlwaysDefault => gates.flipped.contains(gate),
        Support::Unsupported => gates.enabled(**gate) && (named.contains_key(gate) || gates.flipped.contains(gate)),
        Support::Supported | Support::NotApplicable => false,
    };
    let setting = |&gate: &Gate| format!("{}={}", gate.spec().name, gates.enabled(gate));
    let ignored: Vec<_> = Gate::ALL.iter().filter(is_ignored).map(setting).collect();
    if !ignored.is_empty() {
        let ignored = ignored.join(", ");
        diagnostics
            .warnings
            .push(format!("these feature gate settings are not supported yet and have no effect: {ignored}"));
    }
}
