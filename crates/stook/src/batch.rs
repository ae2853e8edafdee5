//! Batches from loose columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::error::Result;
use stook_core::conform;

use crate::error::external;

/// A batch of `schema`, from columns that may hold its values in other layouts.
pub(crate) fn conformed(columns: &[ArrayRef], rows: usize, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns =
        columns.iter().zip(&schema.fields).map(|(column, field)| conform(column, field.data_type()));
    let columns = columns.collect::<Result<_, _>>().map_err(external)?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// A batch of columns in whatever layouts they have.
pub(crate) fn loose(columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let fields: Vec<_> =
        columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    conformed(columns, rows, &Arc::new(Schema::new(fields)))
}
