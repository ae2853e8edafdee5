//! Finds the fields of a block.
//!
//! The plain way walks each record a byte at a time. The quick way marks the delimiters, line ends
//! and quotes of 64 bytes at once, and holds only for a block in which every row is as it should be.
//! Any other block goes the plain way, which also names the fault.

use std::borrow::Cow;

use fearless_simd::{Level, Simd, SimdBase, SimdMask, dispatch, u8x64};

use crate::text::{Block, Framing, count_lines};

/// The fields of a block's good rows.
pub(super) struct Fields<'a> {
    pub bytes: &'a [u8],
    pub framing: Framing,
    pub simd: Level,
    /// Each field lies between two neighbours of these, which are offsets in `bytes`.
    bounds: Vec<u32>,
    /// The distance in `bounds` from one row to the next.
    stride: usize,
    pub rows: usize,
    /// Whether every field is just its bytes: no quote, no space before it, no carriage return after.
    pub is_bare: bool,
    /// Whether a quoted field may hold a quote.
    pub has_doubled_quotes: bool,
    /// The offset and the fault of each bad row.
    pub faults: Vec<(usize, String)>,
    /// The first of them whose misplaced quote takes in other lines, which may be good rows.
    pub runaway: Option<usize>,
}

/// Adds the end of each field of the record at `at`, and moves past it. `bytes` end with a line end.
pub(super) fn split_record(
    bytes: &[u8],
    at: &mut usize,
    framing: Framing,
    ends: &mut Vec<u32>,
) -> Result<(), &'static str> {
    let Framing { newline, delimiter, quote, is_spaced } = framing;
    let (mut result, first) = (Ok(()), ends.len());
    loop {
        *at += usize::from(is_spaced && ends.len() > first && bytes[*at] == b' ');
        let is_quoted = Some(bytes[*at]) == quote;
        while Some(bytes[*at]) == quote {
            let Some(length) = memchr::memchr(bytes[*at], &bytes[*at + 1..]) else {
                *at = bytes.len();
                return Err(
                    "a quote is never closed; if quotes are plain text here, use read_csv(…, quote = '')",
                );
            };
            *at += length + 2;
        }
        let length =
            bytes[*at..].iter().position(|&byte| byte == delimiter || byte == newline).expect("a line end");
        if is_quoted
            && !bytes[*at..][..length].iter().all(|&byte| byte == b'\r' && bytes[*at + length] == newline)
        {
            result = Err(
                "text follows a closing quote; if quotes are plain text here, use read_csv(…, quote = '')",
            );
        }
        *at += length + 1;
        ends.push(*at as u32 - 1);
        if bytes[*at - 1] == newline {
            return result;
        }
    }
}

/// A field's value, and whether it was quoted.
#[inline]
pub(super) fn value_of(bytes: &[u8], before: usize, end: usize, framing: Framing) -> (Cow<'_, [u8]>, bool) {
    let mut field = &bytes[before + 1..end];
    if framing.is_spaced && bytes[before] == framing.delimiter {
        field = field.strip_prefix(b" ").unwrap_or(field);
    }
    while bytes[end] == framing.newline
        && let [rest @ .., b'\r'] = field
    {
        field = rest;
    }
    match field {
        [first, inner @ .., _] if Some(*first) == framing.quote => {
            if !inner.contains(first) {
                return (inner.into(), true);
            }
            // Quotes inside come in pairs.
            let mut is_second = false;
            let once = inner.iter().filter(|byte| {
                is_second = *byte == first && !is_second;
                !is_second
            });
            (once.copied().collect(), true)
        }
        _ => (field.into(), false),
    }
}

impl<'a> Fields<'a> {
    pub fn of(block: &'a Block, framing: Framing, width: usize, simd: Level) -> Self {
        let (bytes, is_text) =
            (&block.bytes[..], simdutf8::basic::from_utf8(&block.bytes[block.records.clone()]).is_ok());
        let quick = if is_text { dispatch!(simd, simd => mark(simd, block, framing, width)) } else { None };
        if let Some((bounds, is_bare, has_doubled_quotes)) = quick {
            let (rows, is_bare) = ((bounds.len() - 1) / width, is_bare && !framing.is_spaced);
            return Self {
                bytes,
                framing,
                simd,
                bounds,
                stride: width,
                rows,
                is_bare,
                has_doubled_quotes,
                faults: Vec::new(),
                runaway: None,
            };
        }
        let (mut bounds, mut faults, mut at) = (Vec::new(), Vec::new(), block.records.start);
        let mut runaway = None;
        while at < block.records.end {
            let (start, first) = (at, bounds.len());
            bounds.push(start as u32 - 1);
            let split = split_record(&bytes[..block.records.end], &mut at, framing, &mut bounds);
            let (record, found) = (&bytes[start..at], bounds.len() - first - 1);
            if split.is_err() && record.trim_ascii_end().contains(&framing.newline) {
                runaway.get_or_insert(faults.len());
            }
            let fault = match split {
                _ if !is_text && str::from_utf8(record).is_err() => {
                    Some("it is not UTF-8; name its encoding, as in read_csv(…, encoding = 'latin-1')".into())
                }
                Err(fault) => Some(fault.into()),
                Ok(()) if found == width => continue,
                Ok(()) if found == 1 && record.trim_ascii().is_empty() => None,
                Ok(()) => Some(format!(
                    "it has {found} {}, not {width}",
                    if found == 1 { "field" } else { "fields" }
                )),
            };
            bounds.truncate(first);
            faults.extend(fault.map(|fault| (start, fault)));
        }
        Self {
            bytes,
            framing,
            simd,
            rows: bounds.len() / (width + 1),
            bounds,
            stride: width + 1,
            is_bare: false,
            has_doubled_quotes: true,
            faults,
            runaway,
        }
    }

    /// For each row, the offsets of the bytes before and after a column's field.
    #[inline(always)]
    pub fn bounds(&self, column: usize) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.bounds_of_every(1, column)
    }

    /// The same, for one row in `step`.
    #[inline(always)]
    pub fn bounds_of_every(
        &self,
        step: usize,
        column: usize,
    ) -> impl ExactSizeIterator<Item = (usize, usize)> {
        let (bounds, stride) = (&self.bounds[..], step * self.stride);
        (0..self.rows.div_ceil(step)).map(move |row| {
            let pair = &bounds[row * stride + column..row * stride + column + 2];
            (pair[0] as usize, pair[1] as usize)
        })
    }

    pub fn start_of(&self, row: usize) -> usize {
        self.bounds[row * self.stride] as usize + 1
    }

    pub fn line_at(&self, block: &Block, offset: usize) -> usize {
        block.first_line + count_lines(&self.bytes[block.records.start..offset], self.framing.newline)
    }
}

/// The bounds of all fields, whether the block has no quote or carriage return, and whether it has a doubled quote.
#[inline(always)]
fn mark<S: Simd>(simd: S, block: &Block, framing: Framing, width: usize) -> Option<(Vec<u32>, bool, bool)> {
    let (start, len) = (block.records.start, block.records.len());
    let mut bounds = vec![0; block.lines.saturating_mul(width).min(len) + 1 + 64];
    bounds[0] = start as u32 - 1;
    let (mut count, mut rows, mut unusual, mut doubled, mut faults) = (1, 0, 0, 0, 0);
    // What each word needs to know of the end of the one before.
    let (mut was_inside, mut may_open, mut has_closed, mut needs_newline) = (0_u64, 1, 0, 0);
    for (index, bytes) in
        block.bytes[start..][..len.next_multiple_of(64)].as_chunks::<64>().0.iter().enumerate()
    {
        let (bytes, used) =
            (u8x64::load_array_ref(simd, bytes), u64::MAX >> (64 * index + 64).saturating_sub(len));
        let find = |byte: u8| bytes.simd_eq(u8x64::splat(simd, byte)).to_bitmask() & used;
        let (mut newlines, returns) =
            (find(framing.newline), if framing.newline == b'\n' { find(b'\r') } else { 0 });
        let (mut ends, quotes) = (
            find(framing.delimiter) | newlines,
            match framing.quote {
                Some(quote) => find(quote),
                None => 0,
            },
        );
        unusual |= quotes | returns;
        if quotes | was_inside | has_closed | needs_newline != 0 {
            // Each bit becomes the parity of the quotes up to it.
            let inside =
                [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift) ^ was_inside;
            let closing = quotes & !inside;
            let after_closing = closing << 1 | has_closed;
            doubled |= quotes & after_closing;
            (ends, newlines) = (ends & !inside, newlines & !inside);
            faults |= quotes & inside & !(ends << 1 | may_open | after_closing);
            faults |= after_closing & !(ends | quotes | returns)
                | ((after_closing & returns) << 1 | needs_newline) & !newlines;
            (was_inside, has_closed) = ((inside as i64 >> 63) as u64, closing >> 63);
            needs_newline = (after_closing & returns) >> 63;
        }
        may_open = ends >> 63;
        rows += newlines.count_ones() as usize;

        // Writing more than there are, eight at a time, saves a branch for each.
        let (found, base) = (ends.count_ones() as usize, (start + 64 * index) as u32);
        for eight in bounds.get_mut(count..count + 64)?.as_chunks_mut::<8>().0 {
            for bound in eight {
                *bound = base + ends.trailing_zeros();
                ends &= ends.wrapping_sub(1);
            }
            if ends == 0 {
                break;
            }
        }
        count += found;
    }
    bounds.truncate(count);
    let ends_row = |all: bool, &end: &u32| all & (block.bytes[end as usize] == framing.newline);
    let is_regular = faults | was_inside == 0
        && count - 1 == rows * width
        && bounds.iter().step_by(width).skip(1).fold(true, ends_row);
    is_regular.then_some((bounds, unusual == 0, doubled != 0))
}
