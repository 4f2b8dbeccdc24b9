//! Finds every way in which JSON departs from a shape.

use serde_json::{Map, Value};

use super::{Schema, Type};
use crate::openapi::format::TextFormat;
use crate::problem::{FieldPath, Problems};
use crate::spelling;
use crate::validation::{LISTED_TWICE, repeats};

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

/// A path that costs nothing until there is a problem to report.
#[derive(Clone, Copy)]
enum Place<'a> {
    Root,
    Field(&'a Place<'a>, &'a str),
    Entry(&'a Place<'a>, &'a str),
    Item(&'a Place<'a>, usize),
}

impl Place<'_> {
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
        let mut walk = Walk { origin, in_pod_template: false, problems: Problems::default() };
        walk.value(self, value, Place::Root);
        walk.problems
    }
}

struct Walk {
    origin: Origin,
    in_pod_template: bool,
    problems: Problems,
}

impl Walk {
    fn checks_bounds(&self) -> bool {
        self.origin != Origin::ApiServer || self.in_pod_template
    }

    fn value(&mut self, schema: &Schema, value: &Value, place: Place) {
        if schema.is_pod_template {
            self.in_pod_template = true;
            self.value(Schema::pod_template(), value, place);
            self.in_pod_template = false;
            return;
        }
        if let Some(why) = schema.why_unreadable(value) {
            return self.problems.invalid(place.path(), value, why);
        }
        match value {
            Value::Object(fields) => self.object(schema, fields, place),
            Value::Array(items) => self.list(schema, items, place),
            Value::String(text) => self.text(schema, text, place),
            Value::Number(_) => self.number(schema, value, place),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn object(&mut self, schema: &Schema, fields: &Map<String, Value>, place: Place) {
        for (key, field) in fields {
            match (schema.properties.get(key), &schema.elements) {
                (Some(_), _) | (_, Some(_)) if field.is_null() => {}
                (Some(known), _) => self.value(known, field, Place::Field(&place, key)),
                (None, Some(entries)) => self.value(entries, field, Place::Entry(&place, key)),
                (None, None) if schema.properties.is_empty() => {}
                (None, None) => self.unknown_key(schema, key, Place::Field(&place, key)),
            }
        }
        if self.checks_bounds() {
            for name in schema.required.iter().filter(|name| fields.get(*name).is_none_or(Value::is_null)) {
                self.problems.add(Place::Field(&place, name).path(), "is required");
            }
            if let Some(why) = schema.why_wrong_size(fields.len(), "keys") {
                self.problems.add(place.path(), why);
            }
        }
    }

    fn unknown_key(&mut self, schema: &Schema, key: &str, place: Place) {
        // In a cluster, a key that resembles no known one may belong to a newer Kubernetes.
        let refuses_typos = self.origin == Origin::File || (self.origin == Origin::ApiServer && self.in_pod_template);
        if !refuses_typos {
            return;
        }
        let known = || schema.properties.keys().map(String::as_str);
        if let Some(meant) = spelling::closest(key, known()) {
            self.problems.add(place.path(), format_args!("is not a field; did you mean {meant}?"));
        } else if self.origin == Origin::File {
            let fields = known().collect::<Vec<_>>().join(", ");
            self.problems.add(place.path(), format_args!("is not a field; the fields here are {fields}"));
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Value], place: Place) {
        if let Some(elements) = &schema.elements {
            for (index, item) in items.iter().enumerate() {
                self.value(elements, item, Place::Item(&place, index));
            }
        }
        if !self.checks_bounds() {
            return;
        }
        if let Some(why) = schema.why_wrong_size(items.len(), "items") {
            self.problems.add(place.path(), why);
        }
        if schema.list_type == "set" {
            for (index, item) in repeats(items) {
                self.problems.invalid(place.path().at(index), item, LISTED_TWICE);
            }
        } else if let [first_key, ..] = schema.list_keys.as_slice() {
            let identities: Vec<Vec<_>> =
                items.iter().map(|item| schema.list_keys.iter().map(|key| &item[key]).collect()).collect();
            for (index, identity) in repeats(&identities) {
                self.problems.invalid(place.path().at(index).field(first_key), &identity.first(), LISTED_TWICE);
            }
        }
    }

    fn text(&mut self, schema: &Schema, text: &str, place: Place) {
        let mut why = TextFormat::named(&schema.format).and_then(|format| format.check(text).err());
        if why.is_none() && self.checks_bounds() {
            why = schema.why_wrong_size(text.chars().count(), "characters");
        }
        if let Some(why) = why {
            self.problems.invalid(place.path(), text, why);
        }
    }

    fn number(&mut self, schema: &Schema, value: &Value, place: Place) {
        let is_fraction = value.as_f64().is_some_and(|number| number.fract() != 0.0);
        if schema.int_or_string && is_fraction && self.origin != Origin::Controller {
            self.problems.invalid(place.path(), value, format_args!("must be in quotes: \"{value}\""));
        }
        if let (Some(Type::Integer), Some(minimum), Some(number)) = (schema.type_, schema.minimum, value.as_i64())
            && number < minimum
            && self.checks_bounds()
        {
            self.problems.invalid(place.path(), value, format_args!("must be at least {minimum}"));
        }
    }
}

impl Schema {
    fn why_wrong_size(&self, size: usize, units: &str) -> Option<String> {
        match self.max_size {
            Some(most) if size > most => Some(format!("has {size} {units}, but the limit is {most}")),
            _ if size < self.min_size => Some("must not be empty".to_owned()),
            _ => None,
        }
    }
}
