//! Turns key columns into records of one to eight words, and back.
//!
//! The table and the partitions see only records, so they are written once for every kind of key.

mod coder;
mod comparable;
mod direct;
mod hash;
mod joined;
pub(crate) mod text;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, FieldRef};
use arrow::row::{RowConverter, SortField};

pub(crate) use comparable::{DAY_NANOSECONDS, MONTH_DAYS};
pub use comparable::{comparable, has_synonyms};
pub(crate) use direct::DirectIndex;
pub(crate) use hash::KeyHasher;

use crate::Result;
use crate::column::{conform, expand, narrowest, real_nulls, value_bytes};
use crate::rows::{Room, RowLayout, fixed_width};
use crate::spans::{Span, with_spans};
use crate::varying;

/// The most words in a record.
pub(crate) const MAX_WORDS: usize = 8;
/// Wider keys of fixed width are encoded as text is.
const MAX_PACKED_WORDS: usize = 4;

/// The keys from which the shape of text records is chosen.
const SAMPLE_KEYS: usize = 1024;

/// Evaluates `$body` with the constant `$n` set to the number of words in a record.
macro_rules! with_words {
    ($words:expr, $n:ident => $body:expr) => {
        with_words!($words, $n => $body, 1 2 3 4 5 6 7 8)
    };
    ($words:expr, $n:ident => $body:expr, $($count:literal)+) => {
        match $words {
            $($count => {
                const $n: usize = $count;
                $body
            })+
            words => unreachable!("a record of {words} words"),
        }
    };
}
pub(crate) use with_words;

/// The keys of some rows, as records.
#[derive(Debug)]
pub(crate) struct Keys<'a> {
    pub rows: usize,
    /// The words in a record, which is the same for all keys of a codec.
    pub width: usize,
    /// The records, end to end.
    pub words: Cow<'a, [u64]>,
    /// Each row whose key is longer than its record, with the rest of the key, in row order.
    pub tails: Vec<(u32, &'a [u8])>,
    /// The rows that belong to the NULL group. They have no tail.
    pub nulls: Option<NullBuffer>,
}

impl<'a> Keys<'a> {
    fn fixed(width: usize, words: Cow<'a, [u64]>, nulls: Option<NullBuffer>) -> Self {
        Self { rows: words.len() / width, width, words, tails: Vec::new(), nulls }
    }
}

/// The way in which a query's keys become records.
#[derive(Debug)]
pub(crate) struct KeyCodec {
    kind: Kind,
    types: Vec<DataType>,
    /// Chosen from the first keys that any thread sees.
    shape: OnceLock<text::Shape>,
}

#[derive(Debug)]
enum Kind {
    /// No key: every row is in the NULL group.
    None,
    /// Fixed-width columns side by side.
    Packed { layout: RowLayout, stored: Vec<DataType> },
    /// One text or binary column.
    Text,
    /// Text or binary columns, and any of fixed width.
    Joined { layout: RowLayout, stored: Vec<DataType> },
    /// Anything else, as the text of Arrow's row encoding.
    General { converter: RowConverter, stored: Vec<DataType> },
}

impl KeyCodec {
    pub fn new(fields: &[FieldRef]) -> Result<Self> {
        let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).collect();
        let stored: Vec<_> = types.iter().map(narrowest).collect();
        // The NULL of a lone key has its own group, so it needs no bit in the record.
        let column = |(data_type, field): (&DataType, &FieldRef)| {
            Some((
                data_type.clone(),
                Room { bytes: fixed_width(data_type)?, nullable: fields.len() > 1 && field.is_nullable() },
            ))
        };
        let columns: Option<Vec<_>> = stored.iter().zip(fields).map(column).collect();
        let layout =
            columns.map(|columns| RowLayout::new(0, columns)).filter(|it| it.width() <= MAX_PACKED_WORDS * 8);
        let fixed = stored.iter().zip(fields).filter(|(data_type, _)| !varying::is_bytes(data_type));
        let joined = fixed.map(column).collect::<Option<Vec<_>>>().filter(|_| fields.len() > 1);
        let kind = match (&stored[..], layout) {
            ([], _) => Kind::None,
            (_, Some(layout)) => Kind::Packed { layout, stored },
            ([only], _) if varying::is_bytes(only) => Kind::Text,
            _ if let Some(fixed) = joined => Kind::Joined { layout: RowLayout::new(0, fixed), stored },
            _ => {
                let stored: Vec<_> = stored.iter().map(varying::widest).collect();
                let converter = RowConverter::new(stored.iter().cloned().map(SortField::new).collect())?;
                Kind::General { converter, stored }
            }
        };
        Ok(Self { kind, types, shape: OnceLock::new() })
    }

    /// The most words that a record may have.
    pub fn most_words(&self) -> usize {
        match &self.kind {
            Kind::None => 1,
            Kind::Packed { layout, .. } => layout.width().div_ceil(8),
            _ => MAX_WORDS,
        }
    }

    /// Whether records are those of [`text`].
    pub fn is_text(&self) -> bool {
        !matches!(self.kind, Kind::None | Kind::Packed { .. })
    }

    /// A short name for plans and metrics.
    pub fn name(&self) -> &'static str {
        match &self.kind {
            Kind::None => "none",
            Kind::Packed { .. } => ["1 word", "2 words", "3 words", "4 words"][self.most_words() - 1],
            Kind::Text => "text",
            Kind::Joined { .. } | Kind::General { .. } => "general",
        }
    }

    /// Calls `use_keys` with the records of `columns`, which may borrow from them.
    pub fn encode<T>(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        hasher: &KeyHasher,
        use_keys: impl FnOnce(Keys) -> Result<T>,
    ) -> Result<T> {
        match &self.kind {
            Kind::None => use_keys(Keys::fixed(1, vec![0; rows].into(), Some(NullBuffer::new_null(rows)))),
            Kind::Packed { layout, stored } => {
                let mut columns = comparable_as(columns, stored)?;
                let nulls = if let [only] = &columns[..] { real_nulls(only) } else { None };
                if let [only] = &columns[..]
                    && layout.width() % 8 == 0
                    && let Ok(words) = bytemuck::try_cast_slice(value_bytes(only))
                {
                    return use_keys(Keys::fixed(self.most_words(), Cow::Borrowed(words), nulls));
                }
                if nulls.is_some() {
                    columns[0] = with_nulls(&columns[0], None)?;
                }
                let stride = self.most_words();
                let mut words = vec![0; rows * stride];
                layout.pack_over_zeros(&columns, bytemuck::cast_slice_mut(&mut words), stride * 8)?;
                use_keys(Keys::fixed(stride, words.into(), nulls))
            }
            Kind::Text => self.encode_text(&expand(&columns[0])?, hasher, use_keys),
            Kind::Joined { layout, stored } => {
                let (texts, fixed): (Vec<_>, Vec<_>) = columns
                    .iter()
                    .cloned()
                    .zip(stored.iter().cloned())
                    .partition(|it| varying::is_bytes(&it.1));
                let (texts, (fixed, types)): (Vec<_>, (Vec<_>, Vec<_>)) =
                    (texts.into_iter().map(|it| it.0).collect(), fixed.into_iter().unzip());
                let (bytes, offsets) = joined::encode(layout, &comparable_as(&fixed, &types)?, &texts, rows)?;
                let span = |row: usize| (&bytes[..], offsets[row], offsets[row + 1] - offsets[row]);
                use_keys(self.encode_spans(rows, span, None, hasher)?)
            }
            Kind::General { converter, stored } => {
                let encoded = varying::encode_rows(converter, &comparable_as(columns, stored)?)?;
                self.encode_text(&(Arc::new(encoded) as _), hasher, use_keys)
            }
        }
    }

    fn encode_text<T>(
        &self,
        column: &ArrayRef,
        hasher: &KeyHasher,
        use_keys: impl FnOnce(Keys) -> Result<T>,
    ) -> Result<T> {
        let (data, rows, nulls) = (column.to_data(), column.len(), real_nulls(column));
        match with_spans!(data, span => self.encode_spans(rows, span, nulls, hasher)?) {
            Some(keys) => use_keys(keys),
            None => self.encode_text(&(Arc::new(varying::to_binary(column)?) as _), hasher, use_keys),
        }
    }

    fn encode_spans<'a>(
        &self,
        rows: usize,
        span: impl Fn(usize) -> Span<'a> + Copy,
        nulls: Option<NullBuffer>,
        hasher: &KeyHasher,
    ) -> Result<Keys<'a>> {
        let lengths = || (0..rows.min(SAMPLE_KEYS)).map(|row| span(row).2).collect::<Vec<_>>();
        self.shape.get_or_init(|| text::Shape::suited_to(&lengths())).encode(rows, span, nulls, hasher)
    }

    fn decode_text(&self, keys: &Keys) -> LargeBinaryArray {
        self.shape.get_or_init(|| text::Shape::suited_to(&[])).decode(keys)
    }

    /// The key columns of `keys`, in their declared types.
    pub fn decode(&self, keys: &Keys) -> Result<Vec<ArrayRef>> {
        let columns = match &self.kind {
            Kind::None => Vec::new(),
            Kind::Packed { layout, .. } => {
                let stride = self.most_words() * 8;
                let mut columns = layout.unpack(bytemuck::cast_slice(&keys.words), stride)?;
                if keys.nulls.is_some() {
                    columns[0] = with_nulls(&columns[0], keys.nulls.clone())?;
                }
                columns
            }
            Kind::Text => vec![varying::from_binary(self.decode_text(keys), &self.types[0])?],
            Kind::Joined { layout, stored } => {
                let count = stored.iter().filter(|it| varying::is_bytes(it)).count();
                let whole;
                let (bytes, starts) = match text::in_place(keys) {
                    Some(in_place) => in_place,
                    None => {
                        whole = self.decode_text(keys);
                        let starts = whole.value_offsets()[..keys.rows].iter();
                        (whole.value_data(), starts.map(|&start| start as usize).collect())
                    }
                };
                let (fixed, texts) = joined::decode(layout, bytes, starts, count)?;
                let (mut fixed, mut texts) = (fixed.into_iter(), texts.into_iter());
                let next = |wanted| match varying::is_bytes(wanted) {
                    true => texts.next().map(|bytes| varying::from_binary(bytes, &varying::widest(wanted))),
                    false => fixed.next().map(Ok),
                };
                stored.iter().filter_map(next).collect::<Result<_>>()?
            }
            Kind::General { converter, .. } => {
                let encoded: ArrayRef = Arc::new(self.decode_text(keys));
                let parser = converter.parser();
                let rows = encoded.as_binary::<i64>().iter().flatten();
                converter.convert_rows(rows.map(|row| parser.parse(row)))?
            }
        };
        columns.iter().zip(&self.types).map(|(column, wanted)| conform(column, wanted)).collect()
    }
}

/// The columns in a form in which equal keys have equal bytes.
fn comparable_as(columns: &[ArrayRef], types: &[DataType]) -> Result<Vec<ArrayRef>> {
    columns.iter().zip(types).map(|(column, wanted)| comparable(&conform(column, wanted)?)).collect()
}

fn with_nulls(column: &ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    Ok(arrow::array::make_array(column.to_data().into_builder().nulls(nulls).build()?))
}
