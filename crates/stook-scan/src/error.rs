//! What can go wrong while reading.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The result of a step of a scan.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a scan failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A path or a glob leads to no file.
    #[error("no file matches '{0}'")]
    NoFiles(String),
    /// A file or a folder cannot be read, or is not what its format demands.
    #[error("cannot read '{path}': {reason}")]
    Unreadable {
        /// The file or folder.
        path: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A column has no one type: files disagree about it, or its values can be read in two ways.
    #[error("column '{column}' {reason}")]
    NoType {
        /// The column's name.
        column: String,
        /// What stands in the way, and what would decide it.
        reason: String,
    },
    /// The columns that the scan began with do not fit all of the data. The table now has wider ones.
    #[error("{0}")]
    Widened(String),
}

impl Error {
    pub(crate) fn unreadable(path: impl ToString, reason: impl ToString) -> Self {
        Self::Unreadable { path: path.to_string(), reason: reason.to_string() }
    }
}

/// Runs code that reads the file `name`, and names the file if it fails. Libraries meet some kinds
/// of damage with a panic, which is an error like the others.
pub(crate) fn reading<T>(name: &str, read: impl FnOnce() -> Result<T, Cause>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err("the file is damaged".into()));
    result.map_err(|cause| match cause.downcast::<Error>() {
        Ok(error) => *error,
        Err(cause) => {
            let layers =
                ["Parquet argument error: ", "Parquet error: ", "External: ", "Json error: ", "Io error: "];
            Error::unreadable(
                name,
                layers.iter().fold(cause.to_string(), |text, layer| text.replace(layer, "")),
            )
        }
    })
}
