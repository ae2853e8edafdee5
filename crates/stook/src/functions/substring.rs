//! `substr`, in which a negative start counts from the end and a negative length reaches back.

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::external;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Substring(Signature);

impl Substring {
    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::user_defined(Volatility::Immutable)))
            .with_aliases(["substring"])
    }
}

impl ScalarUDFImpl for Substring {
    fn name(&self) -> &str {
        "substr"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        match arguments.len() {
            count @ (2 | 3) => Ok([DataType::LargeUtf8, DataType::Int64, DataType::Int64][..count].into()),
            _ => plan_err!("substr takes a text, a start and perhaps a length"),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::LargeUtf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = ColumnarValue::values_to_arrays(&call.args)?;
        let to_end = || Int64Array::from_value(i64::MAX, columns[0].len());
        let lengths = columns.get(2).map_or_else(to_end, |lengths| lengths.as_primitive().clone());
        let parts =
            stook_core::scalar::substrings(columns[0].as_string(), columns[1].as_primitive(), &lengths);
        Ok(ColumnarValue::Array(parts.map_err(external)?))
    }
}
