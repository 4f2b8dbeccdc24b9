//! Reads the top level of each document, and yields the items of a list as soon as each is complete.

use std::collections::VecDeque;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::Event;

use super::sections::Section;
use super::tree::{Builder, Fields, Key};
use super::{Document, DocumentError};

/// A top-level map that is still being read.
#[derive(Default)]
struct TopLevelMap {
    line: usize,
    fields: Fields,
    /// The size of the map, without the items that were already yielded.
    bytes: usize,
    in_items: bool,
    /// Items that take their `kind` from the list. They wait here, because the list's `kind` may come after `items`.
    items_without_kind: Vec<Document>,
}

pub(super) struct SectionReader<'a> {
    builder: Builder<'a>,
    open: Option<TopLevelMap>,
}

impl<'a> SectionReader<'a> {
    pub(super) fn new(section: &Section<'a>, alias_bytes_left: usize) -> Self {
        Self { builder: Builder::new(section, alias_bytes_left), open: None }
    }

    pub(super) fn alias_bytes_left(&self) -> usize {
        self.builder.alias_bytes_left
    }

    /// Reads one more field, list item or document. Returns false at the end of the section.
    pub(super) fn advance(&mut self, out: &mut VecDeque<Document>) -> Result<bool, DocumentError> {
        if let Some(root) = &mut self.open {
            self.builder.object_bytes = root.bytes;
            if root.in_items {
                root.read_item(&mut self.builder, out)?;
            } else if !root.read_field(&mut self.builder)? {
                std::mem::take(root).finish(out);
                self.open = None;
            }
            return Ok(true);
        }
        self.builder.object_bytes = 0;
        match self.builder.events.next()? {
            (Event::StreamEnd, _) => return Ok(false),
            (event @ Event::MappingStart(..), position) if event.anchor_id().is_none() => {
                self.open = Some(TopLevelMap { line: position.line, ..TopLevelMap::default() });
            }
            (event @ Event::Scalar(..), position) => {
                let value = self.builder.value(event, position, 0)?;
                // A malformed first line parses as a string. Read on to the end of the document before yielding the
                // string, so that the more helpful syntax error comes first.
                self.builder.events.next()?;
                flatten(position.line, value, out);
            }
            (event, position) if event.is_node() => {
                flatten(position.line, self.builder.value(event, position, 0)?, out)
            }
            _ => {}
        }
        Ok(true)
    }
}

impl TopLevelMap {
    /// Returns false at the end of the map.
    fn read_field(&mut self, builder: &mut Builder<'_>) -> Result<bool, DocumentError> {
        let Some((key, key_position)) = builder.key(1)? else {
            return Ok(false);
        };
        let (event, position) = builder.events.next()?;
        // `kubectl get -o yaml` puts `items` above `kind`, so a map without a `kind` so far is assumed to be a list.
        self.in_items = matches!(&key, Key::Name(name) if name == "items")
            && matches!(event, Event::SequenceStart(..))
            && event.anchor_id().is_none()
            && (is_list(&self.fields.map) || !self.fields.map.contains_key("kind"));
        let value = if self.in_items { Value::Array(Vec::new()) } else { builder.value(event, position, 1)? };
        self.fields.set(key, value, key_position)?;
        self.bytes = builder.object_bytes;
        Ok(true)
    }

    fn read_item(&mut self, builder: &mut Builder<'_>, out: &mut VecDeque<Document>) -> Result<(), DocumentError> {
        let (event, position) = builder.events.next()?;
        if matches!(event, Event::SequenceEnd) {
            self.in_items = false;
            return Ok(());
        }
        let item = builder.value(event, position, 2)?;
        let list = &self.fields.map;
        let kind_is_known = item.get("kind").is_some() || (is_list(list) && list.contains_key("apiVersion"));
        if kind_is_known && self.items_without_kind.is_empty() {
            flatten(position.line, with_kind(item, list), out);
        } else {
            self.items_without_kind.push(Document { line: position.line, value: item });
        }
        Ok(())
    }

    fn finish(self, out: &mut VecDeque<Document>) {
        let mut map = self.fields.map;
        if is_list(&map) {
            for item in self.items_without_kind {
                flatten(item.line, with_kind(item.value, &map), out);
            }
        } else if let Some(Value::Array(items)) = map.get_mut("items") {
            items.extend(self.items_without_kind.into_iter().map(|item| item.value));
        }
        flatten(self.line, Value::Object(map), out);
    }
}

fn item_kind(list: &Map<String, Value>) -> Option<&str> {
    list.get("kind")?.as_str()?.strip_suffix("List")
}

fn is_list(map: &Map<String, Value>) -> bool {
    item_kind(map).is_some()
}

/// The API server leaves `kind` and `apiVersion` off the items of a typed list.
fn with_kind(mut item: Value, list: &Map<String, Value>) -> Value {
    if let Some(fields) = item.as_object_mut().filter(|fields| !fields.contains_key("kind"))
        && let Some(kind) = item_kind(list).filter(|kind| !kind.is_empty())
    {
        fields.insert("kind".into(), kind.into());
        if let Some(version) = list.get("apiVersion") {
            fields.entry("apiVersion").or_insert_with(|| version.clone());
        }
    }
    item
}

/// Yields a value, or its items if it is a list.
fn flatten(line: usize, value: Value, out: &mut VecDeque<Document>) {
    match value {
        Value::Null => {}
        Value::Object(mut list) if is_list(&list) && list.get("items").is_some_and(|v| v.is_array() || v.is_null()) => {
            if let Some(Value::Array(items)) = list.remove("items") {
                items.into_iter().for_each(|item| flatten(line, with_kind(item, &list), out));
            }
        }
        value => out.push_back(Document { line, value }),
    }
}
