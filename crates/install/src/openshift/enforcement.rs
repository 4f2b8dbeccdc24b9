//! Ensures that the workbenches, model servers and jobs in a managed namespace have a queue, and stay within their
//! hardware profile.

use berth_api::config::Settings;
use berth_api::json::{annotation, annotation_path, at, controller_of, label, label_path, name_of, put_label};
use berth_api::keys::{DEFAULT_QUEUE, PRIORITY_CLASS, QUEUE};
use berth_api::problem::Problems;
use berth_api::spelling::nearest;
use berth_model::jobs::{JobKind, POD};
use serde_json::Value;

use super::profile::{HardwareProfile, NAME_ANNOTATION, referenced_by};
use super::settings::framework_name;
use super::{INFERENCE_SERVICE, KueueComponent, LLM_INFERENCE_SERVICE, NOTEBOOK, OptionalKind, containers};

pub const MUTATE_PATH: &str = "/mutate-openshift";
pub const VALIDATE_PATH: &str = "/validate-openshift";

pub const ENFORCED: [OptionalKind; 6] = [
    NOTEBOOK,
    INFERENCE_SERVICE,
    LLM_INFERENCE_SERVICE,
    OptionalKind { group: "kubeflow.org", versions: &["v1"], name: "PyTorchJob", plural: "pytorchjobs" },
    OptionalKind { group: "ray.io", versions: &["v1", "v1alpha1"], name: "RayJob", plural: "rayjobs" },
    OptionalKind { group: "ray.io", versions: &["v1", "v1alpha1"], name: "RayCluster", plural: "rayclusters" },
];

/// `"true"` on the LocalQueue that CodeFlare's SDK picks.
pub const DEFAULT_QUEUE_ANNOTATION: &str = "kueue.x-k8s.io/default-queue";
/// A workbench with this annotation is stopped.
const STOPPED: &str = "kubeflow-resource-stopped";
const MAX_QUEUES_LISTED: usize = 20;

/// The object of an admission request.
#[derive(Clone, Copy)]
pub struct IncomingObject<'a> {
    pub object: &'a Value,
    /// The stored object, on an update.
    pub old: Option<&'a Value>,
    pub settings: &'a Settings,
}

/// The object's namespace and what it contains, freshly read from the API server.
pub struct Project {
    pub namespace: String,
    pub local_queues: Vec<Value>,
    pub component: Option<KueueComponent>,
    /// The hardware profile that the object names, if that profile exists.
    pub profile: Option<Value>,
}

pub fn queue_of(object: &Value) -> Option<&str> {
    label(object, QUEUE).filter(|name| !name.is_empty())
}

/// The LocalQueue for objects that name no queue.
pub fn default_queue<'a>(local_queues: &'a [Value], component: Option<&KueueComponent>) -> Option<&'a str> {
    let named = |name: &str| local_queues.iter().find(|queue| name_of(queue) == name);
    let marked = || local_queues.iter().find(|queue| annotation(queue, DEFAULT_QUEUE_ANNOTATION) == Some("true"));
    marked().or_else(|| named(&component?.default_local_queue_name)).or_else(|| named(DEFAULT_QUEUE)).map(name_of)
}

fn resources(object: &Value) -> Vec<&Value> {
    containers::of(object).iter().map(|container| &at(object, container)["resources"]).collect()
}

impl IncomingObject<'_> {
    /// False for an update that changes nothing that is enforced. Such an update is allowed without reading the
    /// [`Project`].
    pub fn needs_enforcement(&self) -> bool {
        let object = self.object;
        let is_part_of_job = controller_of(object).is_some_and(|owner| {
            let [api_version, kind] = ["apiVersion", "kind"].map(|field| owner[field].as_str().unwrap_or_default());
            JobKind::of_object(owner).is_some() || self.settings.integrations.is_external(api_version, kind)
        });
        let is_exempt = is_part_of_job
            || JobKind::of_object(object).is_some_and(|kind| kind.is_exempt(object))
            || !object["metadata"]["deletionTimestamp"].is_null();
        !is_exempt && (self.picks_profile() || self.is_resized() || self.changes_queue() || self.starts_without_queue())
    }

    fn changes_queue(&self) -> bool {
        self.old.is_some_and(|old| queue_of(old) != queue_of(self.object))
    }

    fn picks_profile(&self) -> bool {
        self.old.is_none_or(|old| referenced_by(old) != referenced_by(self.object))
    }

    fn is_resized(&self) -> bool {
        referenced_by(self.object).is_some() && self.old.is_some_and(|old| resources(old) != resources(self.object))
    }

    fn needs_queue(&self) -> bool {
        self.old.is_none_or(|old| queue_of(old).is_some())
    }

    /// A workbench that was created before queueing was enabled is queued from its next start, if there is a queue for
    /// it.
    fn starts_without_queue(&self) -> bool {
        let is_stopped = |object| annotation(object, STOPPED).is_some();
        self.old.is_some_and(is_stopped) && !is_stopped(self.object) && queue_of(self.object).is_none()
    }

    /// Adds the resources, the queue and the priority class that the object lacks. Returns warnings for the user.
    pub fn apply_defaults(&self, object: &mut Value, project: &Project) -> Vec<String> {
        let profile = project.profile.as_ref().map(HardwareProfile).filter(|profile| !profile.is_for_nodes());
        let mut warnings = Vec::new();
        if let Some(profile) = profile.filter(|_| self.picks_profile() || self.is_resized()) {
            containers::ensure_main_container(object);
            containers::of(object).iter().for_each(|container| profile.fill(object, container));
        }
        // The queue label of a running job cannot change.
        let may_move = self.old.is_none_or(|old| JobKind::of_object(old).is_none_or(|kind| kind.is_suspended(old)));
        let lacks_queue = queue_of(object).is_none() && (self.needs_queue() || self.starts_without_queue());
        let profile_queue = profile.and_then(|profile| Some((profile, profile.queue()?)));
        let is_moved = may_move && (self.picks_profile() || self.changes_queue());
        if let Some((profile, queue)) = profile_queue.filter(|_| lacks_queue || is_moved) {
            if let Some(requested) = queue_of(object)
                && requested != queue
                && self.old.and_then(queue_of) != Some(requested)
            {
                warnings
                    .push(format!("Hardware profile {} puts it in queue {queue}, not in {requested}", profile.name()));
            }
            put_label(object, "", QUEUE, queue);
            let keeps_class = label(object, PRIORITY_CLASS).is_some() && !(self.old.is_some() && self.picks_profile());
            if let Some(class) = profile.priority_class().filter(|_| !keeps_class) {
                put_label(object, "", PRIORITY_CLASS, class);
            }
        } else if lacks_queue && let Some(queue) = default_queue(&project.local_queues, project.component.as_ref()) {
            put_label(object, "", QUEUE, queue);
        }
        warnings
    }

    pub fn check(&self, project: &Project) -> Problems {
        let mut problems = self.check_profile(project);
        if queue_of(self.object).is_none() && self.needs_queue() && problems.is_empty() {
            let fix = match project.queue_names() {
                None => "it has no LocalQueue yet, so ask an administrator for one".to_owned(),
                Some(names) => format!("add this label with one of its queues: {names}"),
            };
            let namespace = &project.namespace;
            problems.add(
                label_path(QUEUE),
                format_args!("is required in namespace {namespace}, which has no default queue; {fix}"),
            );
        }
        problems
    }

    fn check_profile(&self, project: &Project) -> Problems {
        let mut problems = Problems::default();
        let Some((namespace, name)) = referenced_by(self.object) else { return problems };
        let profile = project.profile.as_ref().map(HardwareProfile);
        let profile_error = match profile {
            None => Some(format!(
                "is not a hardware profile in namespace {:?} that this project may use; correct it, or create the \
                 profile \
                 in the project or in the dashboard's namespace",
                namespace.unwrap_or(&project.namespace)
            )),
            Some(profile) if profile.is_for_nodes() => Some(
                "is a hardware profile that picks nodes, which flavors do in a namespace with queues; use a profile of \
                 the type Queue"
                    .to_owned(),
            ),
            Some(profile) => profile.invalid_count().map(|error| format!("cannot be used: its {error}; ask an \
             administrator to fix it")),
        };
        let out_of_bounds = |object: &Value| {
            let mut found = Problems::default();
            profile
                .inspect(|profile| containers::of(object).iter().for_each(|at| profile.check(object, at, &mut found)));
            found
        };
        match profile_error {
            Some(why) if self.picks_profile() => problems.invalid(annotation_path(NAME_ANNOTATION), name, why),
            Some(_) => {}
            None => {
                let inherited = self.old.filter(|_| !self.picks_profile()).map(out_of_bounds).unwrap_or_default();
                problems = out_of_bounds(self.object);
                problems.retain(|problem| !inherited.iter().any(|known| known == problem));
            }
        }
        problems
    }

    /// Warnings for an object that is allowed. A job gets its warning about an unknown queue from the webhook of its
    /// kind.
    pub fn warnings(&self, project: &Project) -> Vec<String> {
        let (object, job_kind) = (self.object, JobKind::of_object(self.object));
        let Some(queue) = queue_of(object).filter(|queue| self.old.and_then(queue_of) != Some(queue)) else {
            return Vec::new();
        };
        let child_kind = JobKind::named(if NOTEBOOK.is_of(object) { "statefulset" } else { "deployment" });
        let is_queued = job_kind.is_none() && POD.is_enabled(self.settings);
        let unqueued = job_kind.or(child_kind).filter(|kind| !is_queued && !kind.is_enabled(self.settings)).map(|kind| {
            let name = framework_name(kind);
            format!("It will run without waiting in a queue, until an administrator adds {name} to the frameworks of the Kueue resource")
        });
        let names = || project.local_queues.iter().map(name_of);
        let unknown = (job_kind.is_none() && !names().any(|name| name == queue)).then(|| {
            let fix = nearest(queue, names()).map(|meant| format!("did you mean {meant}?"));
            let fix = fix.or_else(|| Some(format!("its queues are: {}", project.queue_names()?)));
            let fix = fix.unwrap_or_else(|| "ask an administrator for one".to_owned());
            format!("It cannot start: there is no LocalQueue {queue} in namespace {}; {fix}", project.namespace)
        });
        let later = (job_kind.is_none() && self.old.is_some_and(|old| annotation(old, STOPPED).is_none()))
            .then(|| format!("If it is running, it moves to queue {queue} when it is next stopped and started"));
        [unqueued, unknown, later].into_iter().flatten().collect()
    }
}

impl Project {
    fn queue_names(&self) -> Option<String> {
        let names = Vec::from_iter(self.local_queues.iter().take(MAX_QUEUES_LISTED).map(name_of)).join(", ");
        let more = if self.local_queues.len() > MAX_QUEUES_LISTED { " and more" } else { "" };
        (!names.is_empty()).then(|| names + more)
    }
}
