//! Makes one ProvisioningRequest, a call at a time: the PodTemplates first, since the autoscaler needs them at once,
//! and then the request. Once that exists it is made their owner, so that they go with it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use berth_api::resources::Workload;
use berth_model::provisioning::{self, REQUEST_API};
use serde_json::{Value, json};

use super::exchange::Move;
use super::lanes::Lane;
use super::{Id, State};
use crate::lifecycle::Event;
use crate::object::{Meta, Object, decode};
use crate::request::{Outcome, Request, Verb};
use crate::source::Source;

pub(super) struct Errand {
    workload: Id,
    check: String,
    name: String,
    stage: Stage,
    templates: Vec<Value>,
    /// Why the API server, or Berth, refuses to make it.
    pub(super) complaint: Option<String>,
}

enum Stage {
    /// The Workload's templates are not kept in memory.
    Reading,
    /// The templates that are left, and the request.
    Making(VecDeque<(Verb, Value)>, Value),
    HandingOver,
}

impl State {
    pub(super) fn errands_of(&self, workload: Id) -> impl Iterator<Item = (&str, Id)> {
        let ids = self.provisioning.errand_ids.range((workload, String::new())..);
        ids.take_while(move |(key, _)| key.0 == workload).map(|(key, id)| (key.1.as_str(), *id))
    }

    /// `lacking` has the names of the requests to make, each with its check.
    pub(super) fn set_errands(&mut self, workload: Id, mut lacking: BTreeMap<String, String>) {
        let needless = self.errands_of(workload).filter(|(name, _)| lacking.remove(*name).is_none());
        for (name, id) in needless.map(|(name, id)| (name.to_owned(), id)).collect::<Vec<_>>() {
            self.provisioning.errand_ids.remove(&(workload, name));
            self.end_errand(id);
        }
        for (name, check) in lacking {
            let id = self.directory.new_id();
            self.provisioning.errand_ids.insert((workload, name.clone()), id);
            let errand =
                Errand { workload, check, name, stage: Stage::Reading, templates: Vec::new(), complaint: None };
            self.provisioning.errands.insert(id, errand);
            self.lanes.push(Lane::Urgent, id, self.now);
        }
    }

    fn end_errand(&mut self, id: Id) {
        self.provisioning.errands.remove(&id);
        self.exchanges.close(id);
        self.lanes.set_alarm(id, None);
    }

    pub(super) fn request_appeared(&mut self, workload: Id, request: &Meta) {
        let Some(id) = self.provisioning.errand_ids.remove(&(workload, request.name.to_string())) else { return };
        let Some(errand) = self.provisioning.errands.get_mut(&id) else { return };
        let owner = json!({
            "apiVersion": REQUEST_API, "kind": "ProvisioningRequest",
            "name": request.name, "uid": request.uid, "controller": true,
        });
        errand.templates.iter_mut().for_each(|template| template["metadata"]["ownerReferences"] = json!([owner]));
        errand.stage = Stage::HandingOver;
        self.go_on(id);
    }

    fn go_on(&mut self, id: Id) {
        self.exchanges.close(id);
        self.lanes.push(Lane::Urgent, id, self.now);
    }

    pub(super) fn examine_errand(&mut self, id: Id) -> Move {
        let Some(errand) = self.provisioning.errands.get(&id) else { return Move::Rest(None) };
        let next = self.workloads.get(&errand.workload).map(|record| &record.stored).and_then(|stored| {
            let meta = &stored.meta;
            let template = |verb: Verb, body: &Value| {
                let name = body["metadata"]["name"].as_str().filter(|_| verb == Verb::Update);
                let collection = format!("/api/v1/namespaces/{}/podtemplates", meta.namespace);
                (Request::new(verb, name.map_or(collection.clone(), |name| format!("{collection}/{name}")), body), None)
            };
            Some(match &errand.stage {
                Stage::Reading => (Request::get(Source::Workload, &meta.namespace, &meta.name), None),
                Stage::Making(left, request) => match left.front() {
                    Some((verb, body)) => template(*verb, body),
                    None => {
                        let message = format!("Created ProvisioningRequest {}", errand.name);
                        let event = self.event(stored, Event::new("ProvisioningRequestCreated", message));
                        let path = Source::ProvisioningRequest.collection(&meta.namespace);
                        (Request::new(Verb::Create, path, request), event)
                    }
                },
                Stage::HandingOver => template(Verb::Update, errand.templates.last()?),
            })
        });
        let Some((request, event)) = next else {
            self.end_errand(id);
            return Move::Rest(None);
        };
        Move::send(request, &Arc::default(), event.into_iter().collect())
    }

    /// Unless it goes on at once, the same step is tried again after a pause.
    pub(super) fn errand_answered(&mut self, id: Id, outcome: Outcome) {
        let Some(errand) = self.provisioning.errands.get_mut(&id) else { return };
        match (&mut errand.stage, outcome) {
            (Stage::HandingOver, Outcome::Done(_) | Outcome::NotFound | Outcome::Refused(_)) => {
                drop(errand.templates.pop())
            }
            (Stage::Reading, Outcome::Done(workload)) => return self.draw_up(id, &workload),
            (Stage::Making(left, _), Outcome::Done(_)) if !left.is_empty() => drop(left.pop_front()),
            // It is left over from an earlier admission, perhaps on other flavors.
            (Stage::Making(left, _), Outcome::Conflict) if left.front().is_some_and(|next| next.0 == Verb::Create) => {
                left[0].0 = Verb::Update;
            }
            (Stage::Making(..), Outcome::NotFound) => return errand.stage = Stage::Reading,
            (_, Outcome::Refused(why)) => return self.give_up(id, why),
            _ => return,
        }
        self.go_on(id);
    }

    fn draw_up(&mut self, id: Id, read: &Object) {
        let (Some(errand), workload) = (self.provisioning.errands.get_mut(&id), decode::<Workload>(&read.json).0)
        else {
            return;
        };
        let stored = self.workloads.get(&errand.workload).map(|record| &record.stored);
        let is_as_seen = stored
            .is_some_and(|own| own.meta.uid == read.meta.uid && own.status.admission == workload.status.admission);
        let Some((_, config)) = self.catalog.provisioning(&errand.check).filter(|_| is_as_seen) else { return };
        match provisioning::objects(&self.catalog, &workload, config, &errand.name) {
            Ok((templates, request)) => {
                errand.stage =
                    Stage::Making(templates.iter().map(|body| (Verb::Create, body.clone())).collect(), request);
                errand.templates = templates;
                // After a refusal, the pauses between tries must go on growing.
                if errand.complaint.is_none() {
                    self.go_on(id);
                }
            }
            Err(why) => self.give_up(id, why),
        }
    }

    /// For now: it starts afresh after a pause, when the config may have been mended.
    fn give_up(&mut self, id: Id, why: String) {
        let Some(errand) = self.provisioning.errands.get_mut(&id) else { return };
        (errand.stage, errand.complaint) = (Stage::Reading, Some(why));
        self.lanes.push(Lane::Urgent, errand.workload, self.now);
    }
}
