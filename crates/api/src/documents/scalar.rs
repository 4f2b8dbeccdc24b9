//! What a scalar means to kubectl, which follows YAML 1.1: `yes` is true, `010` is 8 and `1e3` is 1000.

use std::borrow::Cow;

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

pub(super) fn resolve(text: Cow<'_, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let Some(tag) = tag else {
        let typed = if style == ScalarStyle::Plain { infer(&text)? } else { None };
        return Ok(typed.unwrap_or_else(|| Value::String(text.into_owned())));
    };
    let fits: fn(&Value) -> bool = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_number() && !value.is_f64(),
        Some("float") => Value::is_number,
        Some("binary") => return Err("!!binary is not supported; write the value as text".into()),
        _ => return Ok(Value::String(text.into_owned())),
    };
    infer(&text)?.filter(fits).ok_or_else(|| format!("the value does not fit its tag {}", tag.original()))
}

/// The value of a plain scalar, or `None` if it is a string.
fn infer(text: &str) -> Result<Option<Value>, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) => None,
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err(format!("{text} is not a number that JSON can hold; put it in quotes if it is text"));
        }
        _ if text.contains('_') && !text.starts_with('.') => number(&text.replace('_', "")),
        _ => number(text),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Value> {
    integer(text).or_else(|| float(text)).map(Value::Number)
}

fn integer(text: &str) -> Option<Number> {
    let digits = unsigned(text);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => (16, rest),
        Some(("0o" | "0O", rest)) => (8, rest),
        Some(("0b" | "0B", rest)) => (2, rest),
        _ if digits.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<Number> {
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // kubectl converts to JSON, where a whole number loses its decimal point. So `2.0` is valid in an integer field.
    let whole = (float.fract() == 0.0).then(|| float.to_string().parse().ok().and_then(Number::from_i128));
    whole.flatten().or_else(|| Number::from_f64(float))
}
