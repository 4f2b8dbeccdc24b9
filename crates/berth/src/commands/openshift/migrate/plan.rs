//! The steps of a migration that are still to be taken.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail};
use berth_api::config::Settings;
use berth_api::json::{annotation, condition, label, name_of, namespace_of};
use berth_api::keys::DEFAULT_QUEUE;
use berth_api::keys::OPENSHIFT_MANAGED_LABEL;
use berth_install::manifests::CONFIG_MAP;
use berth_install::migration::MigratedConfig;
use berth_install::openshift::{
    self, DATA_SCIENCE_CLUSTER, KUEUE, KueueComponent, ManagementState, OptIn, PLATFORM_OWNED_ANNOTATION, defaults,
    settings,
};
use serde_json::{Value, json};

use super::embedded::{CRDS, Embedded, OutdatedCrd};
use super::{admission_policy, unavailability};
use crate::cluster::change::Change;
use crate::cluster::client::{ApiClient, PAGE_SIZE};
use crate::cluster::mutation::Mutation;
use crate::commands::openshift::change;
use crate::commands::openshift::change::is_system_namespace;
use crate::commands::openshift::platform::{CLUSTER_QUEUE, LOCAL_QUEUE, NAMESPACES, WORKLOAD, all, is_served, visit};

pub(super) const INSTALL: &str = "oc apply -f olm-subscription.json, or without OLM: \
     berth manifests --openshift --image IMAGE | oc apply --server-side --force-conflicts -f -";

pub(super) enum MigrationStep {
    Make(Change),
    /// Creates the `Kueue` resource, once its CRD is served. An earlier step may have just created the CRD.
    CreateKueueResource(Change),
    /// Deletes an object. A deletion cannot be printed as a manifest.
    Delete(Change),
    /// Waits until the admission policy rejects a dry-run Job in this namespace.
    AwaitPolicy {
        namespace: String,
    },
    AwaitRemoval {
        was_managed: bool,
    },
    DeleteCrd(OutdatedCrd),
    AwaitBerth,
}

impl MigrationStep {
    pub(super) fn change(&self) -> Option<&Change> {
        if let Self::Make(change) | Self::CreateKueueResource(change) = self { Some(change) } else { None }
    }

    pub(super) fn title(&self) -> String {
        match self {
            Self::Make(change) | Self::CreateKueueResource(change) | Self::Delete(change) => change.title.clone(),
            Self::AwaitPolicy { .. } => "Wait until new jobs are refused".to_owned(),
            Self::AwaitRemoval { .. } => {
                "Wait until the embedded Kueue's Deployment, pods and lease are gone".to_owned()
            }
            Self::DeleteCrd(old) => {
                format!("Delete the CRD {}, which has no objects and is of an alpha version", old.name)
            }
            Self::AwaitBerth => format!("Wait until Berth is Available. Install it now, and not before: {INSTALL}"),
        }
    }
}

pub(super) struct MigrationPlan {
    pub(super) steps: Vec<MigrationStep>,
    pub(super) notes: Vec<String>,
    pub(super) embedded: Embedded,
}

impl MigrationPlan {
    pub(super) fn new(client: &ApiClient) -> anyhow::Result<Self> {
        let Some(cluster) = all(client, DATA_SCIENCE_CLUSTER, "")?.into_iter().next() else {
            bail!(
                "there is no DataScienceCluster, and so no embedded Kueue to migrate from; install Berth with: {INSTALL}"
            );
        };
        let component = KueueComponent::of(&cluster);
        let mut plan = Self { steps: Vec::new(), notes: Vec::new(), embedded: Embedded::locate(client)? };
        if component.management_state == ManagementState::Unmanaged {
            if admission_policy::exists(client)? {
                plan.steps.push(MigrationStep::AwaitBerth);
                plan.steps.extend(admission_policy::deletions()?.into_iter().map(MigrationStep::Delete));
                return Ok(plan);
            }
            plan.notes.push(format!(
                "DataScienceCluster {} has kueue Unmanaged: there is nothing to migrate",
                component.name
            ));
            return Ok(plan);
        }
        plan.embedded.refuse_third_controller(client)?;
        let outdated_crds = OutdatedCrd::find_all(client)?;
        let kueue = plan.keep_settings(client)?;
        let queued_namespace = plan.opt_in(client)?;
        let set = |state: &str| {
            let title = format!("Set kueue to {state} in DataScienceCluster {}", component.name);
            let spec = json!({"components": {"kueue": {"managementState": state}}});
            MigrationStep::Make(change::spec_patch(title, (DATA_SCIENCE_CLUSTER, &cluster), &spec))
        };
        let was_managed = component.management_state == ManagementState::Managed;
        let has_gap = was_managed || unavailability(client)?.is_some();
        if has_gap {
            plan.refuse_new_jobs(client, &kueue)?;
        }
        if was_managed {
            plan.steps.extend(queued_namespace.map(|namespace| MigrationStep::AwaitPolicy { namespace }));
            plan.steps.push(set("Removed"));
        }
        plan.steps.push(MigrationStep::AwaitRemoval { was_managed });
        plan.steps.extend(outdated_crds.into_iter().map(MigrationStep::DeleteCrd));
        plan.steps.extend([MigrationStep::AwaitBerth, set("Unmanaged")]);
        if has_gap || admission_policy::exists(client)? {
            plan.steps.extend(admission_policy::deletions()?.into_iter().map(MigrationStep::Delete));
            plan.notes.push(
                "Running jobs keep running. Until the last step, new jobs that would be queued are refused".into(),
            );
        }
        let queues = all(client, CLUSTER_QUEUE, "")?;
        let default = &component.default_cluster_queue_name;
        if component.auto_create_queues && !queues.is_empty() && queues.iter().all(|queue| name_of(queue) != default) {
            plan.notes.push(format!(
                "Unmanaged creates ClusterQueue {default} with the whole capacity of the nodes as quota, on top of \
                 your quotas; to prevent that, first set autoCreateQueues: false, or name one of yours as \
                 defaultClusterQueueName"
            ));
        }
        Ok(plan)
    }

    fn refuse_new_jobs(&mut self, client: &ApiClient, kueue: &Value) -> anyhow::Result<()> {
        let applied = settings::apply(&Settings::default(), &kueue["spec"], &settings::ServedResources::new());
        // If the `Kueue` resource is invalid, Berth uses the default settings too.
        let settings = applied.map(|applied| applied.settings).unwrap_or_default();
        let mut with_default_queue = BTreeSet::new();
        visit(client, LOCAL_QUEUE, "", |queue| {
            with_default_queue.extend((name_of(queue) == DEFAULT_QUEUE).then(|| namespace_of(queue).to_owned()));
        })?;
        self.steps.extend(
            admission_policy::creation(client, &settings, &with_default_queue)?.into_iter().map(MigrationStep::Make),
        );
        Ok(())
    }

    /// Adds the steps that preserve the embedded Kueue's settings, and returns the `Kueue` resource that Berth will
    /// use. These steps come first, since the platform deletes the ConfigMap together with its controller.
    fn keep_settings(&mut self, client: &ApiClient) -> anyhow::Result<Value> {
        let config_map = self.embedded.config_map(client)?;
        let mut kueue = defaults::kueue(None);
        if let Some(old) = &config_map {
            let (namespace, place) = (namespace_of(old), format!("ConfigMap {}/{CONFIG_MAP}", namespace_of(old)));
            let conversion = MigratedConfig::of(old).map_err(|why| anyhow!("{why}; fix it")).context(place.clone())?;
            kueue = conversion.kueue();
            self.notes.extend(conversion.losses);
            let metadata = json!({"namespace": namespace, "name": CONFIG_MAP, "annotations": {PLATFORM_OWNED_ANNOTATION: "false"}});
            let keep = Change::new(
                format!("Annotate {place} with {PLATFORM_OWNED_ANNOTATION}=false, to keep it"),
                format!("{NAMESPACES}/{namespace}/configmaps/{CONFIG_MAP}"),
                Mutation::Merge(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})),
            );
            self.steps.extend(
                (annotation(old, PLATFORM_OWNED_ANNOTATION) != Some("false")).then_some(MigrationStep::Make(keep)),
            );
        }
        if !is_served(client, KUEUE)? {
            let title = "Create the CRD of the Kueue resource";
            self.steps.push(MigrationStep::Make(Change::new(title, CRDS, Mutation::Create(openshift::definition()))));
        }
        let stored = all(client, KUEUE, "")?.pop();
        match &stored {
            Some(existing) if existing["spec"]["config"] == kueue["spec"]["config"] || config_map.is_none() => {}
            Some(_) => {
                self.notes.push(format!("The Kueue resource exists, and stays as it is, whatever {CONFIG_MAP} says"))
            }
            None => {
                let source = if config_map.is_some() { CONFIG_MAP } else { "the defaults" };
                let title = format!("Create the Kueue resource from {source}, with {}", kueue["spec"]["config"]);
                self.steps.push(MigrationStep::CreateKueueResource(Change::new(
                    title,
                    &KUEUE.collections("")[0],
                    Mutation::Create(kueue.clone()),
                )));
            }
        }
        Ok(stored.unwrap_or(kueue))
    }

    /// Adds steps that label the namespaces in use, since the embedded Kueue queued jobs in every namespace and Berth
    /// does not. Returns one namespace in which Berth will queue jobs.
    fn opt_in(&mut self, client: &ApiClient) -> anyhow::Result<Option<String>> {
        let mut in_use = BTreeSet::new();
        for kind in [LOCAL_QUEUE, WORKLOAD] {
            let is_live = |object: &Value| condition(object, "Finished")["status"] != "True";
            visit(client, kind, "", |object| in_use.extend(is_live(object).then(|| namespace_of(object).to_owned())))?;
        }
        let namespaces = client.list(NAMESPACES, &[], PAGE_SIZE)?;
        let due = namespaces.iter().filter(|namespace| match OptIn::of(namespace) {
            OptIn::Managed => false,
            OptIn::Legacy => true,
            OptIn::None => in_use.contains(name_of(namespace)),
        });
        let mut queued = namespaces.iter().find(|namespace| OptIn::of(namespace) == OptIn::Managed);
        for namespace in due {
            let name = name_of(namespace);
            if is_system_namespace(name) {
                self.notes
                    .push(format!("Namespace {name} belongs to the cluster itself, so its jobs will run unqueued"));
            } else if let Some(value) = label(namespace, OPENSHIFT_MANAGED_LABEL) {
                self.notes.push(format!(
                    "Namespace {name} has {OPENSHIFT_MANAGED_LABEL}={value}, so its jobs will run unqueued"
                ));
            } else {
                self.steps.push(MigrationStep::Make(change::opt_in(name)));
                queued = Some(namespace);
            }
        }
        Ok(queued.map(|namespace| name_of(namespace).to_owned()))
    }
}
