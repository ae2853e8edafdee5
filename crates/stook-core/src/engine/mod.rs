//! The two phases of an aggregation.
//!
//! In phase 1 each thread feeds its own [`Worker`]. In phase 2 each thread drains a [`Reader`],
//! which takes one partition at a time. Both run the same [`grouper::Grouper`]: a partition that
//! overfills its table is partitioned again, just as the input was.

mod distinct;
mod exchange;
mod giant;
mod grouper;
mod merge;
mod metrics;
mod plan;
mod policy;
mod queue;
mod ranking;
mod worker;

pub use merge::{Merge, Reader};
pub use metrics::Metrics;
pub use plan::{Aggregate, Aggregation, GroupBy, Step};
pub use ranking::Ranking;
pub use worker::{Partial, Worker};
