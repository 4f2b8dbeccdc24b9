//! The steps of a migration that are still to be taken.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail};
use berth_api::config::Settings;
use berth_api::json::condition;
use berth_api::json::{annotation, label, name_of, namespace_of};
use berth_api::keys::DEFAULT_QUEUE;
use berth_api::manifests::CONFIG_MAP;
use berth_api::openshift::{
    self, Component, Conversion, DATA_SCIENCE_CLUSTER, KUEUE, MANAGED_LABEL, Management, OWNED, OptIn, defaults,
    settings,
};
use serde_json::{Value, json};

use super::embedded::{DEFINITIONS, Embedded, OldDefinition};
use super::{refusal, unavailability};
use crate::change::{Change, Verb};
use crate::openshift::change::{self, is_system_namespace};
use crate::openshift::survey::{CLUSTER_QUEUE, LOCAL_QUEUE, NAMESPACES, WORKLOAD, all, is_served, visit};
use crate::session::{PAGE, Session};

pub(super) const INSTALL: &str = "oc apply -f olm-subscription.json, or without OLM: \
     berth manifests --openshift --image IMAGE | oc apply --server-side --force-conflicts -f -";

pub(super) enum Step {
    Make(Change),
    /// Creates the `Kueue` resource, whose CRD may be an earlier step.
    Settle(Change),
    /// It has no manifest.
    Delete(Change),
    /// Until a trial Job in that namespace is refused.
    AwaitRefusal {
        namespace: String,
    },
    AwaitRemoval {
        was_managed: bool,
    },
    DropDefinition(OldDefinition),
    AwaitBerth,
}

impl Step {
    pub(super) fn change(&self) -> Option<&Change> {
        if let Self::Make(change) | Self::Settle(change) = self { Some(change) } else { None }
    }

    pub(super) fn title(&self) -> String {
        match self {
            Self::Make(change) | Self::Settle(change) | Self::Delete(change) => change.title.clone(),
            Self::AwaitRefusal { .. } => "Wait until new jobs are refused".to_owned(),
            Self::AwaitRemoval { .. } => {
                "Wait until the embedded Kueue's Deployment, pods and lease are gone".to_owned()
            }
            Self::DropDefinition(old) => {
                format!("Delete the CRD {}, which has no objects and is of an alpha version", old.name)
            }
            Self::AwaitBerth => format!("Wait until Berth is Available. Install it now, and not before: {INSTALL}"),
        }
    }
}

pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) notes: Vec<String>,
    pub(super) embedded: Embedded,
}

impl Plan {
    pub(super) fn draw_up(session: &Session) -> anyhow::Result<Self> {
        let Some(cluster) = all(session, DATA_SCIENCE_CLUSTER, "")?.into_iter().next() else {
            bail!(
                "there is no DataScienceCluster, and so no embedded Kueue to migrate from; install Berth with: {INSTALL}"
            );
        };
        let component = Component::of(&cluster);
        let mut plan = Self { steps: Vec::new(), notes: Vec::new(), embedded: Embedded::locate(session)? };
        if component.management_state == Management::Unmanaged {
            if refusal::exists(session)? {
                plan.steps.push(Step::AwaitBerth);
                plan.steps.extend(refusal::deletions()?.into_iter().map(Step::Delete));
                return Ok(plan);
            }
            plan.notes.push(format!(
                "DataScienceCluster {} has kueue Unmanaged: there is nothing to migrate",
                component.name
            ));
            return Ok(plan);
        }
        plan.embedded.refuse_third_controller(session)?;
        let old_definitions = OldDefinition::find_all(session)?;
        let kueue = plan.keep_settings(session)?;
        let queued_namespace = plan.opt_in(session)?;
        let set = |state: &str| {
            let title = format!("Set kueue to {state} in DataScienceCluster {}", component.name);
            let spec = json!({"components": {"kueue": {"managementState": state}}});
            Step::Make(change::of_spec(title, (DATA_SCIENCE_CLUSTER, &cluster), &spec))
        };
        let was_managed = component.management_state == Management::Managed;
        let has_gap = was_managed || unavailability(session)?.is_some();
        if has_gap {
            plan.refuse_new_jobs(session, &kueue)?;
        }
        if was_managed {
            plan.steps.extend(queued_namespace.map(|namespace| Step::AwaitRefusal { namespace }));
            plan.steps.push(set("Removed"));
        }
        plan.steps.push(Step::AwaitRemoval { was_managed });
        plan.steps.extend(old_definitions.into_iter().map(Step::DropDefinition));
        plan.steps.extend([Step::AwaitBerth, set("Unmanaged")]);
        if has_gap || refusal::exists(session)? {
            plan.steps.extend(refusal::deletions()?.into_iter().map(Step::Delete));
            plan.notes
                .push("Running jobs go on. Until the last step, new jobs that would be queued are refused".into());
        }
        let queues = all(session, CLUSTER_QUEUE, "")?;
        let default = &component.default_cluster_queue_name;
        if component.auto_create_queues && !queues.is_empty() && queues.iter().all(|own| name_of(own) != default) {
            plan.notes.push(format!(
                "Unmanaged creates ClusterQueue {default} with all that the nodes have, on top of your quotas; to do \
                 without, first set autoCreateQueues: false, or name one of yours as defaultClusterQueueName"
            ));
        }
        Ok(plan)
    }

    fn refuse_new_jobs(&mut self, session: &Session, kueue: &Value) -> anyhow::Result<()> {
        let applied = settings::apply(&Settings::default(), &kueue["spec"], &settings::Served::new());
        // Berth goes by its defaults too while the resource cannot be applied.
        let settings = applied.map(|applied| applied.settings).unwrap_or_default();
        let mut with_default_queue = BTreeSet::new();
        visit(session, LOCAL_QUEUE, "", |queue| {
            with_default_queue.extend((name_of(queue) == DEFAULT_QUEUE).then(|| namespace_of(queue).to_owned()));
        })?;
        self.steps.extend(refusal::impose(session, &settings, &with_default_queue)?.into_iter().map(Step::Make));
        Ok(())
    }

    /// This comes first, since the platform deletes the ConfigMap along with its controller. It gives the `Kueue`
    /// resource that Berth will go by.
    fn keep_settings(&mut self, session: &Session) -> anyhow::Result<Value> {
        let config_map = self.embedded.config_map(session)?;
        let mut kueue = defaults::kueue(None);
        if let Some(old) = &config_map {
            let (namespace, place) = (namespace_of(old), format!("ConfigMap {}/{CONFIG_MAP}", namespace_of(old)));
            let conversion = Conversion::of(old).map_err(|why| anyhow!("{why}; mend it")).context(place.clone())?;
            kueue = conversion.kueue();
            self.notes.extend(conversion.losses);
            let metadata = json!({"namespace": namespace, "name": CONFIG_MAP, "annotations": {OWNED: "false"}});
            let keep = Change::new(
                format!("Annotate {place} with {OWNED}=false, to keep it"),
                Verb::Merge,
                format!("{NAMESPACES}/{namespace}/configmaps/{CONFIG_MAP}"),
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            );
            self.steps.extend((annotation(old, OWNED) != Some("false")).then_some(Step::Make(keep)));
        }
        if !is_served(session, KUEUE)? {
            let title = "Create the CRD of the Kueue resource";
            self.steps.push(Step::Make(Change::new(title, Verb::Create, DEFINITIONS, openshift::definition())));
        }
        let stored = all(session, KUEUE, "")?.pop();
        match &stored {
            Some(own) if own["spec"]["config"] == kueue["spec"]["config"] || config_map.is_none() => {}
            Some(_) => {
                self.notes.push(format!("The Kueue resource exists, and stays as it is, whatever {CONFIG_MAP} says"))
            }
            None => {
                let source = if config_map.is_some() { CONFIG_MAP } else { "the defaults" };
                let title = format!("Create the Kueue resource from {source}, with {}", kueue["spec"]["config"]);
                self.steps.push(Step::Settle(Change::new(
                    title,
                    Verb::Create,
                    &KUEUE.collections("")[0],
                    kueue.clone(),
                )));
            }
        }
        Ok(stored.unwrap_or(kueue))
    }

    /// The embedded Kueue queued in every namespace. It gives one in which Berth will.
    fn opt_in(&mut self, session: &Session) -> anyhow::Result<Option<String>> {
        let mut in_use = BTreeSet::new();
        for kind in [LOCAL_QUEUE, WORKLOAD] {
            let is_live = |own: &Value| condition(own, "Finished")["status"] != "True";
            visit(session, kind, "", |own| in_use.extend(is_live(own).then(|| namespace_of(own).to_owned())))?;
        }
        let namespaces = session.list(NAMESPACES, &[], PAGE)?;
        let due = namespaces.iter().filter(|own| match OptIn::of(own) {
            OptIn::Managed => false,
            OptIn::Legacy => true,
            OptIn::None => in_use.contains(name_of(own)),
        });
        let mut queued = namespaces.iter().find(|namespace| OptIn::of(namespace) == OptIn::Managed);
        for namespace in due {
            let name = name_of(namespace);
            if is_system_namespace(name) {
                self.notes
                    .push(format!("Namespace {name} belongs to the cluster itself, so its jobs will run unqueued"));
            } else if let Some(value) = label(namespace, MANAGED_LABEL) {
                self.notes.push(format!("Namespace {name} has {MANAGED_LABEL}={value}, so its jobs will run unqueued"));
            } else {
                self.steps.push(Step::Make(change::opt_in(name)));
                queued = Some(namespace);
            }
        }
        Ok(queued.map(|namespace| name_of(namespace).to_owned()))
    }
}
