//! Reads Kubernetes' own kinds as strictly as `kubectl apply` does.
//!
//! It is a crate of its own so that it can be built without optimisation: the decoders of pod templates are so large
//! that optimising them takes longer than all the rest.

use berth_api::problem::{FieldPath, Problems};
use berth_api::{json, names};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

/// Deserializes an object, and reports unknown fields and invalid names.
pub fn read<T: DeserializeOwned>(object: &Value) -> Result<T, Problems> {
    let mut problems = Problems::default();
    let mut unknown =
        |path: Path| problems.add(field_path(&path), "is not a known field; check its spelling and indentation");
    let outcome = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(object, &mut unknown));
    check_names(object, &mut problems);
    match outcome {
        Ok(typed) => problems.or(typed),
        Err(error) => {
            problems.add(FieldPath::new(error.path().to_string()), error.inner());
            Err(problems)
        }
    }
}

/// The problems for which `kubectl apply` would refuse a job. For a kind that is not built into Kubernetes, only the
/// names are checked.
pub fn job_problems(kind: &str, job: &Value) -> Problems {
    let mut problems = Problems::default();
    match kind {
        "Job" => problems = read::<Job>(job).err().unwrap_or_default(),
        "Pod" => problems = read::<Pod>(job).err().unwrap_or_default(),
        "Deployment" => problems = read::<Deployment>(job).err().unwrap_or_default(),
        "StatefulSet" => problems = read::<StatefulSet>(job).err().unwrap_or_default(),
        _ => check_names(job, &mut problems),
    }
    problems
}

/// Checks the name and the namespace of any object.
pub fn check_names(object: &Value, problems: &mut Problems) {
    let (metadata, path) = (&object["metadata"], FieldPath::new("metadata"));
    let rules = [("name", names::dns_subdomain as fn(&str) -> _), ("namespace", names::dns_label)];
    for (field, rule) in rules {
        if let Some(text) = json::text(&metadata[field])
            && let Err(why) = rule(text)
        {
            problems.invalid(path.field(field), text, why);
        }
    }
    if [&metadata["name"], &metadata["generateName"]].iter().all(|name| name.is_null() || *name == "") {
        problems.add(path.field("name"), "is required");
    }
}

fn field_path(path: &Path) -> FieldPath {
    match path {
        Path::Root => FieldPath::default(),
        Path::Seq { parent, index } => field_path(parent).at(index),
        Path::Map { parent, key } => field_path(parent).field(&key.escape_debug().to_string()),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field_path(parent),
    }
}
