//! Handles objects of kinds that are not simulated. An object that would affect a queue in a real cluster causes an
//! error or a warning.

use berth_api::keys;
use berth_api::problem::{FieldPath, Problems};
use berth_api::resources::{API_VERSION, RESOURCES};
use berth_install::openshift::KUEUE;
use berth_model::jobs::JOB_KINDS;
use serde_json::Value;

use super::setup::{BUILT_IN, imply_namespace};
use super::submission::is_queued;
use super::{Identity, Reader};

const CRON_JOB: &str = "CronJob";

impl Reader<'_> {
    pub(super) fn skip(&mut self, identity: &Identity, object: &Value) -> Result<(), Problems> {
        check_spelling(identity)?;
        let kind = identity.kind.as_str();
        match (identity.group(), kind) {
            ("batch", CRON_JOB) => return self.skip_cron_job(identity, object),
            ("kustomize.config.k8s.io", _) => {
                let why = "is not applied here; give its folder, or the output of kubectl kustomize";
                return Problems::refuse("kind", kind, why);
            }
            (group, _) if (group, kind) == (KUEUE.group, KUEUE.name) => self.warn(format!(
                "the settings in OpenShift's {kind} resource are not simulated; give them as a Configuration"
            )),
            _ if has_queue_label(object) => self.warn(format!(
                "objects of kind {kind} name a queue, but Berth does not queue that kind; they are left out"
            )),
            _ => self.warn_of_labelled_template(identity, object),
        }
        Ok(())
    }

    /// Warns if a skipped object has a queue label in a template. An object with an owner is covered by the warning for
    /// that owner.
    pub(super) fn warn_of_labelled_template(&mut self, Identity { kind, .. }: &Identity, object: &Value) {
        if object["metadata"]["ownerReferences"].is_null() && has_labelled_template(&object["spec"]) {
            self.warn(format!(
                "objects of kind {kind} name a queue only in a template, and are left out; give the jobs or pods that \
                 they would make"
            ));
        }
    }

    /// A simulation has no date, and no end up to which a schedule could be played.
    fn skip_cron_job(&mut self, Identity { namespace, name, .. }: &Identity, object: &Value) -> Result<(), Problems> {
        let mut problems = Problems::default();
        if object["spec"]["suspend"] == true {
            return Ok(());
        }
        if has_queue_label(&object["spec"]["jobTemplate"]) {
            let message = format_args!(
                "the Jobs of this schedule would be queued, but schedules are not simulated; replace the CronJob with \
                 a Job for each run, with its time in {}, or set spec.suspend to leave it out",
                keys::SIMULATE_AT
            );
            problems.add(FieldPath::new("spec.schedule"), message);
        } else if has_queue_label(object) || has_labelled_template(&object["spec"]) {
            let message = format_args!(
                "lacks the label {}, which this CronJob has elsewhere, where its Jobs do not get it; move it here for \
                 the cluster, and simulate a Job for each run",
                keys::QUEUE
            );
            problems.add(FieldPath::new("spec.jobTemplate.metadata.labels"), message);
        } else {
            self.unlabelled_cron_jobs.push((namespace.clone(), name.clone()));
        }
        problems.or(())
    }

    /// Call this after the queues and the Configuration have been read.
    pub(super) fn warn_of_unlabelled_cron_jobs(&mut self) {
        for (namespace, name) in std::mem::take(&mut self.unlabelled_cron_jobs) {
            imply_namespace(&mut self.scenario.catalog, &namespace);
            if is_queued(&self.scenario.catalog, &namespace, false) {
                self.scenario.warnings.push(format!(
                    "the Jobs of {CRON_JOB} {}/{} would be queued by default, but schedules are not simulated",
                    namespace.escape_debug(),
                    name.escape_debug()
                ));
            }
        }
    }
}

pub(super) fn has_queue_label(object: &Value) -> bool {
    !object["metadata"]["labels"][keys::QUEUE].is_null()
}

fn has_labelled_template(value: &Value) -> bool {
    match value {
        Value::Object(fields) => has_queue_label(value) || fields.values().any(has_labelled_template),
        Value::Array(items) => items.iter().any(has_labelled_template),
        _ => false,
    }
}

/// Refuses a kind or an API version that is a misspelling of one that is simulated.
fn check_spelling(Identity { api_version, kind, .. }: &Identity) -> Result<(), Problems> {
    if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Problems::refuse("kind", kind, "is not a kind; write it with plain letters and digits only, as in Job");
    }
    let built_in = BUILT_IN.iter().map(|(kind, api)| (*kind, (*api).to_owned()));
    let jobs = JOB_KINDS.iter().map(|job| (job.kind, job.api_version()));
    let kueue_kinds = RESOURCES.iter().map(|resource| (resource.kind, API_VERSION.to_owned()));
    let group =
        |api_version: &str| api_version.split_once('/').map_or(String::new(), |(group, _)| group.to_ascii_lowercase());
    let others = [(CRON_JOB, "batch/v1".to_owned()), ("ConfigMap", "v1".to_owned())];
    let similar = built_in.chain(jobs).chain(kueue_kinds).chain(others).find(|(known, api)| {
        // Other projects have kinds of the same names, in groups of their own.
        let is_foreign =
            group(api_version).contains('.') && group(api_version) != group(api) && !api_version.contains("kueue");
        known.eq_ignore_ascii_case(kind) && !is_foreign
    });
    match similar {
        Some((known, _)) if known != kind => Problems::refuse("kind", kind, format_args!("must be written {known}")),
        Some((_, api)) if api != *api_version => {
            Problems::refuse("apiVersion", api_version, format_args!("must be {api} for a {kind}"))
        }
        None if api_version == "batch/v1" => Problems::refuse("kind", kind, "is not a kind of batch/v1; write Job"),
        _ => Ok(()),
    }
}
