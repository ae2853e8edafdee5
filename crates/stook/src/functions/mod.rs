//! The functions whose answers must be ours wherever they run.

mod kernel;
mod label;
mod one_group;
mod scalar;

use datafusion::logical_expr::AggregateUDF;
use datafusion::prelude::SessionContext;

pub(crate) use kernel::Kernel;
pub(crate) use label::Labelled;
pub(crate) use scalar::Scalar;

/// The core's aggregates that replace DataFusion's, with their other names.
const KERNELS: &[(&str, &[&str])] = &[("sum", &[]), ("avg", &["mean"]), ("min", &[]), ("max", &[])];

pub(crate) fn register(context: &SessionContext) {
    context.register_udf(Labelled::function());
    for (name, aliases) in KERNELS {
        context.register_udaf(AggregateUDF::new_from_impl(Kernel::new(name, aliases)));
    }
}
