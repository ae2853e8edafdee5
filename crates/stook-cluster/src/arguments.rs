//! The command line.

use std::net::IpAddr;

use clap::Parser;
use stook_cli::{QueryOptions, Resources};

use crate::Address;

const EXAMPLES: &str = "\
Example:
  stook-cluster scheduler &
  stook-cluster executor --scheduler 127.0.0.1:50050 &
  stook-cluster query --scheduler 127.0.0.1:50050 \"SELECT k, count(*) FROM '/shared/logs' GROUP BY k\"

There is no authentication: whoever can reach a port can read what the executors can.";

/// Fast, exact SQL GROUP BY on many machines.
#[derive(Debug, Parser)]
#[command(name = "stook-cluster", version, after_help = EXAMPLES)]
pub enum Command {
    /// Hand the work of queries out to executors
    Scheduler {
        /// The IP address to listen on
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
        bind: IpAddr,

        /// The port to listen on; 0 takes a free one
        #[arg(long, value_name = "N", default_value_t = 50050)]
        port: u16,
    },
    /// Work for a scheduler
    Executor {
        /// The scheduler's address
        #[arg(long, value_name = "HOST:PORT")]
        scheduler: Address,

        /// The IP address to listen on, at two free ports
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
        bind: IpAddr,

        #[command(flatten)]
        resources: Resources,
    },
    /// Run SQL on a cluster, with the options of the stook command
    Query {
        /// The scheduler's address
        #[arg(long, value_name = "HOST:PORT")]
        scheduler: Address,

        #[command(flatten)]
        query: QueryOptions,
    },
}
