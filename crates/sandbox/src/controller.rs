//! Runs the controller of installed manifests, outside the cluster.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::During;
use crate::{Installation, Process, Result, Sandbox};

impl Installation {
    /// The Configuration fields that make a single controller use the sandbox's ports and certificate.
    pub fn configuration(&self) -> Value {
        json!({
            "namespace": self.namespace,
            "health": {"healthProbeBindAddress": format!("127.0.0.1:{}", self.health_port), "readinessEndpointName": null},
            "metrics": {"bindAddress": format!("127.0.0.1:{}", self.metrics_port)},
            "webhook": {"host": "127.0.0.1", "port": self.webhook_port, "certDir": self.cert_dir},
            "visibilityServer": {"bindAddress": "127.0.0.1", "bindPort": self.aggregated_port},
            "internalCertManagement": {"enable": false},
            "leaderElection": {"leaderElect": false},
        })
    }
}

impl Sandbox {
    /// Runs `program controller` with this Configuration, changed to fit the sandbox, waits until it is ready, and
    /// registers its aggregated APIs.
    pub async fn run_controller(
        &self,
        program: &Path,
        installation: &Installation,
        mut configuration: Value,
    ) -> Result<Process> {
        json_patch::merge(&mut configuration, &installation.configuration());
        // A v1beta1 Configuration cannot bind the visibility server to loopback, so the server is turned off.
        if configuration["apiVersion"].as_str().is_some_and(|version| version.ends_with("/v1beta1")) {
            let off = json!({"visibilityServer": null, "featureGates": {"VisibilityOnDemand": false}});
            json_patch::merge(&mut configuration, &off);
        }
        let file = self.folder().join("controller.yaml");
        std::fs::write(&file, configuration.to_string()).during(format!("write {}", file.display()))?;
        let arguments: [OsString; 5] = [
            "controller".into(),
            "--config".into(),
            file.into(),
            "--kubeconfig".into(),
            installation.kubeconfig.clone().into(),
        ];
        let arguments = arguments.into_iter().chain(installation.flags.iter().map(OsString::from));
        let mut controller = self.spawn("controller", program, arguments)?;
        controller.wait_ready(installation.health_port).await?;
        if configuration["featureGates"]["VisibilityOnDemand"] != false {
            self.apply(installation.api_services.clone()).await?;
        }
        Ok(controller)
    }
}
