//! A session: tables, threads and the rules of our SQL.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::DynamicFileCatalog;
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use stook_core::{Budget, Claim, Tuning};
use tokio::runtime::Runtime;

use crate::operator::UseGroupBy;
use crate::scan::{FileTable, PathTables};
use crate::{Error, Result, batch, functions, memory, sql};

/// Enough to plan and evaluate the deepest expression that the parser lets through.
const STACK_BYTES: usize = 64 << 20;

/// What a thread takes for the pages and batches on their way through it, which are not counted.
const BUFFER_BYTES: usize = 16 << 20;

/// The settings of a [`Session`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The number of threads. The default is one for each core that the process may use.
    pub threads: NonZeroUsize,
    /// The bytes that all of the session's queries may take together. The default is 80% of what the
    /// process may use. Each thread needs 60 MB of it, so a small limit means fewer threads.
    pub memory_limit: usize,
    /// The folder for what does not fit under the limit. The default is the system's.
    pub temp_dir: PathBuf,
    /// The engine's sizes, which only tests need to change.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            memory_limit: memory::default_limit(),
            temp_dir: std::env::temp_dir(),
            tuning: Tuning::default(),
        }
    }
}

/// Runs queries. Its calls block, so async code must make them on a thread that may.
pub struct Session {
    context: SessionContext,
    runtime: Arc<Runtime>,
    threads: usize,
    _buffers: Claim,
}

impl Session {
    /// Starts a session and its threads.
    pub fn new(options: Options) -> Result<Self> {
        let (budget, threads) = memory::budget(options.memory_limit, options.threads, options.temp_dir);
        let mut buffers = budget.claim();
        buffers.resize(threads * BUFFER_BYTES.min(budget.share() / 4));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_stack_size(STACK_BYTES)
            .build()
            .map_err(Error::new)?;
        let state = new_state(threads, options.tuning, &budget)?;
        let catalogs =
            DynamicFileCatalog::new(Arc::clone(state.catalog_list()), Arc::new(PathTables { threads }));
        let context = SessionContext::new_with_state(state);
        context.register_catalog_list(Arc::new(catalogs));
        functions::register(&context);
        Ok(Self { context, runtime: Arc::new(runtime), threads, _buffers: buffers })
    }

    /// Makes a Parquet file, a folder of them or a glob available as the table `name`.
    pub fn add_table(&self, name: &str, path: &str) -> Result<()> {
        let table = FileTable::open(path, self.threads)?;
        self.context.register_table(TableReference::bare(name.to_lowercase()), Arc::new(table))?;
        Ok(())
    }

    /// Plans a statement and starts it. Its rows are computed as they are read.
    pub fn sql(&self, sql: &str) -> Result<QueryResult> {
        let (context, sql) = (self.context.clone(), sql.to_owned());
        // On one of our threads, since the caller's stack may be too small for deep expressions.
        let started = self.runtime.spawn(async move {
            let (plan, mut spellings) = sql::plan(&sql, &context.state()).await?;
            add_column_spellings(&plan, &mut spellings)?;
            let stream = context.execute_logical_plan(plan).await?.execute_stream().await?;
            Ok::<_, Error>((stream, spellings))
        });
        let (stream, spellings) = self
            .runtime
            .block_on(started)
            .map_err(|panic| Error::new(format!("internal error: {panic}")))??;
        let planned = stream.schema();
        let fields =
            planned.fields.iter().map(|field| field.as_ref().clone().with_name(spellings.of(field.name())));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(QueryResult { stream, schema, runtime: Arc::clone(&self.runtime) })
    }
}

fn new_state(threads: usize, tuning: Tuning, budget: &Arc<Budget>) -> Result<SessionState> {
    let mut config = SessionConfig::new().with_target_partitions(threads);
    // Without a zone, TIMESTAMPTZ would be a local time.
    config.options_mut().execution.time_zone = Some("UTC".into());
    // It mixes up the columns of a UNION, and our scan has no use for it.
    config.options_mut().optimizer.enable_leaf_expression_pushdown = false;
    let merge_bytes = &mut config.options_mut().execution.sort_spill_reservation_bytes;
    *merge_bytes = (*merge_bytes).min(budget.share() / 16);
    let parser = &mut config.options_mut().sql_parser;
    parser.map_string_types_to_utf8view = false;
    parser.parse_float_as_decimal = true;
    parser.default_null_ordering = "nulls_last".into();

    let mut logical_rules = Optimizer::new().rules;
    // Our operator does this itself. The rule would also add up rounded sums.
    logical_rules.retain(|rule| rule.name() != SingleDistinctToGroupBy::new().name());
    // Ours runs first: the later rules then arrange the plan around its real properties.
    let mut physical_rules = PhysicalOptimizer::new().rules;
    physical_rules.insert(0, Arc::new(UseGroupBy { tuning, budget: Arc::clone(budget) }));
    let mut builder = SessionStateBuilder::new_with_default_features();
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(sql::Planner));
    let mut analyzer_rules = Analyzer::new().rules;
    analyzer_rules.insert(0, Arc::new(sql::FloatsWin));
    analyzer_rules.insert(0, Arc::new(sql::EmptyText));
    analyzer_rules.push(Arc::new(sql::NumberRules));
    let builder = builder
        .with_config(config)
        .with_runtime_env(memory::environment(budget)?)
        .with_analyzer_rules(analyzer_rules);
    Ok(builder.with_optimizer_rules(logical_rules).with_physical_optimizer_rules(physical_rules).build())
}

fn add_column_spellings(plan: &LogicalPlan, spellings: &mut sql::Spellings) -> datafusion::error::Result<()> {
    let visited = plan.apply_with_subqueries(|plan| {
        if let LogicalPlan::TableScan(scan) = plan
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(table) = provider.downcast_ref::<FileTable>()
        {
            table.spellings().for_each(|name| spellings.add_column(name));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    visited.map(drop)
}

/// The rows of a query, a batch at a time. Dropping it ends the query.
pub struct QueryResult {
    stream: SendableRecordBatchStream,
    schema: SchemaRef,
    runtime: Arc<Runtime>,
}

impl QueryResult {
    /// The result's columns.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

impl Iterator for QueryResult {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.runtime.block_on(self.stream.next())?;
        Some(
            batch
                .and_then(|batch| batch::conformed(batch.columns(), batch.num_rows(), &self.schema))
                .map_err(Error::from),
        )
    }
}
