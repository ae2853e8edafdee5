//! A session: tables, threads and the rules of our SQL.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::DynamicFileCatalog;
use datafusion::common::TableReference;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use stook_core::Tuning;
use tokio::runtime::Runtime;

use crate::operator::UseGroupBy;
use crate::scan::{FileTable, PathTables};
use crate::{Error, Result, functions};

/// The settings of a [`Session`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of threads. The default is one for each core that the process may use.
    pub threads: NonZeroUsize,
    /// The engine's sizes, which only tests need to change.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            tuning: Tuning::default(),
        }
    }
}

/// Runs queries. Its calls block, so async code must make them on a thread that may.
pub struct Session {
    context: SessionContext,
    runtime: Arc<Runtime>,
    threads: usize,
}

impl Session {
    /// Starts a session and its threads.
    pub fn new(options: Options) -> Result<Self> {
        let threads = options.threads.get();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .build()
            .map_err(Error::new)?;
        let mut config = SessionConfig::new().with_target_partitions(threads);
        config.options_mut().sql_parser.map_string_types_to_utf8view = false;

        // Ours runs first: the later rules then arrange the plan around its real properties.
        let mut rules = PhysicalOptimizer::new().rules;
        rules.insert(0, Arc::new(UseGroupBy { tuning: options.tuning }));
        let state = SessionStateBuilder::new_with_default_features()
            .with_config(config)
            .with_physical_optimizer_rules(rules)
            .build();
        let catalogs =
            DynamicFileCatalog::new(Arc::clone(state.catalog_list()), Arc::new(PathTables { threads }));
        let context = SessionContext::new_with_state(state);
        context.register_catalog_list(Arc::new(catalogs));
        functions::register(&context);
        Ok(Self { context, runtime: Arc::new(runtime), threads })
    }

    /// Makes a Parquet file, a folder of them or a glob available as the table `name`.
    pub fn add_table(&self, name: &str, path: &str) -> Result<()> {
        let table = FileTable::open(path, self.threads)?;
        self.context.register_table(TableReference::bare(name.to_lowercase()), Arc::new(table))?;
        Ok(())
    }

    /// Plans a statement and starts it. Its rows are computed as they are read.
    pub fn sql(&self, sql: &str) -> Result<QueryResult> {
        let stream = self.runtime.block_on(async { self.context.sql(sql).await?.execute_stream().await })?;
        Ok(QueryResult { stream, runtime: Arc::clone(&self.runtime) })
    }
}

/// The rows of a query, a batch at a time. Dropping it ends the query.
pub struct QueryResult {
    stream: SendableRecordBatchStream,
    runtime: Arc<Runtime>,
}

impl QueryResult {
    /// The result's columns.
    pub fn schema(&self) -> SchemaRef {
        self.stream.schema()
    }
}

impl Iterator for QueryResult {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.runtime.block_on(self.stream.next()).map(|batch| batch.map_err(Error::from))
    }
}
