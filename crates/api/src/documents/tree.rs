//! Builds JSON values from the parser's events, and enforces the limits on size, depth and alias expansion.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::map::Entry;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, ScalarStyle};

use super::sections::{Events, Position, Section};
use super::{DocumentError, MAX_ALIAS_EXPANSION, MAX_DEPTH, MAX_OBJECT_BYTES, scalar};

/// The bytes that each value counts toward the size limit, in addition to its text.
const VALUE_BYTES: usize = 8;

/// The value of an anchor, with the size and the levels of nesting that each alias of it adds.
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
    /// Keys that came from a `<<` merge. Unlike other keys, they may be set a second time.
    merged: FxHashSet<String>,
}

impl Fields {
    pub(super) fn set(&mut self, key: Key, value: Value, position: Position) -> Result<(), DocumentError> {
        let Key::Name(name) = key else {
            return self.merge(value, position);
        };
        match self.map.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(mut entry) if self.merged.remove(entry.key()) => drop(entry.insert(value)),
            Entry::Occupied(entry) => {
                let key = entry.key();
                let fix = if key == "apiVersion" { "put a line of --- between objects" } else { "keep one" };
                return Err(position.error(format!("the key {key:?} appears twice in one map; {fix}")));
            }
        }
        Ok(())
    }

    /// As in kubectl, a merge overrides the keys above it, and the first of several maps wins.
    fn merge(&mut self, value: Value, position: Position) -> Result<(), DocumentError> {
        let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err(position.error("<< takes a map or a list of maps"));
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
    pub(super) alias_bytes_left: usize,
    anchors: FxHashMap<usize, Anchored>,
    /// The deepest level reached inside the value being read.
    deepest: usize,
}

impl<'a> Builder<'a> {
    pub(super) fn new(section: &Section<'a>, alias_bytes_left: usize) -> Self {
        Self {
            events: Events::new(section),
            object_bytes: 0,
            alias_bytes_left,
            anchors: FxHashMap::default(),
            deepest: 0,
        }
    }

    /// Reads the value that starts with `event`, nested inside `depth` maps and lists.
    pub(super) fn value(&mut self, event: Event<'a>, position: Position, depth: usize) -> Result<Value, DocumentError> {
        let Some(anchor) = event.anchor_id() else {
            return self.content(event, position, depth);
        };
        let (bytes_before, deepest_before) = (self.object_bytes, std::mem::replace(&mut self.deepest, depth));
        let value = self.content(event, position, depth)?;
        let (bytes, height) = (self.object_bytes - bytes_before, self.deepest - depth);
        self.deepest = self.deepest.max(deepest_before);
        self.count_copy(bytes, position)?;
        self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height });
        Ok(value)
    }

    /// The next key of the open map, or `None` at its end.
    pub(super) fn key(&mut self, depth: usize) -> Result<Option<(Key, Position)>, DocumentError> {
        let (event, position) = self.events.next()?;
        let key = match event {
            Event::MappingEnd => return Ok(None),
            Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => Key::Merge,
            event => match self.value(event, position, depth)? {
                Value::String(name) => Key::Name(name),
                name @ (Value::Bool(_) | Value::Number(_)) => Key::Name(name.to_string()),
                Value::Null => return Err(position.error("a key is missing or null; write a name before the colon")),
                _ => {
                    return Err(
                        position.error("a map or a list stands where a key belongs; is it an unfilled template?")
                    );
                }
            },
        };
        Ok(Some((key, position)))
    }

    fn content(&mut self, event: Event<'a>, position: Position, depth: usize) -> Result<Value, DocumentError> {
        match event {
            Event::Scalar(text, style, _, tag) => {
                self.count_size(text.len() + VALUE_BYTES, depth, position)?;
                scalar::resolve(text, style, tag.as_deref()).map_err(|message| position.error(message))
            }
            Event::SequenceStart(..) => {
                self.count_size(VALUE_BYTES, depth + 1, position)?;
                let mut items = Vec::new();
                loop {
                    match self.events.next()? {
                        (Event::SequenceEnd, _) => return Ok(Value::Array(items)),
                        (event, position) => items.push(self.value(event, position, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(..) => {
                self.count_size(VALUE_BYTES, depth + 1, position)?;
                let mut fields = Fields::default();
                while let Some((key, key_position)) = self.key(depth + 1)? {
                    let (event, position) = self.events.next()?;
                    let is_scalar = matches!(event, Event::Scalar(..));
                    let value = self.value(event, position, depth + 1).map_err(|error| match &key {
                        Key::Name(name) if is_scalar => DocumentError {
                            message: format!("{:.64}: {}", name.escape_debug().to_string(), error.message),
                            ..error
                        },
                        _ => error,
                    });
                    fields.set(key, value?, key_position)?;
                }
                Ok(Value::Object(fields.map))
            }
            Event::Alias(anchor) => self.alias(anchor, position, depth),
            _ => Err(position.error("not valid YAML: a value is missing")),
        }
    }

    fn alias(&mut self, anchor: usize, position: Position, depth: usize) -> Result<Value, DocumentError> {
        let Some(&Anchored { bytes, height, .. }) = self.anchors.get(&anchor) else {
            return Err(position.error("this alias stands inside the value that it names"));
        };
        self.count_size(bytes, depth + height, position)?;
        self.count_copy(bytes, position)?;
        Ok(self.anchors.get(&anchor).map(|anchored| anchored.value.clone()).unwrap_or_default())
    }

    fn count_size(&mut self, bytes: usize, depth: usize, position: Position) -> Result<(), DocumentError> {
        self.object_bytes += bytes;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(position.too_deep());
        }
        if self.object_bytes > MAX_OBJECT_BYTES {
            let limit = MAX_OBJECT_BYTES >> 20;
            return Err(
                position.error(format!("the object, with any aliases written out, is over the limit of {limit} MiB"))
            );
        }
        Ok(())
    }

    fn count_copy(&mut self, bytes: usize, position: Position) -> Result<(), DocumentError> {
        self.alias_bytes_left = self.alias_bytes_left.checked_sub(bytes).ok_or_else(|| {
            position.error(format!("aliases expand the file past the limit of {MAX_ALIAS_EXPANSION} times its size"))
        })?;
        Ok(())
    }
}
