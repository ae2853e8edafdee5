//! From DataFusion's description of an aggregation to the core's.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::error::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use stook_core::{Aggregate, GroupBy, Step};

use super::grouping_sets::GroupingSets;
use super::pipeline::Pipeline;
use super::run::Job;
use super::{Engine, adapter};
use crate::error::external;

impl Job {
    /// A step of the aggregation whose Partial half is `first`, and the source that the step reads:
    /// `input`, or what lies below its filters and projections.
    pub fn new(
        first: &AggregateExec,
        step: Step,
        input: &Arc<dyn ExecutionPlan>,
        engine: &Engine,
    ) -> Result<(Self, Arc<dyn ExecutionPlan>)> {
        let input_schema = first.input().schema();
        let key_fields = first.group_expr().group_schema(&input_schema)?.fields.to_vec();
        let mut columns = Columns {
            exprs: first.group_expr().input_exprs(),
            fields: key_fields.clone(),
            keys: key_fields.len(),
            schema: &input_schema,
        };
        let mut aggregates = Vec::new();
        for (call, filter) in first.aggr_expr().iter().zip(first.filter_expr()) {
            let (function, arguments) = adapter::function_of(call, &input_schema)?;
            aggregates.push(Aggregate {
                name: call.name().into(),
                function,
                arguments: arguments
                    .iter()
                    .map(|argument| columns.add(argument, filter.as_ref()))
                    .collect::<Result<_>>()?,
                filter: filter.as_ref().map(|filter| columns.add(filter, None)).transpose()?,
            });
        }
        let (pipeline, source) = match step {
            Step::Final => (Pipeline::empty(), Arc::clone(input)),
            _ => Pipeline::new(&columns.exprs, input)?,
        };
        let has_sets = first.group_expr().has_grouping_set() && step != Step::Final;
        let sets = has_sets.then(|| GroupingSets::new(first.group_expr(), &key_fields)).transpose()?;
        let group_by = GroupBy {
            input: Arc::new(Schema::new(columns.fields)),
            keys: (0..key_fields.len()).collect(),
            aggregates,
        };
        // A key's spelling, as of an interval, would be state too, and so reach the sets that leave it out.
        let rolls_up = step == Step::Single
            && sets.as_ref().is_some_and(GroupingSets::has_finest)
            && group_by.aggregates.iter().all(|it| !it.function.grows)
            && !key_fields.iter().any(|key| matches!(key.data_type(), DataType::Interval(_)));
        let finest =
            rolls_up.then(|| GroupBy { keys: (0..key_fields.len() - 1).collect(), ..group_by.clone() });
        let results = first.aggr_expr().iter().map(|call| call.field());
        let schema = match step {
            Step::Partial => {
                Arc::clone(group_by.start(step, engine.tuning.clone()).map_err(external)?.schema())
            }
            _ => {
                let fields: Vec<_> = key_fields.into_iter().chain(results).collect();
                Arc::new(Schema::new_with_metadata(fields, input_schema.metadata.clone()))
            }
        };
        Ok((
            Self {
                pipeline,
                sets,
                group_by,
                finest,
                step,
                engine: engine.clone(),
                schema,
                ranking: Default::default(),
            },
            source,
        ))
    }

    /// For `EXPLAIN`, with `detail` after the keys.
    pub fn describe(&self, detail: &str) -> String {
        let GroupBy { input, keys, aggregates } = &self.group_by;
        let keys: Vec<_> = keys.iter().map(|&key| input.field(key).name().as_str()).collect();
        let aggregates: Vec<_> = aggregates.iter().map(|it| it.name.as_str()).collect();
        format!("StookGroupBy: keys=[{}], {detail}, aggregates=[{}]", keys.join(", "), aggregates.join(", "))
    }
}

/// The columns that the core is given: the keys, then whatever the aggregates read.
struct Columns<'a> {
    /// The key that names a grouping set has a field but no expression.
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    keys: usize,
    schema: &'a Schema,
}

impl Columns<'_> {
    /// The index of the column for `expr`, which is evaluated only where `filter` holds.
    fn add(&mut self, expr: &Arc<dyn PhysicalExpr>, filter: Option<&Arc<dyn PhysicalExpr>>) -> Result<usize> {
        let expr = match filter {
            Some(filter) if !expr.children().is_empty() => datafusion::physical_expr::expressions::case(
                None,
                vec![(Arc::clone(filter), Arc::clone(expr))],
                None,
            )?,
            _ => Arc::clone(expr),
        };
        // Keys are not shared with arguments: a grouping set blanks a key but not its aggregates.
        let arguments = &self.exprs[self.exprs.len() - (self.fields.len() - self.keys)..];
        let is_volatile = datafusion::physical_expr_common::physical_expr::is_volatile(&expr);
        if let Some(known) = arguments.iter().position(|known| known.eq(&expr)).filter(|_| !is_volatile) {
            return Ok(self.keys + known);
        }
        self.fields.push(expr.return_field(self.schema)?);
        self.exprs.push(expr);
        Ok(self.fields.len() - 1)
    }
}
