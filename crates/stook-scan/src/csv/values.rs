//! Turns a column's fields into an Arrow array.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::*;
use fearless_simd::dispatch;

use super::fields::{Fields, value_of};
use crate::CsvOptions;
use crate::error::Cause;
use crate::text::{self, Formats, Kind, Order, Spellings, Style, is_missing, short_number};

/// A short value is copied as a block of this size, which the next overwrites in part.
const BLOCK: usize = 32;
/// The room for a column of text is judged from one row in this many.
const SAMPLE_STEP: usize = 31;

/// One column of a block.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub fields: &'a Fields<'a>,
    pub column: usize,
    pub options: &'a CsvOptions,
}

pub(super) fn formats(options: &CsvOptions) -> Formats<'_> {
    Formats { date: options.date_format.as_deref(), timestamp: options.timestamp_format.as_deref() }
}

impl<'a> Values<'a> {
    /// A field's value, unless it is NULL in a column of any type.
    #[inline]
    fn at(self, (before, end): (usize, usize)) -> Option<Cow<'a, [u8]>> {
        let (value, is_quoted) = value_of(self.fields.bytes, before, end, self.fields.framing);
        let is_null = match &self.options.nulls {
            None => value.is_empty(),
            Some(nulls) => nulls.iter().any(|null| null.as_bytes() == &*value),
        };
        (is_quoted || !is_null).then_some(value)
    }

    pub fn iter(self) -> impl Iterator<Item = Option<Cow<'a, [u8]>>> {
        self.fields.bounds(self.column).map(move |bounds| self.at(bounds))
    }

    /// Takes the values into `spellings`. Returns the first row that changed their kind.
    pub fn examine(self, spellings: &mut Spellings, kind: Kind) -> Option<usize> {
        let (formats, mut first) = (formats(self.options), None);
        for (row, value) in self.iter().enumerate() {
            value.inspect(|value| spellings.see(value, &formats));
            first = first.or((!spellings.allows(kind)).then_some(row));
        }
        first
    }

    /// The column as `kind` reads it, unless a value does not fit.
    pub fn parse(self, kind: Kind) -> Option<ArrayRef> {
        let (formats, data_type) = (&formats(self.options), kind.data_type());
        let as_integer = |value: &[u8]| kind.parse_integer(value, formats);
        Some(match kind {
            Kind::Empty => self
                .iter()
                .all(|value| value.is_none())
                .then(|| new_null_array(&data_type, self.fields.rows))?,
            Kind::Missing => self.iter().flatten().all(|value| is_missing(&value)).then(|| self.text())?,
            Kind::Text => self.text(),
            Kind::Boolean => cast(
                &self.numbers::<UInt8Type>(DataType::UInt8, None, |it| text::boolean(it).map(u8::from))?,
                &data_type,
            )
            .ok()?,
            Kind::Integer => {
                let short = self.short_numbers(|digits, is_negative, unit| {
                    (if is_negative { -(digits as i64) } else { digits as i64 }, unit == 1.0)
                });
                self.numbers::<Int64Type>(data_type, short, |it| text::integer(it)?.try_into().ok())?
            }
            Kind::Float => {
                // Both numbers are exact, so their quotient is the nearest double.
                let short = self.short_numbers(|digits, is_negative, unit| {
                    (f64::from(digits as i32) / if is_negative { -unit } else { unit }, true)
                });
                self.numbers::<Float64Type>(data_type, short, text::float)?
            }
            Kind::GroupedFloat | Kind::CommaFloat => {
                self.numbers::<Float64Type>(data_type, None, |it| kind.parse_float(it))?
            }
            Kind::GroupedInteger => self.numbers::<Int64Type>(data_type, None, as_integer)?,
            Kind::HugeInteger => self.numbers::<Decimal128Type>(data_type, None, text::integer)?,
            Kind::Date(order) => {
                self.numbers::<Date32Type>(data_type, None, |it| text::date(it, order, formats))?
            }
            Kind::Timestamp(_) | Kind::Instant => {
                self.numbers::<TimestampMicrosecondType>(data_type, None, as_integer)?
            }
            Kind::Time => self.numbers::<Time64MicrosecondType>(data_type, None, as_integer)?,
        })
    }

    /// A value for each row, and whether the row is one of the short, plain numbers for which that is right.
    #[inline(always)]
    fn short_numbers<T: Copy + Default>(
        self,
        finish: impl Fn(u64, bool, f64) -> (T, bool),
    ) -> Option<(Vec<T>, Vec<bool>)> {
        let Fields { bytes, rows, is_bare, simd, .. } = *self.fields;
        // A number that stands for NULL must not be taken on sight.
        self.options.nulls.is_none().then(|| {
            let (mut words, mut lengths) = (vec![0; rows], vec![0; rows]);
            for ((word, length), (before, mut end)) in words.iter_mut().zip(&mut lengths).zip(self.fields.bounds(self.column)) {
                if !is_bare {
                    end -= usize::from(bytes[end - 1..=end] == *b"\r\n" && end > before + 1);
                }
                (*word, *length) = (u64::from_le_bytes(*bytes[..end].last_chunk().expect("padding")), (end - before - 1) as u32);
            }
            let (mut values, mut are_done) = (vec![T::default(); rows], vec![false; rows]);
            dispatch!(simd, _ => {
                for ((value, is_done), (&word, &length)) in values.iter_mut().zip(&mut are_done).zip(words.iter().zip(&lengths)) {
                    let (digits, is_negative, unit, is_number) = short_number(word, length.into());
                    let (finished, fits) = finish(digits, is_negative, unit);
                    (*value, *is_done) = (finished, is_number & fits);
                }
            });
            (values, are_done)
        })
    }

    /// Parses the rows that `short` has not. `parse` gets values with no space around them.
    #[inline(never)]
    fn numbers<T: ArrowPrimitiveType>(
        self,
        data_type: DataType,
        short: Option<(Vec<T::Native>, Vec<bool>)>,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let (rows, mut nulls) = (self.fields.rows, NullBufferBuilder::new(self.fields.rows));
        let (mut values, are_done) =
            short.unwrap_or_else(|| (vec![T::Native::default(); rows], vec![false; rows]));
        let (bytes, has_null_words) = (self.fields.bytes, self.options.nulls.is_some());
        let left = if are_done.iter().fold(true, |all, is_done| all & is_done) { 0 } else { rows };
        let all = values.iter_mut().zip(self.fields.bounds(self.column)).enumerate().take(left);
        for (row, (slot, (before, end))) in all.filter(|(row, _)| !are_done[*row]) {
            if !has_null_words
                && end > before + 1
                && let Some(value) = parse(bytes[before + 1..end].trim_ascii())
            {
                *slot = value;
                continue;
            }
            let value = self.at((before, end));
            match value.as_ref().and_then(|value| parse(value.trim_ascii())) {
                Some(value) => *slot = value,
                None if value.is_none_or(|value| is_missing(&value)) => add_null(&mut nulls, row),
                None => return None,
            }
        }
        nulls.append_n_non_nulls(values.len() - nulls.len());
        Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(data_type)))
    }

    #[inline(never)]
    fn text(self) -> ArrayRef {
        let Fields { bytes, rows, is_bare, has_doubled_quotes, framing, .. } = *self.fields;
        let (mut offsets, mut nulls, mut filled) = (vec![0_i64; rows + 1], NullBufferBuilder::new(rows), 0);
        let sample = self
            .fields
            .bounds_of_every(SAMPLE_STEP, self.column)
            .map(|(before, end)| end - before - 1)
            .sum::<usize>();
        let mut text = vec![0; (sample * SAMPLE_STEP * 9 / 8).min(bytes.len()) + BLOCK];
        let is_simple = self.options.nulls.is_none() && !has_doubled_quotes && !framing.is_spaced;
        for (row, (offset, (before, end))) in
            offsets[1..].iter_mut().zip(self.fields.bounds(self.column)).enumerate()
        {
            let (mut start, mut length) = (before + 1, end - before - 1);
            if !is_bare {
                let returns = usize::from(bytes[end - 1..=end] == *b"\r\n");
                let is_quoted = usize::from(Some(bytes[start]) == framing.quote);
                (start, length) = (start + is_quoted, length.wrapping_sub(returns + 2 * is_quoted));
                length = if bytes[end - 1 - returns] == b'\r' { 0 } else { length };
            }
            if is_simple
                && (1..=BLOCK).contains(&length)
                && let Some(room) = text.get_mut(filled..filled + BLOCK)
            {
                room.copy_from_slice(&bytes[start..][..BLOCK]);
                filled += length;
            } else if let Some(value) = self.at((before, end)) {
                if text.len() < filled + value.len() + BLOCK {
                    text.resize((filled + value.len() + BLOCK) * 5 / 4, 0);
                }
                text[filled..][..value.len()].copy_from_slice(&value);
                filled += value.len();
            } else {
                add_null(&mut nulls, row);
            }
            *offset = filled as i64;
        }
        text.truncate(filled);
        nulls.append_n_non_nulls(rows - nulls.len());
        // SAFETY: the offsets rise from zero to the text's length. `Fields` holds only rows of
        // UTF-8, and they are cut only beside ASCII bytes, so each value is UTF-8 too.
        Arc::new(unsafe {
            LargeStringArray::new_unchecked(
                OffsetBuffer::new_unchecked(offsets.into()),
                text.into(),
                nulls.finish(),
            )
        })
    }

    /// The column as a type that the user gave, and the rows that do not fit it. A BLOB is hex digits.
    pub fn convert(self, data_type: &DataType) -> Result<(ArrayRef, Vec<usize>), Cause> {
        let (formats, is_comma) = (formats(self.options), self.options.decimal_separator == Some(b','));
        let order = if formats.date.or(formats.timestamp).is_some() { Order::Given } else { Order::Neither };
        let likely = match data_type {
            text if text.is_string() => Some(Kind::Text),
            DataType::Date32 => Some(Kind::Date(order)),
            DataType::Timestamp(_, None) => Some(Kind::Timestamp(order)),
            DataType::Float64 if !is_comma => Some(Kind::Float),
            integer if integer.is_integer() => Some(Kind::Integer),
            _ => None,
        };
        if let Some(parsed) = likely.and_then(|kind| self.parse(kind))
            && let Ok(column) = cast(&parsed, data_type)
            && column.null_count() == parsed.null_count()
        {
            return Ok((column, Vec::new()));
        }
        if data_type.is_binary() {
            let byte = |digits: &[u8]| {
                u8::from_str_radix(str::from_utf8(digits).ok().filter(|it| it.len() == 2)?, 16).ok()
            };
            let bytes = |value: Option<Cow<[u8]>>| value?.chunks(2).map(byte).collect::<Option<Vec<_>>>();
            let column: LargeBinaryArray = self.iter().map(bytes).collect();
            let misfits =
                self.iter().enumerate().filter(|(row, value)| value.is_some() && column.is_null(*row));
            return Ok((Arc::new(column.clone()), misfits.map(|it| it.0).collect()));
        }
        // Arrow's casts take the plain spellings, among them those with leading zeros.
        let plain = |value: Cow<[u8]>| {
            let value = value.trim_ascii();
            let moment = || match data_type {
                DataType::Date32 => Some(i64::from(text::date(value, order, &formats)?) * 86_400_000_000),
                DataType::Timestamp(_, None) => text::timestamp(value, order, &formats),
                _ => None,
            };
            let style = if is_comma { Style::Comma } else { Style::Point };
            let is_grouped = data_type.is_numeric() && self.options.decimal_separator.is_some();
            match moment().and_then(chrono::DateTime::from_timestamp_micros) {
                Some(moment) => moment.naive_utc().to_string(),
                None if is_grouped => {
                    String::from_utf8_lossy(&text::ungrouped(value, style).unwrap_or(b"?".into())).into()
                }
                None => String::from_utf8_lossy(value).into(),
            }
        };
        let text: LargeStringArray =
            self.iter().map(|value| value.filter(|it| !is_missing(it)).map(plain)).collect();
        let column = cast(&text, data_type)?;
        let misfits = (0..text.len()).filter(|&row| column.is_null(row) && text.is_valid(row)).collect();
        Ok((column, misfits))
    }
}

fn add_null(nulls: &mut NullBufferBuilder, row: usize) {
    nulls.append_n_non_nulls(row - nulls.len());
    nulls.append_null();
}
