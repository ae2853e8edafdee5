//! Fast, exact SQL GROUP BY over Parquet.
//!
//! SQL is planned by DataFusion; scans and aggregations are run by `stook-scan` and `stook-core`.
//!
//! ```
//! let session = stook::Session::new(stook::Options::default())?;
//! let result = session.sql("SELECT k, sum(v) FROM (VALUES ('a', 1), ('a', 2)) t(k, v) GROUP BY k")?;
//! let batches = result.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok::<(), stook::Error>(())
//! ```

mod batch;
mod error;
mod functions;
mod memory;
mod operator;
mod scan;
mod session;
mod sql;

pub use arrow;
pub use error::{Error, Result};
pub use session::{Options, QueryResult, Session};
pub use stook_core::Tuning;
