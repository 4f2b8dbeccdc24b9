//! Reads the files and folders that are named on the command line.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use berth_api::documents::MAX_BYTES;
use berth_sim::File;
use flate2::read::MultiGzDecoder;
use walkdir::WalkDir;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) fn name(path: &Path) -> String {
    path.display().to_string().escape_debug().to_string()
}

pub(crate) fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<File>> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            let text = std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?;
            files.push(File { name: "standard input".to_owned(), text });
        } else if path.is_dir() {
            let before = files.len();
            // Hidden entries are editors' and version control's, or the second copy in a mounted ConfigMap.
            let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            for entry in
                walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
            {
                let entry = entry?;
                let is_data =
                    |extension: &std::ffi::OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
                if entry.file_type().is_file() && entry.path().extension().is_some_and(is_data) {
                    files.push(read(entry.path())?);
                }
            }
            if files.len() == before {
                bail!("the folder {} has no .yaml, .yml or .json file", path.display());
            }
        } else {
            files.push(read(path)?);
        }
    }
    Ok(files)
}

fn check_size(path: &Path, bytes: u64) -> anyhow::Result<()> {
    if bytes > MAX_BYTES as u64 {
        bail!("{} is over the limit of {} GiB for one file; split it", name(path), MAX_BYTES >> 30);
    }
    Ok(())
}

pub(crate) fn read(path: &Path) -> anyhow::Result<File> {
    check_size(path, path.metadata().map_or(0, |metadata| metadata.len()))?;
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8 text", name(path)))?;
    Ok(File { name: name(path), text })
}

/// Unpacks it if its name ends in `.gz`.
pub(crate) fn read_trace(path: &Path) -> anyhow::Result<File> {
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        return read(path);
    }
    let unpacked = || Ok(MultiGzDecoder::new(std::fs::File::open(path)?).take(MAX_BYTES as u64 + 1));
    let failed = || format!("cannot read {} as UTF-8 text in gzip", name(path));
    let text = unpacked().and_then(std::io::read_to_string).with_context(failed)?;
    check_size(path, text.len() as u64)?;
    Ok(File { name: name(path), text })
}
