//! Reads tables as a query would.

#![allow(dead_code)]

#[path = "../../../stook-core/tests/support/levels.rs"]
pub mod levels;
#[path = "../../../stook-core/tests/support/random.rs"]
pub mod random;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{cast, concat_batches};
use stook_scan::{Error, ReadOptions, Result, Scan, Surroundings, Table, TableOptions};

pub fn open_with(paths: &[PathBuf], options: TableOptions) -> Result<Arc<Table>> {
    let paths: Vec<_> = paths.iter().map(|path| path.to_str().unwrap().to_owned()).collect();
    Table::open(&paths, options, &Surroundings::new(2, 100 << 20, std::env::temp_dir()))
}

pub fn open(paths: &[PathBuf]) -> Result<Arc<Table>> {
    open_with(paths, TableOptions::default())
}

/// A scan of all columns.
pub fn scan(table: &Arc<Table>, options: ReadOptions) -> Result<Arc<Scan>> {
    let columns = table.columns();
    let all: Vec<_> = (0..columns.schema().fields.len()).collect();
    table.check(&columns, &all, &false.into())?;
    Ok(Scan::new(table, &columns, &all, (0..table.files()).collect(), options, None))
}

/// All batches, in order, from a scan that starts again whenever it must.
pub fn read_batches(table: &Arc<Table>, options: ReadOptions) -> Result<Vec<RecordBatch>> {
    match scan(table, options).and_then(|scan| scan.source().collect()) {
        Err(Error::Widened(_)) => read_batches(table, options),
        other => other,
    }
}

pub fn in_types_of(table: &Table, batch: &RecordBatch) -> RecordBatch {
    let schema = table.columns().schema().clone();
    let columns = batch
        .columns()
        .iter()
        .zip(&schema.fields)
        .map(|(column, field)| cast(column, field.data_type()).unwrap());
    RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
}

pub fn read(table: &Arc<Table>, options: ReadOptions) -> Result<RecordBatch> {
    let batches: Vec<_> =
        read_batches(table, options)?.iter().map(|batch| in_types_of(table, batch)).collect();
    Ok(concat_batches(table.columns().schema(), &batches).unwrap())
}
