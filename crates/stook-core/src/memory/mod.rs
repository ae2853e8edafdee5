//! The memory limit, and the files that take what does not fit under it.

mod budget;
mod spill_file;
mod spool;
mod workspace;

pub use budget::{Budget, Claim};
pub use spill_file::{Extent, SpillFile};
pub use spool::Spool;
pub(crate) use workspace::Workspace;
