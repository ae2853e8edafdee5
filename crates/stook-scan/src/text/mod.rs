//! What the text formats share: their bytes, their blocks of whole records, and their values.

mod blocks;
mod dates;
mod kind;
mod numbers;

use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) use blocks::{Block, Blocks, Framing, MAX_RECORD_BYTES, Start, count_lines};
pub(crate) use dates::{Formats, Order, date, instant, time, timestamp};
pub(crate) use kind::{Kind, Spellings, boolean, is_missing};
pub(crate) use numbers::{Style, float, integer, short_number, ungrouped};

use crate::error::Cause;
use crate::input::Handle;

pub(crate) const BOM: &[u8] = b"\xef\xbb\xbf";
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// How the files start that people take for text, and are not.
const REFUSED: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "it is a ZIP archive or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook; save it as CSV"),
    (b"\xfd7zXZ", "it is compressed with xz; pipe it through xzcat"),
    (b"BZh91AY", "it is compressed with bzip2; pipe it through bzcat"),
];
/// A file's layout and first types are found from at least this many bytes.
const SAMPLE_BYTES: usize = 128 << 10;

type Bytes = Box<dyn Read + Send>;

fn head(handle: &Handle) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    handle.reader(0).take(8).read_to_end(&mut head).map(|_| head)
}

/// A file's bytes, out of gzip or zstd if they are in it.
pub(crate) fn decompressed(handle: &Handle) -> Result<Bytes, Cause> {
    let (head, bytes) = (head(handle)?, BufReader::with_capacity(64 << 10, handle.reader(0)));
    if let Some((_, reason)) = REFUSED.iter().find(|(start, _)| head.starts_with(start)) {
        return Err((*reason).into());
    }
    // A zstd file may start with a frame that is to be skipped.
    let is_zstd = head.starts_with(ZSTD) || matches!(head[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    Ok(match (head.starts_with(GZIP), is_zstd) {
        (true, _) => Box::new(Unpacked(flate2::bufread::MultiGzDecoder::new(bytes))),
        (_, true) => Box::new(Unpacked(zstd::Decoder::with_buffer(bytes)?)),
        _ => Box::new(bytes.into_inner()),
    })
}

struct Unpacked<R>(R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|cause| {
            io::Error::other(format!("its compressed data is cut short or damaged ({cause})"))
        })
    }
}

/// The start of a text file.
pub(crate) struct Sample {
    /// As UTF-8, without a byte-order mark.
    pub bytes: Vec<u8>,
    pub is_whole: bool,
    /// Where the text starts in the file, if it lies there as it is.
    pub offset: Option<u64>,
}

/// A file's text, as UTF-8 without a byte-order mark.
pub(crate) fn decoded(handle: &Handle, encoding: Option<&str>) -> Result<Bytes, Cause> {
    let named = |label: &str| {
        let known =
            Encoding::for_label(label.as_bytes()).or(Encoding::for_label(label.replace('-', "").as_bytes()));
        known.ok_or_else(|| format!("there is no encoding '{label}'"))
    };
    // UTF-8 passes as it is, so that a fault in it is found, and not replaced.
    let encoding = encoding.map(named).transpose()?.filter(|encoding| *encoding != UTF_8);
    let mut builder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        builder
            .encoding(encoding)
            .utf8_passthru(true)
            .bom_override(true)
            .strip_bom(true)
            .build(decompressed(handle)?),
    ))
}

impl Sample {
    /// Reads on until the sample `is_enough`, or as long as a record may be.
    pub fn read(
        handle: &Handle,
        encoding: Option<&str>,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> Result<Self, Cause> {
        let (mut text, mut size) = (decoded(handle, encoding)?, SAMPLE_BYTES);
        let mut bytes = Vec::with_capacity(handle.known_len().map_or(size, |len| size.min(len as usize + 1)));
        loop {
            text.by_ref().take((size - bytes.len()) as u64).read_to_end(&mut bytes)?;
            if bytes.len() < size || size > MAX_RECORD_BYTES || is_enough(&bytes) {
                break;
            }
            size *= 4;
        }
        let head = head(handle)?;
        let start = if head.starts_with(BOM) { BOM.len() } else { 0 };
        let is_plain =
            encoding.is_none() && matches!(handle, Handle::File { .. }) && bytes.starts_with(&head[start..]);
        Ok(Self { is_whole: bytes.len() < size, offset: is_plain.then_some(start as u64), bytes })
    }

    /// The rows that the file is likely to have, if a sample of `bytes` has `rows`.
    pub fn expected_rows(&self, handle: &Handle, rows: usize) -> Option<usize> {
        let len = handle.known_len().filter(|_| self.offset.is_some() && !self.is_whole);
        len.map(|len| (len as f64 / self.bytes.len() as f64 * rows as f64) as usize)
            .or(self.is_whole.then_some(rows))
    }
}
