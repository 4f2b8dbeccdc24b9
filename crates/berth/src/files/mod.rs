//! Reads the files and folders that are named on the command line, as text and up to a size limit.

mod folders;
mod kustomization;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use berth_api::{config, documents};
use berth_sim::{File, InputError};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use self::folders::{FileList, ListedFile};

const STANDARD_INPUT: &str = "-";

/// Reads the input of one command. The size limit applies to all its files together.
pub(crate) struct Input {
    /// In bytes of UTF-8, after decompression.
    limit: usize,
    /// Completes the error message "it passes the limit of 4 MiB for …".
    purpose: &'static str,
    used: usize,
    has_read_standard_input: bool,
}

/// A reader that fails once its [`Input`] has passed the size limit.
struct Counted<'a, R> {
    text: R,
    input: &'a mut Input,
}

pub(crate) fn name(path: &Path) -> String {
    path.display().to_string().escape_debug().to_string()
}

fn input_name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) { "standard input".to_owned() } else { name(path) }
}

/// Rejects a repeated flag. For most flags the last value wins, as in kubectl, but for a flag that names a file that
/// would silently ignore the other files.
pub(crate) fn only<'a, T>(flag: &str, values: &'a [T], hint: &str) -> anyhow::Result<Option<&'a T>> {
    if values.len() > 1 {
        bail!("{flag} is given {} times, and can be given only once; {hint}", values.len());
    }
    Ok(values.first())
}

/// Decodes as kubectl does: UTF-8, or UTF-16 with a byte-order mark. An invalid byte becomes U+FFFD.
fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes)
}

pub(crate) fn configuration(path: &Path) -> anyhow::Result<String> {
    configuration_text(path).with_context(|| format!("cannot read {}", input_name(path)))
}

pub(crate) fn configuration_text(path: &Path) -> io::Result<String> {
    Input::new(config::MAX_BYTES, "a Configuration").text(path)
}

/// Reads objects that will be applied to a cluster. A kustomization is rejected, since Berth applies only those of its
/// fields that affect queueing.
pub(crate) fn manifests(path: &Path) -> anyhow::Result<Vec<File>> {
    let list = FileList::of(&[path.to_owned()])?;
    if let Some(folder) = list.kustomized_folder() {
        bail!("{0} has a kustomization; give the output of kubectl kustomize {0}", name(folder));
    }
    Input::new(documents::MAX_BYTES, "all input together").read(list)
}

impl Input {
    pub(crate) fn new(limit: usize, purpose: &'static str) -> Self {
        Self { limit, purpose, used: 0, has_read_standard_input: false }
    }

    /// Reads YAML and JSON from files, folders and `-` (standard input).
    pub(crate) fn objects(&mut self, paths: &[PathBuf]) -> anyhow::Result<Vec<File>> {
        let list = FileList::of(paths)?;
        for path in list.unlisted() {
            eprintln!("berth: warning: {} is left out, since its kustomization does not list it", name(&path));
        }
        self.read(list)
    }

    /// Passes the text of a file or of `-` to `read`. A file whose name ends in `.gz` is decompressed.
    pub(crate) fn table<T>(
        &mut self,
        path: &Path,
        read: impl FnOnce(&str, &mut dyn Read) -> Result<T, InputError>,
    ) -> anyhow::Result<T> {
        let name = input_name(path);
        ensure!(!path.is_dir(), "{name} is a folder; give one file");
        let mut bytes = self.open(path).with_context(|| format!("cannot read {name}"))?;
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            bytes = Box::new(MultiGzDecoder::new(bytes));
        }
        Ok(read(&name, &mut Counted { text: decoded(bytes), input: self })?)
    }

    fn read(&mut self, list: FileList) -> anyhow::Result<Vec<File>> {
        let (listed, mut expected) = (list.into_files(), self.used);
        for ListedFile { path, .. } in &listed {
            expected = expected.saturating_add(size(path));
            self.check(expected).with_context(|| format!("cannot read {}", input_name(path)))?;
        }
        let file = |ListedFile { path, customization }| {
            let name = input_name(&path);
            let text = self.text(&path).with_context(|| format!("cannot read {name}"))?;
            Ok(File { name, text, customization })
        };
        listed.into_iter().map(file).collect()
    }

    fn text(&mut self, path: &Path) -> io::Result<String> {
        let (bytes, mut text) = (self.open(path)?, String::new());
        text.try_reserve_exact(size(path))?;
        Counted { text: decoded(bytes), input: self }.read_to_string(&mut text)?;
        Ok(text)
    }

    fn open(&mut self, path: &Path) -> io::Result<Box<dyn Read>> {
        if path != Path::new(STANDARD_INPUT) {
            self.check(self.used.saturating_add(size(path)))?;
            return Ok(Box::new(std::fs::File::open(path)?));
        }
        if std::mem::replace(&mut self.has_read_standard_input, true) {
            return Err(io::Error::other("- is given twice; put one of the two inputs in a file"));
        }
        Ok(Box::new(io::stdin()))
    }

    fn check(&self, bytes: usize) -> io::Result<()> {
        if bytes <= self.limit {
            return Ok(());
        }
        let (shift, unit) = if self.limit >= 1 << 30 { (30, "GiB") } else { (20, "MiB") };
        Err(io::Error::other(format!("it passes the limit of {} {unit} for {}", self.limit >> shift, self.purpose)))
    }
}

/// The size of a file, or 0 if that is unknown, as for a pipe.
fn size(path: &Path) -> usize {
    path.metadata().map_or(0, |metadata| metadata.len().try_into().unwrap_or(usize::MAX))
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.input.used += count;
        self.input.check(self.input.used).map(|()| count)
    }
}
