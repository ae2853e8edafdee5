//! Keeps DataFusion's rewrite of DISTINCT aggregates to where it is exact.
//!
//! The rewrite groups twice, first by the distinct argument too, which lets our operator partition
//! on it. But it also splits any plain `sum` in two, and a sum of rounded sums is not the total.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

pub(crate) fn guard_distinct_rewrite(rules: &mut [Arc<dyn OptimizerRule + Send + Sync>]) {
    let guarded = Arc::new(Guarded(SingleDistinctToGroupBy::new()));
    for rule in rules.iter_mut().filter(|rule| rule.name() == guarded.name()) {
        *rule = Arc::clone(&guarded) as _;
    }
}

#[derive(Debug)]
struct Guarded(SingleDistinctToGroupBy);

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        // It also knows nothing of min(x, n) and max(x, n).
        let is_inexact = |expr: &Expr| matches!(expr, Expr::AggregateFunction(call) if !call.params.distinct && call.func.name() == "sum" || call.params.args.len() > 1);
        match &plan {
            LogicalPlan::Aggregate(aggregate) if aggregate.aggr_expr.iter().any(is_inexact) => {
                Ok(Transformed::no(plan))
            }
            _ => self.0.rewrite(plan, config),
        }
    }
}
