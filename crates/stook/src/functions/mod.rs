//! The functions whose answers must be ours wherever they run.

mod kernel;
mod label;
mod length;
mod one_group;
mod scalar;
mod substring;
mod text;
mod time_bucket;
mod time_zone;

use datafusion::logical_expr::AggregateUDF;
use datafusion::prelude::SessionContext;

pub(crate) use kernel::{Call, Kernel};
pub(crate) use label::Labelled;
pub(crate) use scalar::Scalar;
pub(crate) use text::is_spelled_otherwise;
pub(crate) use time_zone::TimeZone;

/// The core's aggregates that replace DataFusion's, with their other names.
const KERNELS: &[(&str, &[&str])] = &[
    ("any_value", &[]),
    ("approx_count_distinct", &[]),
    ("approx_quantile", &[]),
    ("arg_max", &["argmax", "max_by"]),
    ("arg_max_null", &[]),
    ("arg_min", &["argmin", "min_by"]),
    ("arg_min_null", &[]),
    ("avg", &["mean", "favg"]),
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
    ("regr_avgx", &[]),
    ("regr_avgy", &[]),
    ("regr_count", &[]),
    ("regr_intercept", &[]),
    ("regr_r2", &[]),
    ("regr_slope", &[]),
    ("regr_sxx", &[]),
    ("regr_sxy", &[]),
    ("regr_syy", &[]),
    ("stddev_pop", &[]),
    ("stddev_samp", &["stddev"]),
    ("string_agg", &["group_concat", "listagg"]),
    ("sum", &["fsum", "kahan_sum", "sumkahan"]),
    ("var_pop", &["var_population"]),
    ("var_samp", &["variance", "var", "var_sample"]),
];

pub(crate) fn register(context: &SessionContext) {
    context.register_udf(Labelled::function());
    context.register_udf(length::Length::function());
    context.register_udf(substring::Substring::function());
    context.register_udf(TimeZone::function());
    context.register_udf(time_bucket::TimeBucket::function());
    for (name, aliases) in KERNELS {
        context.register_udaf(AggregateUDF::new_from_impl(Kernel::new(name, aliases)));
    }
}

/// Adds the aggregates whose names the session does not have.
pub(crate) fn register_missing(context: &SessionContext) {
    let is_free = |name: &&str| datafusion::execution::FunctionRegistry::udaf(context, name).is_err();
    for (name, aliases) in KERNELS.iter().filter(|(name, _)| is_free(name)) {
        let aliases: Vec<_> = aliases.iter().copied().filter(is_free).collect();
        context.register_udaf(AggregateUDF::new_from_impl(Kernel::new(name, &aliases)));
    }
}
