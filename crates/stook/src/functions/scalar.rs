//! The scalar functions that our SQL rules put in place of DataFusion's operators.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Datum, IntervalMonthDayNanoArray, LargeBinaryArray,
    LargeStringArray,
};
use arrow::compute::kernels::numeric;
use arrow::compute::{CastOptions, SortOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int32Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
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
    /// A value whose bits compare as SQL says that its value does.
    Comparable,
    /// Bytes that sort as a list or a struct does.
    SortKey,
    /// A double rounded to a whole number, ties to even.
    Round,
    /// Casts that lose something. The optimizer would drop its own from a comparison.
    Cast,
    TryCast,
    /// A value as DuckDB spells it.
    Text,
    /// An interval times an integer.
    Repeat,
}

const NAMES: &[(Scalar, &str)] = &[
    (Scalar::Add, "add"),
    (Scalar::Subtract, "subtract"),
    (Scalar::Multiply, "multiply"),
    (Scalar::Negate, "negate"),
    (Scalar::Comparable, "comparable"),
    (Scalar::SortKey, "sort_key"),
    (Scalar::Round, "round_even"),
    (Scalar::Cast, "cast"),
    (Scalar::TryCast, "try_cast"),
    (Scalar::Text, "text"),
    (Scalar::Repeat, "repeat_interval"),
];

impl Scalar {
    /// A call of this function, whose value has the type `result`.
    pub fn call(self, arguments: Vec<Expr>, result: DataType) -> Expr {
        let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(&arguments);
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(self.function(id, result)), arguments))
    }

    fn function(self, id: u64, result: DataType) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::new_from_impl(Typed { scalar: self, id, result, signature })
    }

    /// One of each, for a decoded plan to find by name. A call there has its type with it.
    pub fn all() -> impl Iterator<Item = ScalarUDF> {
        NAMES.iter().map(|(scalar, _)| scalar.function(0, DataType::Null))
    }

    /// The arguments of `expr`, if it is a call of this function.
    pub fn arguments_of(self, expr: &Expr) -> Option<&[Expr]> {
        let Expr::ScalarFunction(call) = expr else { return None };
        self.is(&call.func).then_some(&call.args)
    }

    pub fn is(self, function: &ScalarUDF) -> bool {
        function.inner().downcast_ref::<Typed>().is_some_and(|it| it.scalar == self)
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
        NAMES.iter().find(|it| it.0 == self.scalar).expect("a name for each").1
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
        let result = call.return_type();
        apply(first, last, |a, b| {
            let column = || arrow::array::make_array(a.get().0.to_data());
            let checked = match self.scalar {
                Scalar::Add => numeric::add(a, b),
                Scalar::Subtract => numeric::sub(a, b),
                Scalar::Multiply => numeric::mul(a, b),
                Scalar::Cast | Scalar::TryCast => {
                    let options =
                        CastOptions { safe: self.scalar == Scalar::TryCast, ..CastOptions::default() };
                    return cast(a.get().0, result, &options);
                }
                Scalar::Text => {
                    return cast_with_options(
                        &super::text::spell(a.get().0)?,
                        result,
                        &CastOptions::default(),
                    );
                }
                Scalar::SortKey => sort_key(&column()),
                Scalar::Repeat => repeat(a, b),
                Scalar::Negate => numeric::neg(a.get().0),
                Scalar::Comparable => {
                    return stook_core::comparable(&column()).map_err(|error| external(error).into());
                }
                Scalar::Round => Ok(Arc::new(
                    a.get().0.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even),
                ) as _),
            };
            checked.and_then(within_precision).map_err(|error| self.overflow(error, result))
        })
    }
}

impl Typed {
    fn overflow(&self, error: ArrowError, result: &DataType) -> ArrowError {
        let ArrowError::ArithmeticOverflow(detail) = error else { return error };
        let (name, detail) = (self.name(), detail.replace("Overflow happened on: ", ""));
        let wider = if result.is_decimal() { "DOUBLE" } else { "DECIMAL(38,0)" };
        exec_datafusion_err!(
            "overflow in {name}: {detail} does not fit in {}; cast an operand to {wider}",
            result
        )
        .into()
    }
}

fn sort_key(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let field = SortField::new_with_options(column.data_type().clone(), SortOptions::default().nulls_last());
    let rows = RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(column))?;
    let (offsets, bytes, _) =
        LargeBinaryArray::from_iter_values(rows.iter().map(|row| row.data())).into_parts();
    Ok(Arc::new(LargeBinaryArray::new(offsets, bytes, column.logical_nulls())))
}

fn cast(column: &dyn Array, to: &DataType, options: &CastOptions) -> Result<ArrayRef, ArrowError> {
    if !(column.data_type().is_string() && to.is_integer()) {
        return cast_with_options(column, to, options);
    }
    let integers = arrow::compute::cast(column, to)?;
    if integers.null_count() == column.null_count() {
        return Ok(integers);
    }
    // Text with a fraction is rounded, as a decimal is. Arrow's parser of those takes "" for zero.
    let text = arrow::compute::cast(column, &DataType::LargeUtf8)?;
    let has_digit = |text: &&str| text.bytes().any(|byte| byte.is_ascii_digit());
    let numbers: LargeStringArray = text.as_string::<i64>().iter().map(|it| it.filter(has_digit)).collect();
    let rounded = arrow::compute::cast(&numbers, &DataType::Decimal128(38, 0))?;
    if !options.safe && rounded.null_count() > column.null_count() {
        let failed = arrow::compute::is_null(&rounded)?;
        return cast_with_options(&arrow::compute::filter(column, &failed)?, to, options);
    }
    cast_with_options(&rounded, to, options)
}

fn repeat(intervals: &dyn Datum, counts: &dyn Datum) -> Result<ArrayRef, ArrowError> {
    let ((intervals, one_interval), (counts, one_count)) = (intervals.get(), counts.get());
    let (intervals, counts) =
        (intervals.as_primitive::<IntervalMonthDayNanoType>(), counts.as_primitive::<Int32Type>());
    let product = |row: usize| {
        let (at, count_at) = (if one_interval { 0 } else { row }, if one_count { 0 } else { row });
        let count = counts.value(count_at);
        (intervals.is_valid(at) && counts.is_valid(count_at))
            .then(|| intervals.value(at).mul_checked(IntervalMonthDayNano::new(count, count, count.into())))
            .transpose()
    };
    let rows = if one_interval { counts.len() } else { intervals.len() };
    Ok(Arc::new((0..rows).map(product).collect::<Result<IntervalMonthDayNanoArray, _>>()?))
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
