//! The calls to a scheduler.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::Request;
use ballista_core::serde::protobuf::execute_query_failure_result::Failure;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::execute_query_result::Result as Submitted;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobMetricsParams, GetJobStatusParams,
    JobStageMetrics, KeyValuePair, PartitionLocation,
};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use tokio::runtime::Handle;
use tonic::client::GrpcService;
use tonic::transport::Channel;

use crate::scheduler::{THREADS_HEADER, THREADS_PATH};
use crate::{Address, MESSAGE_BYTES, failure};

/// Executors may be starting at the same time as a query.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(10);
/// How long a client that is leaving waits for the scheduler to hear of it.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Scheduler {
    address: Address,
    channel: Channel,
    runtime: Handle,
    /// The jobs that hold threads or files, and whether each may still be running.
    jobs: Mutex<HashMap<String, bool>>,
}

impl Scheduler {
    pub fn new(address: Address, runtime: Handle) -> Self {
        let channel = {
            let _inside = runtime.enter();
            address.endpoint.connect_lazy()
        };
        Self { address, channel, runtime, jobs: Mutex::default() }
    }

    /// Runs `calls` on threads that have a network. Dropping the future ends them.
    pub async fn online<T: Send + 'static>(
        &self,
        calls: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let task = {
            let _inside = self.runtime.enter();
            SpawnedTask::spawn(calls)
        };
        task.await.map_err(|panic| DataFusionError::ExecutionJoin(Box::new(panic)))?
    }

    fn client(&self) -> SchedulerGrpcClient<Channel> {
        SchedulerGrpcClient::new(self.channel.clone()).max_decoding_message_size(MESSAGE_BYTES)
    }

    fn jobs(&self) -> MutexGuard<'_, HashMap<String, bool>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lost(&self, status: tonic::Status) -> DataFusionError {
        let cause =
            std::error::Error::source(&status).map_or_else(|| status.message().into(), failure::cause);
        failure::outside(format!("lost the scheduler at {}: {cause}", self.address))
    }

    /// The threads of all executors, once there is one.
    pub async fn threads(&self) -> Result<usize> {
        let (start, address) = (Instant::now(), &self.address);
        let unreachable = |error| {
            failure::outside(format!("cannot reach the scheduler at {address}: {}", failure::cause(&error)))
        };
        while start.elapsed() < EXECUTOR_PATIENCE {
            let mut channel = self.channel.clone();
            std::future::poll_fn(|context| channel.poll_ready(context)).await.map_err(unreachable)?;
            let request = Request::get(THREADS_PATH).body(tonic::body::Body::empty()).expect("a valid path");
            let answer = channel.call(request).await.map_err(unreachable)?;
            match answer.headers().get(THREADS_HEADER).and_then(|it| it.to_str().ok()?.parse().ok()) {
                None => return Err(failure::outside(format!("{address} is not a stook-cluster scheduler"))),
                Some(0) => tokio::time::sleep(Duration::from_millis(50)).await,
                Some(threads) => return Ok(threads),
            }
        }
        Err(failure::outside(format!("the scheduler at {address} has no executor")))
    }

    pub async fn submit(self: &Arc<Self>, plan: Vec<u8>, settings: Vec<KeyValuePair>) -> Result<Job> {
        let query = Some(Query::PhysicalPlan(plan));
        let session_id = ballista_core::ids::new_instance_id();
        let mut request =
            tonic::Request::new(ExecuteQueryParams { query, settings, session_id, ..Default::default() });
        ballista_core::version::insert_version_header(request.metadata_mut());
        let reason =
            match self.client().execute_query(request).await.map_err(|it| self.lost(it))?.into_inner().result
            {
                Some(Submitted::Success(job)) => {
                    self.jobs().insert(job.job_id.clone(), true);
                    return Ok(Job { scheduler: Arc::clone(self), id: job.job_id });
                }
                Some(Submitted::Failure(refusal)) => match refusal.failure {
                    Some(
                        Failure::PlanParsingFailure(it)
                        | Failure::SqlParsingFailure(it)
                        | Failure::SessionNotFound(it),
                    ) => it,
                    None => String::new(),
                },
                None => String::new(),
            };
        Err(failure::outside(format!("the scheduler refused the query: {reason}")))
    }

    /// Cancels a job or removes its result. If the scheduler does not answer, there is no one to tell.
    async fn end(&self, job_id: String) {
        let Some(is_running) = self.jobs().get(&job_id).copied() else { return };
        let call = async {
            if is_running {
                let _ = self.client().cancel_job(CancelJobParams { job_id: job_id.clone() }).await;
            } else {
                let request = CleanJobDataParams { job_id: job_id.clone(), ..Default::default() };
                let _ = self.client().clean_job_data(request).await;
            }
        };
        let _ = tokio::time::timeout(FAREWELL_PATIENCE, call).await;
        self.jobs().remove(&job_id);
    }

    pub async fn end_all(&self) {
        let jobs: Vec<_> = self.jobs().keys().cloned().collect();
        futures::future::join_all(jobs.into_iter().map(|job| self.end(job))).await;
    }
}

/// Ballista still lists a part of the result that it has given up for lost and made again.
fn are_distinct(locations: &[PartitionLocation]) -> bool {
    let mut seen = HashSet::new();
    locations.iter().all(|it| seen.insert(it.partition_id.as_ref().map(|id| id.partition_id)))
}

/// Dropping it ends it.
pub struct Job {
    scheduler: Arc<Scheduler>,
    id: String,
}

impl Job {
    /// Where its result lies, once it has one. Nothing if the loss of an executor has spoilt it.
    pub async fn result(&self) -> Result<Option<Vec<PartitionLocation>>> {
        let (start, scheduler) = (Instant::now(), &self.scheduler);
        loop {
            let answer =
                scheduler.client().get_job_status(GetJobStatusParams { job_id: self.id.clone() }).await;
            let ended =
                match answer.map_err(|it| scheduler.lost(it))?.into_inner().status.and_then(|it| it.status) {
                    Some(Status::Successful(job)) => {
                        Ok(Some(job.partition_location).filter(|it| are_distinct(it)))
                    }
                    Some(Status::Failed(job)) if failure::is_worth_retrying(&job.error) => Ok(None),
                    Some(Status::Failed(job)) => Err(failure::unwrapped(&job.error)),
                    _ => {
                        // Waiting adds no more than a hundredth to the job's time.
                        tokio::time::sleep((start.elapsed() / 100).min(Duration::from_millis(500))).await;
                        continue;
                    }
                };
            scheduler.jobs().insert(self.id.clone(), false);
            return ended;
        }
    }

    pub async fn metrics(&self) -> Result<Vec<JobStageMetrics>> {
        let answer =
            self.scheduler.client().get_job_metrics(GetJobMetricsParams { job_id: self.id.clone() }).await;
        Ok(answer.map_err(|it| self.scheduler.lost(it))?.into_inner().stages)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let (scheduler, id) = (Arc::clone(&self.scheduler), std::mem::take(&mut self.id));
        self.scheduler.runtime.spawn(async move { scheduler.end(id).await });
    }
}
