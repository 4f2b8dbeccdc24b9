//! Reads a map of the Configuration key by key. It continues after an error, so that one run reports all errors.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::duration::{self, DurationError};
use crate::problem::{FieldPath, Problems};
use crate::spelling::suggestion;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1beta1,
    V1beta2,
}

#[derive(Default)]
pub(super) struct Diagnostics {
    pub(super) problems: Problems,
    pub(super) warnings: Vec<String>,
}

/// A map in the file, which may be absent. Any key that the reader does not ask for is reported as unknown.
pub(super) struct Section<'a> {
    pub(super) diagnostics: &'a mut Diagnostics,
    pub(super) version: Version,
    /// False in a section that is switched off. There, only unknown keys and wrong types are errors.
    pub(super) is_enabled: bool,
    path: FieldPath,
    map: Option<&'a Map<String, Value>>,
    known: Vec<&'static str>,
}

/// A type that a key's value may have.
pub(super) trait Setting: DeserializeOwned {
    const EXPECTED: &str;
}

macro_rules! settings {
    ($($type:ty => $expected:literal,)*) => {
        $(impl Setting for $type {
            const EXPECTED: &str = $expected;
        })*
    };
}

settings! {
    bool => "true or false",
    f64 => "a number",
    i32 => "a whole number that fits in 32 bits",
    i64 => "a whole number",
    String => "text; put it in quotes if it is meant as such",
    Value => "a value",
}

impl<'a> Section<'a> {
    pub(super) fn root<T>(value: &Value, diagnostics: &mut Diagnostics, read: impl FnOnce(&mut Section<'_>) -> T) -> T {
        let (path, known) = (FieldPath::default(), Vec::new());
        let mut outside = Section { diagnostics, version: Version::V1beta2, is_enabled: true, path, map: None, known };
        outside.enter(FieldPath::default(), Some(value).filter(|value| !value.is_null()), read)
    }

    fn enter<T>(&mut self, path: FieldPath, value: Option<&Value>, read: impl FnOnce(&mut Section<'_>) -> T) -> T {
        let map = value.and_then(Value::as_object);
        if let (Some(value), None) = (value, map) {
            self.diagnostics.problems.invalid(path.clone(), value, "must be a map of keys and values");
        }
        let Self { version, is_enabled, .. } = *self;
        let mut section = Section { diagnostics: self.diagnostics, version, is_enabled, path, map, known: Vec::new() };
        let result = read(&mut section);
        for key in map.into_iter().flat_map(Map::keys).filter(|key| !section.known.contains(&key.as_str())) {
            let fix = suggestion(key, section.known.iter().copied());
            let path = section.path.field(&key.escape_debug().to_string());
            section.diagnostics.problems.add(path, format_args!("is not a known key; {fix}"));
        }
        result
    }

    pub(super) fn path(&self, key: &str) -> FieldPath {
        self.path.field(key)
    }

    /// Whether the file has this section at all.
    pub(super) fn is_present(&self) -> bool {
        self.map.is_some()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.map.and_then(|map| map.get(key)).is_some_and(|value| !value.is_null())
    }

    fn value(&mut self, key: &'static str) -> Option<&'a Value> {
        self.known.push(key);
        self.map?.get(key).filter(|value| !value.is_null())
    }

    /// For a key that only `version` has: returns whether the file is in that version. If it is not, a use of the key
    /// is reported.
    pub(super) fn only_in(&mut self, version: Version, key: &'static str, fix: &str) -> bool {
        if self.version != version && self.map.is_some_and(|map| map.contains_key(key)) {
            self.known.push(key);
            let name = if version == Version::V1beta1 { "v1beta1" } else { "v1beta2" };
            self.diagnostics.problems.add(self.path(key), format_args!("exists only in {name}; {fix}"));
        }
        self.version == version
    }

    pub(super) fn only_in_v1beta2(&mut self, key: &'static str) -> bool {
        self.only_in(Version::V1beta2, key, "remove it, or move the file to v1beta2")
    }

    /// `read` runs even if the section is absent, and then returns the defaults.
    pub(super) fn section<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Section<'_>) -> T) -> T {
        let value = self.value(key);
        self.enter(self.path(key), value, read)
    }

    pub(super) fn optional<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Section<'_>) -> T) -> Option<T> {
        self.section(key, |section| section.is_present().then(|| read(section)))
    }

    pub(super) fn sections<T>(&mut self, key: &'static str, mut read: impl FnMut(&mut Section<'_>) -> T) -> Vec<T> {
        let items = self.items(key).iter().enumerate();
        items.map(|(index, item)| self.enter(self.path(key).at(index), Some(item), &mut read)).collect()
    }

    fn items(&mut self, key: &'static str) -> &'a [Value] {
        match self.value(key) {
            Some(Value::Array(items)) => return items,
            Some(other) => self.diagnostics.problems.invalid(self.path(key), other, "must be a list"),
            None => {}
        }
        &[]
    }

    fn typed<T: Setting>(&mut self, path: FieldPath, value: &Value) -> Option<T> {
        let refuse = |_| self.diagnostics.problems.invalid(path, value, format_args!("must be {}", T::EXPECTED));
        T::deserialize(value).map_err(refuse).ok()
    }

    pub(super) fn get<T: Setting>(&mut self, key: &'static str) -> Option<T> {
        let value = self.value(key)?;
        self.typed(self.path(key), value)
    }

    /// Empty text counts as absent.
    pub(super) fn text(&mut self, key: &'static str) -> Option<String> {
        self.get::<String>(key).filter(|text| !text.is_empty())
    }

    /// Like [`Self::parsed`], for text that must be there and not be empty.
    pub(super) fn required<T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(String) -> Result<T, E>,
    ) -> Option<T> {
        let value = self.value(key).filter(|value| *value != "");
        if value.is_none() {
            self.add(key, "is required");
        }
        self.parse_at(self.path(key), value?, parse)
    }

    pub(super) fn required_text(&mut self, key: &'static str) -> Option<String> {
        self.required(key, Ok::<_, &str>)
    }

    /// The value under `key`, converted by `parse`. An error from `parse` is written to follow the quoted value.
    pub(super) fn parsed<S: Setting, T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(S) -> Result<T, E>,
    ) -> Option<T> {
        let value = self.value(key)?;
        self.parse_at(self.path(key), value, parse)
    }

    fn parse_at<S: Setting, T, E: Display>(
        &mut self,
        path: FieldPath,
        value: &Value,
        parse: impl FnOnce(S) -> Result<T, E>,
    ) -> Option<T> {
        let result = parse(self.typed(path.clone(), value)?);
        if let (Err(message), true) = (&result, self.is_enabled) {
            self.diagnostics.problems.invalid(path, value, message);
        }
        result.ok()
    }

    pub(super) fn list<T: Setting>(&mut self, key: &'static str) -> Vec<T> {
        self.parsed_list(key, Ok::<T, &str>)
    }

    pub(super) fn parsed_list<S: Setting, T, E: Display>(
        &mut self,
        key: &'static str,
        mut parse: impl FnMut(S) -> Result<T, E>,
    ) -> Vec<T> {
        let items = self.items(key).iter().enumerate();
        items.filter_map(|(index, item)| self.parse_at(self.path(key).at(index), item, &mut parse)).collect()
    }

    /// Reads a map whose keys the user chooses.
    pub(super) fn entries<S: Setting, T, E: Display, M: FromIterator<(String, T)>>(
        &mut self,
        key: &'static str,
        mut parse: impl FnMut(S) -> Result<T, E>,
    ) -> M {
        let value = self.value(key);
        if let Some(value) = value.filter(|value| !value.is_object()) {
            self.diagnostics.problems.invalid(self.path(key), value, "must be a map of keys and values");
        }
        let entry = |(name, value): (&String, &Value)| {
            Some((name.clone(), self.parse_at(self.path(key).at(name.escape_debug()), value, &mut parse)?))
        };
        value.and_then(Value::as_object).into_iter().flatten().filter_map(entry).collect()
    }

    pub(super) fn count(&mut self, key: &'static str, min: u32) -> Option<u32> {
        let at_least = |number: i32| u32::try_from(number).ok().filter(|&number| number >= min);
        self.parsed(key, |number| at_least(number).ok_or(format!("must be {min} or more")))
    }

    pub(super) fn duration(&mut self, key: &'static str) -> Option<Duration> {
        self.parsed(key, |value: Value| match value {
            Value::String(text) => duration::parse(&text),
            Value::Number(_) => Err(DurationError::MissingUnit),
            _ => Err(DurationError::Malformed),
        })
    }

    /// `default` applies if the duration is absent or zero.
    pub(super) fn duration_or(&mut self, key: &'static str, default: Duration) -> Duration {
        self.duration(key).filter(|duration| !duration.is_zero()).unwrap_or(default)
    }

    pub(super) fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(key, |name: String| choose(&name, choices))
    }

    pub(super) fn invalid(&mut self, key: &str, value: &(impl Serialize + ?Sized), message: impl Display) {
        if self.is_enabled {
            self.diagnostics.problems.invalid(self.path(key), value, message);
        }
    }

    pub(super) fn add(&mut self, key: &str, message: impl Display) {
        if self.is_enabled {
            self.diagnostics.problems.add(self.path(key), message);
        }
    }

    pub(super) fn warn(&mut self, warning: impl Display) {
        self.diagnostics.warnings.push(warning.to_string());
    }
}

pub(super) fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> Result<T, String> {
    choices.iter().find(|(choice, _)| *choice == name).map(|&(_, value)| value).ok_or_else(|| {
        format!("must be one of {}", choices.iter().map(|(choice, _)| *choice).collect::<Vec<_>>().join(", "))
    })
}

/// Returns `value`, or an error if it is already in `seen`.
pub(super) fn unique<T: Ord + Clone>(seen: &mut BTreeSet<T>, value: T) -> Result<T, String> {
    if seen.insert(value.clone()) { Ok(value) } else { Err("is listed twice; keep one".into()) }
}
