//! Where our SQL differs from DataFusion's. Each rule sits where every path of a query meets it.

mod copy;
mod empty_text;
mod mixed;
mod numbers;
mod planner;
mod refusals;
mod rewrite;
mod script;
mod statement;
mod syntax;

pub(crate) use copy::CopyTo;
pub(crate) use empty_text::EmptyText;
pub(crate) use mixed::FloatsWin;
pub(crate) use numbers::NumberRules;
pub(crate) use planner::Planner;
pub use script::statements;
pub(crate) use statement::{Action, Planned, plan};
