//! Reads a stripe's columns side by side, each with our decoder or the library's.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::error::ArrowError;
use orc_prost::Message;
use orc_rust::error::OrcError;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::StripeFooter;
use orc_rust::proto::stream::Kind;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::DataType;
use orc_rust::stripe::StripeMetadata;

use super::decode::Decoder;
use super::stream::Stream;
use crate::error::Cause;
use crate::format::{Batch, Part};
use crate::input::Handle;
use crate::table::{PARTS_AHEAD, Reading};

const BATCH_ROWS: usize = 8192;
/// The column of the struct that holds all others.
const ROOT: usize = 0;

pub(super) fn open(
    file: &FileMetadata,
    index: usize,
    handle: &Handle,
    reading: &Reading,
) -> Result<Part, Cause> {
    let (stripe, root) = (&file.stripe_metadatas()[index], file.root_data_type());
    let wanted: Vec<_> =
        reading.wanted.iter().map(|(position, _)| root.children()[*position].clone()).collect();
    let (footer, places) = footer(file, stripe, handle)?;
    let place = |column: usize, kind: Kind| {
        let is_it =
            |it: &orc_rust::proto::Stream| it.column() as usize == column && it.kind == Some(kind.into());
        footer.streams.iter().position(is_it).map_or(0..0, |index| places[index].clone())
    };
    let ahead_bytes = reading.surroundings().ahead_bytes() / PARTS_AHEAD / wanted.len().max(1);
    let mut decoders = Vec::new();
    for (index, column) in wanted.iter().enumerate() {
        let (id, is_unchecked) =
            (column.data_type().column_index(), reading.options().unchecked_text == Some(index));
        let stream = |kind| {
            Stream::new(handle.ahead(place(id, kind), ahead_bytes), place(id, kind), file.compression())
        };
        let encoding = footer.columns.get(id).ok_or("a stripe lacks a column")?;
        let decoder = Decoder::open(column.data_type(), encoding, stream, is_unchecked)
            .map_err(in_column(column.name()))?;
        decoders.push(decoder.filter(|_| place(ROOT, Kind::Present).is_empty()));
    }

    let others = wanted.iter().zip(&decoders).filter(|it| it.1.is_none());
    let others: Vec<_> = others.map(|(column, _)| column.data_type().column_index()).collect();
    let open_library = || {
        let offset = stripe.offset() as usize;
        let builder =
            super::builder(handle)?.with_projection(ProjectionMask::roots(root, others.iter().copied()));
        Ok::<_, Cause>(builder.with_file_byte_range(offset..offset + 1).with_batch_size(BATCH_ROWS).build())
    };
    let mut library = (!others.is_empty()).then(open_library).transpose()?;
    let mut read = move |rows: usize| {
        let of_others = library.as_mut().and_then(Iterator::next).transpose().map_err(explained)?;
        let mut columns = Vec::new();
        for (column, decoder) in wanted.iter().zip(&mut decoders) {
            columns.push(match (decoder, &of_others) {
                (Some(decoder), _) => decoder.read(rows).map_err(in_column(column.name()))?,
                (None, Some(batch)) => {
                    // They come in the order of the file.
                    let values = batch
                        .column(others.iter().filter(|&&it| it < column.data_type().column_index()).count());
                    if matches!(column.data_type(), DataType::Char { .. }) {
                        unpadded(values)
                    } else {
                        Arc::clone(values)
                    }
                }
                (None, None) => return Err("a stripe has fewer rows than it states".into()),
            });
        }
        Ok(Batch { columns, rows })
    };
    let rows = stripe.number_of_rows() as usize;
    Ok(Box::new((0..rows).step_by(BATCH_ROWS).map(move |row| read(BATCH_ROWS.min(rows - row)))))
}

/// A stripe's footer, and where each stream that it lists lies in the file.
fn footer(
    file: &FileMetadata,
    stripe: &StripeMetadata,
    handle: &Handle,
) -> Result<(StripeFooter, Vec<Range<u64>>), Cause> {
    let (mut end, len) = (stripe.offset(), handle.len()?);
    let next = |end: &mut u64, length: u64| {
        let start = std::mem::replace(end, end.saturating_add(length));
        if *end <= len { Ok(start..*end) } else { Err("it points past its own end") }
    };
    next(&mut end, stripe.index_length().saturating_add(stripe.data_length()))?;
    let mut stream = Stream::new(handle.clone(), next(&mut end, stripe.footer_length())?, file.compression());
    let footer = StripeFooter::decode(stream.peek(usize::MAX)?)?;
    end = stripe.offset();
    let places =
        footer.streams.iter().map(|stream| next(&mut end, stream.length())).collect::<Result<_, _>>()?;
    Ok((footer, places))
}

fn in_column(name: &str) -> impl FnOnce(Cause) -> Cause {
    move |cause| format!("column '{name}': {cause}").into()
}

fn explained(error: ArrowError) -> Cause {
    match &error {
        ArrowError::ExternalError(cause) if matches!(cause.downcast_ref(), Some(OrcError::DecodeTimestamp { .. })) => {
            "a timestamp has digits past the microsecond, or a negative fraction of a second; neither is supported in ORC".into()
        }
        _ => error.into(),
    }
}

/// A CHAR is stored with spaces up to its length, which are no part of its value.
fn unpadded(column: &ArrayRef) -> ArrayRef {
    let values = column.as_string::<i32>().iter();
    Arc::new(values.map(|value| value.map(|it| it.trim_end_matches(' '))).collect::<StringArray>())
}
