//! The filters and projections between a source and the aggregation.
//!
//! They run inside our operator because DataFusion's own would need every column in its declared
//! type, and so would replace dictionary codes by their values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use stook_core::{Filter, conform};

use super::formula::Formula;
use crate::error::external;

/// Each thread has a clone of its own.
#[derive(Clone, Debug)]
pub(super) struct Pipeline {
    stages: Vec<Stage>,
    /// The filters, as SQL.
    pub filters: Vec<String>,
}

#[derive(Clone, Debug)]
enum Stage {
    /// With the columns that later stages read.
    Filter(Formula, Vec<usize>),
    Project(Vec<Formula>),
}

impl Pipeline {
    /// The pipeline that computes `outputs` from the rows of `plan`, and the source that it reads.
    pub fn new(
        outputs: &[Arc<dyn PhysicalExpr>],
        mut plan: &Arc<dyn ExecutionPlan>,
    ) -> Result<(Self, Arc<dyn ExecutionPlan>)> {
        let project = |exprs: &[Arc<dyn PhysicalExpr>], schema: &Schema| {
            exprs.iter().map(|expr| Formula::new(expr, schema)).collect::<Result<_>>().map(Stage::Project)
        };
        let mut stages = vec![project(outputs, &plan.schema())?];
        let mut filters = Vec::new();
        loop {
            if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
                plan = projection.input();
                let exprs: Vec<_> = projection.expr().iter().map(|it| Arc::clone(&it.expr)).collect();
                stages.push(project(&exprs, &plan.schema())?);
            } else if let Some(filter) = plan.downcast_ref::<FilterExec>().filter(|it| it.fetch().is_none()) {
                plan = filter.input();
                if let Some(columns) = filter.projection() {
                    let column = |&index: &usize| Column::new("", index);
                    stages.push(project(
                        &columns.iter().map(|index| Arc::new(column(index)) as _).collect::<Vec<_>>(),
                        &plan.schema(),
                    )?);
                }
                // One at a time, so that each guards the next and may work on a dictionary of its own.
                for condition in split_conjunction(filter.predicate()).into_iter().rev() {
                    let read_later = stages.last().map_or(Vec::new(), Stage::inputs);
                    stages.push(Stage::Filter(Formula::new(condition, &plan.schema())?, read_later));
                }
                filters.push(fmt_sql(filter.predicate().as_ref()).to_string());
            } else {
                stages.reverse();
                return Ok((Self { stages, filters }, Arc::clone(plan)));
            }
        }
    }

    /// Leaves batches as they are.
    pub fn empty() -> Self {
        Self { stages: Vec::new(), filters: Vec::new() }
    }

    /// The source's column that becomes the first output as it is, if nothing else reads it.
    pub fn first_output_source(&self) -> Option<usize> {
        self.stages.iter().rev().try_fold(0, |output, stage| {
            let input = match stage {
                Stage::Filter(..) => output,
                Stage::Project(formulas) => formulas.get(output)?.as_column()?,
            };
            (stage.inputs().iter().filter(|&&it| it == input).count() == 1).then_some(input)
        })
    }

    /// The outputs and their number of rows. With no rows left there may be no columns.
    pub fn run(&mut self, batch: RecordBatch) -> Result<(Vec<ArrayRef>, usize)> {
        let (_, mut columns, mut rows) = batch.into_parts();
        for stage in &mut self.stages {
            if rows == 0 {
                break;
            }
            match stage {
                Stage::Project(formulas) => {
                    columns = formulas
                        .iter_mut()
                        .map(|formula| formula.evaluate(&columns, rows))
                        .collect::<Result<_>>()?;
                }
                Stage::Filter(predicate, read_later) => {
                    let keep = conform(&predicate.evaluate(&columns, rows)?, &DataType::Boolean)
                        .map_err(external)?;
                    let filter = Filter::new(keep.as_boolean());
                    for (index, column) in columns.iter_mut().enumerate() {
                        *column = if read_later.contains(&index) {
                            filter.apply(column).map_err(external)?
                        } else {
                            new_empty_array(&DataType::Null)
                        };
                    }
                    rows = filter.count();
                }
            }
        }
        Ok((columns, rows))
    }
}

impl Stage {
    fn inputs(&self) -> Vec<usize> {
        match self {
            Self::Filter(predicate, read_later) => [&predicate.inputs[..], read_later].concat(),
            Self::Project(formulas) => formulas.iter().flat_map(|formula| formula.inputs.clone()).collect(),
        }
    }
}
