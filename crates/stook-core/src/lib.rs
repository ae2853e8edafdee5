//! Parallel GROUP BY over Arrow batches, with no SQL, files or async.
//!
//! Each thread feeds a [`Worker`]. Their [`Partial`]s are then merged, and each thread drains a
//! [`Reader`] of result batches.
//!
//! ```
//! use arrow::array::record_batch;
//! use stook_core::{GroupBy, Step, Tuning};
//! # use arrow::{array as arrow_array, datatypes as arrow_schema};
//!
//! let batch = record_batch!(("tree", Utf8, ["oak", "elm", "oak"]), ("height", Int32, [3, 4, 5]))?;
//! let group_by = GroupBy { input: batch.schema(), keys: vec![0], aggregates: vec![] }
//!     .aggregate("sum", &[1])?;
//!
//! let aggregation = group_by.start(Step::Single, Tuning::default())?;
//! let mut worker = aggregation.worker()?;
//! worker.consume(&batch)?;
//! let mut reader = aggregation.merge(vec![worker.finish()?])?.reader();
//!
//! let groups = reader.next().unwrap()?;
//! assert_eq!(groups.num_rows(), 2);
//! assert_eq!(groups.schema().field(1).name(), "sum(height)");
//! # Ok::<(), stook_core::Error>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("rows and records are laid out for little-endian machines");

mod aggregate;
mod column;
mod engine;
mod error;
mod filter;
mod gather;
mod keys;
mod memory;
mod partition;
mod prefetch;
mod rows;
pub mod scalar;
mod spans;
mod strided;
mod table;
mod tuning;
mod varying;

pub use aggregate::{Accumulator, Function, NewAccumulator};
pub use column::conform;
pub use engine::{Aggregate, Aggregation, GroupBy, Merge, Metrics, Partial, Ranking, Reader, Step, Worker};
pub use error::{Error, Result};
pub use filter::Filter;
pub use keys::{comparable, has_synonyms};
pub use memory::{Budget, Claim, Extent, SpillFile, Spool};
pub use scalar::Arithmetic;
pub use tuning::Tuning;
