//! Runs the controller of installed manifests, outside the cluster.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::During;
use crate::{Installation, Process, Result, Sandbox};

impl Installation {
    /// The part of a Configuration that makes a single controller fit the sandbox.
    pub fn configuration(&self) -> Value {
        json!({
            "namespace": self.namespace,
            "health": {"healthProbeBindAddress": format!("127.0.0.1:{}", self.health_port), "readinessEndpointName": null},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self.webhook_port, "certDir": self.cert_dir},
            "internalCertManagement": {"enable": false},
            "leaderElection": {"leaderElect": false},
        })
    }
}

impl Sandbox {
    /// Runs `program controller` with this Configuration, changed to fit the sandbox, and waits until it is ready.
    pub async fn run_controller(
        &self,
        program: &Path,
        installation: &Installation,
        mut configuration: Value,
    ) -> Result<Process> {
        json_patch::merge(&mut configuration, &installation.configuration());
        let file = self.folder().join("controller.yaml");
        std::fs::write(&file, configuration.to_string()).during(format!("write {}", file.display()))?;
        let arguments: [OsString; 5] = [
            "controller".into(),
            "--config".into(),
            file.into(),
            "--kubeconfig".into(),
            installation.kubeconfig.clone().into(),
        ];
        let mut controller = self.spawn("controller", program, arguments)?;
        controller.wait_ready(installation.health_port).await?;
        Ok(controller)
    }
}
