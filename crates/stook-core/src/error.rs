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
    /// An Arrow kernel failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// An aggregate defined outside this crate failed.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}
