//! Finds the files that a path stands for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Error, Result};

/// The data files of a file, a folder or a glob, in order of name.
///
/// A folder stands for every file below it. Hidden files, and the markers that Hive and Spark
/// leave beside their data, are passed over unless the path names them.
pub fn find_files(path: &str) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    if Path::new(path).exists() {
        add_files(Path::new(path), &mut files)?;
    } else {
        // To the glob crate a last `**` means folders alone.
        let pattern = if path.ends_with("**") { format!("{path}/*") } else { path.to_owned() };
        let named: Vec<_> = Path::new(path).iter().collect();
        for found in glob::glob(&pattern).map_err(|error| Error::unreadable(Path::new(path), error))? {
            let found = found.map_err(|error| Error::unreadable(error.path(), error.error()))?;
            if found.iter().all(|name| named.contains(&name) || is_data(name)) {
                add_files(&found, &mut files)?;
            }
        }
    }
    if files.is_empty() {
        return Err(Error::NoFiles(path.to_owned()));
    }
    Ok(files.into_iter().collect())
}

fn add_files(root: &Path, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    let entries = WalkDir::new(root).follow_links(true).into_iter();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || is_data(entry.file_name())) {
        let entry = entry.map_err(|error| Error::unreadable(root, error))?;
        if !entry.file_type().is_dir() {
            files.insert(entry.into_path());
        }
    }
    Ok(())
}

fn is_data(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy();
    // `_SUCCESS` and `_temporary` are markers; `_id=7` and `_2024.parquet` are data.
    let is_marker = name.starts_with('_') && !name.contains('=') && !name.ends_with(".parquet");
    !name.starts_with('.') && !is_marker
}
