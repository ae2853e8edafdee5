//! An Excel workbook of one sheet. Text is never a formula, and a number that Excel would round is text.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, TimeUnit};
use rust_xlsxwriter::{Format, Workbook, XlsxError};

use crate::cells::Cells;
use crate::{Error, Result, Rows};

/// Excel keeps so many digits.
const DIGITS: usize = 15;
const MOST_ROWS: usize = 1_048_575;
/// Excel's number for 1970-01-01, and the numbers of the days that it has right.
const EPOCH: f64 = 25_569.0;
const DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;

impl From<XlsxError> for Error {
    fn from(error: XlsxError) -> Self {
        if let XlsxError::IoError(error) = error { Self::Write(error) } else { Self::other(error) }
    }
}

/// The column's values as Excel's numbers, if it has them as such.
fn numbers(column: &ArrayRef) -> Result<Option<Float64Array>> {
    let floats = |column: &ArrayRef| {
        Result::<_>::Ok(cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
    };
    Ok(match column.data_type() {
        number if number.is_numeric() => Some(floats(column)?.unary_opt(|it| it.is_finite().then_some(it))),
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(_, None) => {
            let microseconds =
                cast(&cast(column, &DataType::Timestamp(TimeUnit::Microsecond, None))?, &DataType::Int64)?;
            Some(
                floats(&microseconds)?
                    .unary_opt(|it| Some(it / 86_400e6 + EPOCH).filter(|day| DAYS.contains(day))),
            )
        }
        _ => None,
    })
}

pub(crate) fn write(rows: Rows, out: &mut (dyn Write + Send)) -> Result<()> {
    let (mut workbook, mut buffer, mut line) = (Workbook::new(), String::new(), 0);
    let sheet = workbook.add_worksheet_with_constant_memory()?.set_freeze_panes(1, 0)?;
    let (date, time) =
        (Format::new().set_num_format("yyyy-mm-dd"), Format::new().set_num_format("yyyy-mm-dd hh:mm:ss"));
    for (column, field) in (0..).zip(&rows.schema.fields) {
        sheet.set_column_width(
            column,
            field.name().len().clamp(if field.data_type().is_numeric() { 12 } else { 19 }, 60) as f64,
        )?;
        sheet.write_string_with_format(0, column, field.name(), &Format::new().set_bold())?;
    }
    for batch in rows.batches {
        let batch = batch?;
        if line as usize + batch.num_rows() > MOST_ROWS {
            return Err(Error::other(format!("a sheet holds at most {MOST_ROWS} rows")));
        }
        let (cells, numbers) =
            (Cells::of(&batch)?, batch.columns().iter().map(numbers).collect::<Result<Vec<_>>>()?);
        for row in 0..batch.num_rows() {
            line += 1;
            for (column, ((cells, numbers), field)) in
                (0..).zip(cells.iter().zip(&numbers).zip(&rows.schema.fields))
            {
                let Some(text) = cells.get(row, &mut buffer)? else { continue };
                let digits = || text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
                let written = match (
                    field.data_type(),
                    numbers.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row)),
                ) {
                    (DataType::Boolean, _) => sheet.write_boolean(line, column, text == "true"),
                    (DataType::Timestamp(..), Some(day)) => {
                        sheet.write_number_with_format(line, column, day, &time)
                    }
                    (DataType::Date32 | DataType::Date64, Some(day)) => {
                        sheet.write_number_with_format(line, column, day, &date)
                    }
                    (kind, Some(number)) if kind.is_floating() || digits() <= DIGITS => {
                        sheet.write_number(line, column, number)
                    }
                    _ => sheet.write_string(line, column, text),
                };
                written.map_err(|error| {
                    Error::other(format!("row {line}, column '{}': {error}", field.name()))
                })?;
            }
        }
    }
    Ok(workbook.save_to_writer(out)?)
}
