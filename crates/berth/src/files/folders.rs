//! Finds the YAML and JSON files in folders. In a folder with a kustomization, only the listed files count.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use berth_sim::Customization;
use walkdir::WalkDir;

use super::kustomization::{self, Kustomization};
use super::name;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Every reference counts, since kustomizations that include one another several times expand exponentially.
const MAX_KUSTOMIZED_PATHS: usize = 10_000;
const MAX_NESTED_KUSTOMIZATIONS: usize = 100;

pub(super) struct ListedFile {
    pub(super) path: PathBuf,
    pub(super) customization: Customization,
}

#[derive(Default)]
pub(super) struct FileList {
    files: Vec<ListedFile>,
    kustomized_folders: Vec<PathBuf>,
    kustomized_paths: usize,
    /// The canonical paths of the kustomizations that are being read, outermost first. It detects cycles.
    open: Vec<PathBuf>,
}

impl FileList {
    pub(super) fn of(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let mut list = Self::default();
        for path in paths {
            if path.is_dir() {
                list.add_folder(path)?;
            } else if kustomization::is_kustomization_file(path) {
                bail!("{} is a kustomization; give its folder in place of the files in it", name(path));
            } else {
                list.files.push(ListedFile { path: path.clone(), customization: Customization::default() });
            }
        }
        Ok(list)
    }

    pub(super) fn into_files(self) -> Vec<ListedFile> {
        self.files
    }

    pub(super) fn kustomized_folder(&self) -> Option<&Path> {
        self.kustomized_folders.first().map(PathBuf::as_path)
    }

    /// The YAML and JSON files in a kustomization's folder that it does not list.
    pub(super) fn unlisted(&self) -> Vec<PathBuf> {
        let entries = self.kustomized_folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let is_candidate =
            |path: &PathBuf| is_data(path) && !is_hidden(path) && !kustomization::is_kustomization_file(path);
        let mut unlisted: BTreeMap<_, _> =
            entries.map(|entry| entry.path()).filter(is_candidate).map(|path| (real_path(&path), path)).collect();
        for listed in &self.files {
            unlisted.remove(&real_path(&listed.path));
        }
        unlisted.into_values().collect()
    }

    fn add_folder(&mut self, folder: &Path) -> anyhow::Result<()> {
        let (files_before, mut readers) = (self.files.len(), HashMap::new());
        // Hidden entries belong to editors or version control, or are the second copy of a mounted ConfigMap's files.
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
        while let Some(entry) = walk.next().transpose()? {
            let (path, first_new) = (entry.path(), self.files.len());
            if entry.file_type().is_file() && is_data(path) {
                self.files.push(ListedFile { path: path.to_owned(), customization: Customization::default() });
            } else if entry.file_type().is_dir()
                && let Some(kustomization) = Kustomization::read(path)?
            {
                walk.skip_current_dir();
                self.add_kustomized(path, kustomization, &Customization::default())?;
            }
            // A base and its overlays are alternatives. Reading them together would count their jobs several times.
            for listed in &self.files[first_new..] {
                let reader = readers.entry(real_path(&listed.path)).or_insert_with(|| path.to_owned());
                if reader != path && !self.kustomized_folders.is_empty() {
                    let [file, first, second] = [listed.path.as_path(), reader.as_path(), path].map(name);
                    bail!("{file} would be read twice, through {first} and {second}; give only the folder you mean");
                }
            }
        }
        ensure!(self.files.len() > files_before, "the folder {} has no .yaml, .yml or .json file", name(folder));
        Ok(())
    }

    fn add_kustomized(
        &mut self,
        folder: &Path,
        Kustomization { file, resources, customization }: Kustomization,
        outer: &Customization,
    ) -> anyhow::Result<()> {
        ensure!(!resources.is_empty() || !self.open.is_empty(), "{} lists no resources", name(&file));
        self.kustomized_folders.push(folder.to_owned());
        self.open.push(real_path(folder));
        let customization = customization.followed_by(outer);
        for (line, resource) in resources {
            let (path, place) = (folder.join(&resource), format!("{}:{line}: {resource:?}", name(&file)));
            self.kustomized_paths += 1;
            ensure!(
                self.kustomized_paths <= MAX_KUSTOMIZED_PATHS,
                "{place} passes the limit of {MAX_KUSTOMIZED_PATHS} resources; {}",
                kustomization::HINT
            );
            if path.is_file() {
                self.files.push(ListedFile { path, customization: customization.clone() });
                continue;
            }
            ensure!(path.is_dir(), "{place} is not a local file or folder; correct it, or {}", kustomization::HINT);
            ensure!(!self.open.contains(&real_path(&path)), "{place} lists this kustomization in turn; remove either");
            ensure!(
                self.open.len() < MAX_NESTED_KUSTOMIZATIONS,
                "{place} passes the limit of {MAX_NESTED_KUSTOMIZATIONS} nested kustomizations"
            );
            let inner = Kustomization::read(&path)?.with_context(|| format!("{place} has no kustomization.yaml"))?;
            self.add_kustomized(&path, inner, &customization)?;
        }
        self.open.pop();
        Ok(())
    }
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_data(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
