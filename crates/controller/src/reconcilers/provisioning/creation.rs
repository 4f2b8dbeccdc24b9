//! Creates one ProvisioningRequest, a call at a time. The PodTemplates come first, since the autoscaler needs them at
//! once. When the request exists, it is made their owner, so that they are deleted with it.

use std::collections::VecDeque;

use berth_api::resources::Workload;
use berth_model::provisioning::{self, REQUEST_API};
use serde_json::{Value, json};

use crate::ids::WorkloadId;
use crate::lifecycle::Event;
use crate::object::{Meta, Object, decode};
use crate::queue::{Action, ObjectEvent};
use crate::request::{Outcome, Request, Verb};
use crate::store::Store;
use crate::watched_kind::WatchedKind;

pub(super) struct Creation {
    pub(super) workload: WorkloadId,
    check: String,
    /// The name of the ProvisioningRequest.
    name: String,
    step: Step,
    templates: Vec<Value>,
    /// Why the API server, or Berth, has refused to create it.
    pub(super) refusal: Option<String>,
}

enum Step {
    /// The store does not keep the Workload's pod templates.
    ReadWorkload,
    /// The PodTemplates that are left to write, and then the request.
    Create {
        templates: VecDeque<(Verb, Value)>,
        request: Value,
    },
    SetOwnerOfTemplates,
}

/// What follows from the outcome of a call.
pub(super) enum Progress {
    /// The next call can be made at once.
    Continue,
    /// The next call is made after the usual backoff, unless the watch shows the request first.
    Wait,
    /// It starts over after the backoff, when the config may have been fixed.
    Refused,
}

impl Creation {
    pub(super) fn new(workload: WorkloadId, check: String, name: String) -> Self {
        Self { workload, check, name, step: Step::ReadWorkload, templates: Vec::new(), refusal: None }
    }

    pub(super) fn on_request_seen(&mut self, request: &Meta) {
        let owner = json!({
            "apiVersion": REQUEST_API, "kind": "ProvisioningRequest",
            "name": request.name, "uid": request.uid, "controller": true,
        });
        self.templates.iter_mut().for_each(|template| template["metadata"]["ownerReferences"] = json!([owner]));
        self.step = Step::SetOwnerOfTemplates;
    }

    /// None if nothing is left to do.
    pub(super) fn next_action(&self, store: &Store) -> Option<Action> {
        let meta = &store.workloads.get(self.workload)?.meta;
        let write_template = |verb: Verb, body: &Value| {
            let collection = format!("/api/v1/namespaces/{}/podtemplates", meta.namespace);
            let name = body["metadata"]["name"].as_str().filter(|_| verb == Verb::Update);
            Request::new(verb, name.map_or(collection.clone(), |name| format!("{collection}/{name}")), body)
        };
        let (request, event) = match &self.step {
            Step::ReadWorkload => (Request::get(WatchedKind::Workload, &meta.namespace, &meta.name), None),
            Step::Create { templates, .. } if let Some((verb, body)) = templates.front() => {
                (write_template(*verb, body), None)
            }
            Step::Create { request, .. } => {
                let event =
                    Event::new("ProvisioningRequestCreated", format!("Created ProvisioningRequest {}", self.name));
                let path = WatchedKind::ProvisioningRequest.collection(&meta.namespace);
                (Request::new(Verb::Create, path, request), Some(ObjectEvent::about_workload(meta, event)))
            }
            Step::SetOwnerOfTemplates => (write_template(Verb::Update, self.templates.last()?), None),
        };
        // None of these requests is conditional on a version.
        Some(Action::send(request, &Meta::default()).with_events(event))
    }

    pub(super) fn on_outcome(&mut self, outcome: &Outcome, store: &Store) -> Progress {
        match (&mut self.step, outcome) {
            (Step::SetOwnerOfTemplates, Outcome::Done(_) | Outcome::NotFound | Outcome::Refused(_)) => {
                _ = self.templates.pop()
            }
            (Step::ReadWorkload, Outcome::Done(workload)) => return self.prepare(workload, store),
            (Step::Create { templates, .. }, Outcome::Done(_)) if !templates.is_empty() => _ = templates.pop_front(),
            // The PodTemplate is left over from an earlier admission, perhaps on other flavors.
            (Step::Create { templates, .. }, Outcome::Conflict) => match templates.front_mut() {
                Some((verb @ Verb::Create, _)) => *verb = Verb::Update,
                _ => return Progress::Wait,
            },
            (Step::Create { .. }, Outcome::NotFound) => {
                self.step = Step::ReadWorkload;
                return Progress::Wait;
            }
            (_, Outcome::Refused(why)) => return self.refuse(why.clone()),
            _ => return Progress::Wait,
        }
        Progress::Continue
    }

    /// Builds the objects to create, from the Workload that was read.
    fn prepare(&mut self, read: &Object, store: &Store) -> Progress {
        let (workload, _) = decode::<Workload>(&read.json);
        let is_as_watched = (store.workloads.get(self.workload)).is_some_and(|stored| {
            stored.meta.uid == read.meta.uid && stored.status.admission == workload.status.admission
        });
        let Some((_, config)) = store.catalog.provisioning(&self.check).filter(|_| is_as_watched) else {
            return Progress::Wait;
        };
        let (templates, request) = match provisioning::objects(&store.catalog, &workload, config, &self.name) {
            Ok(objects) => objects,
            Err(why) => return self.refuse(why),
        };
        self.step =
            Step::Create { templates: templates.iter().map(|body| (Verb::Create, body.clone())).collect(), request };
        self.templates = templates;
        // After a refusal, the backoff must go on growing.
        if self.refusal.is_none() { Progress::Continue } else { Progress::Wait }
    }

    fn refuse(&mut self, why: String) -> Progress {
        self.step = Step::ReadWorkload;
        self.refusal = Some(why);
        Progress::Refused
    }
}
