//! Jobs that are resized while they run.

use berth_api::keys;
use serde_json::{Value, json};

use super::{Submission, job};
use crate::simulation::api_server::JOB;
use crate::simulation::cluster::{Task, enqueue};
use crate::simulation::object_ext::ObjectExt;
use crate::simulation::rng::Rng;
use crate::simulation::scenario::MAX_PODS;
use crate::simulation::world::{Author, SECOND, World};

/// It has enough completions to use any parallelism that it is resized to.
pub(super) fn manifest(job: &Submission, rng: &mut Rng) -> Value {
    let (mut metadata, mut template) = (job.metadata(), job.pod_template());
    metadata["annotations"] = json!({keys::ELASTIC: "true"});
    template["spec"]["schedulingGates"] = json!([{"name": keys::ELASTIC}]);
    job::manifest_with(metadata, job.pods, MAX_PODS + rng.range(0..=1), template)
}

/// While there are faults, an autoscaler resizes each job that runs, every few seconds.
pub(in crate::simulation) fn autoscale_soon(world: &mut World, job: &Value) {
    if world.has_faults && job.annotation(keys::ELASTIC) == "true" && !job.is_suspended() && !job.has_ended() {
        let delay = world.rng.range(SECOND..=12 * SECOND);
        enqueue(world, Task::ResizeJob, job.name(), delay);
    }
}

pub(in crate::simulation) fn resize(world: &mut World, name: &str) {
    let patch = json!({"spec": {"parallelism": world.rng.range(1..=MAX_PODS)}});
    world.patch(Author::User, JOB, name, &patch);
}
