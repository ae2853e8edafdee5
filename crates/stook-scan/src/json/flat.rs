//! The quick way through a block whose lines all have the same keys, spelled and spaced alike, and no
//! nested value. Any other block, and any with a fault, goes the general way.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, LargeStringBuilder, NullBufferBuilder, PrimitiveArray, new_null_array,
};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int64Type};
use serde_core::de::DeserializeSeed;

use super::Shape;
use crate::format::Findings;
use crate::table::Evidence;
use crate::text::{Block, integer};

const ONES: u64 = u64::MAX / 0xff;

/// The values of a block, as they are spelled.
pub(super) struct Flat<'a> {
    text: &'a str,
    /// Each key, and where its value starts and ends in each line.
    columns: Vec<(&'a str, Vec<[u32; 2]>)>,
}

/// What stands between two values, in words, each with the bits of it that count.
struct Gap(Vec<[u64; 2]>, usize);

impl Gap {
    fn new(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8]| {
            bytes.iter().rfold([0, 0], |[word, mask], &byte| [word << 8 | u64::from(byte), mask << 8 | 0xff])
        };
        Self(bytes.chunks(8).map(word).collect(), bytes.len())
    }

    /// The place after it, if it stands at `at`.
    #[inline(always)]
    fn after(&self, bytes: &[u8], at: usize) -> Option<usize> {
        for (index, [word, mask]) in self.0.iter().enumerate() {
            (word_at(bytes, at + 8 * index)? & mask == *word).then_some(())?;
        }
        Some(at + self.1)
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..at + 8)?.first_chunk()?))
}

/// The first place from `at` on that holds one of `wanted`, or a byte below `least`.
#[inline(always)]
fn find(bytes: &[u8], mut at: usize, wanted: [u8; 2], least: u8) -> Option<usize> {
    // Only the lowest bit that this sets is sure to be right.
    let below = |word: u64, least: u8| word.wrapping_sub(ONES * u64::from(least)) & !word & (ONES * 0x80);
    loop {
        let word = word_at(bytes, at)?;
        let found = wanted
            .iter()
            .fold(below(word, least), |found, &byte| found | below(word ^ (ONES * u64::from(byte)), 1));
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
}

/// The end of the string, number or word that starts at `at`.
#[inline(always)]
fn end_of(bytes: &[u8], mut at: usize) -> Option<usize> {
    if *bytes.get(at)? != b'"' {
        return find(bytes, at, *b",}", b' ' + 1);
    }
    loop {
        at = find(bytes, at + 1, *b"\"\\", b' ')?;
        match bytes[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += 1,
            _ => return None,
        }
    }
}

impl<'a> Flat<'a> {
    pub fn of(block: &'a Block) -> Option<Self> {
        let (bytes, len) = (&block.bytes[block.records.start..], block.records.len());
        let text = simdutf8::basic::from_utf8(&bytes[..len]).ok()?;
        let (mut gaps, mut columns, mut names, mut at) = (Vec::new(), Vec::new(), HashSet::new(), 0);
        let after = |at: usize, mark: char| {
            Some(
                len - text
                    .get(at..)?
                    .trim_start_matches(' ')
                    .strip_prefix(mark)?
                    .trim_start_matches(' ')
                    .len(),
            )
        };
        while let Some(key) = after(at, if at == 0 { '{' } else { ',' }) {
            let end = end_of(bytes, key).filter(|_| bytes[key] == b'"')?;
            let (name, value) = (text.get(key + 1..end - 1)?, after(end, ':')?);
            (!name.contains('\\')
                && names.insert(name.to_lowercase())
                && names.len() < super::shape::MOST_KEYS)
                .then_some(())?;
            gaps.push(Gap::new(&bytes[at..value]));
            columns.push((name, Vec::with_capacity(block.lines.min(len / (4 * names.len())))));
            at = end_of(bytes, value)?;
        }
        let ending = text
            .get(at..)?
            .split_inclusive('\n')
            .next()
            .filter(|it| it.trim_matches([' ', '\r', '\n']) == "}" && at > 0)?;
        let (ending, mut at) = (Gap::new(ending.as_bytes()), 0);
        while at < len {
            for (gap, (_, values)) in gaps.iter().zip(&mut columns) {
                let start = gap.after(bytes, at)?;
                at = end_of(bytes, start)?;
                values.push([start as u32, at as u32]);
            }
            at = ending.after(bytes, at)?;
        }
        (at == len).then_some(Self { text, columns })
    }

    pub fn rows(&self) -> usize {
        self.columns[0].1.len()
    }

    fn values(&self, column: usize) -> impl Iterator<Item = &'a str> {
        let text = self.text;
        self.columns[column].1.iter().map(move |&[start, end]| &text[start as usize..end as usize])
    }

    /// What the values show, unless one is no JSON scalar.
    pub fn findings(&self) -> Option<Findings> {
        let has_escapes = memchr::memchr(b'\\', self.text.as_bytes()).is_some();
        let column = |index: usize| {
            let mut shape = Shape::Null;
            for value in self.values(index) {
                if !shape.covers(value.as_bytes()) || has_escapes && value.contains('\\') {
                    let mut parser = serde_json::Deserializer::from_str(value);
                    shape
                        .deserialize(&mut parser)
                        .and_then(|()| parser.end())
                        .ok()
                        .filter(|()| !value.starts_with(['[', '{']))?;
                }
            }
            Some((self.columns[index].0.into(), Evidence::Json(shape)))
        };
        (0..self.columns.len()).map(column).collect()
    }

    /// A column whose [`Self::findings`] fit `data_type`, or one that no line has. Nothing for a rare type.
    pub fn column(&self, column: Option<usize>, data_type: &DataType) -> Option<ArrayRef> {
        let Some(column) = column else { return Some(new_null_array(data_type, self.rows())) };
        let values = self.values(column).map(|value| Some(value).filter(|it| !it.starts_with('n')));
        match data_type {
            DataType::Int64 => numbers::<Int64Type>(values, self.rows(), |it| integer(it)?.try_into().ok()),
            DataType::Float64 => {
                numbers::<Float64Type>(values, self.rows(), |it| fast_float2::parse(it).ok())
            }
            DataType::Boolean => {
                Some(Arc::new(values.map(|value| value.map(|it| it == "true")).collect::<BooleanArray>()))
            }
            DataType::LargeUtf8 | DataType::Date32 | DataType::Timestamp(..) => {
                let (mut texts, has_escapes) = (
                    LargeStringBuilder::with_capacity(self.rows(), self.text.len() / 4),
                    memchr::memchr(b'\\', self.text.as_bytes()).is_some(),
                );
                for value in values {
                    texts.append_option(value.map(|value| match value.strip_prefix('"') {
                        Some(_) if has_escapes && value.contains('\\') => {
                            serde_json::from_str::<String>(value).unwrap_or_default().into()
                        }
                        Some(rest) => Cow::from(&rest[..rest.len() - 1]),
                        None => value.into(),
                    }));
                }
                let texts: ArrayRef = Arc::new(texts.finish());
                arrow::compute::cast(&texts, data_type)
                    .ok()
                    .filter(|it| it.null_count() == texts.null_count())
            }
            _ => None,
        }
    }
}

fn numbers<'a, T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<&'a str>>,
    rows: usize,
    parse: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let (mut numbers, mut nulls) = (vec![T::Native::default(); rows], NullBufferBuilder::new(rows));
    for (number, value) in numbers.iter_mut().zip(values) {
        nulls.append(value.is_some());
        if let Some(value) = value {
            *number = parse(value.as_bytes())?;
        }
    }
    Some(Arc::new(PrimitiveArray::<T>::new(numbers.into(), nulls.finish())))
}
