//! What `berth doctor` looks for on OpenShift.

use std::collections::BTreeMap;

use berth_api::finding::{Check, Finding};
use berth_api::json::{condition, controller_of, items, name_of, namespace_of, text};
use berth_api::spelling::nearest;
use berth_install::openshift::enforcement::{DEFAULT_QUEUE_ANNOTATION, ENFORCED, queue_of};
use berth_install::openshift::status::{AVAILABLE, CONFLICT_REASON, DEGRADED};
use berth_install::openshift::{DATA_SCIENCE_CLUSTER, KUEUE, MANAGED_CONFLICT, ManagementState, OptIn};
use berth_model::amounts::several;
use serde_json::Value;

use super::migrate::admission_policy;
use super::platform::{LOCAL_QUEUE, PlatformState, WORKLOAD, is_served, visit};
use crate::cluster::client::{ApiClient, ApiErrorExt};

const CHECK: Check = Check::OpenShift;

pub(crate) fn is_set_up(client: &ApiClient) -> anyhow::Result<bool> {
    Ok(is_served(client, KUEUE)? || is_served(client, DATA_SCIENCE_CLUSTER)?)
}

/// Objects that the user may not read are skipped.
pub(crate) fn run_checks(client: &ApiClient, scope: Option<&str>) -> anyhow::Result<Vec<Finding>> {
    let platform = PlatformState::read(client, scope)?;
    let (mut grouped, scope) = (GroupedFindings::default(), scope.unwrap_or_default());
    let tolerate = |outcome: anyhow::Result<bool>| match outcome {
        Err(error) if !error.is_forbidden() => Err(error),
        _ => Ok(()),
    };
    for kind in ENFORCED.into_iter().filter(|_| platform.may_read(LOCAL_QUEUE)) {
        tolerate(visit(client, kind, scope, |object| grouped.check_queue_label(&platform, object)))?;
    }
    tolerate(visit(client, WORKLOAD, scope, |workload| grouped.check_workload(workload)))?;
    let is_migrating = match admission_policy::exists(client) {
        Err(error) if error.is_forbidden() => false,
        found => found?,
    };
    let of_migration = is_migrating
        .then(|| CHECK.problem("New jobs are refused until the migration is complete", "run: berth openshift migrate"));
    Ok(of_migration.into_iter().chain(check_setup(&platform)).chain(grouped.findings()).collect())
}

pub(super) fn check_setup(platform: &PlatformState) -> Vec<Finding> {
    let mut findings = check_kueue_resource(platform);
    let state = platform.component.as_ref().map(|component| component.management_state);
    findings.extend(
        (state == Some(ManagementState::Managed)).then(|| CHECK.problem(MANAGED_CONFLICT[0], MANAGED_CONFLICT[1])),
    );
    // An embedded Kueue queues jobs in namespaces without the opt-in label, so the checks below do not apply.
    if state == Some(ManagementState::Managed) || !platform.may_read(LOCAL_QUEUE) {
        return findings;
    }
    findings.extend(platform.namespaces.iter().flat_map(|namespace| check_project(platform, namespace)));
    let managed = platform.namespaces.iter().find(|namespace| OptIn::of(namespace) == OptIn::Managed);
    findings.extend(managed.filter(|_| platform.disables_kueue() == Some(true)).map(|namespace| {
        let text = "The dashboard has disableKueue: true, so it offers no hardware profile in projects with queues";
        CHECK.warning(text, format!("run: berth openshift enable {}", name_of(namespace)))
    }));
    findings
}

fn check_kueue_resource(platform: &PlatformState) -> Vec<Finding> {
    let Some(kueue) = &platform.kueue else {
        let fix = "create one named cluster, or set kueue to Unmanaged in the DataScienceCluster";
        return Vec::from_iter(platform.may_read(KUEUE).then(|| CHECK.warning("There is no Kueue resource", fix)));
    };
    let (degraded, mut findings) = (condition(kueue, DEGRADED), Vec::new());
    let message = degraded["message"].as_str().unwrap_or_default();
    if degraded["status"] == "True"
        && !(degraded["reason"] == CONFLICT_REASON && message.starts_with(MANAGED_CONFLICT[0]))
    {
        let fix = "fix the cause; to change the settings, run: oc edit kueue cluster";
        findings.push(CHECK.problem(format!("The Kueue resource is Degraded: {message}"), fix));
    } else if condition(kueue, AVAILABLE)["status"] != "True" {
        findings
            .push(CHECK.problem("The Kueue resource is not Available", "check that Berth is running with --openshift"));
    }
    let listed =
        |name: &&str| items(&kueue["spec"]["config"]["integrations"]["frameworks"]).any(|framework| framework == name);
    let unlisted = Vec::from_iter(["Deployment", "StatefulSet"].into_iter().filter(|name| !listed(name)));
    if platform.component.is_some() && !unlisted.is_empty() && !listed(&"Pod") {
        let fix =
            format!("add {} to spec.config.integrations.frameworks of the Kueue resource", unlisted.join(" and "));
        findings.push(CHECK.warning("Workbenches or model servers run without waiting in a queue", fix));
    }
    findings
}

fn check_project(platform: &PlatformState, namespace: &Value) -> Vec<Finding> {
    let (name, queues) = (name_of(namespace), platform.queues_in(name_of(namespace)));
    if OptIn::of(namespace) != OptIn::Managed {
        let text = format!("Namespace {name} has a LocalQueue but has not opted in, so its jobs run unqueued");
        return Vec::from_iter(
            queues.first().map(|_| CHECK.warning(text, format!("run: berth openshift enable {name}"))),
        );
    }
    let no_default = platform.default_queue_in(name).is_none().then(|| {
        let text = format!(
            "Namespace {name} has no default LocalQueue, so jobs that name no queue are refused \
         (\"Default Local Queue not found\")"
        );
        CHECK.warning(text, format!("create one named default, or annotate one with {DEFAULT_QUEUE_ANNOTATION}=true"))
    });
    let unready = queues.iter().filter_map(|queue| {
        let text =
            format!("LocalQueue {name}/{} admits nothing: {}", name_of(queue), platform.obstacle(queue, namespace)?);
        Some(CHECK.warning(text, "fix its ClusterQueue, or name another"))
    });
    let own_profiles = platform.profiles_for(name).filter(|profile| namespace_of(profile.0) == name);
    let without_queue = own_profiles.filter_map(|profile| {
        let queue = profile.queue().filter(|queue| queues.iter().all(|local| name_of(local) != *queue))?;
        let text =
            format!("Hardware profile {name}/{} is not offered: its LocalQueue {queue} does not exist", profile.name());
        Some(CHECK.warning(text, queue_fix(queue, &queues)))
    });
    no_default.into_iter().chain(unready).chain(without_queue).collect()
}

fn queue_fix(wrong: &str, queues: &[Value]) -> String {
    let meant = nearest(wrong, queues.iter().map(name_of));
    meant.map_or("create that LocalQueue, or name another".to_owned(), |meant| {
        format!("use {meant}, if you meant that queue")
    })
}

/// By namespace and type of problem: the finding for the first affected object, and the number of further objects.
#[derive(Default)]
struct GroupedFindings(BTreeMap<(String, &'static str), (Finding, usize)>);

impl GroupedFindings {
    fn add(&mut self, object: &Value, symptom: &'static str, finding: Finding) {
        self.0
            .entry((namespace_of(object).to_owned(), symptom))
            .and_modify(|(_, more)| *more += 1)
            .or_insert((finding, 0));
    }

    fn findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_values().map(|(finding, more)| match more {
            0 => finding,
            _ => Finding { text: format!("{} (and {} there)", finding.text, several(more, "other")), ..finding },
        })
    }

    fn check_queue_label(&mut self, platform: &PlatformState, object: &Value) {
        let (namespace, kind) = (namespace_of(object), object["kind"].as_str().unwrap_or_default());
        let is_managed = platform
            .namespaces
            .iter()
            .any(|candidate| name_of(candidate) == namespace && OptIn::of(candidate) == OptIn::Managed);
        let queues = platform.queues_in(namespace);
        if let Some(queue) =
            queue_of(object).filter(|queue| is_managed && queues.iter().all(|local| name_of(local) != *queue))
        {
            let text =
                format!("{kind} {namespace}/{} names the LocalQueue {queue}, which does not exist", name_of(object));
            self.add(object, "queue", CHECK.warning(text, queue_fix(queue, &queues)));
        }
    }

    fn check_workload(&mut self, workload: &Value) {
        let holds = |kind: &str| condition(workload, kind)["status"] == "True";
        let owner = controller_of(workload).or_else(|| items(&workload["metadata"]["ownerReferences"]).next());
        let [kind, name] = ["kind", "name"].map(|field| owner.and_then(|owner| text(&owner[field])));
        let (namespace, kind) = (namespace_of(workload), kind.unwrap_or("Workload"));
        let name = name.unwrap_or(name_of(workload));
        let evictions = items(&workload["status"]["schedulingStats"]["evictions"]);
        let has_timed_out =
            evictions.chain([condition(workload, "Evicted")]).any(|eviction| eviction["reason"] == "PodsReadyTimeout");
        if has_timed_out && !holds("PodsReady") && !holds("Finished") {
            let text = format!(
                "{kind} {namespace}/{name} was stopped since its pods were not ready in time, as when a large image is pulled"
            );
            let fix = "raise spec.config.gangScheduling.byWorkload.timeoutSeconds of the Kueue resource, or pull the image beforehand";
            self.add(workload, "timeout", CHECK.warning(text, fix));
        } else if kind == "RayCluster" && !holds("Admitted") && !holds("Finished") {
            let why = text(&condition(workload, "QuotaReserved")["message"]).unwrap_or("it is not admitted");
            let text = format!("RayCluster {namespace}/{name} is suspended: {why}");
            self.add(workload, "ray", CHECK.warning(text, format!("run: berth why raycluster/{name} -n {namespace}")));
        }
    }
}
