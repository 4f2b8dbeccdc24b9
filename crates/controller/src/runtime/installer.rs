//! The installer that the Operator Lifecycle Manager runs.

use std::path::Path;

use berth_api::json::{name_of, text};
use berth_install::manifests::olm::installables;
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, KueueComponent, ManagementState};
use kube::Client;
use tokio::runtime::Builder;

use super::Error;
use super::signals::Signals;
use crate::client;
use crate::client::calls::{apply, get, list_any};

/// Applies each OpenShift manifest whose object is missing, or was applied from another version or image.
pub fn install(image: &str, kubeconfig: Option<&Path>) -> Result<(), Error> {
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = client::connect(kubeconfig).await?;
        refuse_embedded_kueue(&client).await.map_err(Error::Install)?;
        for wanted in installables(image) {
            let (kind, name) = (text(&wanted.object["kind"]).unwrap_or_default(), name_of(&wanted.object));
            let failure = |why| Error::Install(format!("{kind} {name}: {why}"));
            let stored = get(&client, &wanted.path).await.map_err(failure)?;
            if stored.is_none_or(|stored| !wanted.was_applied_to(&stored)) {
                apply(&client, &wanted.path, &wanted.object).await.map_err(failure)?;
                tracing::info!(kind, name, "Applied");
            }
        }
        Ok(())
    })
}

/// Berth's objects have the same names as the embedded Kueue's, and would replace them while it runs.
async fn refuse_embedded_kueue(client: &Client) -> Result<(), String> {
    let name_if_managed = |cluster| {
        (KueueComponent::of(&cluster).management_state == ManagementState::Managed)
            .then(|| name_of(&cluster).to_owned())
    };
    let embedding = list_any(client, &DATA_SCIENCE_CLUSTER.collections(""), name_if_managed).await?.pop();
    embedding.map_or(Ok(()), |name| {
        Err(format!(
            "DataScienceCluster {name} has spec.components.kueue.managementState Managed, so the platform runs a \
             Kueue of its own; run berth openshift migrate"
        ))
    })
}

/// Returns on SIGTERM or SIGINT. OLM expects an operator's pod to keep running.
pub fn wait_for_signal() -> Result<(), Error> {
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        Signals::listen()?.received().await;
        Ok(())
    })
}
