//! Values as text.

use std::borrow::Cow;

use arrow::array::{ArrayRef, AsArray, LargeStringArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::numbers::Numbers;

const OPTIONS: FormatOptions = FormatOptions::new().with_null("NULL").with_display_error(false);

/// The values of one column.
pub struct Cells<'a> {
    formatter: ArrayFormatter<'a>,
    /// Present if the values are text already.
    text: Option<&'a LargeStringArray>,
    numbers: Numbers<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> Cells<'a> {
    pub fn of(batch: &'a RecordBatch) -> Result<Vec<Self>, ArrowError> {
        let cells = |column: &'a ArrayRef| {
            Ok(Self {
                formatter: ArrayFormatter::try_new(column, &OPTIONS)?,
                text: column.as_string_opt(),
                numbers: Numbers::of(column),
                nulls: column.logical_nulls(),
            })
        };
        batch.columns().iter().map(cells).collect()
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a row's value and returns true, if it is a common kind of number.
    #[inline]
    pub(crate) fn write_number(&self, row: usize, out: &mut Vec<u8>) -> bool {
        !self.is_null(row) && self.numbers.write(row, out)
    }

    /// The text of a row's value, written into `buffer`, or nothing for NULL.
    pub fn get<'b>(&'b self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>, ArrowError> {
        if self.is_null(row) {
            return Ok(None);
        }
        if let Some(text) = self.text {
            return Ok(Some(text.value(row)));
        }
        buffer.clear();
        self.formatter.value(row).write(buffer)?;
        Ok(Some(buffer))
    }
}

pub(crate) fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A batch's rows as people read them.
pub(crate) fn printable_rows(batch: &RecordBatch) -> Result<Vec<Vec<String>>, ArrowError> {
    let (columns, mut buffer) = (Cells::of(batch)?, String::new());
    let mut cell = |cells: &Cells, row| Ok(printable(cells.get(row, &mut buffer)?.unwrap_or("NULL")).into());
    (0..batch.num_rows()).map(|row| columns.iter().map(|cells| cell(cells, row)).collect()).collect()
}

/// Spells out the characters that a terminal would obey, or that would reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_command(c) { c.escape_debug().to_string() } else { c.into() })
        .collect::<String>()
        .into()
}
