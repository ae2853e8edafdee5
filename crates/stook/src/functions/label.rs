//! Gives an expression a name of its own while it is planned.
//!
//! DataFusion tells aggregates and keys apart by name, and leaves casts and brackets out of names.
//! It would take `sum(x)` and `sum(x::DOUBLE)` for the same column.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// `labelled(value)` is `value`. The optimizer removes the call and keeps its name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Labelled(Signature);

impl Labelled {
    pub const NAME: &str = "labelled";

    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::any(1, Volatility::Immutable)))
    }
}

impl ScalarUDFImpl for Labelled {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let name = arguments[0].schema_name();
        Ok(match &arguments[0] {
            Expr::Cast(cast) => format!("CAST({name} AS {})", cast.field.data_type()),
            Expr::TryCast(cast) => format!("TRY_CAST({name} AS {})", cast.field.data_type()),
            // The planner has cast the operands of this division.
            Expr::BinaryExpr(binary) if matches!(*binary.left, Expr::Cast(_)) => format!("fraction({name})"),
            _ => format!("({name})"),
        })
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn simplify(&self, mut arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(ExprSimplifyResult::Simplified(arguments.swap_remove(0)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
