//! Sends the plans of a session to a scheduler.

mod download;
mod job;
mod planner;
mod portable;
mod remote;
mod report;

use std::sync::Arc;

use stook::{Options, Session};
use stook_cli::Failure;
use tokio::runtime::Runtime;

use crate::{Address, runtime};
use job::Scheduler;

/// A connection to a scheduler. Dropping it cancels the jobs that are still running.
pub struct Cluster {
    scheduler: Arc<Scheduler>,
    runtime: Runtime,
}

impl Cluster {
    /// Connects only once a query needs it.
    pub fn at(address: Address) -> Result<Self, Failure> {
        let runtime = runtime()?;
        Ok(Self { scheduler: Arc::new(Scheduler::new(address, runtime.handle().clone())), runtime })
    }

    /// A session whose queries run on the cluster.
    pub fn session(&self, options: Options) -> stook::Result<Session> {
        let planner =
            planner::Planner { scheduler: Arc::clone(&self.scheduler), temp_dir: options.temp_dir.clone() };
        stook::cluster::session(options, Arc::new(planner))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.runtime.block_on(self.scheduler.end_all());
    }
}
