//! Our decoder for columns of numbers, dates and text. It keeps dictionaries, and holds little of a stripe at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, PrimitiveArray, UInt32Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
};
use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind::{DictionaryV2, DirectV2};
use orc_rust::proto::stream::Kind::{self, Data, DictionaryData, Length, Present};
use orc_rust::schema::DataType;

use super::runs::{Integers, Presence};
use super::stream::{Stream, cut_short};
use crate::codecs::spread::spread;
use crate::codecs::texts;
use crate::error::Cause;

/// Reads so many values, and places them around the NULLs.
type ReadValues = Box<dyn FnMut(usize, Option<NullBuffer>) -> Result<ArrayRef, Cause> + Send>;

/// Decodes one column of one stripe.
pub(super) struct Decoder {
    presence: Option<Presence>,
    values: ReadValues,
}

impl Decoder {
    /// Nothing if the type or the encoding is not one of ours. A stream that is absent is empty.
    pub fn open(
        data_type: &DataType,
        encoding: &ColumnEncoding,
        stream: impl Fn(Kind) -> Stream,
        is_unchecked: bool,
    ) -> Result<Option<Self>, Cause> {
        use DataType::*;
        let is_text = !is_unchecked && !matches!(data_type, Binary { .. });
        let values: ReadValues = match (data_type, encoding.kind()) {
            (Short { .. }, DirectV2) => integers::<Int16Type>(stream(Data), |bits| bits as i16),
            (Int { .. }, DirectV2) => integers::<Int32Type>(stream(Data), |bits| bits as i32),
            (Date { .. }, DirectV2) => integers::<Date32Type>(stream(Data), |bits| bits as i32),
            (Long { .. }, DirectV2) => integers::<Int64Type>(stream(Data), |bits| bits as i64),
            (Float { .. }, _) => floats::<Float32Type>(stream(Data)),
            (Double { .. }, _) => floats::<Float64Type>(stream(Data)),
            (String { .. } | Varchar { .. } | Binary { .. }, DirectV2) => {
                strings(stream(Length), stream(Data), is_text)
            }
            (String { .. } | Varchar { .. }, DictionaryV2) => {
                let mut read_entries = strings(stream(Length), stream(DictionaryData), is_text);
                codes(stream(Data), read_entries(encoding.dictionary_size() as usize, None)?)
            }
            _ => return Ok(None),
        };
        let mut present = stream(Present);
        Ok(Some(Self { presence: (!present.peek(1)?.is_empty()).then(|| Presence::new(present)), values }))
    }

    pub fn read(&mut self, rows: usize) -> Result<ArrayRef, Cause> {
        let nulls = self.presence.as_mut().map(|presence| presence.read(rows)).transpose()?.flatten();
        (self.values)(rows - nulls.as_ref().map_or(0, NullBuffer::null_count), nulls)
    }
}

fn column<T: ArrowPrimitiveType<Native: Pod>>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
) -> PrimitiveArray<T> {
    PrimitiveArray::new(spread(values, nulls.as_ref()).into(), nulls)
}

fn integers<T: ArrowPrimitiveType<Native: Pod + Into<i64>>>(
    data: Stream,
    cut: impl Fn(u64) -> T::Native + Send + 'static,
) -> ReadValues {
    let mut data = Integers::new(data, true);
    Box::new(move |count, nulls| {
        let wide = data.read(count)?;
        let lost = |lost, &bits: &u64| lost | (cut(bits).into() as u64 ^ bits);
        if dispatch!(Level::new(), _ => wide.iter().fold(0, lost)) != 0 {
            return Err("a value is too large for its type".into());
        }
        Ok(Arc::new(column::<T>(wide.iter().map(|&bits| cut(bits)).collect(), nulls)))
    })
}

fn floats<T: ArrowPrimitiveType<Native: Pod>>(mut data: Stream) -> ReadValues {
    Box::new(move |count, nulls| {
        let values = bytemuck::pod_collect_to_vec(data.take(count * size_of::<T::Native>())?);
        Ok(Arc::new(column::<T>(values, nulls)))
    })
}

fn strings(lengths: Stream, mut data: Stream, is_text: bool) -> ReadValues {
    let mut lengths = Integers::new(lengths, false);
    Box::new(move |count, nulls| {
        let (lengths, mut end) = (lengths.read(count)?, 0_u64);
        let mut offsets = vec![0; count + 1];
        for (offset, &length) in offsets[1..].iter_mut().zip(lengths) {
            end = end.checked_add(length).ok_or_else(cut_short)?;
            *offset = end as i64;
        }
        let text = data.take(end as usize)?.to_vec();
        // SAFETY: the offsets are the sums of lengths from zero on, and the last is that of bytes in memory.
        unsafe { texts(offsets, text, nulls, is_text) }
    })
}

fn codes(data: Stream, entries: ArrayRef) -> ReadValues {
    let mut data = Integers::new(data, false);
    Box::new(move |count, nulls| {
        // An empty dictionary has no entry for the codes under NULLs to stand for.
        if let Some(nulls) = nulls.as_ref().filter(|_| count == 0) {
            return Ok(new_null_array(entries.data_type(), nulls.len()));
        }
        let wide = data.read(count)?;
        let highest = dispatch!(Level::new(), _ => wide.iter().copied().fold(0, u64::max));
        if highest >= entries.len() as u64 {
            return Err(format!("code {highest} is outside a dictionary of {} entries", entries.len()).into());
        }
        let codes: UInt32Array = column(wide.iter().map(|&code| code as u32).collect(), nulls);
        // SAFETY: every code is below the dictionary's length, as was just checked.
        Ok(Arc::new(unsafe { DictionaryArray::new_unchecked(codes, Arc::clone(&entries)) }))
    })
}
