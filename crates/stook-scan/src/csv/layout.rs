//! Finds how a file is written from its first rows: its delimiter, quotes, titles and header.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::fields::{split_record, value_of};
use super::values::formats;
use crate::CsvOptions;
use crate::error::Cause;
use crate::text::{Framing, Kind, Spellings, count_lines, integer, is_missing};

/// Where they fit equally well, the first wins: it is the least likely to be part of a value.
const DELIMITERS: &[u8] = b"\x01\t;|,";
/// Hive's, whose files have no header and no quotes.
const HIVE_DELIMITER: u8 = 1;
const SAMPLE_ROWS: usize = 200;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(super) framing: Framing,
    /// The text before the first row of data.
    pub(super) preamble: Vec<u8>,
    pub(super) names: Vec<String>,
}

struct Row<'a> {
    /// The offset of its first byte.
    start: usize,
    end: usize,
    cells: Vec<Cow<'a, [u8]>>,
    is_malformed: bool,
    is_quoted: bool,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    fn is_blank(&self) -> bool {
        self.cells.len() == 1 && self.filled() == 0
    }
}

/// Old Macs end lines with a carriage return alone.
pub(super) fn newline_of(text: &[u8]) -> u8 {
    let first = memchr::memchr2(b'\n', b'\r', text)
        .filter(|&at| text[at] == b'\r' && !matches!(text.get(at + 1), Some(b'\n' | b'\r')));
    if first.is_some() && count_lines(text, b'\r') > count_lines(text, b'\n') { b'\r' } else { b'\n' }
}

/// The first rows from `at` on. `text` has a byte before them, and ends with a line end.
fn rows(text: &[u8], mut at: usize, framing: Framing) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    while at < text.len() && rows.len() < SAMPLE_ROWS {
        let (start, mut bounds) = (at, vec![at as u32 - 1]);
        let is_malformed = split_record(text, &mut at, framing, &mut bounds).is_err();
        let values =
            bounds.windows(2).map(|pair| value_of(text, pair[0] as usize, pair[1] as usize, framing));
        let (cells, quoted): (_, Vec<_>) = values.unzip();
        rows.push(Row { start, end: at, cells, is_malformed, is_quoted: quoted.first() == Some(&true) });
    }
    rows
}

/// The commonest number of fields above one, and how many rows have it. The first to appear wins a tie.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    let wide =
        || rows.iter().filter(|row| row.cells.len() > 1 && !row.is_malformed).map(|row| row.cells.len());
    wide().for_each(|width| *counts.entry(width).or_insert(0) += 1);
    wide().rev().map(|width| (width, counts[&width])).max_by_key(|it| it.1).unwrap_or((1, 0))
}

fn find_framing(text: &[u8], start: usize, newline: u8, given: Option<u8>, options: &CsvOptions) -> Framing {
    let first_line = text[start..].split(|&byte| byte == newline).next().unwrap_or_default();
    let mut best = (
        (0, false),
        Framing { newline, delimiter: newline, quote: options.quote.unwrap_or(Some(b'"')), is_spaced: false },
    );
    for &delimiter in if given.is_some() { given.as_slice() } else { DELIMITERS } {
        if given.is_none() && !text.contains(&delimiter) {
            continue;
        }
        let quotes = match options.quote {
            Some(quote) => vec![quote],
            None if delimiter == HIVE_DELIMITER => vec![None],
            None => vec![Some(b'"'), Some(b'\'')],
        };
        let mut after_delimiters = first_line.split(|&byte| byte == delimiter).skip(1).peekable();
        let is_spaced =
            after_delimiters.peek().is_some() && after_delimiters.all(|cell| cell.starts_with(b" "));
        for quote in quotes {
            let framing = Framing { newline, delimiter, quote, is_spaced };
            let mut rows = rows(text, start, framing);
            rows.retain(|row| !row.is_blank());
            let is_in_header =
                options.header != Some(false) && rows.first().is_some_and(|row| row.cells.len() > 1);
            let (wide, is_quoted) = (
                rows.iter().filter(|row| row.cells.len() > 1).count(),
                rows.first().is_some_and(|row| row.is_quoted),
            );
            // An apostrophe is a quote only where it clearly serves as one.
            let is_doubtful = quote == Some(b'\'')
                && options.quote.is_none()
                && (text.contains(&b'"') || rows.iter().any(|it| it.is_malformed));
            let score = (1 + 1000 * usual_width(&rows).1 / rows.len().max(1), is_quoted);
            if (given.is_some() || is_in_header || 2 * wide > rows.len()) && !is_doubtful && score > best.0 {
                best = (score, framing);
            }
        }
    }
    best.1
}

/// Whether a row is such as `city,2023,2024`, with no year below its years.
fn names_years(first: &Row, below: &[Row]) -> bool {
    let year = |cell: &Cow<[u8]>| integer(cell.trim_ascii()).filter(|it| (1800..2200).contains(it));
    let follow = |it: &[Cow<[u8]>]| year(&it[0]).zip(year(&it[1])).is_some_and(|(a, b)| a.abs_diff(b) == 1);
    let has_year =
        |row: &Row| row.cells.iter().zip(&first.cells).any(|it| year(it.0).and(year(it.1)).is_some());
    first.cells.windows(2).any(follow) && !below.iter().any(has_year)
}

/// For each column whose values below `first` are not text, whether `first` has a name there.
fn names_over_values(first: &Row, below: &[Row], options: &CsvOptions) -> Vec<bool> {
    let (formats, width) = (formats(options), first.cells.len());
    let spellings = |rows: &[Row], column: usize| {
        let mut spellings = Spellings::new(options.decimal_separator, 0, &formats);
        let is_null = |cell: &[u8]| options.nulls.iter().flatten().any(|null| null.as_bytes() == cell);
        let cells = rows.iter().filter(|row| row.cells.len() == width).map(|row| &*row.cells[column]);
        cells.filter(|cell| !is_null(cell)).for_each(|cell| spellings.see(cell, &formats));
        spellings
    };
    let names_years = names_years(first, below);
    let is_name = |column: usize| {
        let (values, cell) = (spellings(below, column), &first.cells[column]);
        // 0042 above 17 is a value that makes the column text, and no name.
        let is_word =
            String::from_utf8_lossy(cell).contains(|it: char| !it.is_ascii_digit() && !"+-., ".contains(it));
        let fits = values.agrees_with(&spellings(std::slice::from_ref(first), column)) || is_missing(cell);
        // Data frames write no name above their index.
        let is_index = column == 0 && cell.is_empty();
        (!matches!(values.kind(), Kind::Empty | Kind::Missing | Kind::Text) && !is_index)
            .then_some(is_word && !fits || names_years)
    };
    (0..width).filter_map(is_name).collect()
}

/// How many rows stand above a header. A row is taken for a title only on clear signs.
fn count_titles(rows: &[Row], options: &CsvOptions) -> usize {
    let width = usual_width(rows).0;
    let fullest = rows.iter().filter(|row| row.cells.len() == width).map(Row::filled).max().unwrap_or(0);
    let Some(titles) = rows.iter().position(|row| row.cells.len() == width && row.filled() == fullest) else {
        return 0;
    };
    let (above, names) = (&rows[..titles], names_over_values(&rows[titles], &rows[titles + 1..], options));
    let are_set_apart = width > 2 || above.iter().any(|row| row.filled() == 0);
    let is_header = if names.is_empty() {
        are_set_apart && above.iter().all(|row| row.filled() <= 1)
    } else {
        !names.contains(&false)
    };
    if is_header && !may_be_table(above, &rows[titles], options) { titles } else { 0 }
}

/// Whether the rows above a header may be data, as when two exports are joined with `cat`.
fn may_be_table(above: &[Row], header: &Row, options: &CsvOptions) -> bool {
    let is_wide = |row: &Row| row.filled() > 1 && !row.cells[0].starts_with(b"#");
    let Some(first) = above.iter().position(is_wide) else { return false };
    let (first, below) = (&above[first], &above[first + 1..]);
    let is_set_apart = below.last().is_some_and(|row| row.filled() == 0);
    first.cells.iter().any(|cell| !cell.is_empty() && header.cells.contains(cell))
        || below.iter().any(is_wide)
            && (!is_set_apart || !names_over_values(first, below, options).is_empty())
}

impl Layout {
    /// `sample` is the start of a file, or all of it.
    pub(super) fn find(sample: &[u8], is_whole: bool, options: &CsvOptions) -> Result<Self, Cause> {
        let newline = newline_of(sample);
        let end = if is_whole {
            sample.len()
        } else {
            memchr::memrchr(newline, sample).map_or(sample.len(), |at| at + 1)
        };
        let mut text = [&[newline], &sample[..end]].concat();
        text.extend(Some(newline).filter(|it| text.last() != Some(it)));
        let after_line =
            |at: usize| memchr::memchr(newline, &text[at..]).map_or(text.len(), |length| at + length + 1);

        let mut start = (0..options.skip.unwrap_or(0).min(text.len())).fold(1, |at, _| after_line(at));
        if start == text.len() && !is_whole {
            return Err("skip passes over more lines than can be looked through".into());
        }
        let mut delimiter = options.delimiter;
        // Excel's way to name the delimiter.
        if let [b's', b'e', b'p', b'=', named @ ..=127, b'\r' | b'\n', ..] = text[start..] {
            (start, delimiter) = (after_line(start), delimiter.or(Some(named)));
        }
        // Given the type of a column whose name is the whole first line, there is no other.
        let first_line = text[start..after_line(start)].trim_ascii();
        let is_named = |(name, _): &(String, _)| name.as_bytes().eq_ignore_ascii_case(first_line);
        if (options.types.len() == 1 || options.named_types.iter().any(is_named))
            && !first_line.iter().any(|it| DELIMITERS.contains(it))
        {
            delimiter = delimiter.or(Some(newline));
        }
        let framing = find_framing(&text, start, newline, delimiter, options);
        let mut rows = rows(&text, start, framing);
        let has_header = options.header.or((framing.delimiter == HIVE_DELIMITER).then_some(false));
        // In a single column, a blank line is a NULL.
        if framing.delimiter != newline || has_header != Some(false) {
            rows.drain(..rows.iter().take_while(|row| row.is_blank()).count());
        }
        if options.skip.is_none() && has_header != Some(false) {
            rows.drain(..count_titles(&rows, options));
        }
        let Some((first, below)) = rows.split_first() else {
            let names = if options.names.is_empty() && has_header == Some(false) {
                vec!["column0".into()]
            } else {
                options.names.clone()
            };
            return Ok(Self { framing, preamble: sample.into(), names });
        };
        let line = 1 + count_lines(&text[1..first.start], newline);
        let has_header = has_header.unwrap_or_else(|| {
            // A row alone is compared with itself.
            let names = names_over_values(first, if below.is_empty() { &rows } else { below }, options);
            names.is_empty() || names.contains(&true)
        });
        let first_text = &text[first.start..first.end];
        if has_header && str::from_utf8(first_text).is_err()
            || first_text.windows(3).any(|it| matches!(it, [0, _, 0]))
        {
            return Err(format!(
                "line {line}: it is not UTF-8; name its encoding, as in read_csv(…, encoding = 'latin-1')"
            )
            .into());
        }
        if first.is_malformed && (has_header || first.cells.is_empty()) {
            return Err(format!("line {line}: a quote is misplaced; if quotes are plain text here, use read_csv(…, quote = '')").into());
        }
        if options.names.len().max(options.types.len()) > first.cells.len() {
            return Err(format!(
                "line {line} has {} fields, fewer than the names or types given",
                first.cells.len()
            )
            .into());
        }
        let name = |(index, cell): (usize, &Cow<[u8]>)| {
            let found = Some(String::from_utf8_lossy(cell).trim().to_owned())
                .filter(|name| has_header && !name.is_empty());
            options.names.get(index).cloned().or(found).unwrap_or_else(|| format!("column{index}"))
        };
        let preamble = text[1..if has_header { first.end } else { first.start }].into();
        Ok(Self { framing, preamble, names: first.cells.iter().enumerate().map(name).collect() })
    }
}
