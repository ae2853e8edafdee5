//! `AT TIME ZONE`: the local time of an instant, or the instant of a local time.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, cast,
};

/// `timezone(zone, time)`, which the optimizer replaces by casts.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct TimeZone(Signature);

impl TimeZone {
    pub const NAME: &str = "timezone";

    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::any(2, Volatility::Immutable)))
    }
}

/// The unit of a time, and whether it is an instant.
fn kind(time: &DataType) -> (TimeUnit, bool) {
    match time {
        DataType::Timestamp(unit, zone) => (*unit, zone.is_some()),
        _ => (TimeUnit::Microsecond, false),
    }
}

impl ScalarUDFImpl for TimeZone {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type depends on the zone")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let Some(zone) = call.scalar_arguments[0].and_then(|zone| zone.try_as_str().flatten()) else {
            return plan_err!("a time zone must be a constant, such as 'Europe/Oslo'");
        };
        let (unit, is_instant) = kind(call.arg_fields[1].data_type());
        Ok(Field::new(Self::NAME, DataType::Timestamp(unit, (!is_instant).then(|| zone.into())), true).into())
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let time = arguments.swap_remove(1);
        let (unit, is_instant) = kind(&context.get_data_type(&time)?);
        let zone = arguments[0].as_literal().and_then(|zone| zone.try_as_str().flatten());
        let zoned = |time| cast(time, DataType::Timestamp(unit, zone.map(Into::into)));
        Ok(ExprSimplifyResult::Simplified(match is_instant {
            true => to_local_time(vec![zoned(time)]),
            false => zoned(cast(time, DataType::Timestamp(unit, None))),
        }))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("the optimizer replaces this call")
    }
}
