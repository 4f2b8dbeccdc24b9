//! The plan for leaving the cluster without any queueing.

use anyhow::bail;
use berth_api::config::LEASE_NAME;
use berth_api::json::{items, name_of, namespace_of};
use berth_api::resources::{GROUP, OLD_VERSION, RESOURCES, Reservation, Resource};
use berth_install::manifests::{DEFAULT_CONFIG_MAP, FLOW_CONTROL_VERSION, SELECTOR, saved_api_service};
use berth_model::accounting::PAGE_LABEL;
use berth_model::amounts::some_of;
use berth_model::history::HISTORY_LABEL;
use serde_json::Value;

use super::leftovers::{GatedJobsAction, Leftovers};
use super::{UninstallPlan, UninstallStep, dashboard};
use crate::cluster::change::Change;
use crate::cluster::client::ApiClient;
use crate::cluster::installed::{InstallNamespaces, InstalledController, deployments};
use crate::cluster::mutation::Mutation;
use crate::cluster::resource::{ApiResource, CONFIG_MAP, CRD, DEPLOYMENT, cluster_scoped, kueue, namespaced};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
pub(super) const WEBHOOKS: [ApiResource; 2] = [
    cluster_scoped(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    cluster_scoped(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
];
pub(super) const DISRUPTION_BUDGET: ApiResource =
    namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub(super) const CLUSTER_ROLE: ApiResource = cluster_scoped(RBAC, "ClusterRole", "clusterroles");
pub(super) const CLUSTER_ROLE_BINDING: ApiResource = cluster_scoped(RBAC, "ClusterRoleBinding", "clusterrolebindings");
pub(super) const SERVICE: ApiResource = namespaced("v1", "Service", "services");
pub(super) const SERVICE_ACCOUNT: ApiResource = namespaced("v1", "ServiceAccount", "serviceaccounts");
const LEASE: ApiResource = namespaced("coordination.k8s.io/v1", "Lease", "leases");

/// The resources of an installation, in the order of deletion. APIServices call the controller, so they go before it.
/// Once the role bindings are gone, even a pod that is still terminating cannot write.
const INSTALLED: [ApiResource; 15] = [
    cluster_scoped("apiregistration.k8s.io/v1", "APIService", "apiservices"),
    DEPLOYMENT,
    CLUSTER_ROLE_BINDING,
    namespaced(RBAC, "RoleBinding", "rolebindings"),
    CLUSTER_ROLE,
    namespaced(RBAC, "Role", "roles"),
    DISRUPTION_BUDGET,
    namespaced("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors"),
    namespaced("cert-manager.io/v1", "Certificate", "certificates"),
    namespaced("cert-manager.io/v1", "Issuer", "issuers"),
    SERVICE,
    namespaced("v1", "Secret", "secrets"),
    SERVICE_ACCOUNT,
    cluster_scoped(FLOW_CONTROL_VERSION, "FlowSchema", "flowschemas"),
    cluster_scoped(FLOW_CONTROL_VERSION, "PriorityLevelConfiguration", "prioritylevelconfigurations"),
];

pub(super) fn labelled(client: &ApiClient, resource: ApiResource, selector: &str) -> anyhow::Result<Vec<Value>> {
    client.list_if_served(&resource.collection_path(None), &[("labelSelector", selector)])
}

/// The step that deletes these objects. None if there are no objects.
pub(super) fn deletion<'a>(
    resource: ApiResource,
    objects: impl IntoIterator<Item = &'a Value>,
) -> anyhow::Result<Option<UninstallStep>> {
    let (mut names, mut changes) = (Vec::new(), Vec::new());
    for object in objects {
        names.push(format!("{}/{}", namespace_of(object), name_of(object)).trim_start_matches('/').to_owned());
        changes.push(Change::delete(format!("Delete {}", resource.title(object)), resource.path_of(object)?));
    }
    Ok(some_of(names).map(|names| UninstallStep { title: format!("Delete {} {names}", resource.kind), changes }))
}

pub(super) fn plan(
    client: &ApiClient,
    purges: bool,
    gated_jobs_action: Option<GatedJobsAction>,
) -> anyhow::Result<UninstallPlan> {
    if let Some(kueue) = deployments(client)?
        .into_iter()
        .map(|deployment| InstalledController { deployment })
        .find(InstalledController::runs_kueue)
    {
        bail!(
            "{} runs Kueue, whose objects have the same names as Berth's, so nothing was changed; to end a trial in \
             shadow mode, run: berth manifests --shadow | kubectl delete -f -",
            DEPLOYMENT.title(&kueue.deployment)
        );
    }
    let install_namespaces = InstallNamespaces::find(client)?;
    let mut plan = UninstallPlan { leftovers: Leftovers::scan(client, gated_jobs_action)?, ..UninstallPlan::default() };
    plan.steps.extend(dashboard::removal(client, &install_namespaces)?);
    for resource in WEBHOOKS {
        plan.steps.extend(deletion(resource, &labelled(client, resource, SELECTOR)?)?);
    }
    plan.steps
        .extend(crate::commands::openshift::admission_policy_removal(client)?.into_iter().map(UninstallStep::from));
    let mut definitions = Vec::new();
    for crd in RESOURCES {
        let Some(definition) = client.find::<Value>(&CRD.object_path("", &format!("{}.{GROUP}", crd.plural))?)? else {
            continue;
        };
        plan.steps.extend(storage_migration(client, &definition, kueue(crd.kind, crd.plural, crd.namespaced))?);
        definitions.push(definition);
    }
    let reservations = format!("{}.{}", Reservation::PLURAL, Reservation::GROUP);
    definitions.extend(client.find::<Value>(&CRD.object_path("", &reservations)?)?);
    for resource in INSTALLED {
        let mut objects = install_namespaces.keep(labelled(client, resource, SELECTOR)?);
        // Aggregated ClusterRoles go first. Otherwise Kubernetes could recreate one while updating it for the deletion
        // of a role that it aggregates.
        objects.sort_by_key(|object| object["aggregationRule"].is_null());
        plan.steps.extend(deletion(resource, &objects)?);
    }
    plan.steps.extend(deletion(
        LEASE,
        &install_namespaces.keep(client.list_named(&LEASE.collection_path(None), LEASE_NAME)?),
    )?);
    let mut maps = labelled(client, CONFIG_MAP, SELECTOR)?;
    maps.retain(|map| purges || name_of(map) == DEFAULT_CONFIG_MAP || saved_api_service::read(map).is_some());
    if purges {
        for label in [PAGE_LABEL, HISTORY_LABEL] {
            maps.extend(labelled(client, CONFIG_MAP, label)?);
        }
        plan.last_steps.extend(deletion(CRD, &definitions)?.map(|step| UninstallStep {
            title: format!("{}, with every queue, flavor and Workload", step.title),
            ..step
        }));
    } else if !definitions.is_empty() {
        plan.notes.push(
            "The queues, the Workloads, the Configuration, the history and the record of usage stay; --purge deletes them".into(),
        );
    }
    plan.steps.extend(deletion(CONFIG_MAP, &install_namespaces.keep(maps))?);
    plan.notes.extend(plan.leftovers.notes());
    Ok(plan)
}

/// Rewrites all objects of a CRD, so that they are stored in the current version. An object that is stored in the old
/// version can be read only through the controller's conversion webhook.
fn storage_migration(
    client: &ApiClient,
    definition: &Value,
    resource: ApiResource,
) -> anyhow::Result<Option<UninstallStep>> {
    let is_converted = definition["spec"]["conversion"]["strategy"] == "Webhook";
    if !is_converted || items(&definition["status"]["storedVersions"]).all(|version| version != OLD_VERSION) {
        return Ok(None);
    }
    let rewrite = |object: &Value| {
        let title = format!("Rewrite {} in the current API version", resource.title(object));
        Ok(Change::new(title, resource.path_of(object)?, Mutation::Merge(serde_json::json!({}))).without_dry_run())
    };
    let changes = client
        .list_if_served(&resource.collection_path(None), &[])?
        .iter()
        .map(rewrite)
        .collect::<anyhow::Result<Vec<_>>>()?;
    let title =
        format!("Rewrite each {} in the current API version, since some may be stored as {OLD_VERSION}", resource.kind);
    Ok((!changes.is_empty()).then_some(UninstallStep { title, changes }))
}
