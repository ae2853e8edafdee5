//! Gives an expression a name of its own while it is planned.
//!
//! DataFusion tells aggregates and keys apart by name, and leaves casts out of names. It would take
//! `sum(x)` and `sum(x::DOUBLE)` for the same column.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// `labelled(value, label)` is `value`. The optimizer removes the call and keeps its name.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Labelled(Signature);

impl Labelled {
    pub const NAME: &str = "labelled";

    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::any(2, Volatility::Immutable)))
    }
}

impl ScalarUDFImpl for Labelled {
    fn name(&self) -> &str {
        Self::NAME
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
