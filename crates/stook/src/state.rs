//! A DataFusion session with our rules, functions and operator.

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use stook_core::{Budget, Tuning};

use crate::operator::{Engine, UseGroupBy};
use crate::{Result, functions, memory, sql};

/// The context of a [`Session`](crate::Session).
pub(crate) fn new_context(threads: usize, operator: UseGroupBy) -> Result<SessionContext> {
    let budget = &Arc::clone(&operator.engine.budget);
    let mut config = SessionConfig::new().with_target_partitions(threads);
    let options = config.options_mut();
    // Without a zone, TIMESTAMPTZ would be a local time.
    options.execution.time_zone = Some("UTC".into());
    options.execution.sort_spill_reservation_bytes =
        options.execution.sort_spill_reservation_bytes.min(budget.share() / 16);
    // It mixes up the columns of a UNION, and our scan has no use for it.
    options.optimizer.enable_leaf_expression_pushdown = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.collect_spans = true;
    options.sql_parser.default_null_ordering = "nulls_last".into();

    let mut builder = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_runtime_env(memory::environment(budget)?);
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(sql::Planner));
    let mut analyzer_rules = datafusion::optimizer::Analyzer::new().rules;
    analyzer_rules.insert(0, Arc::new(sql::FloatsWin));
    analyzer_rules.insert(0, Arc::new(sql::EmptyText));
    analyzer_rules.push(Arc::new(sql::NumberRules));
    let (logical, physical) = (datafusion::optimizer::Optimizer::new().rules, PhysicalOptimizer::new().rules);
    let builder = with_operator(builder.with_analyzer_rules(analyzer_rules), logical, physical, operator);
    let context = SessionContext::new_with_state(builder.build());
    functions::register(&context);
    Ok(context)
}

fn with_operator(
    builder: SessionStateBuilder,
    mut logical: Vec<Arc<dyn OptimizerRule + Send + Sync>>,
    mut physical: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
    operator: UseGroupBy,
) -> SessionStateBuilder {
    // Our operator does this itself. The rule would also add up rounded sums.
    logical.retain(|rule| rule.name() != SingleDistinctToGroupBy::new().name());
    // Ours runs first: the later rules then arrange the plan around its real properties.
    physical.insert(0, Arc::new(operator));
    builder.with_optimizer_rules(logical).with_physical_optimizer_rules(physical)
}

/// Adds stook's GROUP BY operator and its aggregates to a DataFusion session.
///
/// The session keeps its SQL, its tables and its scalar functions, and each aggregate that it
/// already has keeps its result type. The operator holds the limit of the session's memory pool,
/// and spills to the system's temporary folder.
///
/// ```
/// # tokio::runtime::Runtime::new()?.block_on(async {
/// let context = stook::datafusion::prelude::SessionContext::new();
/// stook::install(&context);
/// let query = context.sql("SELECT value % 3, median(value) FROM range(9) GROUP BY 1").await?;
/// assert_eq!(query.count().await?, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn install(context: &SessionContext) {
    let state: SessionState = context.state();
    let limit = match state.runtime_env().memory_pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => memory::default_limit(),
    };
    let threads = NonZeroUsize::new(state.config().target_partitions()).unwrap_or(NonZeroUsize::MIN);
    let engine =
        Engine { tuning: Tuning::default(), budget: Budget::new(limit, threads, std::env::temp_dir()) };
    let operator = UseGroupBy { engine, in_steps: false };
    let (logical, physical, id) =
        (state.optimizers().to_vec(), state.physical_optimizers().to_vec(), state.session_id().to_owned());
    let builder = SessionStateBuilder::new_from_existing(state).with_session_id(id);
    *context.state_ref().write() = with_operator(builder, logical, physical, operator).build();
    functions::register_missing(context);
}
