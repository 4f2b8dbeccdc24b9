//! Pod groups, and the script that creates their pods and replaces those that are lost.

use std::rc::Rc;

use berth_api::keys;
use serde_json::Value;

use super::{Submission, pod};
use crate::simulation::api_server::ApiServer;
use crate::simulation::object_ext::ObjectExt;
use crate::simulation::world::{Author, World};
use crate::watched_kind::WatchedKind::Pod;

fn members(group: &Submission, server: &ApiServer) -> Vec<Rc<Value>> {
    server.select(Pod, |pod| pod.label(keys::GROUP_NAME) == group.name && !pod.is_deleting())
}

/// A pod that Berth has begun to stop has not done its work, however it exits.
fn has_done_its_work(pod: &Value) -> bool {
    pod.phase() == "Succeeded" && !pod.is("TerminationTarget")
}

pub(super) fn has_succeeded(group: &Submission, server: &ApiServer) -> bool {
    members(group, server).iter().filter(|pod| has_done_its_work(pod)).count() as u64 >= group.pods
}

/// Creates one missing pod. That change has the group synced again, so Berth also sees incomplete groups.
pub(in crate::simulation) fn sync(world: &mut World, name: &str) {
    let Some(group) = world.jobs.get(name).filter(|group| !has_succeeded(group, &world.server)).cloned() else {
        return;
    };
    // A succeeded pod loses its finalizer if the Workload is deleted. The next Workload needs a whole new group.
    let is_lost = |pod: &Rc<Value>| pod.has_exited() && !(has_done_its_work(pod) && pod.has_finalizer(keys::MANAGED));
    let (lost, kept): (Vec<_>, Vec<_>) = members(&group, &world.server).into_iter().partition(is_lost);
    lost.iter().for_each(|pod| world.delete(Author::User, Pod, pod.name()));
    if (kept.len() as u64) < group.pods {
        let mut pod = pod::manifest(&group, &format!("{name}-{}", world.server.version));
        pod["metadata"]["labels"][keys::GROUP_NAME] = name.into();
        pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = group.pods.to_string().into();
        world.create(Author::User, Pod, pod);
    }
}

pub(super) fn delete_member(group: &Submission, world: &mut World) {
    if let Some(pod) = members(group, &world.server).iter().find(|pod| !pod.has_exited()) {
        world.delete(Author::User, Pod, pod.name());
    }
}

pub(super) fn delete(group: &Submission, world: &mut World) {
    members(group, &world.server).iter().for_each(|pod| world.delete(Author::User, Pod, pod.name()));
}
