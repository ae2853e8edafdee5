//! What can go wrong while grouping.

use arrow::error::ArrowError;

/// The result of a step of an aggregation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an aggregation failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A total does not fit its result type.
    #[error("sum overflow: the total does not fit in {result}; use sum(CAST(x AS {wider}))")]
    Overflow {
        /// The SQL name of the result type.
        result: String,
        /// The SQL name of a type in which the total fits.
        wider: &'static str,
    },
    /// The plan or a batch is not one that can be aggregated.
    #[error("{0}")]
    Invalid(String),
    /// The system refused memory.
    #[error("cannot get memory for partitions: {0}")]
    Memory(std::io::Error),
    /// A spill file cannot be made, written or read back whole.
    #[error("cannot {action} a spill file in '{}': {cause}", folder.display())]
    Spill {
        /// What was tried.
        action: &'static str,
        /// The folder for spill files.
        folder: std::path::PathBuf,
        /// What went wrong.
        cause: std::io::Error,
    },
    /// One group's result, or its state where only that can make the result, cannot be held.
    #[error("a single value of {aggregate} is larger than the {} MB that fit under the memory limit", most / 1_000_000)]
    ValueTooLarge {
        /// The function's name.
        aggregate: String,
        /// The most bytes in a value.
        most: usize,
    },
    /// [`Aggregation::cancel`](crate::Aggregation::cancel) was called.
    #[error("the query was cancelled")]
    Cancelled,
    /// An Arrow kernel failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// An aggregate defined outside this crate failed.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}
