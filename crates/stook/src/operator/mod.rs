//! Our aggregation as a DataFusion operator.

mod adapter;
mod arithmetic;
mod exec;
mod feeder;
mod formula;
mod grouping_sets;
mod job;
mod pipeline;
mod rule;
mod run;
mod shortcut;
mod step;

use std::sync::Arc;

use stook_core::{Budget, Tuning};

pub(crate) use rule::UseGroupBy;
pub use step::SharedStep;
pub(crate) use step::StepExec;

/// What all aggregations of a session share.
#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub tuning: Tuning,
    pub budget: Arc<Budget>,
}
