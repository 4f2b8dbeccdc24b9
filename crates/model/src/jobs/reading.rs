//! What a kind finds in a job: its pod sets, or why they cannot be read.

use std::borrow::Cow;

use berth_api::json::{at, field_path};
use berth_api::names;
use berth_api::problem::Problems;
use berth_api::resources::MAX_POD_SETS;
use berth_engine::Name;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::steering::{Layout, Slot};
use super::{JobKind, TrainingRuntimes};

/// A Workload's counts have 32 bits and a sign.
const MAX_COUNT: u32 = i32::MAX.unsigned_abs();

pub(super) struct Reading<'a> {
    pub(super) job: &'a Value,
    pub(super) runtimes: Option<&'a TrainingRuntimes>,
    pub(super) problems: Problems,
}

/// One pod set of a job.
pub(super) struct PodSource<'a> {
    pub(super) name: Name,
    /// As the pods will be, which is not always as the job has it.
    pub(super) template: Cow<'a, Value>,
    /// Where the user finds the template.
    pub(super) origin: String,
    /// Whether the Workload goes without the template's metadata.
    pub(super) is_bare: bool,
    pub(super) count: u32,
    pub(super) min_count: Option<u32>,
    /// Whether a restart of the job would run its succeeded pods again.
    pub(super) may_rerun: bool,
    /// The pod sets that must have succeeded before its pods are made.
    pub(super) starts_after: Vec<Name>,
    /// Where the admitted count is written, if the set may shrink.
    pub(super) count_fields: Vec<&'static str>,
    pub(super) ranks: Ranks,
    pub(super) slot: Slot,
}

/// The pod labels by which a set's pods are put in order.
#[derive(Default)]
pub(super) struct Ranks {
    pub(super) index_label: Option<String>,
    /// For pods that come in equal groups, each counting from 0.
    pub(super) group_label: Option<String>,
    pub(super) groups: Option<u32>,
}

impl PodSource<'_> {
    #[must_use]
    pub(super) fn indexed_by(mut self, label: &str) -> Self {
        self.ranks.index_label = Some(label.to_owned());
        self
    }
}

impl<'a> Reading<'a> {
    /// Without the objects that the job refers to.
    pub(super) fn alone(job: &'a Value) -> Self {
        Self { job, runtimes: None, problems: Problems::default() }
    }

    /// The job's pod sets, and all that is wrong with them.
    pub(super) fn of(kind: &JobKind, job: &'a Value, runtimes: &'a TrainingRuntimes) -> (Vec<PodSource<'a>>, Problems) {
        let mut reading = Self { runtimes: Some(runtimes), ..Self::alone(job) };
        let sources = (kind.pod_sets)(&mut reading);
        reading.check(&sources);
        (sources, reading.problems)
    }

    fn check(&mut self, sources: &[PodSource]) {
        if !(1..=MAX_POD_SETS).contains(&sources.len()) && self.problems.is_empty() {
            let message = format_args!("has {} pod templates, but must have from 1 to {MAX_POD_SETS}", sources.len());
            return self.problems.add(field_path("/spec"), message);
        }
        for (index, PodSource { name, template, origin, count, .. }) in sources.iter().enumerate().take(MAX_POD_SETS) {
            let path = || field_path(origin);
            if template["spec"]["containers"].as_array().is_none_or(Vec::is_empty) {
                self.problems.add(path().field("spec.containers"), "must list at least one container");
            }
            if *count > MAX_COUNT {
                self.problems.add(path(), format_args!("is for more than {MAX_COUNT} pods; ask for fewer"));
            }
            if let Err(why) = names::dns_label(name) {
                self.problems.add(path(), format_args!("would be the pod set {name:?}, but that name {why}"));
            } else if sources[..index].iter().any(|earlier| earlier.name == *name) {
                self.problems.add(path(), format_args!("would be a second pod set named {name}; rename one"));
            }
        }
    }

    pub(super) fn at(&self, pointer: &str) -> &'a Value {
        at(self.job, pointer)
    }

    pub(super) fn refuse(&mut self, pointer: &str, why: impl std::fmt::Display) {
        self.problems.invalid(field_path(pointer), self.at(pointer), why);
    }

    /// None if the field is absent.
    pub(super) fn count(&mut self, pointer: &str) -> Option<u32> {
        let written = Some(self.at(pointer)).filter(|written| !written.is_null())?;
        let count = written.as_u64().and_then(|count| u32::try_from(count).ok()).filter(|count| *count <= MAX_COUNT);
        if count.is_none() {
            self.refuse(pointer, format_args!("must be a whole number from 0 to {MAX_COUNT}, without quotes"));
        }
        count
    }

    /// Pointers to the items of a list, which may be absent.
    pub(super) fn items(&mut self, pointer: &str) -> Vec<String> {
        let list = self.at(pointer);
        if !list.is_null() && !list.is_array() {
            self.refuse(pointer, "must be a list");
        }
        (0..list.as_array().map_or(0, Vec::len)).map(|index| format!("{pointer}/{index}")).collect()
    }

    /// A pod set whose template is at `pointer`, and is steered there.
    pub(super) fn pods(&self, name: &str, pointer: String, count: u32) -> PodSource<'a> {
        let scaffold = self.scaffold(&format!("{pointer}/metadata"), json!({}));
        PodSource {
            name: name.to_ascii_lowercase().into(),
            template: Cow::Borrowed(self.at(&pointer)),
            origin: pointer.clone(),
            is_bare: false,
            count,
            min_count: None,
            may_rerun: false,
            starts_after: Vec::new(),
            count_fields: Vec::new(),
            ranks: Ranks::default(),
            slot: Slot { at: pointer, layout: Layout::Template, scaffold },
        }
    }

    /// The JSON patch operation, if one is needed, that makes an object that is missing.
    pub(super) fn scaffold(&self, pointer: &str, object: Value) -> Vec<PatchOperation> {
        Vec::from_iter((!self.at(pointer).is_object()).then(|| berth_api::json::patch::set(pointer, object)))
    }
}
