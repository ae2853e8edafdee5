//! Our aggregation as a DataFusion operator.

mod adapter;
mod exec;
mod formula;
mod grouping_sets;
mod pipeline;
mod rule;
mod run;

pub(crate) use rule::UseGroupBy;
