//! An OpenAPI schema, compiled so that JSON can quickly be defaulted and validated as the API server would do it.

mod check;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::check::Origin;
use crate::json::amount;
use crate::openapi;
use crate::openapi::format::TextFormat;
use crate::resources::{OLD_VERSION, ObjectMeta, RESOURCES, Reservation};

/// The default schema allows anything.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    #[serde(rename = "type")]
    type_: Option<Type>,
    format: String,
    #[serde(rename = "enum")]
    choices: Vec<String>,
    default: Option<Value>,
    /// Boxed, because a map reserves room for more entries than most objects have fields.
    properties: BTreeMap<String, Box<Schema>>,
    required: Vec<String>,
    #[serde(alias = "items", alias = "additionalProperties")]
    elements: Option<Box<Schema>>,
    minimum: Option<i64>,
    #[serde(alias = "minLength", alias = "minItems", alias = "minProperties")]
    min_size: usize,
    #[serde(alias = "maxLength", alias = "maxItems", alias = "maxProperties")]
    max_size: Option<usize>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    int_or_string: bool,
    /// Pod templates are the only fields that the CRDs leave without a schema.
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_pod_template: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Array,
    Boolean,
    Integer,
    Object,
    String,
}

impl Schema {
    pub(super) fn of(kind: &str, version: &str) -> &'static Self {
        static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::default);
        static SCHEMAS: [[OnceLock<Schema>; 2]; RESOURCES.len() + 1] =
            [const { [const { OnceLock::new() }; 2] }; RESOURCES.len() + 1];
        let mut all = RESOURCES.iter().chain([&Reservation::INFO]).zip(&SCHEMAS);
        let Some((resource, [new, old])) = all.find(|(resource, _)| resource.kind == kind) else {
            return &ANYTHING;
        };
        (if version == OLD_VERSION { old } else { new }).get_or_init(|| {
            let mut root = openapi::of_resource(resource, version);
            root["properties"]["apiVersion"] = json!({"type": "string"});
            root["properties"]["kind"] = json!({"type": "string"});
            root["properties"]["metadata"] = openapi::of::<ObjectMeta>();
            Self::compile(&root)
        })
    }

    pub fn pod_template() -> &'static Self {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::compile(&openapi::of::<PodTemplateSpec>()));
        &SCHEMA
    }

    fn compile(schema: &Value) -> Self {
        Self::deserialize(schema).expect("the built-in schemas use only keywords that `Schema` understands")
    }

    pub fn elements(&self) -> Option<&Self> {
        self.elements.as_deref()
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.elements.as_ref()).map(Box::as_ref)
    }

    fn is_quantity(&self) -> bool {
        TextFormat::named(&self.format) == Some(TextFormat::Quantity)
    }

    /// Drops nulls and adds the schema's defaults.
    pub(super) fn fill_defaults(&self, value: &mut Value) {
        match (value, &self.elements) {
            (Value::Object(fields), _) => {
                fields.retain(|key, field| !field.is_null() || self.child(key).is_none());
                for (name, schema) in &self.properties {
                    if let Some(default) = &schema.default {
                        fields.entry(name).or_insert_with(|| default.clone());
                    }
                }
                for (key, field) in fields {
                    if let Some(schema) = self.child(key) {
                        schema.fill_defaults(field);
                    }
                }
            }
            (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| schema.fill_defaults(item)),
            _ => {}
        }
    }

    /// Removes the fields that cannot be decoded. Returns whether `value` itself can be decoded.
    pub(super) fn drop_undecodable(&self, value: &mut Value) -> bool {
        if self.decode_error(value).is_some() {
            return false;
        }
        match (value, &self.elements) {
            (Value::Object(fields), _) => {
                fields.retain(|key, field| self.child(key).is_none_or(|schema| schema.drop_undecodable(field)));
                true
            }
            (Value::Array(items), Some(schema)) => items.iter_mut().all(|item| schema.drop_undecodable(item)),
            _ => true,
        }
    }

    fn decode_error(&self, value: &Value) -> Option<String> {
        let why = match (self.type_, value) {
            (None, Value::String(_) | Value::Number(_)) => return None,
            (None, _) if !self.int_or_string => return None,
            (None, _) => "must be a number or text",
            (Some(Type::Array), Value::Array(_))
            | (Some(Type::Boolean), Value::Bool(_))
            | (Some(Type::Object), Value::Object(_)) => return None,
            (Some(Type::Array), _) => "must be a list",
            (Some(Type::Boolean), _) => "must be true or false, without quotes",
            (Some(Type::Object), _) => "must be a set of keys and values",
            (Some(Type::Integer), _) => match value.as_i64() {
                Some(number) if self.format != "int32" || i32::try_from(number).is_ok() => return None,
                Some(_) => "must be between -2147483648 and 2147483647",
                None => "must be a whole number, without quotes",
            },
            (Some(Type::String), _) if !self.choices.is_empty() => {
                let known = self.choices.iter().any(|choice| value == choice);
                return (!known).then(|| format!("is not one of {}", self.choices.join(", ")));
            }
            (Some(Type::String), Value::String(text)) => {
                if self.format != "date-time" || text.parse::<jiff::Timestamp>().is_ok() {
                    return None;
                }
                "is not a time; write it like 2030-01-31T09:00:00Z"
            }
            (Some(Type::String), Value::Number(_) | Value::Bool(_)) => "must be text; put it in quotes",
            (Some(Type::String), _) => "must be text",
        };
        Some(why.to_owned())
    }

    /// Whether two values are equal apart from what a round trip through a typed client changes: the spelling of
    /// quantities, and fields that are empty instead of absent.
    pub(super) fn semantically_equal<'a>(&self, a: &'a Value, b: &'a Value) -> bool {
        if self.is_quantity() {
            return a == b || amount(a).is_some_and(|a| Some(a) == amount(b));
        }
        match (a, b, &self.elements) {
            (Value::Array(a), Value::Array(b), Some(schema)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| schema.semantically_equal(a, b))
            }
            (Value::Object(a), Value::Object(b), Some(schema)) => {
                a.len() == b.len()
                    && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| schema.semantically_equal(a, b)))
            }
            _ if !self.properties.is_empty() && [a, b].iter().all(|side| side.is_object() || side.is_null()) => {
                let keys = |side: &'a Value| side.as_object().into_iter().flat_map(|fields| fields.keys());
                keys(a).chain(keys(b).filter(|key| a.get(key).is_none())).all(|key| {
                    self.child(key)
                        .map_or_else(|| a[key] == b[key], |schema| schema.semantically_equal(&a[key], &b[key]))
                })
            }
            _ => a == b || (is_zero(a) && is_zero(b)),
        }
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(_) => value == 0,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}
