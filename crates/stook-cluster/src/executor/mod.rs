//! Ballista's executor, with our operators, functions and memory limit.

mod folder;
mod tasks;

use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::ExecutorMetricCollectionPolicy;
use ballista_executor::terminate;
use stook::cluster::{self, Host};
use stook::{Options, Session};
use stook_cli::Failure;
use tokio::time::sleep;

use crate::codec::Codec;
use crate::{Address, MESSAGE_BYTES, failure, runtime};

/// The scheduler may be starting at the same time.
const START_PATIENCE: Duration = Duration::from_secs(30);
const LOSS_PATIENCE: Duration = Duration::from_secs(15);
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// Shuffle files that no one has removed, as after the loss of a message, go once they are this old.
const STALE_SECONDS: u64 = 24 * 3600;

pub fn serve(scheduler: &Address, bind: IpAddr, options: Options) -> Result<(), Failure> {
    let folder = folder::Folder::new(&options.temp_dir)
        .map_err(failure::of(format!("cannot write to '{}'", options.temp_dir.display())))?;
    let session = Session::new(options)?;
    let (state, threads, runtime) =
        (cluster::for_decoding(cluster::state(&session)), session.threads(), runtime()?);
    runtime.block_on(wait_for(scheduler))?;
    let [port, grpc_port] = free_ports(bind).map_err(failure::of(format!("cannot listen on {bind}")))?;
    let bind_host = if bind.is_ipv6() { format!("[{bind}]") } else { bind.to_string() };
    let (environment, endpoint) = (Arc::clone(state.runtime_env()), scheduler.endpoint.clone());
    let config = Arc::new(ExecutorProcessConfig {
        // Without one, the scheduler takes the address that it is called from.
        external_host: (!bind.is_unspecified()).then(|| bind_host.clone()),
        bind_host,
        port,
        grpc_port,
        scheduler_host: scheduler.host.clone(),
        scheduler_port: scheduler.port,
        // The scheduler does not know by which name it can be reached from here.
        override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(*endpoint.clone()))),
        vcores: threads,
        work_dir: Some(folder.path().to_string_lossy().into()),
        job_data_ttl_seconds: STALE_SECONDS,
        job_data_clean_up_interval_seconds: STALE_SECONDS / 24,
        grpc_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_max_encoding_message_size: MESSAGE_BYTES as u32,
        executor_heartbeat_interval_seconds: 2,
        metric_collection_policy: ExecutorMetricCollectionPolicy::Off,
        // Zero leaves the pool as it is: ours.
        memory_pool_size: Some(0),
        override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&environment)))),
        override_function_registry: Some(Arc::new(BallistaFunctionRegistry::from(&state))),
        override_physical_codec: Some(Codec::new(Host::of(&session))),
        override_execution_engine: Some(Arc::new(tasks::Engine { threads })),
        ..ExecutorProcessConfig::default()
    });
    let watch = watch(config.health.clone(), format!("joined {scheduler}; threads: {threads}"));
    let ended = runtime.block_on(async {
        tokio::select! {
            ended = start_executor_process(Arc::clone(&config)) => ended,
            () = watch => Ok(()),
        }
    });
    runtime.shutdown_background();
    ended.map_err(failure::of(format!(
        "cannot work for the scheduler at {scheduler}, which must be able to reach {bind}"
    )))?;
    config
        .health
        .is_ready()
        .then_some(())
        .ok_or_else(|| Failure::Other(format!("lost the scheduler at {scheduler}")))
}

/// Greets once the executor has joined. Ends soon after it is told to stop or has lost its scheduler, since
/// Ballista may then wait for ever.
async fn watch(health: ExecutorHealth, greeting: String) {
    let lost = async {
        while !health.is_ready() {
            sleep(Duration::from_millis(5)).await;
        }
        println!("{greeting}");
        let mut last_heard = Instant::now();
        while last_heard.elapsed() < LOSS_PATIENCE {
            sleep(Duration::from_secs(1)).await;
            last_heard = if health.is_ready() { Instant::now() } else { last_heard };
        }
    };
    tokio::select! {
        () = lost => {}
        _ = tokio::signal::ctrl_c() => sleep(STOP_PATIENCE).await,
        _ = terminate::sig_term() => sleep(STOP_PATIENCE).await,
    }
}

async fn wait_for(scheduler: &Address) -> Result<(), Failure> {
    let start = Instant::now();
    while let Err(error) = scheduler.endpoint.connect().await {
        if start.elapsed() > START_PATIENCE {
            return Err(failure::of(format!("cannot reach the scheduler at {scheduler}"))(error));
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Ballista tells the scheduler its ports before it opens them, so it cannot be given port 0.
fn free_ports(bind: IpAddr) -> std::io::Result<[u16; 2]> {
    let (first, second) = (TcpListener::bind((bind, 0))?, TcpListener::bind((bind, 0))?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port()])
}
