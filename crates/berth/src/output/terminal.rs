//! Standard output and standard error, with escaping, so that text from users cannot control the terminal.
//!
//! Everything that the binary prints goes through here. A control or bidirectional character is written like `\u009b`,
//! which in a JSON string means the same character. Line feeds and tabs are not escaped, since they lay out the output.

use std::borrow::Cow;
use std::io::{IsTerminal, Result, Write};

// These macros shadow the standard ones in the whole binary. They escape, and do not panic on a closed pipe.
macro_rules! eprint {
    ($($format:tt)*) => {
        drop(std::io::Write::write_all(&mut $crate::output::terminal::stderr(), format!($($format)*).as_bytes()))
    };
}

macro_rules! eprintln {
    ($($format:tt)*) => { eprint!("{}\n", format_args!($($format)*)) };
}

macro_rules! println {
    ($($format:tt)*) => {
        drop(std::io::Write::write_all(&mut $crate::output::terminal::stdout(), (format!($($format)*) + "\n").as_bytes()))
    };
}

/// Whether the character is a control character, breaks a line, or changes the direction in which text is shown.
pub(crate) fn is_terminal_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether the streams of this module escape the character.
pub(crate) fn is_escaped(character: char) -> bool {
    is_terminal_control(character) && !matches!(character, '\n' | '\t')
}

fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_escaped) {
        return text.into();
    }
    let escape = |character| match is_escaped(character) {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.to_string(),
    };
    String::from_iter(text.chars().map(escape)).into()
}

/// A stream that escapes control characters. Invalid UTF-8 becomes U+FFFD, since some terminals would read those bytes
/// as control characters.
pub(crate) struct Escaping<Stream: Write> {
    stream: Stream,
    /// The first bytes of a character whose rest has not been written yet.
    unfinished: Vec<u8>,
}

pub(crate) fn stdout() -> Escaping<std::io::Stdout> {
    Escaping { stream: std::io::stdout(), unfinished: Vec::new() }
}

pub(crate) fn stderr() -> Escaping<std::io::Stderr> {
    Escaping { stream: std::io::stderr(), unfinished: Vec::new() }
}

impl<Stream: Write + IsTerminal> Escaping<Stream> {
    pub(crate) fn is_terminal(&self) -> bool {
        self.stream.is_terminal()
    }

    pub(crate) fn clear_screen(&mut self) -> Result<()> {
        self.stream.write_all(b"\x1b[H\x1b[2J")
    }
}

impl<Stream: Write> Write for Escaping<Stream> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        // Nearly all output is plain ASCII. This test has no branch, so that the compiler checks many bytes at once.
        let is_plain = bytes.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~' | b'\n'));
        if is_plain && self.unfinished.is_empty() {
            return self.stream.write_all(bytes).map(|()| bytes.len());
        }
        let mut all = std::mem::take(&mut self.unfinished);
        all.extend_from_slice(bytes);
        let tail = all.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.unfinished = all.split_off(all.len() - tail);
        self.stream.write_all(escaped(&String::from_utf8_lossy(&all)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> Result<()> {
        self.stream.flush()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn written<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> String {
        let mut out = Escaping { stream: Vec::new(), unfinished: Vec::new() };
        pieces.for_each(|piece| out.write_all(piece).unwrap());
        String::from_utf8(out.stream).unwrap()
    }

    #[test]
    fn control_and_direction_characters_are_escaped_however_the_bytes_are_split() {
        let bytes = ["é\u{1b}\u{9b}\r\u{202e}\u{2067}\t日\n".as_bytes(), b"\x9b."].concat();
        for size in 1..=bytes.len() {
            assert_eq!(written(bytes.chunks(size)), "é\\u001b\\u009b\\u000d\\u202e\\u2067\t日\n\u{fffd}.");
        }
    }

    #[test]
    fn json_and_yaml_keep_their_value() {
        let value = json!({"a\u{202e}": ["\\\u{9b}", "x\u{7f}\u{85}\u{2028}\n", "plain \u{202e}", "\u{1b}\r"]});
        let json = written([value.to_string().as_bytes()].into_iter());
        let yaml = written([crate::output::yaml(&value).unwrap().as_bytes()].into_iter());
        assert!(!json.contains(is_escaped) && !yaml.contains(is_escaped));
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), value);
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), value);
    }

    #[test]
    fn no_other_module_opens_the_standard_streams() {
        let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).into_iter().flatten();
        for file in files.filter(|file| file.file_type().is_file() && file.file_name() != "terminal.rs") {
            let code = std::fs::read_to_string(file.path()).unwrap_or_default();
            let is_raw = ["io::stdout", "io::stderr", " print!("].iter().any(|call| code.contains(call));
            assert!(!is_raw, "{} must use terminal::stdout or terminal::stderr", file.path().display());
        }
    }
}
