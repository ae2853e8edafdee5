//! Deals a table's files out to other machines.
//!
//! A share is a batch with a row for each piece of a file: [`PIECE_COLUMNS`] columns that say which,
//! and then the values that its path gives.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, LargeStringArray, RecordBatch, UInt64Array};
use arrow::datatypes::{Field, Schema, UInt64Type};

use super::{Columns, Learned, Table};
use crate::error::{Cause, reading};
use crate::format::typed_columns;
use crate::input::{Input, Piece};
use crate::{Error, Format, Result, Surroundings, TableOptions};

const PIECE_COLUMNS: usize = 6;

impl Columns {
    /// Those that are in the files, as the files spell them.
    pub fn in_files(&self) -> Schema {
        let fields =
            self.all[..self.in_files].iter().map(|it| Field::new(&it.spelling, it.data_type.clone(), true));
        Schema::new(fields.collect::<Vec<_>>())
    }
}

impl Table {
    /// The format of its files.
    pub fn format(&self) -> Format {
        self.format
    }

    /// What it shares with the program's other tables.
    pub fn surroundings(&self) -> &Arc<Surroundings> {
        &self.surroundings
    }

    /// Cuts the files of these numbers into `count` shares of about as many bytes. Only Parquet files
    /// are cut apart.
    pub fn shares(&self, files: &[usize], count: usize) -> Result<Vec<RecordBatch>> {
        if self.format.is_text() {
            // Their types are known only once one reader has seen every value.
            let format = if self.format == Format::Csv { "CSV" } else { "JSON Lines" };
            let reason = format!("{format} cannot run on a cluster; Parquet, ORC and Arrow files can");
            return Err(Error::unreadable(&self.inputs[0].name, reason));
        }
        let whole = |&file: &usize| reading(&self.inputs[file].name, || self.inputs[file].as_piece());
        let wholes = files.iter().map(whole).collect::<Result<Vec<_>>>()?;
        let size = wholes.iter().map(|it| it.len).sum::<u64>() / count as u64 + 1;
        // A piece much smaller than a share is not worth reading a footer for.
        let least = size / 16;
        let (mut shares, mut before) = (vec![Vec::new(); count], 0);
        for (&file, whole) in files.iter().zip(wholes) {
            let cuts = (before / size + 1..).map(|share| share * size - before);
            let cuts = cuts.take_while(|cut| cut + least < whole.len && self.format == Format::Parquet);
            let mut start = 0_u64;
            for end in cuts.filter(|&cut| cut > least).chain([whole.len]) {
                let share = (before + start.midpoint(end)) / size;
                shares[share as usize].push((file, Piece { bytes: start..end, ..whole.clone() }));
                start = end;
            }
            before += whole.len;
        }
        shares.iter().map(|pieces| reading(&self.inputs[0].name, || self.share_of(pieces))).collect()
    }

    fn share_of(&self, pieces: &[(usize, Piece)]) -> Result<RecordBatch, Cause> {
        let numbers = |number: fn(&(usize, Piece)) -> u64| {
            Arc::new(UInt64Array::from_iter_values(pieces.iter().map(number))) as ArrayRef
        };
        let names = pieces.iter().map(|it| &self.inputs[it.0].name);
        let own: [(&str, ArrayRef); PIECE_COLUMNS] = [
            ("name", Arc::new(LargeStringArray::from_iter_values(names))),
            ("path", Arc::new(LargeBinaryArray::from_iter_values(pieces.iter().map(|it| &it.1.path)))),
            ("version", Arc::new(LargeStringArray::from_iter_values(pieces.iter().map(|it| &it.1.version)))),
            ("len", numbers(|it| it.1.len)),
            ("start", numbers(|it| it.1.bytes.start)),
            ("end", numbers(|it| it.1.bytes.end)),
        ];
        let (mut columns, files) = (own.to_vec(), numbers(|it| it.0 as u64));
        for (name, values) in &self.path_columns {
            columns.push((name, arrow::compute::take(values, &files, None)?));
        }
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns.into_iter().map(|(name, values)| (name, values, true)),
        )?)
    }

    /// The part of a table that one or more of its [`shares`](Self::shares) hold. It has the same
    /// columns, given those that are [`in_files`](Columns::in_files).
    pub fn of_share(
        share: &RecordBatch,
        format: Format,
        in_files: &Schema,
        rows_per_file: Option<usize>,
        surroundings: &Arc<Surroundings>,
    ) -> Result<Arc<Self>> {
        let text = |column: usize, row| share.column(column).as_string::<i64>().value(row);
        let number = |column: usize, row| share.column(column).as_primitive::<UInt64Type>().value(row);
        let mut stores = HashMap::new();
        let input = |row| {
            let piece = Piece {
                path: share.column(1).as_binary::<i64>().value(row).into(),
                version: text(2, row).into(),
                len: number(3, row),
                bytes: number(4, row)..number(5, row),
            };
            reading(text(0, row), || Input::of_piece(text(0, row), piece, &mut stores))
        };
        let names = share.schema_ref().fields.iter().map(|field| field.name().clone());
        let mut learned = Learned::default();
        learned.union.add("", &typed_columns(in_files));
        Ok(Arc::new(Self {
            path_columns: names.zip(share.columns().iter().cloned()).skip(PIECE_COLUMNS).collect(),
            rows_per_file,
            learned: Mutex::new(learned),
            ..Self::new(
                (0..share.num_rows()).map(input).collect::<Result<_>>()?,
                format,
                TableOptions::default(),
                surroundings,
            )
        }))
    }
}
