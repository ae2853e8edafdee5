//! Values as text.

use std::borrow::Cow;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

const OPTIONS: FormatOptions = FormatOptions::new().with_null("NULL").with_display_error(false);

/// The values of one column.
pub struct Cells<'a> {
    formatter: ArrayFormatter<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> Cells<'a> {
    pub fn of(batch: &'a RecordBatch) -> Result<Vec<Self>, ArrowError> {
        let cells = |column: &'a arrow::array::ArrayRef| {
            Ok(Self { formatter: ArrayFormatter::try_new(column, &OPTIONS)?, nulls: column.logical_nulls() })
        };
        batch.columns().iter().map(cells).collect()
    }

    /// The text of a row's value, written into `buffer`, or nothing for NULL.
    pub fn get<'b>(&self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>, ArrowError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        buffer.clear();
        self.formatter.value(row).write(buffer)?;
        Ok(Some(buffer))
    }
}

/// Spells out the characters that a terminal would obey, or that would reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_command =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_command) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_command(c) { c.escape_debug().to_string() } else { c.into() })
        .collect::<String>()
        .into()
}
