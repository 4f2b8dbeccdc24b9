//! Validation errors. All problems of an object are collected, each with its field path and value.

use std::fmt::{self, Display};

use serde::Serialize;

/// Longer values are truncated, so that an error message stays readable.
const SHOWN_CHARACTERS: usize = 120;

/// The path of a field, such as `spec.podSets[0].count`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(String);

impl FieldPath {
    pub fn new(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    #[must_use]
    pub fn field(&self, name: &str) -> Self {
        if self.0.is_empty() { Self::new(name) } else { Self(format!("{}.{name}", self.0)) }
    }

    /// The path of an item of this list, or of an entry of this map.
    #[must_use]
    pub fn at(&self, index: impl Display) -> Self {
        Self(format!("{}[{index}]", self.0))
    }
}

impl Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub path: FieldPath,
    /// The offending value as JSON, so that control characters are escaped.
    pub value: Option<String>,
    /// What is wrong, and how to fix it.
    pub message: String,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.0.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        if let Some(value) = &self.value {
            write!(f, "{value} ")?;
        }
        f.write_str(&self.message)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// An `Err` that holds one problem.
    pub fn refuse(field: &str, value: &str, message: impl Display) -> Result<(), Self> {
        let mut problems = Self::default();
        problems.invalid(FieldPath::new(field), value, message);
        Err(problems)
    }

    /// Adds a problem with a value. `message` is shown after the value: `"4 cores"` `is not a quantity; write 4 or
    /// 500m`.
    pub fn invalid(&mut self, path: FieldPath, value: &(impl Serialize + ?Sized), message: impl Display) {
        let mut shown = serde_json::to_string(value).unwrap_or_default();
        if let Some((cut, _)) = shown.char_indices().nth(SHOWN_CHARACTERS) {
            shown.truncate(cut);
            shown.push('…');
        }
        self.0.push(Problem { path, value: Some(shown), message: message.to_string() });
    }

    /// Adds a problem that has no value to show, such as a missing field.
    pub fn add(&mut self, path: FieldPath, message: impl Display) {
        self.0.push(Problem { path, value: None, message: message.to_string() });
    }

    pub fn append(&mut self, other: Problems) {
        self.0.extend(other.0);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Problem) -> bool) {
        self.0.retain(keep);
    }

    #[must_use]
    pub fn with(mut self, other: Problems) -> Self {
        self.append(other);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    /// `Ok(value)` if there are no problems.
    pub fn or<T>(self, value: T) -> Result<T, Problems> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.0.iter().enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "; " })?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}
