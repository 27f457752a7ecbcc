//! The files that paths stand for, and the `key=value` folders that they lie in.

use crate::error::{bad_input, listed, printable};
use crate::{Error, Result};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// The endings of backups, drafts, and files that describe the data.
const NO_DATA: [&str; 8] = [".bak", ".backup", ".orig", ".old", ".tmp", ".part", ".json", ".md"];
/// What Spark and Parquet writers leave beside their parts.
const MARKERS: [&str; 5] = ["_SUCCESS", "_metadata", "_common_metadata", "_started_", "_committed_"];
/// The value of a key that Hive writes for a gap.
const HIVE_GAP: &str = "__HIVE_DEFAULT_PARTITION__";

/// One file of the data.
pub struct Listed {
    pub path: PathBuf,
    /// From the `key=value` folders of its path.
    pub keys: Vec<Key>,
}

#[derive(Clone)]
pub struct Key {
    pub name: String,
    pub value: String,
    /// Whether the folder lies within the one that the user named.
    pub is_inside: bool,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Listed>,
    /// What folders hold beside their parts.
    left_out: Vec<String>,
}

impl Listing {
    /// A folder gives its parts in order of name.
    pub fn of(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut listing = Self::default();
        for path in paths.iter().map(AsRef::as_ref) {
            if path.is_dir() {
                listing.add_folder(path)?;
            } else {
                listing.files.push(Listed { path: path.into(), keys: keys(path, 0) });
            }
        }
        Ok(listing)
    }

    pub fn note(&self) -> Option<String> {
        (!self.left_out.is_empty()).then(|| format!("passed over, as no part of the data: {}", listed(&self.left_out)))
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        for above in folder.canonicalize().map_err(Error::io(folder))?.ancestors() {
            refuse_logged_table(above)?;
        }
        let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        let mut entries =
            WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible);
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| Error::io(folder)(error.into()))?;
            let name = entry.file_name().to_string_lossy();
            let facts = entry.path().metadata().map_err(Error::io(entry.path()))?;
            if facts.is_dir() {
                refuse_logged_table(entry.path())?;
                if entry.depth() > 0 && name.starts_with('_') && !name.contains('=') {
                    self.left_out.push(entry.path().display().to_string());
                    entries.skip_current_dir();
                }
            } else if facts.is_file() && facts.len() > 0 && !MARKERS.iter().any(|marker| name.starts_with(marker)) {
                // A link may lead to a part a second time.
                let real = entry.path().canonicalize().map_err(Error::io(entry.path()))?;
                if is_data(&name) && seen.insert(real) {
                    found.push(Listed { keys: keys(entry.path(), entry.depth() - 1), path: entry.into_path() });
                } else {
                    self.left_out.push(entry.path().display().to_string());
                }
            }
        }
        if found.is_empty() {
            bad_input!("the folder {} has no data files", printable(&folder.to_string_lossy()));
        }
        self.files.extend(found);
        Ok(())
    }
}

fn is_data(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_editors = name.ends_with(['~', '#']) || name.starts_with("~$");
    !is_editors && !NO_DATA.iter().any(|ending| lower.ends_with(ending))
}

/// In these formats only a log says which files are current.
fn refuse_logged_table(folder: &Path) -> Result<()> {
    let is_iceberg = || {
        let mut entries = std::fs::read_dir(folder.join("metadata")).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains(".metadata.json"))
    };
    let format = if folder.join("_delta_log").is_dir() {
        "a Delta"
    } else if folder.join(".hoodie").is_dir() {
        "a Hudi"
    } else if is_iceberg() {
        "an Iceberg"
    } else {
        return Ok(());
    };
    bad_input!(
        "{} is {format} table, whose files also hold deleted rows. Export its current rows as Parquet",
        printable(&folder.to_string_lossy())
    )
}

/// The last `inside` folders of the path lie within the one that the user named.
fn keys(file: &Path, inside: usize) -> Vec<Key> {
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut keys = Vec::new();
    for (height, folder) in file.iter().rev().skip(1).enumerate() {
        if let Some((name, value)) = folder.to_string_lossy().split_once('=') {
            let value = if value == HIVE_GAP { String::new() } else { decoded(value) };
            keys.push(Key { name: decoded(name), value, is_inside: height < inside });
        }
    }
    keys.reverse();
    keys
}
