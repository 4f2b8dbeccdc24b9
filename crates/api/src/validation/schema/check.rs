//! Finds every violation of a schema in a JSON value.

use serde_json::{Map, Value};

use super::{Schema, Type};
use crate::openapi::format::TextFormat;
use crate::problem::{FieldPath, Problems};
use crate::spelling;
use crate::validation::{LISTED_TWICE, duplicates};

/// Where an object comes from, which decides what has been checked already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::validation) enum Origin {
    /// Nothing has been checked.
    File,
    /// Keys and bounds have been checked, but not inside pod templates.
    ApiServer,
    /// Pod templates were copied from jobs, whose fields may be newer than those known here.
    Controller,
}

/// A field path that is turned into a string only when there is a problem to report.
#[derive(Clone, Copy)]
enum LazyPath<'a> {
    Root,
    Field(&'a LazyPath<'a>, &'a str),
    Entry(&'a LazyPath<'a>, &'a str),
    Item(&'a LazyPath<'a>, usize),
}

impl LazyPath<'_> {
    fn path(self) -> FieldPath {
        match self {
            Self::Root => FieldPath::default(),
            Self::Field(parent, name) => parent.path().field(&name.escape_debug().to_string()),
            Self::Entry(parent, key) => parent.path().at(key.escape_debug()),
            Self::Item(parent, index) => parent.path().at(index),
        }
    }
}

impl Schema {
    pub(in crate::validation) fn check(&self, value: &Value, origin: Origin) -> Problems {
        let mut validator = Validator { origin, in_pod_template: false, problems: Problems::default() };
        validator.value(self, value, LazyPath::Root);
        validator.problems
    }
}

struct Validator {
    origin: Origin,
    in_pod_template: bool,
    problems: Problems,
}

impl Validator {
    fn checks_bounds(&self) -> bool {
        self.origin != Origin::ApiServer || self.in_pod_template
    }

    fn value(&mut self, schema: &Schema, value: &Value, path: LazyPath) {
        if schema.is_pod_template {
            self.in_pod_template = true;
            self.value(Schema::pod_template(), value, path);
            self.in_pod_template = false;
            return;
        }
        if let Some(why) = schema.decode_error(value) {
            return self.problems.invalid(path.path(), value, why);
        }
        match value {
            Value::Object(fields) => self.object(schema, fields, path),
            Value::Array(items) => self.list(schema, items, path),
            Value::String(text) => self.text(schema, text, path),
            Value::Number(_) => self.number(schema, value, path),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn object(&mut self, schema: &Schema, fields: &Map<String, Value>, path: LazyPath) {
        for (key, field) in fields {
            match (schema.properties.get(key), &schema.elements) {
                (Some(_), _) | (_, Some(_)) if field.is_null() => {}
                (Some(known), _) => self.value(known, field, LazyPath::Field(&path, key)),
                (None, Some(entries)) => self.value(entries, field, LazyPath::Entry(&path, key)),
                (None, None) if schema.properties.is_empty() => {}
                (None, None) => self.unknown_key(schema, key, LazyPath::Field(&path, key)),
            }
        }
        if self.checks_bounds() {
            for name in schema.required.iter().filter(|name| fields.get(*name).is_none_or(Value::is_null)) {
                self.problems.add(LazyPath::Field(&path, name).path(), "is required");
            }
            if let Some(why) = schema.size_error(fields.len(), "keys") {
                self.problems.add(path.path(), why);
            }
        }
    }

    fn unknown_key(&mut self, schema: &Schema, key: &str, path: LazyPath) {
        // In a cluster, an unknown key that resembles no known key may be a field of a newer Kubernetes.
        let refuses_typos = self.origin == Origin::File || (self.origin == Origin::ApiServer && self.in_pod_template);
        if !refuses_typos {
            return;
        }
        let known = || schema.properties.keys().map(String::as_str);
        if let Some(meant) = spelling::nearest_strict(key, known()) {
            self.problems.add(path.path(), format_args!("is not a field; did you mean {meant}?"));
        } else if self.origin == Origin::File {
            let fields = known().collect::<Vec<_>>().join(", ");
            self.problems.add(path.path(), format_args!("is not a field; the fields here are {fields}"));
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Value], path: LazyPath) {
        if let Some(elements) = &schema.elements {
            for (index, item) in items.iter().enumerate() {
                self.value(elements, item, LazyPath::Item(&path, index));
            }
        }
        if !self.checks_bounds() {
            return;
        }
        if let Some(why) = schema.size_error(items.len(), "items") {
            self.problems.add(path.path(), why);
        }
        if schema.list_type == "set" {
            for (index, item) in duplicates(items) {
                self.problems.invalid(path.path().at(index), item, LISTED_TWICE);
            }
        } else if let [first_key, ..] = schema.list_keys.as_slice() {
            let identities: Vec<Vec<_>> =
                items.iter().map(|item| schema.list_keys.iter().map(|key| &item[key]).collect()).collect();
            for (index, identity) in duplicates(&identities) {
                self.problems.invalid(path.path().at(index).field(first_key), &identity.first(), LISTED_TWICE);
            }
        }
    }

    fn text(&mut self, schema: &Schema, text: &str, path: LazyPath) {
        let mut why = TextFormat::named(&schema.format).and_then(|format| format.check(text).err());
        if why.is_none() && self.checks_bounds() {
            why = schema.size_error(text.chars().count(), "characters");
        }
        if let Some(why) = why {
            self.problems.invalid(path.path(), text, why);
        }
    }

    fn number(&mut self, schema: &Schema, value: &Value, path: LazyPath) {
        let is_fraction = value.as_f64().is_some_and(|number| number.fract() != 0.0);
        if schema.int_or_string && is_fraction && self.origin != Origin::Controller {
            self.problems.invalid(path.path(), value, format_args!("must be in quotes: \"{value}\""));
        }
        if let (Some(Type::Integer), Some(minimum), Some(number)) = (schema.type_, schema.minimum, value.as_i64())
            && number < minimum
            && self.checks_bounds()
        {
            self.problems.invalid(path.path(), value, format_args!("must be at least {minimum}"));
        }
    }
}

impl Schema {
    fn size_error(&self, size: usize, units: &str) -> Option<String> {
        match self.max_size {
            Some(max) if size > max => Some(format!("has {size} {units}, but the limit is {max}")),
            _ if size < self.min_size => Some("must not be empty".to_owned()),
            _ => None,
        }
    }
}
