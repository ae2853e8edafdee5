//! The functions whose answers must be ours wherever they run.

mod kernel;

use datafusion::logical_expr::AggregateUDF;
use datafusion::prelude::SessionContext;

pub(crate) use kernel::Kernel;

pub(crate) fn register(context: &SessionContext) {
    for name in ["sum", "avg", "min", "max"] {
        context.register_udaf(AggregateUDF::new_from_impl(Kernel::new(name)));
    }
}
