//! The findings of `berth doctor`: what is wrong with an installation, and how to fix it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub check: Check,
    pub severity: Severity,
    pub text: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Jobs are held up now.
    Problem,
    Warning,
}

/// The area that a finding belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Controller,
    Webhooks,
    Certificates,
    Queues,
    Flavors,
    Quota,
    Jobs,
    /// Run by the command rather than by the controller, and only on OpenShift.
    OpenShift,
    /// This check and `Rights` are run only before a swap from Kueue.
    Configuration,
    Rights,
}

impl Check {
    pub const EVERYWHERE: [Self; 7] =
        [Self::Controller, Self::Webhooks, Self::Certificates, Self::Queues, Self::Flavors, Self::Quota, Self::Jobs];

    pub const BEFORE_SWAP: [Self; 5] = [Self::Controller, Self::Configuration, Self::Rights, Self::Queues, Self::Jobs];

    pub fn problem(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { check: self, severity: Severity::Problem, text: text.into(), fix: fix.into() }
    }

    pub fn warning(self, text: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { severity: Severity::Warning, ..self.problem(text, fix) }
    }
}

impl Finding {
    /// The finding as a webhook's warning, which `kubectl apply` prints.
    pub fn on_one_line(&self) -> String {
        format!("{}; {}", self.text, self.fix)
    }
}
