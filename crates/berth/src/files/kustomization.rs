//! Reads the resources, namespace, labels and annotations of a `kustomization.yaml`. Any other field that could change
//! a queue or a job is rejected.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use berth_api::documents::{self, Document};
use berth_api::problem::FieldPath;
use berth_api::{config, names};
use berth_install::manifests::CONFIG_FILE;
use berth_sim::Customization;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Input, name};

pub(super) const HINT: &str = "run kubectl kustomize on the folder, and give Berth its output as -";
const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MAX_BYTES: usize = 1 << 20;
/// Fields that cannot affect queueing, and are ignored.
const HARMLESS: [&str; 7] =
    ["apiVersion", "metadata", "images", "secretGenerator", "generatorOptions", "buildMetadata", "sortOptions"];

pub(super) struct Kustomization {
    pub(super) file: PathBuf,
    /// The listed files and folders, each with the line number of its list.
    pub(super) resources: Vec<(usize, String)>,
    pub(super) customization: Customization,
}

/// An entry of `labels`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Labels {
    #[serde(default)]
    pairs: BTreeMap<String, String>,
    #[serde(default)]
    include_selectors: bool,
    #[serde(default)]
    include_templates: bool,
}

/// A parsed kustomization with its file and text, so that errors can give line numbers.
struct Source<'a> {
    file: &'a Path,
    text: &'a str,
    document: &'a Document,
}

pub(super) fn is_kustomization_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

impl Kustomization {
    /// None if the folder has no kustomization.
    pub(super) fn read(folder: &Path) -> anyhow::Result<Option<Self>> {
        let mut files = FILE_NAMES.iter().map(|name| folder.join(name)).filter(|file| file.is_file());
        let Some(file) = files.next() else { return Ok(None) };
        if let Some(second) = files.next() {
            bail!("{} and {} are both kustomizations; keep one", name(&file), name(&second));
        }
        let text = Input::new(MAX_BYTES, "a kustomization").text(&file);
        let text = text.with_context(|| format!("cannot read {}", name(&file)))?;
        let documents = documents::read(&text).with_context(|| name(&file))?;
        let [document @ Document { value: Value::Object(_), .. }] = &documents[..] else {
            bail!("{} must hold one map, with a list of resources", name(&file));
        };
        let source = Source { file: &file, text: &text, document };
        source.check_fields()?;
        let (resources, customization) = (source.resources()?, source.customization()?);
        Ok(Some(Self { file, resources, customization }))
    }
}

impl Source<'_> {
    fn line(&self, path: &FieldPath) -> usize {
        documents::line_of(self.text, self.document.line, path)
    }

    fn refusal(&self, field: &str, problem: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}:{}: {}: {problem}", name(self.file), self.line(&FieldPath::new(field)), field.escape_debug())
    }

    fn field<T: DeserializeOwned + Default>(&self, field: &str) -> anyhow::Result<T> {
        let value = Option::<T>::deserialize(&self.document.value[field]);
        Ok(value.map_err(|error| self.refusal(field, error.to_string().escape_debug()))?.unwrap_or_default())
    }

    fn check_fields(&self) -> anyhow::Result<()> {
        for (field, value) in self.document.value.as_object().into_iter().flatten() {
            let is_supported = match field.as_str() {
                "resources" | "bases" | "namespace" | "labels" | "commonLabels" | "commonAnnotations" => true,
                "kind" if *value != "Kustomization" && !value.is_null() => {
                    return Err(
                        self.refusal(field, format_args!("{value} is not Kustomization; correct it, or {HINT}"))
                    );
                }
                "kind" => true,
                // A ConfigMap matters only if it holds the Configuration.
                "configMapGenerator" => !may_hold_configuration(value),
                field => HARMLESS.contains(&field) || value.is_null() || value.as_array().is_some_and(Vec::is_empty),
            };
            if !is_supported {
                return Err(self.refusal(field, format_args!("Berth does not apply this field; {HINT}")));
            }
        }
        Ok(())
    }

    fn resources(&self) -> anyhow::Result<Vec<(usize, String)>> {
        let mut resources = Vec::new();
        for field in ["resources", "bases"] {
            let line = self.line(&FieldPath::new(field));
            resources.extend(self.field::<Vec<String>>(field)?.into_iter().map(|resource| (line, resource)));
        }
        Ok(resources)
    }

    fn customization(&self) -> anyhow::Result<Customization> {
        let namespace = Some(self.field::<String>("namespace")?).filter(|namespace| !namespace.is_empty());
        if let Some((namespace, Err(why))) = namespace.as_ref().map(|name| (name, names::dns_label(name))) {
            return Err(self.refusal("namespace", format_args!("{namespace:?} {why}")));
        }
        let annotations = self.field("commonAnnotations")?;
        let mut customization = Customization { namespace, annotations, ..Customization::default() };
        let common = Labels { pairs: self.field("commonLabels")?, include_selectors: true, include_templates: true };
        for labels in self.field::<Vec<Labels>>("labels")?.into_iter().chain([common]) {
            if labels.include_selectors || labels.include_templates {
                customization.template_labels.extend(labels.pairs.clone());
            }
            customization.labels.extend(labels.pairs);
        }
        Ok(customization)
    }
}

fn may_hold_configuration(generators: &Value) -> bool {
    let text = generators.to_string();
    ["manager-config", CONFIG_FILE, config::GROUP].iter().any(|sign| text.contains(sign))
}
