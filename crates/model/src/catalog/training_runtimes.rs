//! The TrainingRuntimes and ClusterTrainingRuntimes of Kubeflow Trainer, from which a TrainJob gets its pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::set;

/// The spec of each runtime. A ClusterTrainingRuntime has the empty namespace.
#[derive(Clone, Default)]
pub struct TrainingRuntimes(BTreeMap<String, Arc<Value>>);

impl TrainingRuntimes {
    /// Stores or removes a runtime, and returns whether that changed anything.
    pub fn set(&mut self, (namespace, name): (&str, &str), runtime: Option<&Value>) -> bool {
        set(&mut self.0, &format!("{namespace}/{name}"), runtime.map(|runtime| Arc::new(runtime["spec"].clone())))
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Value>> {
        self.0.get(&format!("{namespace}/{name}"))
    }
}
