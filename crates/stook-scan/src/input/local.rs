//! Finds the local files that a path stands for.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, Result};

/// How the names start of what Hive, Spark and Impala leave beside their data.
const MARKERS: &[&str] = &[
    "_SUCCESS",
    "_temporary",
    "_tmp.",
    "_metadata",
    "_common_metadata",
    "_spark_metadata",
    "_started_",
    "_committed_",
    "_impala_insert_staging",
];

pub(super) fn is_data(name: &str) -> bool {
    !name.starts_with('.')
        && !MARKERS.iter().any(|marker| name.starts_with(marker))
        && !name.ends_with("_$folder$")
}

/// The data files of a file, a folder or a glob, in order of name.
///
/// A folder stands for every file below it. Hidden files, and the markers that Hive and Spark
/// leave beside their data, are passed over unless the path names them.
pub(super) fn find_files(path: &str) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    if Path::new(path).exists() {
        add_files(Path::new(path), &mut files)?;
    } else {
        let mut found = vec![PathBuf::new()];
        for part in Path::new(path) {
            found = found
                .iter()
                .map(|folder| matches(folder, &part.to_string_lossy()))
                .collect::<Result<Vec<_>>>()?
                .concat();
        }
        found.iter().try_for_each(|found| add_files(found, &mut files))?;
    }
    if files.is_empty() {
        return Err(Error::NoFiles(path.to_owned()));
    }
    Ok(files.into_iter().collect())
}

/// What one part of a glob matches in a folder. The glob crate's own walk passes over names that
/// are not UTF-8.
fn matches(folder: &Path, part: &str) -> Result<Vec<PathBuf>> {
    if !part.contains(['*', '?', '[']) {
        let path = folder.join(part);
        return Ok(match path.try_exists() {
            Err(error) if error.kind() != ErrorKind::NotADirectory => {
                return Err(Error::unreadable(path.display(), error));
            }
            exists => exists.unwrap_or(false).then_some(path).into_iter().collect(),
        });
    }
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let pattern =
        glob::Pattern::new(part).map_err(|error| Error::unreadable(folder.join(part).display(), error))?;
    let is_match = |entry: &DirEntry| match part {
        "**" => entry.file_type().is_dir(),
        _ => entry.depth() == 1 && pattern.matches(&entry.file_name().to_string_lossy()),
    };
    let entries = walk(folder, if part == "**" { usize::MAX } else { 1 })?;
    Ok(entries.into_iter().filter(is_match).map(DirEntry::into_path).collect())
}

fn add_files(root: &Path, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    let entries = walk(root, usize::MAX)?.into_iter();
    files.extend(entries.filter(|entry| !entry.file_type().is_dir()).map(DirEntry::into_path));
    Ok(())
}

fn walk(root: &Path, depth: usize) -> Result<Vec<DirEntry>> {
    let entries = WalkDir::new(root).max_depth(depth).follow_links(true).into_iter();
    let entries =
        entries.filter_entry(|entry| entry.depth() == 0 || is_data(&entry.file_name().to_string_lossy()));
    entries.collect::<Result<_, _>>().map_err(|error| Error::unreadable(root.display(), error))
}
