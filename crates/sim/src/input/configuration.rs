//! Reads the Configuration, either by itself or from the ConfigMap in which a cluster stores it.

use berth_api::config::{self, LoadedConfig};
use berth_api::documents;
use berth_api::problem::{FieldPath, Problems};
use berth_install::manifests::{CONFIG_FILE, CONFIG_MAP, DEFAULT_CONFIG_MAP};
use serde_json::Value;

use super::{Identity, Origin, Reader};

/// The key and the text of the Configuration, if the object is a ConfigMap that holds one.
pub(super) fn stored<'a>(identity: &Identity, object: &'a Value) -> Option<(&'a str, &'a str)> {
    if (identity.api_version.as_str(), identity.kind.as_str()) != ("v1", "ConfigMap") {
        return None;
    }
    // Other controllers keep their settings under the same key, and a script may mention the API group.
    let is_configuration = |&(key, text): &(&str, &str)| {
        if !text.contains(config::GROUP) {
            return key == CONFIG_FILE && identity.name == CONFIG_MAP;
        }
        let first = documents::stream(text).next().and_then(Result::ok);
        key == CONFIG_FILE || first.is_some_and(|document| Identity::of(&document.value).group() == config::GROUP)
    };
    let mut files = object["data"].as_object()?.iter().filter_map(|(key, text)| Some((key.as_str(), text.as_str()?)));
    files.find(is_configuration)
}

impl Reader<'_> {
    pub(super) fn add_configuration(&mut self, loaded: LoadedConfig, origin: Origin) -> Result<(), Problems> {
        if let Some(Origin { file, line }) = self.configuration.as_ref().map(|(_, first)| *first) {
            let (mut problems, name) = (Problems::default(), &self.files[file].name);
            problems.add(FieldPath::default(), format_args!("a Configuration is also at {name}:{line}; keep one"));
            return Err(problems);
        }
        self.configuration = Some((loaded, origin));
        Ok(())
    }

    pub(super) fn add_stored_configuration(
        &mut self,
        identity: &Identity,
        (key, text): (&str, &str),
        origin: Origin,
    ) -> Result<(), Problems> {
        let loaded = berth_model::config::from_yaml(text).map_err(|error| {
            let (mut problems, path) = (Problems::default(), FieldPath::new("data").at(key.escape_debug()));
            error.to_string().lines().for_each(|problem| problems.add(path.clone(), problem));
            problems
        })?;
        // As in a cluster, the defaults that Berth installs count only where there is no other Configuration.
        if identity.name == DEFAULT_CONFIG_MAP {
            self.default_configuration = Some(loaded);
            return Ok(());
        }
        self.add_configuration(loaded, origin)
    }

    pub(super) fn take_configuration(&mut self) -> Option<LoadedConfig> {
        self.configuration.take().map(|(loaded, _)| loaded).or(self.default_configuration.take())
    }
}
