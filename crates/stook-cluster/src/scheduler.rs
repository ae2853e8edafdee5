//! Ballista's scheduler, with our codec and our patience.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use ballista_core::serde::protobuf::CleanJobDataParams;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_server::{SchedulerGrpc, SchedulerGrpcServer};
use ballista_scheduler::cluster::{BallistaCluster, JobState};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use stook::cluster::{self, Host};
use stook::{Options, Session};
use stook_cli::Failure;
use tonic::service::Routes;

use crate::codec::Codec;
use crate::{MESSAGE_BYTES, failure};

/// Answers with the executors' threads in a header, which Ballista's own calls do not tell.
pub const THREADS_PATH: &str = "/threads";
pub const THREADS_HEADER: &str = "stook-threads";

/// An executor that has sent no heartbeat for this long is lost, and its work is done again.
const EXECUTOR_TIMEOUT_SECONDS: u64 = 12;
/// A client removes its job's result. That of a client which has died is removed after this long.
const RESULT_SECONDS: u64 = 3600;

pub async fn serve(address: SocketAddr) -> Result<(), Failure> {
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .map_err(failure::of(format!("cannot listen on {address}")))?;
    let address = listener.local_addr().map_err(failure::of("cannot listen"))?;
    let session = Session::new(Options { threads: std::num::NonZeroUsize::MIN, ..Options::default() })?;
    let state = cluster::for_decoding(cluster::state(&session));
    let config = SchedulerConfig {
        bind_port: address.port(),
        executor_timeout_seconds: EXECUTOR_TIMEOUT_SECONDS,
        // See `failure::ROLLED_BACK`.
        stage_max_failures: 1,
        expire_dead_executor_interval_seconds: 1,
        no_executors_grace_period_seconds: 2 * EXECUTOR_TIMEOUT_SECONDS,
        finished_job_data_clean_up_interval_seconds: RESULT_SECONDS,
        finished_job_state_clean_up_interval_seconds: 60,
        grpc_client_max_message_size: MESSAGE_BYTES as u32,
        override_physical_codec: Some(Codec::new(Host::of(&session))),
        override_session_builder: Some(Arc::new(move |config| {
            let mut state = state.clone();
            *state.config_mut() = config;
            Ok(state)
        })),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(failure::of("cannot start"))?;
    let (executors, jobs) = (cluster.cluster_state(), cluster.job_state());
    let threads = async move || {
        let all = executors.registered_executor_metadata().await;
        [(THREADS_HEADER, all.iter().map(|it| it.specification.vcores).sum::<u32>().to_string())]
    };
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config));
    let scheduler = scheduler.await.map_err(failure::of("cannot start"))?;
    tokio::spawn(clean_failed_jobs(jobs, scheduler.clone()));
    let service = SchedulerGrpcServer::new(scheduler)
        .max_decoding_message_size(MESSAGE_BYTES)
        .max_encoding_message_size(MESSAGE_BYTES);
    let routes = Routes::new(service).into_axum_router().route(THREADS_PATH, get(threads));
    println!("listening on {address}");
    // A small answer must not wait for the next one.
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>())
        .await
        .map_err(failure::of("cannot serve"))
}

/// Ballista removes the files of a failed or cancelled job at once, but a task that is just starting or ending
/// writes more. So this asks again, for as long as the scheduler knows the job.
async fn clean_failed_jobs(jobs: Arc<dyn JobState>, scheduler: impl SchedulerGrpc) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        for job in jobs.get_all_jobs().await.unwrap_or_default() {
            let status = jobs.get_job_status(&job).await.ok().flatten().and_then(|it| it.status);
            if matches!(status, Some(Status::Failed(_))) {
                let request = CleanJobDataParams { job_id: job.into_inner(), ..Default::default() };
                let _ = scheduler.clean_job_data(tonic::Request::new(request)).await;
            }
        }
    }
}
