//! A model of the API server, with one namespace.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use berth_model::jobs::{JOB_KINDS, JobKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::object_ext::{ObjectExt, items};
use crate::lifecycle::after;
use crate::lifecycle::conditions::{EARLIER_SIZES, WAITING_FOR_REPLACEMENT_PODS};
use crate::object::{Meta, Object};
use crate::request::{ADMISSION_MANAGER, GROUP_MANAGER, Outcome, RECLAIM_MANAGER, Request, Verb};
use crate::watched_kind::{Observation, WatchedKind};

pub(super) const NAMESPACE: &str = "team";
pub(super) const JOB: WatchedKind = WatchedKind::Job(0);
/// A finalizer that stands in for a pod's grace period. A pod has it from when it is bound until it has stopped.
pub(super) const KUBELET: &str = "kubelet";

/// One change of one object.
pub(super) struct Revision {
    pub(super) kind: WatchedKind,
    pub(super) before: Option<Rc<Value>>,
    /// As a watch shows it: after a deletion, the last state under a new version.
    pub(super) object: Rc<Value>,
    pub(super) is_removed: bool,
}

impl Revision {
    /// Null if the object is new.
    pub(super) fn previous(&self) -> &Value {
        self.before.as_deref().unwrap_or(&Value::Null)
    }

    /// Whether it makes the condition true.
    pub(super) fn sets(&self, type_: &str) -> bool {
        self.object.is(type_) && !self.previous().is(type_)
    }

    /// Whether it removes the scheduling gate.
    pub(super) fn lifts(&self, gate: &str) -> bool {
        self.previous().has_gate(gate) && !self.object.has_gate(gate)
    }

    pub(super) fn observation(&self) -> Observation {
        let object = to_object(&self.object);
        if self.is_removed { Observation::Deleted(object) } else { Observation::Present(object) }
    }
}

#[derive(Default)]
pub(super) struct ApiServer {
    objects: BTreeMap<WatchedKind, BTreeMap<String, Rc<Value>>>,
    pub(super) version: u64,
    /// Keeps the UIDs of several clusters apart.
    pub(super) uid_prefix: &'static str,
    pub(super) now: jiff::Timestamp,
    /// The last change, until it is taken to be shown to the watches.
    pub(super) unpublished: Option<Revision>,
}

pub(super) fn job_kind(name: &str) -> WatchedKind {
    WatchedKind::of_job(JobKind::named(name).unwrap())
}

/// As the client decodes it. Parsing the JSON text instead would take a quarter of the simulation's time.
pub(super) fn to_object(object: &Value) -> Box<Object> {
    let meta = Meta::deserialize(&object["metadata"]).unwrap();
    Box::new(Object { meta, json: serde_json::value::to_raw_value(object).unwrap() })
}

/// The client asks for nothing but the metadata in the response to a write.
fn metadata_only(object: &Value) -> Box<Object> {
    to_object(&json!({"metadata": {"name": object.name(), "uid": object.uid(), "resourceVersion": object.version()}}))
}

/// The kind and the name in a path, and whether it is that of the status subresource. None for Events.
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
        ("reservations", WatchedKind::Reservation),
        ("multikueueclusters", WatchedKind::MultiKueueCluster),
    ];
    let kind_of = |segment: &str| {
        let job = || JOB_KINDS.iter().find(|kind| kind.plural == segment).map(|kind| WatchedKind::of_job(kind));
        kinds.iter().find(|(plural, _)| *plural == segment).map(|(_, kind)| *kind).or_else(job)
    };
    let mut segments = path.rsplit('/');
    let (last, parent) = (segments.next()?, segments.next()?);
    kind_of(parent).map(|kind| (by_name(kind, last), last, is_status)).or_else(|| Some((kind_of(last)?, "", is_status)))
}

/// Two kinds are ConfigMaps. The real API server tells them apart by their labels.
fn by_name(kind: WatchedKind, name: &str) -> WatchedKind {
    if kind == WatchedKind::UsagePage && !name.starts_with("berth-usage-") { WatchedKind::History } else { kind }
}

impl ApiServer {
    pub(super) fn get(&self, kind: WatchedKind, name: &str) -> Option<&Rc<Value>> {
        self.objects.get(&kind)?.get(name)
    }

    pub(super) fn list(&self, kind: WatchedKind) -> impl Iterator<Item = &Value> {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values).map(Rc::as_ref)
    }

    pub(super) fn select(&self, kind: WatchedKind, is_selected: impl Fn(&Value) -> bool) -> Vec<Rc<Value>> {
        let objects = self.objects.get(&kind).into_iter().flat_map(BTreeMap::values);
        objects.filter(|object| is_selected(object)).cloned().collect()
    }

    /// A list, as a watch reports it.
    pub(super) fn observe_all(&self, kind: WatchedKind) -> impl Iterator<Item = Observation> {
        let objects = self.list(kind).map(|object| Observation::Present(to_object(object)));
        [Observation::Listing].into_iter().chain(objects).chain([Observation::Listed])
    }

    pub(super) fn names(&self, kind: WatchedKind) -> Vec<String> {
        self.list(kind).map(|object| object.name().to_owned()).collect()
    }

    pub(super) fn timestamp(&self) -> String {
        format!("{:.0}", self.now)
    }

    fn commit(&mut self, kind: WatchedKind, mut object: Value, is_removed: bool) -> Rc<Value> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let (object, objects) = (Rc::new(object), self.objects.entry(kind).or_default());
        let name = object.name().to_owned();
        let before = if is_removed { objects.remove(&name) } else { objects.insert(name, object.clone()) };
        let unchecked = self.unpublished.replace(Revision { kind, before, object: object.clone(), is_removed });
        assert!(unchecked.is_none(), "a revision went unchecked");
        object
    }

    /// None if the name is taken.
    pub(super) fn create(&mut self, kind: WatchedKind, mut object: Value) -> Option<Rc<Value>> {
        if self.get(kind, object.name()).is_some() {
            return None;
        }
        let generated = json!({"uid": format!("{}uid-{}", self.uid_prefix, self.version), "generation": 1, "creationTimestamp": self.timestamp()});
        json_patch::merge(&mut object["metadata"], &generated);
        Some(self.commit(kind, object, false))
    }

    /// A write that changes nothing keeps the version.
    pub(super) fn replace(&mut self, kind: WatchedKind, mut object: Value) -> Rc<Value> {
        let old = self.get(kind, object.name()).unwrap().clone();
        if object == *old {
            return old;
        }
        if object["spec"] != old["spec"] {
            object["metadata"]["generation"] = (old.number("metadata", "generation") + 1).into();
        }
        let is_removed = object.is_deleting() && !object.has_finalizers();
        self.commit(kind, object, is_removed)
    }

    pub(super) fn delete(&mut self, kind: WatchedKind, name: &str) -> Option<Rc<Value>> {
        let mut object = Value::clone(self.get(kind, name)?);
        if !object.is_deleting() {
            let grace =
                if object.has_finalizer(KUBELET) { object.number("spec", "terminationGracePeriodSeconds") } else { 0 };
            object["metadata"]["deletionTimestamp"] =
                format!("{:.0}", after(self.now, Duration::from_secs(grace))).into();
            object["metadata"]["generation"] = (object.number("metadata", "generation") + 1).into();
        }
        Some(self.replace(kind, object))
    }

    pub(super) fn serve(&mut self, request: &Request) -> Outcome {
        let done = |object: Option<Rc<Value>>| object.map_or(Outcome::Conflict, |it| Outcome::Done(metadata_only(&it)));
        let Some((kind, name, is_status)) = route(&request.path) else {
            return Outcome::Done(metadata_only(&Value::Null));
        };
        let (verb, body) = (request.verb, request.json());
        if verb == Verb::Create {
            return done(self.create(by_name(kind, body.name()), body));
        }
        let Some(old) = self.get(kind, name).cloned() else { return Outcome::NotFound };
        let mut new = Value::clone(&old);
        match verb {
            Verb::Get | Verb::GetQueuedAncestor | Verb::Create => return Outcome::Done(to_object(&old)),
            Verb::Delete => {
                let [uid, version] = ["uid", "resourceVersion"].map(|field| &body["preconditions"][field]);
                let is_met = uid == old.uid() && (version.is_null() || version == old.version());
                return done(is_met.then(|| self.delete(kind, name)).flatten());
            }
            Verb::Update => new = body,
            Verb::Apply(manager) => apply(&mut new, body, manager),
            // As in the real API server, a patch that does not fit is refused before its version is looked at.
            Verb::JsonPatch => {
                let patch = json_patch::Patch::deserialize(&body).unwrap();
                if let Err(error) = json_patch::patch(&mut new, &patch) {
                    assert_ne!(body[0]["value"], old.version(), "a patch does not fit its own version: {error}");
                    return Outcome::Refused(error.to_string());
                }
            }
        }
        if new.version() != old.version() {
            return Outcome::Conflict;
        }
        // A write to the status changes nothing else, and any other write leaves the status alone.
        if is_status {
            let status = new["status"].take();
            new = Value::clone(&old);
            new["status"] = status;
        } else if !old["status"].is_null() {
            new["status"] = old["status"].clone();
        }
        check_immutable_fields(kind, &old, &new);
        done(Some(self.replace(kind, new)))
    }
}

/// Server-side apply, simplified: each part of a status has one field manager, and loses what that manager leaves out.
fn apply(object: &mut Value, mut body: Value, manager: &str) {
    let manager_of = |part: &str| match part {
        "reclaimablePods" | EARLIER_SIZES => RECLAIM_MANAGER,
        WAITING_FOR_REPLACEMENT_PODS => GROUP_MANAGER,
        _ => ADMISSION_MANAGER,
    };
    let of_condition = |condition: &Value| manager_of(condition["type"].as_str().unwrap_or_default());
    let take_status = |object: &mut Value| match object["status"].take() {
        Value::Object(mut fields) => (fields.remove("conditions").unwrap_or_default(), fields),
        _ => Default::default(),
    };
    let ((old_conditions, mut status), (new_conditions, applied)) = (take_status(object), take_status(&mut body));
    status.retain(|field, _| manager_of(field) != manager);
    status.extend(applied);
    let others = items(&old_conditions).iter().filter(|condition| of_condition(condition) != manager);
    let mut conditions = Vec::from_iter(others.chain(items(&new_conditions)).cloned());
    conditions.sort_by_key(of_condition);
    status.insert("conditions".to_owned(), conditions.into());
    object["status"] = status.into();
    object["metadata"]["resourceVersion"] = body.version().into();
}

/// The real API server would refuse these changes. The controller has seen the version that it writes to, so sending one
/// is a bug.
fn check_immutable_fields(kind: WatchedKind, old: &Value, new: &Value) {
    let is_kept = |part: &str, field: &str| old[part][field] == new[part][field];
    assert!(!old.is_deleting() || old.has_finalizers() || !new.has_finalizers(), "a finalizer is added too late");
    if kind == JOB {
        let is_mutable = old.is_suspended() && old["status"]["startTime"].is_null();
        assert!(is_mutable || is_kept("spec", "template"), "the template of {} is immutable", old.name());
    } else if kind == WatchedKind::Pod {
        assert!(old.is_gated() || is_kept("spec", "nodeSelector"), "the selector of {} is immutable", old.name());
    } else if old.is("QuotaReserved") && new.is("QuotaReserved") {
        let [before, after] = [old, new].map(|workload| {
            let admission = &workload["status"]["admission"];
            let assignments = items(&admission["podSetAssignments"]).iter();
            let fixed = assignments.map(|assignment| ["flavors", "count", "resourceUsage"].map(|it| &assignment[it]));
            (&admission["clusterQueue"], Vec::from_iter(fixed))
        });
        let is_elastic = old.annotation(berth_api::keys::ELASTIC) == "true";
        let are_kept = (is_elastic || is_kept("spec", "podSets")) && is_kept("spec", "queueName") && before == after;
        assert!(are_kept && new.reserved_pods() <= old.reserved_pods(), "{} changes while it holds quota", old.name());
    }
}
