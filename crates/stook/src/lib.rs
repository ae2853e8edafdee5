//! Fast, exact SQL GROUP BY over files and Arrow data.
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
#[doc(hidden)]
pub mod cluster;
mod error;
mod functions;
mod memory;
mod operator;
mod query;
mod rounds;
mod scan;
mod session;
mod sql;
mod state;

pub use arrow;
pub use datafusion;
pub use error::{Error, Result, panic_message};
pub use memory::parse_size;
pub use query::{Progress, Query, QueryResult};
pub use session::{MAX_THREADS, Options, Session};
pub use sql::statements;
pub use state::install;
pub use stook_core::Tuning;
pub use stook_output as output;
