//! Ballista with its own operators and default settings, for `benchmarks/cluster.py`.
//!
//! ```text
//! stock scheduler PORT
//! stock executor SCHEDULER_PORT PORT GRPC_PORT FOLDER
//! stock query SCHEDULER_PORT PARTITIONS FILES SQL
//! ```

use std::error::Error;
use std::sync::Arc;

use arrow::ipc::writer::StreamWriter;
use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
// For its allocator, which is the one that Ballista's own commands use.
use stook_cli as _;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["scheduler", port] => {
            let config = SchedulerConfig { bind_port: port.parse()?, ..SchedulerConfig::default() };
            let (cluster, address) =
                (BallistaCluster::new_from_config(&config).await?, ([127, 0, 0, 1], config.bind_port));
            start_server(cluster, address.into(), Arc::new(config)).await?;
        }
        ["executor", scheduler_port, port, grpc_port, folder] => {
            let config = ExecutorProcessConfig {
                scheduler_port: scheduler_port.parse()?,
                scheduler_connect_timeout_seconds: 10,
                port: port.parse()?,
                grpc_port: grpc_port.parse()?,
                work_dir: Some(folder.into()),
                vcores: 1,
                ..ExecutorProcessConfig::default()
            };
            start_executor_process(Arc::new(config)).await?;
        }
        ["query", port, partitions, files, sql] => {
            let config = SessionConfig::new_with_ballista().with_target_partitions(partitions.parse()?);
            let state = SessionStateBuilder::new_with_default_features().with_config(config).build();
            let context = SessionContext::new_with_state(
                state.upgrade_for_ballista(format!("http://127.0.0.1:{port}"))?,
            );
            context.register_parquet("t", files, Default::default()).await?;
            let mut batches = context.sql(sql).await?.execute_stream().await?;
            let mut out = StreamWriter::try_new_buffered(std::io::stdout(), &batches.schema())?;
            while let Some(batch) = batches.try_next().await? {
                out.write(&batch)?;
            }
            out.finish()?;
        }
        _ => return Err("see the comment at the top of stock.rs".into()),
    }
    Ok(())
}
