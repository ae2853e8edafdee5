//! The columns that paths hold: Hive's `key=value` folders, and the name of the file.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeStringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use percent_encoding::percent_decode_str;

use crate::TableOptions;
use crate::input::Input;

/// What Hive and DuckDB write for NULL.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// Each column's name, and its value for each file.
pub(super) fn columns(inputs: &[Input], options: &TableOptions) -> Vec<(String, ArrayRef)> {
    let mut keys: Vec<(String, Vec<Option<String>>)> = Vec::new();
    for (file, input) in inputs.iter().enumerate().filter(|_| !options.ignores_partitions) {
        let folders = input.name.rsplit_once('/').map_or("", |(folders, _)| folders);
        for (key, value) in
            folders.split('/').filter_map(|folder| folder.split_once('=')).filter(|it| !it.0.is_empty())
        {
            let key = percent_decode_str(key).decode_utf8_lossy();
            let column =
                keys.iter().position(|(known, _)| known.eq_ignore_ascii_case(&key)).unwrap_or_else(|| {
                    keys.push((key.into(), vec![None; inputs.len()]));
                    keys.len() - 1
                });
            keys[column].1[file] =
                (!NULLS.contains(&value)).then(|| percent_decode_str(value).decode_utf8_lossy().into());
        }
    }
    let names =
        || Arc::new(LargeStringArray::from_iter_values(inputs.iter().map(|input| &input.name))) as ArrayRef;
    let typed = keys.into_iter().map(|(key, values)| (key, typed(values.into())));
    typed.chain(options.filename.clone().map(|column| (column, names()))).collect()
}

/// Integers or dates, if all values are spelled as those are printed.
fn typed(values: LargeStringArray) -> ArrayRef {
    let exactly = |data_type| {
        cast(&values, data_type)
            .ok()
            .filter(|it| cast(it, &DataType::LargeUtf8).is_ok_and(|text| *text == values))
    };
    exactly(&DataType::Int64)
        .or_else(|| exactly(&DataType::Date32))
        .unwrap_or_else(|| Arc::new(values.clone()))
}
