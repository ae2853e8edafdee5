//! The memory limit of a session, which DataFusion's operators share with ours.

mod pool;
mod spill;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use stook_core::Budget;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Below this, a thread's tables and buffers would be too small to be quick.
const LEAST_BYTES_PER_THREAD: usize = 60_000_000;

/// What the process takes before it has read a row.
const PROGRAM_BYTES: usize = 64_000_000;
/// What a sort needs for each spilled run that it merges at once.
const MERGED_RUN_BYTES: usize = 8 << 20;

/// Four fifths of the machine's memory, or of the control group's if that is less.
pub(crate) fn default_limit() -> usize {
    let Ok(mut system) = System::new() else { return usize::MAX };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let ours = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[ours]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let group = system.process(ours).and_then(|process| process.cgroup_limits());
    let limits = group.map(|group| group.total_memory).into_iter().chain([system.total_memory()]);
    // A system that does not tell gives zero.
    limits.filter(|&bytes| bytes > 0).min().map_or(usize::MAX, |bytes| bytes as usize / 5 * 4)
}

/// The bytes of a size such as `512MB` or `4 GiB`, which must be at least 1 MB.
pub fn parse_size(text: &str) -> crate::Result<usize> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::mb(1));
    size.map(|size| size.as_u64() as usize)
        .ok_or_else(|| crate::Error::new("expected a size of at least 1MB, such as 512MB or 4GiB"))
}

/// The budget under a limit on the whole process, and as many of `threads` as it has room for.
pub(crate) fn budget(limit: usize, threads: NonZeroUsize, folder: PathBuf) -> (Arc<Budget>, usize) {
    let bytes = limit - PROGRAM_BYTES.min(limit / 4);
    let threads =
        NonZeroUsize::new(bytes / LEAST_BYTES_PER_THREAD).map_or(NonZeroUsize::MIN, |most| most.min(threads));
    (Budget::new(bytes, threads, folder), threads.get())
}

pub(crate) fn environment(budget: &Arc<Budget>) -> Result<Arc<RuntimeEnv>> {
    let disk =
        DiskManagerBuilder::default().with_max_spill_merge_fan_in((budget.share() / MERGED_RUN_BYTES).max(4));
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(pool::Pool::new(budget)))
        .with_disk_manager_builder(disk.with_temp_file_factory(Arc::new(spill::Files(Arc::clone(budget)))))
        .build_arc()
}
