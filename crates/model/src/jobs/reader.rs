//! The helpers with which a job kind finds the pod sets in a job's JSON, and reports invalid fields.

use std::borrow::Cow;

use berth_api::json::{at, field_path};
use berth_api::names;
use berth_api::problem::Problems;
use berth_api::resources::MAX_POD_SETS;
use berth_engine::Name;
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::JobKind;
use super::start_stop::{InjectionSite, Layout};
use crate::catalog::TrainingRuntimes;

/// A Workload's counts are signed 32-bit integers.
const MAX_COUNT: u32 = i32::MAX.unsigned_abs();

/// Is given to [`JobKind::pod_sets`]. Fields are addressed by JSON pointers into the job.
pub(super) struct JobReader<'a> {
    pub(super) job: &'a Value,
    pub(super) runtimes: Option<&'a TrainingRuntimes>,
    pub(super) problems: Problems,
}

/// One pod set of a job. Make it with [`JobReader::pod_set`], and then change the fields that differ.
pub(super) struct PodSetSource<'a> {
    pub(super) name: Name,
    /// The template as the pods will be created, including any containers that the operator adds.
    pub(super) template: Cow<'a, Value>,
    /// The JSON pointer to the template in the job, for error messages.
    pub(super) origin: String,
    /// Whether the template's metadata is left out of the Workload.
    pub(super) omits_metadata: bool,
    pub(super) count: u32,
    /// The fewest pods that the job can start with, if it allows partial admission.
    pub(super) min_count: Option<u32>,
    /// Whether a restart of the job would run its succeeded pods again.
    pub(super) may_rerun: bool,
    /// The pod sets that must have succeeded before the pods of this pod set are created.
    pub(super) starts_after: Vec<Name>,
    /// The fields to which the admitted count is written after a partial admission.
    pub(super) count_fields: Vec<&'static str>,
    pub(super) ranks: RankLabels,
    pub(super) site: InjectionSite,
}

/// The pod labels that give each pod its rank, for topology-aware scheduling.
#[derive(Default)]
pub(super) struct RankLabels {
    pub(super) index_label: Option<String>,
    /// For pods that come in equal subgroups, each indexed from 0: the label with the subgroup's index, and the number
    /// of subgroups.
    pub(super) group_label: Option<String>,
    pub(super) groups: Option<u32>,
}

impl PodSetSource<'_> {
    #[must_use]
    pub(super) fn indexed_by(mut self, label: &str) -> Self {
        self.ranks.index_label = Some(label.to_owned());
        self
    }
}

impl<'a> JobReader<'a> {
    /// A reader that cannot look up the TrainingRuntimes that the job may refer to.
    pub(super) fn alone(job: &'a Value) -> Self {
        Self { job, runtimes: None, problems: Problems::default() }
    }

    /// Reads the job's pod sets, and returns them with all their problems.
    pub(super) fn of(
        kind: &JobKind,
        job: &'a Value,
        runtimes: &'a TrainingRuntimes,
    ) -> (Vec<PodSetSource<'a>>, Problems) {
        let mut reader = Self { runtimes: Some(runtimes), ..Self::alone(job) };
        let sources = (kind.pod_sets)(&mut reader);
        reader.check(&sources);
        (sources, reader.problems)
    }

    fn check(&mut self, sources: &[PodSetSource]) {
        if !(1..=MAX_POD_SETS).contains(&sources.len()) && self.problems.is_empty() {
            let message = format_args!("has {} pod templates, but must have from 1 to {MAX_POD_SETS}", sources.len());
            return self.problems.add(field_path("/spec"), message);
        }
        for (index, PodSetSource { name, template, origin, count, .. }) in sources.iter().enumerate().take(MAX_POD_SETS)
        {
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

    /// Null if the field is absent.
    pub(super) fn at(&self, pointer: &str) -> &'a Value {
        at(self.job, pointer)
    }

    /// Reports the field as invalid.
    pub(super) fn refuse(&mut self, pointer: &str, why: impl std::fmt::Display) {
        self.problems.invalid(field_path(pointer), self.at(pointer), why);
    }

    /// Reads a number of pods. None if the field is absent, or is invalid and has been reported.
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

    /// A pod set whose template is at `pointer`. The admission is injected into that template.
    pub(super) fn pod_set(&self, name: &str, pointer: String, count: u32) -> PodSetSource<'a> {
        let setup_patch = self.ensure_object(&format!("{pointer}/metadata"), json!({}));
        PodSetSource {
            name: name.to_ascii_lowercase().into(),
            template: Cow::Borrowed(self.at(&pointer)),
            origin: pointer.clone(),
            omits_metadata: false,
            count,
            min_count: None,
            may_rerun: false,
            starts_after: Vec::new(),
            count_fields: Vec::new(),
            ranks: RankLabels::default(),
            site: InjectionSite { at: pointer, layout: Layout::Template, setup_patch },
        }
    }

    /// The patch that sets the field to `object`. Empty if the field already is an object.
    pub(super) fn ensure_object(&self, pointer: &str, object: Value) -> Vec<PatchOperation> {
        Vec::from_iter((!self.at(pointer).is_object()).then(|| berth_api::json::patch::set(pointer, object)))
    }
}
