//! The functions whose answers must be ours wherever they run.

mod kernel;
mod label;
mod one_group;
mod scalar;
mod time_bucket;
mod time_zone;

use datafusion::logical_expr::AggregateUDF;
use datafusion::prelude::SessionContext;

pub(crate) use kernel::{Call, Kernel};
pub(crate) use label::Labelled;
pub(crate) use scalar::Scalar;
pub(crate) use time_zone::TimeZone;

/// The core's aggregates that replace DataFusion's, with their other names.
const KERNELS: &[(&str, &[&str])] = &[
    ("any_value", &[]),
    ("arg_max", &["argmax", "max_by"]),
    ("arg_min", &["argmin", "min_by"]),
    ("avg", &["mean"]),
    ("bit_and", &[]),
    ("bit_or", &[]),
    ("bit_xor", &[]),
    ("bool_and", &[]),
    ("bool_or", &[]),
    ("corr", &[]),
    ("count_if", &["countif"]),
    ("covar_pop", &[]),
    ("covar_samp", &["covar"]),
    ("first", &["arbitrary"]),
    ("last", &[]),
    ("list", &["array_agg"]),
    ("max", &[]),
    ("median", &[]),
    ("min", &[]),
    ("mode", &[]),
    ("quantile_cont", &[]),
    ("quantile_disc", &["quantile"]),
    ("stddev_pop", &[]),
    ("stddev_samp", &["stddev"]),
    ("string_agg", &["group_concat", "listagg"]),
    ("sum", &[]),
    ("var_pop", &["var_population"]),
    ("var_samp", &["variance", "var", "var_sample"]),
];

pub(crate) fn register(context: &SessionContext) {
    context.register_udf(Labelled::function());
    context.register_udf(TimeZone::function());
    context.register_udf(time_bucket::TimeBucket::function());
    for (name, aliases) in KERNELS {
        context.register_udaf(AggregateUDF::new_from_impl(Kernel::new(name, aliases)));
    }
}
