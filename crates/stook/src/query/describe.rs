//! `DESCRIBE`, and the names that SQL has for types.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema};
use datafusion::error::Result;

pub(super) fn columns(schema: &Schema) -> Result<RecordBatch> {
    let names = StringArray::from_iter_values(schema.fields.iter().map(|field| field.name()));
    let types = StringArray::from_iter_values(schema.fields.iter().map(|field| type_name(field.data_type())));
    Ok(RecordBatch::try_from_iter([
        ("column_name", Arc::new(names) as ArrayRef),
        ("column_type", Arc::new(types)),
    ])?)
}

pub(crate) fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float16 | Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(..) => "TIMESTAMPTZ",
        Interval(_) | Duration(_) => "INTERVAL",
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => &format!("DECIMAL({precision},{scale})"),
        Dictionary(_, values) => &type_name(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            &format!("{}[]", type_name(item.data_type()))
        }
        Struct(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{} {}", field.name(), type_name(field.data_type())))
                .collect();
            &format!("STRUCT({})", fields.join(", "))
        }
        other => &other.to_string(),
    };
    name.into()
}
