//! Runs the controller of installed manifests, outside the cluster.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::During;
use crate::{Installation, Process, Result, Sandbox};

impl Sandbox {
    /// Runs `program controller` with this Configuration, changed to fit the sandbox, and waits until it is ready.
    pub async fn run_controller(
        &self,
        program: &Path,
        installation: &Installation,
        mut configuration: Value,
    ) -> Result<Process> {
        let fitting = json!({
            "namespace": installation.namespace,
            "health": {"healthProbeBindAddress": format!("127.0.0.1:{}", installation.health_port), "readinessEndpointName": null},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": installation.webhook_port, "certDir": installation.cert_dir},
            "internalCertManagement": {"enable": false},
            "leaderElection": {"leaderElect": false},
        });
        json_patch::merge(&mut configuration, &fitting);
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
