//! Writes YAML that means the same to readers of versions 1.1 and 1.2.

use serde_json::Value;

/// Words that YAML 1.1 does not read as text, in some spelling of their case.
const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

pub fn document(value: &Value) -> String {
    let mut out = String::from("---\n");
    write(&mut out, value, 0);
    out
}

/// Writes `value` from the current position. Its further lines are indented by `indent`.
fn write(out: &mut String, value: &Value, indent: usize) {
    let margin = |out: &mut String, index: usize| out.extend((index > 0).then(|| " ".repeat(indent)));
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in map.iter().enumerate() {
                margin(out, index);
                *out += &text(key);
                let inner = if value.is_array() { indent } else { indent + 2 };
                *out += &if is_block(value) { format!(":\n{}", " ".repeat(inner)) } else { ": ".into() };
                write(out, value, inner);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                margin(out, index);
                *out += "- ";
                write(out, item, indent + 2);
            }
        }
        Value::String(lines) if is_file(lines) => {
            *out += "|\n";
            out.extend(lines.lines().map(|line| format!("{}{line}\n", " ".repeat(indent))));
        }
        Value::String(line) => *out += &format!("{}\n", text(line)),
        other => *out += &format!("{other}\n"),
    }
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty()) || value.as_array().is_some_and(|items| !items.is_empty())
}

/// Whether a literal block holds the text exactly.
fn is_file(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_graphic())
        && text.ends_with('\n')
        && !text.ends_with("\n\n")
        && text.chars().all(|c| matches!(c, ' '..='~' | '\n'))
}

/// Only what no reader could take for a number, a date, a keyword or syntax goes without quotes.
fn text(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c))
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
