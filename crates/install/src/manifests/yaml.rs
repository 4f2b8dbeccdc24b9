//! Writes YAML that means the same to readers of versions 1.1 and 1.2.

use serde_json::Value;

/// One YAML document, with its leading `---`.
pub fn document(value: &Value) -> String {
    // Long strings are not folded, because a line break could fall inside a template action of the Helm chart.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    match serde_saphyr::to_string_with_options(value, options) {
        Ok(text) if !text.contains(is_bidi_control) => format!("---\n{text}"),
        _ => format!("---\n{}\n", ascii_json(value)),
    }
}

/// Whether the character changes the direction in which text is shown. `serde-saphyr` does not escape these.
fn is_bidi_control(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON is YAML in which every string has double quotes, so any character can be written as a YAML escape.
fn ascii_json(value: &Value) -> String {
    let escape = |c: char| if c <= '~' { c.to_string() } else { format!("\\U{:08x}", u32::from(c)) };
    format!("{value:#}").chars().map(escape).collect()
}
