//! The scalar functions that our SQL rules put in place of DataFusion's operators.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use arrow::error::ArrowError;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

use crate::error::external;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scalar {
    /// Arithmetic on exact numbers that fails rather than wraps.
    Add,
    Subtract,
    Multiply,
    Negate,
    /// A float whose bits compare as SQL says that its value does.
    Comparable,
    /// A double rounded to a whole number, ties to even.
    Round,
    /// Casts that lose something. The optimizer would drop its own from a comparison.
    Cast,
    TryCast,
}

impl Scalar {
    /// A call of this function, whose value has the type `result`.
    pub fn call(self, arguments: Vec<Expr>, result: DataType) -> Expr {
        let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(&arguments);
        let function =
            Typed { scalar: self, id, result, signature: Signature::variadic_any(Volatility::Immutable) };
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(ScalarUDF::new_from_impl(function)), arguments))
    }

    /// The arguments of `expr`, if it is a call of this function.
    pub fn arguments_of(self, expr: &Expr) -> Option<&[Expr]> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref::<Typed>().filter(|it| it.scalar == self).map(|_| &call.args[..])
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Typed {
    scalar: Scalar,
    /// Stands for the arguments in its name. Spelling them out makes planning `a + b + ...` cubic.
    id: u64,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Typed {
    fn name(&self) -> &str {
        match self.scalar {
            Scalar::Add => "add",
            Scalar::Subtract => "subtract",
            Scalar::Multiply => "multiply",
            Scalar::Negate => "negate",
            Scalar::Comparable => "comparable",
            Scalar::Round => "round_even",
            Scalar::Cast => "cast",
            Scalar::TryCast => "try_cast",
        }
    }

    fn schema_name(&self, _: &[Expr]) -> Result<String> {
        Ok(format!("{}#{:x}", self.name(), self.id))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (first, last) = (&call.args[0], &call.args[call.args.len() - 1]);
        apply(first, last, |a, b| {
            let column = || arrow::array::make_array(a.get().0.to_data());
            let checked = match self.scalar {
                Scalar::Add => numeric::add(a, b),
                Scalar::Subtract => numeric::sub(a, b),
                Scalar::Multiply => numeric::mul(a, b),
                Scalar::Cast | Scalar::TryCast => {
                    let options =
                        CastOptions { safe: self.scalar == Scalar::TryCast, ..CastOptions::default() };
                    return cast_with_options(a.get().0, &self.result, &options);
                }
                Scalar::Negate => numeric::neg(a.get().0),
                Scalar::Comparable => {
                    return stook_core::unify_floats(&column()).map_err(|error| external(error).into());
                }
                Scalar::Round => Ok(Arc::new(
                    a.get().0.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even),
                ) as _),
            };
            checked.and_then(within_precision).map_err(|error| self.overflow(error))
        })
    }
}

impl Typed {
    fn overflow(&self, error: ArrowError) -> ArrowError {
        let ArrowError::ArithmeticOverflow(detail) = error else { return error };
        let (name, detail) = (self.name(), detail.replace("Overflow happened on: ", ""));
        let wider = if self.result.is_decimal() { "DOUBLE" } else { "DECIMAL(38,0)" };
        exec_datafusion_err!(
            "overflow in {name}: {detail} does not fit in {}; cast an operand to {wider}",
            self.result
        )
        .into()
    }
}

/// Arrow checks only that a decimal fits in 128 bits, which hold more than 38 digits.
fn within_precision(column: ArrayRef) -> Result<ArrayRef, ArrowError> {
    match column.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) if decimals.precision() == 38 && decimals.validate_decimal_precision(38).is_err() => {
            Err(ArrowError::ArithmeticOverflow("the result".into()))
        }
        _ => Ok(column),
    }
}
