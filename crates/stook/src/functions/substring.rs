//! `substr`, in which a negative start counts from the end and a negative length reaches back.

use std::sync::Arc;

use arrow::array::{AsArray, LargeStringArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Substring(Signature);

impl Substring {
    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::user_defined(Volatility::Immutable)))
            .with_aliases(["substring"])
    }
}

fn substring(text: &str, start: i64, length: i64) -> &str {
    let first = if start < 0 { text.chars().count() as i64 + start } else { start - 1 };
    let last = first.saturating_add(length);
    let offset =
        |text: &str, chars: i64| text.char_indices().nth(chars as usize).map_or(text.len(), |it| it.0);
    let (from, to) = (first.min(last).max(0), first.max(last).max(0));
    let rest = &text[offset(text, from)..];
    if to - from >= rest.len() as i64 { rest } else { &rest[..offset(rest, to - from)] }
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
        let mut lengths = columns.get(2).map(|lengths| lengths.as_primitive::<Int64Type>().iter());
        let rows = columns[0].as_string::<i64>().iter().zip(columns[1].as_primitive::<Int64Type>());
        let parts = rows.map(|(text, start)| {
            let length = lengths.as_mut().map_or(Some(i64::MAX), |lengths| lengths.next().flatten());
            Some(substring(text?, start?, length?))
        });
        Ok(ColumnarValue::Array(Arc::new(parts.collect::<LargeStringArray>())))
    }
}
