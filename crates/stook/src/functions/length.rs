//! `length`, of text or of a list. DataFusion's would count the characters that spell a list.

use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::functions::unicode::expr_fn::character_length;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Length(Signature);

impl Length {
    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::any(1, Volatility::Immutable))).with_aliases(["len"])
    }
}

impl ScalarUDFImpl for Length {
    fn name(&self) -> &str {
        "length"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let value = arguments.swap_remove(0);
        let length = match context.get_data_type(&value)? {
            list if list.is_list() => array_length(value),
            text if text.is_string() => character_length(value),
            _ => character_length(cast(value, DataType::LargeUtf8)),
        };
        Ok(ExprSimplifyResult::Simplified(cast(length, DataType::Int64)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("the optimizer replaces this call")
    }
}
