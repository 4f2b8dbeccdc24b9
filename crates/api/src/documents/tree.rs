//! Builds values from the parser's events, within the limits.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::map::Entry;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, ScalarStyle};

use super::sections::{Events, Place, Section};
use super::{DocumentError, MAX_ALIAS_EXPANSION, MAX_DEPTH, MAX_OBJECT_BYTES, scalar};

/// What a value counts for beside its text.
const VALUE_BYTES: usize = 8;

struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

pub(super) enum Key {
    Name(String),
    /// `<<`
    Merge,
}

/// A map that is being read.
#[derive(Default)]
pub(super) struct Fields {
    pub(super) map: Map<String, Value>,
    /// Keys that came through `<<`, and may be written again.
    merged: FxHashSet<String>,
}

impl Fields {
    pub(super) fn set(&mut self, key: Key, value: Value, place: Place) -> Result<(), DocumentError> {
        let Key::Name(name) = key else {
            return self.merge(value, place);
        };
        match self.map.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(mut entry) if self.merged.remove(entry.key()) => drop(entry.insert(value)),
            Entry::Occupied(entry) => {
                let key = entry.key();
                let way_out = if key == "apiVersion" { "put a line of --- between objects" } else { "keep one" };
                return Err(place.error(format!("the key {key:?} appears twice in one map; {way_out}")));
            }
        }
        Ok(())
    }

    /// As in kubectl, a merge overrides the keys above it, and the first of several maps wins.
    fn merge(&mut self, value: Value, place: Place) -> Result<(), DocumentError> {
        let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err(place.error("<< takes a map or a list of maps"));
            };
            self.merged.extend(source.keys().cloned());
            self.map.extend(source);
        }
        Ok(())
    }
}

pub(super) struct Builder<'a> {
    pub(super) events: Events<'a>,
    /// The size so far of the object being read.
    pub(super) object_bytes: usize,
    pub(super) copy_allowance: usize,
    anchors: FxHashMap<usize, Anchored>,
    /// The deepest level reached inside the value being read.
    deepest: usize,
}

impl<'a> Builder<'a> {
    pub(super) fn new(section: &Section<'a>, copy_allowance: usize) -> Self {
        Self {
            events: Events::new(section),
            object_bytes: 0,
            copy_allowance,
            anchors: FxHashMap::default(),
            deepest: 0,
        }
    }

    /// The value that `event` opens, inside `depth` maps and lists.
    pub(super) fn value(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Value, DocumentError> {
        let Some(anchor) = event.anchor_id() else {
            return self.content(event, place, depth);
        };
        let (bytes_before, deepest_before) = (self.object_bytes, std::mem::replace(&mut self.deepest, depth));
        let value = self.content(event, place, depth)?;
        let (bytes, height) = (self.object_bytes - bytes_before, self.deepest - depth);
        self.deepest = self.deepest.max(deepest_before);
        self.copy(bytes, place)?;
        self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height });
        Ok(value)
    }

    /// The next key of the open map, or `None` at its end.
    pub(super) fn key(&mut self, depth: usize) -> Result<Option<(Key, Place)>, DocumentError> {
        let (event, place) = self.events.next()?;
        let key = match event {
            Event::MappingEnd => return Ok(None),
            Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => Key::Merge,
            event => match self.value(event, place, depth)? {
                Value::String(name) => Key::Name(name),
                name @ (Value::Bool(_) | Value::Number(_)) => Key::Name(name.to_string()),
                Value::Null => return Err(place.error("a key is missing or null; write a name before the colon")),
                _ => return Err(place.error("a map or a list stands where a key belongs; is it an unfilled template?")),
            },
        };
        Ok(Some((key, place)))
    }

    fn content(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Value, DocumentError> {
        match event {
            Event::Scalar(text, style, _, tag) => {
                self.grow(text.len() + VALUE_BYTES, depth, place)?;
                scalar::resolve(text, style, tag.as_deref()).map_err(|message| place.error(message))
            }
            Event::SequenceStart(..) => {
                self.grow(VALUE_BYTES, depth + 1, place)?;
                let mut items = Vec::new();
                loop {
                    match self.events.next()? {
                        (Event::SequenceEnd, _) => return Ok(Value::Array(items)),
                        (event, place) => items.push(self.value(event, place, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(..) => {
                self.grow(VALUE_BYTES, depth + 1, place)?;
                let mut fields = Fields::default();
                while let Some((key, key_place)) = self.key(depth + 1)? {
                    let (event, place) = self.events.next()?;
                    let is_scalar = matches!(event, Event::Scalar(..));
                    let value = self.value(event, place, depth + 1).map_err(|error| match &key {
                        Key::Name(name) if is_scalar => DocumentError {
                            message: format!("{:.64}: {}", name.escape_debug().to_string(), error.message),
                            ..error
                        },
                        _ => error,
                    });
                    fields.set(key, value?, key_place)?;
                }
                Ok(Value::Object(fields.map))
            }
            Event::Alias(anchor) => self.alias(anchor, place, depth),
            _ => Err(place.error("not valid YAML: a value is missing")),
        }
    }

    fn alias(&mut self, anchor: usize, place: Place, depth: usize) -> Result<Value, DocumentError> {
        let Some(&Anchored { bytes, height, .. }) = self.anchors.get(&anchor) else {
            return Err(place.error("this alias stands inside the value that it names"));
        };
        self.grow(bytes, depth + height, place)?;
        self.copy(bytes, place)?;
        Ok(self.anchors.get(&anchor).map(|anchored| anchored.value.clone()).unwrap_or_default())
    }

    fn grow(&mut self, bytes: usize, depth: usize, place: Place) -> Result<(), DocumentError> {
        self.object_bytes += bytes;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(place.too_deep());
        }
        if self.object_bytes > MAX_OBJECT_BYTES {
            let limit = MAX_OBJECT_BYTES >> 20;
            return Err(
                place.error(format!("the object, with any aliases written out, is over the limit of {limit} MiB"))
            );
        }
        Ok(())
    }

    fn copy(&mut self, bytes: usize, place: Place) -> Result<(), DocumentError> {
        self.copy_allowance = self.copy_allowance.checked_sub(bytes).ok_or_else(|| {
            place.error(format!("aliases expand the file past the limit of {MAX_ALIAS_EXPANSION} times its size"))
        })?;
        Ok(())
    }
}
