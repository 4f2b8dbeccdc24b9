//! Reads a scenario from YAML, and from traces.

mod cache;
mod configuration;
mod customization;
mod history_jobs;
mod jobs;
mod limits;
mod nodes;
mod other_kinds;
mod parsing;
mod setup;
mod submission;
mod trace;
mod trace_jobs;
mod trace_queue;

use std::fmt::{self, Display};
use std::ops::ControlFlow;
use std::sync::Arc;

use berth_api::capacity::CapacitySettings;
use berth_api::config::{self, LoadedConfig, Settings, WeightUnits};
use berth_api::documents::{self, Document, DocumentError};
use berth_api::problem::{FieldPath, Problems};
use berth_engine::Name;
use berth_model::catalog::Catalog;
use berth_model::devices::Slices;
use berth_model::node::NodeDigest;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use self::cache::ValidationCache;
pub use self::customization::Customization;
use self::jobs::Deferred;
use self::limits::{MAX_PROBLEMS, MAX_WORKLOADS, too_many_workloads};
use self::setup::is_cluster_scoped;
pub(crate) use self::submission::{Submission, WorkloadInfo};
pub use self::trace::{NodeList, Trace};
use crate::Progress;

/// An input file in YAML or JSON.
pub struct File {
    pub name: String,
    pub text: String,
    /// Is applied to each object in the file.
    pub customization: Customization,
}

impl File {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), customization: Customization::default() }
    }
}

/// The parts of a scenario that do not come from YAML files.
#[derive(Default)]
pub struct Extras {
    pub capacity: CapacitySettings,
    pub sharing_units: WeightUnits,
    pub nodes: Option<NodeList>,
    pub trace: Option<Trace>,
    /// The LocalQueue for the trace, with or without its namespace.
    pub queue: Option<String>,
    /// Whether all of the trace arrives at time 0.
    pub all_at_once: bool,
    /// How many of the first files come from `--compare`. Their objects replace the objects of the same name in the
    /// other files.
    pub overriding_files: usize,
}

/// Queues, and the work that is submitted to them.
pub struct Scenario {
    pub(crate) catalog: Catalog,
    pub(crate) submissions: Vec<Submission>,
    pub(crate) nodes: Vec<NodeDigest>,
    slices: Slices,
    has_made_up_gpus: bool,
    /// The namespace, kind and name of each submitted job that may own others. Its children are not submitted again.
    owners: FxHashSet<(Name, &'static str, Box<str>)>,
    /// Warnings about input that was read but is not simulated.
    pub warnings: Vec<String>,
    pub(crate) skipped_rows: usize,
    /// Whether to estimate the start of each Workload that has to wait, for comparison with its real start.
    pub records_estimates: bool,
}

/// One line for each problem, naming its file and line.
#[derive(Debug, thiserror::Error)]
pub struct InputError(Vec<String>);

impl Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

/// A file and a line in it.
#[derive(Clone, Copy)]
struct Origin {
    file: usize,
    line: usize,
}

/// The fields that identify an object.
#[derive(Clone)]
struct Identity {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
}

struct Reader<'a> {
    files: &'a [File],
    scenario: Scenario,
    cache: ValidationCache,
    deferred: Vec<Deferred>,
    /// Where each object was first defined, by its kind, namespace and name.
    defined: FxHashMap<Box<str>, Origin>,
    overriding_files: usize,
    /// The kind, namespace and name of each object in the overriding files, and whether it has replaced another object.
    overrides: FxHashMap<(String, String, String), bool>,
    configuration: Option<(LoadedConfig, Origin)>,
    /// The Configuration from the ConfigMap that holds Berth's defaults.
    default_configuration: Option<LoadedConfig>,
    /// The namespaces and names of the CronJobs without a queue label.
    unlabelled_cron_jobs: Vec<(String, String)>,
    problems: Vec<String>,
}

impl Scenario {
    pub fn read(files: &[File], extras: &Extras, progress: Progress) -> Result<Self, InputError> {
        let mut reader = Reader::read(files, extras.overriding_files, Settings::default(), progress);
        // The Configuration may stand anywhere, and its feature gates decide what is valid.
        let configuration = reader.take_configuration();
        let is_configured = configuration.is_some();
        if let Some(LoadedConfig { settings, warnings }) = configuration {
            if settings.rules() != reader.scenario.catalog.settings.rules() {
                drop(reader);
                reader = Reader::read(files, extras.overriding_files, settings.clone(), progress);
            }
            reader.scenario.catalog.settings = Arc::new(settings);
            reader.scenario.warnings.extend(warnings);
        }
        let settings = Arc::make_mut(&mut reader.scenario.catalog.settings);
        (settings.capacity, settings.sharing_units) = (extras.capacity, extras.sharing_units);
        reader.submit_deferred(is_configured);
        if let Some(list) = &extras.nodes {
            reader.add_listed_nodes(list);
        }
        if let Some(trace) = extras.trace.as_ref().filter(|_| reader.problems.is_empty()) {
            reader.submit_trace(trace, extras);
        }
        if !reader.problems.is_empty() {
            return Err(InputError(reader.problems));
        }
        reader.warn_of_unused_overrides();
        reader.warn_of_unlabelled_cron_jobs();
        let mut scenario = reader.scenario;
        scenario.complete();
        scenario.check_number_of_pods()?;
        Ok(scenario)
    }
}

impl<'a> Reader<'a> {
    fn read(files: &'a [File], overriding_files: usize, settings: Settings, progress: Progress) -> Self {
        let scenario = Scenario {
            catalog: Catalog::new(Arc::new(settings)),
            submissions: Vec::new(),
            nodes: Vec::new(),
            owners: FxHashSet::default(),
            warnings: Vec::new(),
            skipped_rows: 0,
            slices: Slices::default(),
            has_made_up_gpus: false,
            records_estimates: false,
        };
        let (cache, defined) = Default::default();
        let mut reader = Self {
            files,
            scenario,
            cache,
            deferred: Vec::new(),
            defined,
            overriding_files,
            overrides: FxHashMap::default(),
            configuration: None,
            default_configuration: None,
            unlabelled_cron_jobs: Vec::new(),
            problems: Vec::new(),
        };
        let mut has_documents = vec![false; files.len()];
        parsing::parse(files, progress, |file, document| {
            let line = document.as_ref().map_or(1, |document| document.line);
            has_documents[file] = true;
            reader.take(file, document);
            if reader.scenario.submissions.len() > MAX_WORKLOADS {
                reader.problems.push(format!("{}:{line}: {}", files[file].name, too_many_workloads("leave some out")));
                return ControlFlow::Break(());
            }
            if reader.problems.len() < MAX_PROBLEMS {
                return ControlFlow::Continue(());
            }
            reader.problems.push(format!("stopped after {MAX_PROBLEMS} problems"));
            ControlFlow::Break(())
        });
        for (file, _) in files.iter().zip(has_documents).filter(|(_, has_documents)| !has_documents) {
            reader.scenario.warnings.push(format!("{} has no objects", file.name));
        }
        reader
    }

    fn take(&mut self, file: usize, document: Result<Document, DocumentError>) {
        let path = &self.files[file].name;
        let Document { line, mut value } = match document {
            Ok(document) => document,
            Err(DocumentError { line, column, message }) => {
                return self.problems.push(format!("{path}:{line}:{column}: {message}"));
            }
        };
        self.files[file].customization.apply(&mut value);
        let (identity, origin) = (Identity::of(&value), Origin { file, line });
        let stored = configuration::stored(&identity, &value);
        let is_configuration = stored.is_some() || identity.group() == config::GROUP;
        let Identity { kind, namespace, name, .. } = &identity;
        let (kind, name) = if is_configuration { (config::KIND, "") } else { (kind.as_str(), name.as_str()) };
        if self.is_overridden(file, kind, (namespace, name)) {
            return;
        }
        let added = match stored {
            Some(stored) => self.add_stored_configuration(&identity, stored, origin),
            None => self.add_object(&identity, value, origin),
        };
        if let Err(problems) = added {
            self.report(&identity, origin, &problems);
        }
    }

    fn is_overridden(&mut self, file: usize, kind: &str, (namespace, name): (&str, &str)) -> bool {
        let namespace = || if is_cluster_scoped(kind) { "" } else { namespace };
        let key = || (kind.to_owned(), namespace().to_owned(), name.to_owned());
        if file < self.overriding_files {
            self.overrides.extend((!name.is_empty() || kind == config::KIND).then(|| (key(), false)));
            return false;
        }
        !self.overrides.is_empty() && self.overrides.get_mut(&key()).map(|has_replaced| *has_replaced = true).is_some()
    }

    /// Whether the object is in the overriding files, and in no other.
    fn is_added_by_comparison(&self, kind: &str, (namespace, name): (&str, &str)) -> bool {
        self.overrides.get(&(kind.to_owned(), namespace.to_owned(), name.to_owned())) == Some(&false)
    }

    fn warn_of_unused_overrides(&mut self) {
        let locals = self.scenario.catalog.local_queues.values().flat_map(|queues| queues.values());
        let reached = FxHashSet::from_iter(locals.map(|local| local.spec.cluster_queue.clone()));
        let new = self.overrides.iter().filter(|((kind, ..), has_replaced)| kind == "ClusterQueue" && !**has_replaced);
        let mut unused = Vec::from_iter(new.map(|((.., name), _)| name.clone()).filter(|name| !reached.contains(name)));
        unused.sort();
        for name in unused {
            self.warn(format!(
                "ClusterQueue {name} of --compare gets no jobs; give it the name of the queue that it is to replace"
            ));
        }
    }

    fn report(&mut self, identity: &Identity, Origin { file, line }: Origin, problems: &Problems) {
        let File { name: path, text, .. } = &self.files[file];
        let subject = format!("{} {}", identity.kind, identity.name);
        let subject =
            if identity.kind.is_empty() { String::new() } else { format!("{}: ", subject.trim_end().escape_debug()) };
        for problem in problems.iter().take(MAX_PROBLEMS.saturating_sub(self.problems.len())) {
            self.problems.push(format!("{path}:{}: {subject}{problem}", documents::line_of(text, line, &problem.path)));
        }
    }

    /// Records where an object is defined, and refuses a second definition.
    fn define(&mut self, kind: &str, (namespace, name): (&str, &str), origin: Origin) -> Result<(), Problems> {
        let mut problems = Problems::default();
        if let Some(Origin { file, line }) = self.defined.insert(object_key(kind, (namespace, name)), origin) {
            let message = format_args!("is also defined at {}:{line}; keep one", self.files[file].name);
            problems.invalid(FieldPath::new("metadata.name"), name, message);
        }
        problems.or(())
    }

    fn warn(&mut self, warning: String) {
        if !self.scenario.warnings.contains(&warning) {
            self.scenario.warnings.push(warning);
        }
    }
}

fn object_key(kind: &str, (namespace, name): (&str, &str)) -> Box<str> {
    [kind, namespace, name].join("/").into()
}

impl Identity {
    fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let namespace = object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: namespace.unwrap_or("default").to_owned(),
            name: text(&object["metadata"]["name"]),
        }
    }

    fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}
