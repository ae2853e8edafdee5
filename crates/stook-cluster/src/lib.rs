//! stook on Apache Ballista, which schedules, shuffles and retries.
//!
//! The client plans each query by stook's rules, and sends the physical plan. The scheduler cuts it
//! into stages at its shuffles, and executors run those with stook's scan and operator.

mod address;
mod arguments;
mod client;
mod codec;
mod executor;
mod failure;
mod scheduler;

use clap::Parser;
use stook_cli::Failure;

pub use address::Address;
use arguments::Command;
pub use client::Cluster;

/// The most bytes of a plan or a report. A plan holds about 200 for each file.
const MESSAGE_BYTES: usize = 512 << 20;

/// Runs the command of this process's arguments.
pub fn run() -> Result<(), Failure> {
    match Command::try_parse()? {
        Command::Scheduler { bind, port } => runtime()?.block_on(scheduler::serve((bind, port).into())),
        Command::Executor { scheduler, bind, resources } => {
            executor::serve(&scheduler, bind, resources.options())
        }
        Command::Query { scheduler, query } => {
            let cluster = Cluster::at(scheduler)?;
            stook_cli::catch_interrupts();
            stook_cli::query(&query, |options| cluster.session(options))
        }
    }
}

/// Threads for the network. Plans are encoded and decoded on them, by recursion.
fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder
        .enable_all()
        .thread_stack_size(stook::cluster::STACK_BYTES)
        .build()
        .map_err(failure::of("cannot start threads"))
}
