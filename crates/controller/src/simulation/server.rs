//! A model of the API server, with one namespace.

use std::collections::BTreeMap;
use std::rc::Rc;

use berth_model::jobs::JOB_KINDS;
use serde_json::{Value, json};

use super::stored::{Stored, items};
use crate::lifecycle::conditions::{EARLIER_SIZES, WAITING_FOR_REPLACEMENT_PODS};
use crate::object::Object;
use crate::request::{ADMISSION_MANAGER, GROUP_MANAGER, Outcome, RECLAIM_MANAGER, Request, Verb};
use crate::watched_kind::WatchedKind;

pub(super) const NAMESPACE: &str = "team";
pub(super) const JOB: WatchedKind = WatchedKind::Job(0);

/// One change of one object.
pub(super) struct Revision {
    pub(super) source: WatchedKind,
    pub(super) before: Option<Rc<Value>>,
    /// As a watch shows it: after a deletion, the last state under a new version.
    pub(super) object: Rc<Value>,
    pub(super) is_gone: bool,
}

#[derive(Default)]
pub(super) struct Server {
    objects: BTreeMap<WatchedKind, BTreeMap<String, Rc<Value>>>,
    pub(super) version: u64,
    pub(super) now: jiff::Timestamp,
    /// The last change, until the world has taken note of it.
    pub(super) news: Option<Revision>,
}

pub(super) fn on_the_wire(object: &Value) -> Box<Object> {
    serde_json::from_str(&object.to_string()).unwrap()
}

/// The kind, the name, and whether it is the status that a path stands for. None for Events.
pub(super) fn route(path: &str) -> Option<(WatchedKind, &str, bool)> {
    let path = Some(path).filter(|path| !path.ends_with("/events"))?;
    let (path, is_status) = path.strip_suffix("/status").map_or((path, false), |path| (path, true));
    let kinds = [
        ("workloads", WatchedKind::Workload),
        ("clusterqueues", WatchedKind::ClusterQueue),
        ("localqueues", WatchedKind::LocalQueue),
        ("configmaps", WatchedKind::UsagePage),
        ("cohorts", WatchedKind::Cohort),
        ("resourceflavors", WatchedKind::ResourceFlavor),
        ("admissionchecks", WatchedKind::AdmissionCheck),
        ("provisioningrequests", WatchedKind::ProvisioningRequest),
        ("topologies", WatchedKind::Topology),
    ];
    let jobs = JOB_KINDS.iter().map(|kind| (kind.plural, WatchedKind::of_job(kind)));
    let (parent, last) = path.rsplit_once('/')?;
    kinds.into_iter().chain(jobs).find_map(|(plural, source)| {
        let name = (last == plural).then_some("").or(parent.ends_with(&format!("/{plural}")).then_some(last))?;
        Some((source, name, is_status))
    })
}

impl Server {
    pub(super) fn get(&self, source: WatchedKind, name: &str) -> Option<&Rc<Value>> {
        self.objects.get(&source)?.get(name)
    }

    pub(super) fn list(&self, source: WatchedKind) -> impl Iterator<Item = &Value> {
        self.objects.get(&source).into_iter().flat_map(BTreeMap::values).map(Rc::as_ref)
    }

    pub(super) fn names(&self, source: WatchedKind) -> Vec<String> {
        self.list(source).map(|object| object.name().to_owned()).collect()
    }

    pub(super) fn stamp(&self) -> String {
        format!("{:.0}", self.now)
    }

    fn commit(&mut self, source: WatchedKind, mut object: Value, is_gone: bool) -> Rc<Value> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let (object, objects) = (Rc::new(object), self.objects.entry(source).or_default());
        let name = object.name().to_owned();
        let before = if is_gone { objects.remove(&name) } else { objects.insert(name, object.clone()) };
        let unread = self.news.replace(Revision { source, before, object: object.clone(), is_gone });
        assert!(unread.is_none(), "a revision went unchecked");
        object
    }

    /// None if the name is taken.
    pub(super) fn create(&mut self, source: WatchedKind, mut object: Value) -> Option<Rc<Value>> {
        if self.get(source, object.name()).is_some() {
            return None;
        }
        let born = json!({"uid": format!("uid-{}", self.version), "generation": 1, "creationTimestamp": self.stamp()});
        json_patch::merge(&mut object["metadata"], &born);
        Some(self.commit(source, object, false))
    }

    /// A write that changes nothing keeps the version.
    pub(super) fn replace(&mut self, source: WatchedKind, mut object: Value) -> Rc<Value> {
        let old = self.get(source, object.name()).unwrap().clone();
        if object == *old {
            return old;
        }
        if object["spec"] != old["spec"] {
            object["metadata"]["generation"] = (old.number("metadata", "generation") + 1).into();
        }
        let is_gone = object.is_deleting() && !object.has_finalizers();
        self.commit(source, object, is_gone)
    }

    pub(super) fn delete(&mut self, source: WatchedKind, name: &str) -> Option<Rc<Value>> {
        let mut object = Value::clone(self.get(source, name)?);
        if !object.is_deleting() {
            object["metadata"]["deletionTimestamp"] = self.stamp().into();
            object["metadata"]["generation"] = (object.number("metadata", "generation") + 1).into();
        }
        Some(self.replace(source, object))
    }

    pub(super) fn serve(&mut self, request: &Request) -> Outcome {
        let (Request { verb, path, .. }, body) = (request, &request.json());
        let done = |object: Option<Rc<Value>>| object.map_or(Outcome::Conflict, |new| Outcome::Done(on_the_wire(&new)));
        let Some((source, name, is_status)) = route(path) else { return Outcome::Done(on_the_wire(&json!({}))) };
        if *verb == Verb::Create {
            return done(self.create(source, body.clone()));
        }
        let Some(old) = self.get(source, name).cloned() else { return Outcome::NotFound };
        let mut new = Value::clone(&old);
        match verb {
            Verb::Get | Verb::GetQueuedAncestor | Verb::Create => return done(Some(old)),
            Verb::Delete => {
                let is_met = body["preconditions"] == json!({"uid": old.uid(), "resourceVersion": old.version()});
                return done(is_met.then(|| self.delete(source, name)).flatten());
            }
            Verb::Update => new = body.clone(),
            Verb::Apply(manager) => apply(&mut new, body, manager),
            // As in the real one, a patch that does not fit is refused before its version is looked at.
            Verb::JsonPatch => {
                let patch: json_patch::Patch = serde_json::from_value(body.clone()).unwrap();
                if let Err(error) = json_patch::patch(&mut new, &patch) {
                    assert_ne!(body[0]["value"], old.version(), "a patch does not fit its own version: {error}");
                    return Outcome::Refused(error.to_string());
                }
            }
        }
        if new.version() != old.version() {
            return Outcome::Conflict;
        }
        let (mut new, status) =
            if is_status { (Value::clone(&old), new["status"].take()) } else { (new, old["status"].clone()) };
        if !status.is_null() {
            new["status"] = status;
        }
        refuse_forbidden_changes(source, &old, &new);
        done(Some(self.replace(source, new)))
    }
}

/// Each part of a status has one manager. What that leaves out is removed.
fn apply(object: &mut Value, body: &Value, manager: &str) {
    let manager_of = |part: &str| match part {
        "reclaimablePods" | EARLIER_SIZES => RECLAIM_MANAGER,
        WAITING_FOR_REPLACEMENT_PODS => GROUP_MANAGER,
        _ => ADMISSION_MANAGER,
    };
    let of_condition = |condition: &Value| manager_of(condition["type"].as_str().unwrap_or_default());
    let mut status = object["status"].as_object().cloned().unwrap_or_default();
    status.retain(|field, _| manager_of(field) != manager);
    status.extend(body["status"].as_object().cloned().unwrap_or_default());
    let others = items(&object["status"]["conditions"]).iter().filter(|own| of_condition(own) != manager);
    let mut conditions = Vec::from_iter(others.chain(items(&body["status"]["conditions"])).cloned());
    conditions.sort_by_key(of_condition);
    status.insert("conditions".to_owned(), conditions.into());
    object["status"] = status.into();
    object["metadata"]["resourceVersion"] = body.version().into();
}

/// The controller has seen the version that it writes to, so it has no excuse for any of these.
fn refuse_forbidden_changes(source: WatchedKind, old: &Value, new: &Value) {
    let is_kept = |part: &str, field: &str| old[part][field] == new[part][field];
    assert!(!old.is_deleting() || old.has_finalizers() || !new.has_finalizers(), "a finalizer is added too late");
    if source == JOB {
        let is_mutable = old.is_suspended() && old["status"]["startTime"].is_null();
        assert!(is_mutable || is_kept("spec", "template"), "the template of {} is immutable", old.name());
    } else if source == WatchedKind::Pod {
        assert!(old.is_gated() || is_kept("spec", "nodeSelector"), "the selector of {} is immutable", old.name());
    } else if old.is("QuotaReserved") && new.is("QuotaReserved") {
        let [before, after] = [old, new].map(|workload| {
            let given = &workload["status"]["admission"]["podSetAssignments"][0];
            (
                &workload["status"]["admission"]["clusterQueue"],
                &given["flavors"],
                &given["count"],
                &given["resourceUsage"],
            )
        });
        let is_elastic = old["metadata"]["annotations"][berth_api::keys::ELASTIC] == "true";
        let are_kept = (is_elastic || is_kept("spec", "podSets")) && is_kept("spec", "queueName") && before == after;
        assert!(are_kept && new.pods_held() <= old.pods_held(), "{} changes while it holds quota", old.name());
    }
}
