//! CSV and other delimited text.

mod fields;
mod layout;
mod values;

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;
use fearless_simd::Level;

pub(crate) use layout::Layout;

use crate::TableOptions;
use crate::error::Cause;
use crate::format::{Batch, Findings, OpenFile, Opening, Parts};
use crate::input::Handle;
use crate::table::{Evidence, Reading};
use crate::text::{Block, Blocks, Kind, Sample, Spellings, Start, count_lines};
use fields::Fields;
use values::{Values, formats};

/// A block of wide rows is larger, up to this many times, so that it holds about `BLOCK_ROWS`.
const MOST_BLOCK_GROWTH: usize = 8;
const BLOCK_ROWS: usize = 4096;

pub(crate) struct CsvFile {
    options: Arc<TableOptions>,
    layout: Layout,
    start: Start,
    /// The columns with nothing seen of their values, and with what the sample shows.
    blank: Findings,
    sampled: Option<Findings>,
    is_exact: bool,
    rows: Option<usize>,
    row_bytes: usize,
}

impl CsvFile {
    pub fn open(handle: &Handle, opening: &Opening) -> Result<Self, Cause> {
        let options = &opening.options.csv;
        let has_rows = |text: &[u8]| {
            count_lines(text, layout::newline_of(text)) > options.skip.unwrap_or(0).saturating_add(16)
        };
        let sample = Sample::read(handle, options.encoding.as_deref(), has_rows)?;
        let layout = match opening.first_csv.get() {
            Some(first) if sample.bytes.starts_with(&first.preamble) => first.clone(),
            _ => Layout::find(&sample.bytes, sample.is_whole, options)?,
        };
        if !layout.names.is_empty() && !sample.bytes.is_empty() {
            let first = opening.first_csv.get_or_init(|| layout.clone());
            if !layout
                .names
                .iter()
                .any(|name| first.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
            {
                return Err(format!(
                    "it has none of the columns of the other files, such as '{}'",
                    first.names[0]
                )
                .into());
            }
            if let Some((name, _)) = options
                .named_types
                .iter()
                .find(|(name, _)| !first.names.iter().any(|it| it.eq_ignore_ascii_case(name)))
            {
                return Err(format!("types names a column '{name}', which it does not have").into());
            }
        }
        let (framing, data) = (layout.framing, sample.bytes.get(layout.preamble.len()..).unwrap_or_default());
        let evidence = |(index, name): (usize, &String)| {
            let named = options
                .named_types
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|it| &it.1);
            let given =
                named.or(options.types.get(index)).or(options.all_text.then_some(&DataType::LargeUtf8));
            let unseen = || {
                Evidence::Spelled(Spellings::new(
                    options.decimal_separator,
                    framing.delimiter,
                    &formats(options),
                ))
            };
            (name.clone(), given.map_or_else(unseen, |it| Evidence::Typed(crate::table::table_type(it))))
        };
        let lines = count_lines(data, framing.newline);
        let mut file = Self {
            options: Arc::clone(opening.options),
            start: Start {
                offset: sample.offset,
                bytes: layout.preamble.len(),
                lines: count_lines(&layout.preamble, framing.newline),
            },
            blank: layout.names.iter().enumerate().map(evidence).collect(),
            sampled: None,
            is_exact: sample.is_whole && opening.is_sample,
            rows: sample.expected_rows(handle, lines),
            row_bytes: data.len() / lines.max(1),
            layout,
        };
        if opening.is_sample && !file.blank.is_empty() {
            let ended = [data, &[framing.newline]].concat();
            let end = if sample.is_whole { ended.len() } else { framing.last_end(data).unwrap_or(0) };
            let block = Block::of(&ended[..end], 0, framing.newline);
            let fields = Fields::of(&block, framing, file.blank.len(), Level::new());
            file.sampled =
                Some(file.examine(&fields, (0..file.blank.len()).map(|column| (column, Kind::Text))).0);
        }
        Ok(file)
    }

    /// What the values of some columns show, and the first row that does not fit its column's kind.
    fn examine(
        &self,
        fields: &Fields,
        columns: impl Iterator<Item = (usize, Kind)>,
    ) -> (Findings, Option<usize>) {
        let mut findings = self.blank.clone();
        let misfits = columns.filter_map(|(column, kind)| match &mut findings[column].1 {
            Evidence::Spelled(spellings) => {
                Values { fields, column, options: &self.options.csv }.examine(spellings, kind)
            }
            _ => None,
        });
        let first = misfits.min();
        (findings, first)
    }

    fn read(&self, block: &Block, reading: &Reading) -> Result<Option<Batch>, Cause> {
        let mut fields = Fields::of(block, self.layout.framing, self.blank.len(), reading.options().simd);
        let mut faults = std::mem::take(&mut fields.faults);
        let teach = || {
            let kinds =
                reading.wanted.iter().filter_map(|(position, column)| Some((*position, column.kind?)));
            let (findings, row) = self.examine(&fields, kinds.filter(|it| it.1 != Kind::Text));
            reading.learn(&findings, row.map(|row| fields.line_at(block, fields.start_of(row))))
        };
        if reading.is_survey() {
            return Ok(teach().map(|_| None)?);
        }
        let (mut columns, mut is_good) = (Vec::new(), None);
        for (position, column) in &reading.wanted {
            let values = Values { fields: &fields, column: *position, options: &self.options.csv };
            if let Some(kind) = column.kind {
                let Some(parsed) = values.parse(kind) else {
                    return Err(teach()
                        .map_or_else(Cause::from, |_| "its columns changed while the query ran".into()));
                };
                columns.push(parsed);
                continue;
            }
            let (converted, misfits) = values.convert(&column.data_type)?;
            for (index, &row) in misfits.iter().enumerate() {
                let value =
                    if index == 0 { values.iter().nth(row).flatten() } else { None }.unwrap_or_default();
                let value = String::from_utf8_lossy(&value[..value.len().min(60)]).into_owned();
                if std::mem::take(&mut is_good.get_or_insert_with(|| vec![true; fields.rows])[row]) {
                    faults.push((
                        fields.start_of(row),
                        format!("column '{}' is {}, and '{value}' is not", column.spelling, column.data_type),
                    ));
                }
            }
            columns.push(converted);
        }
        let runaway = fields.runaway.filter(|_| self.options.ignores_errors).map(|index| &faults[index]);
        if let Some((offset, fault)) = runaway.or(faults.iter().min()) {
            let line = fields.line_at(block, *offset);
            if !self.options.ignores_errors || runaway.is_some() {
                return Err(format!("line {line}: {fault}").into());
            }
            reading.count_skipped(faults.len(), line);
        }
        let Some(is_good) = is_good.map(BooleanArray::from) else {
            return Ok(Some(Batch { columns, rows: fields.rows }));
        };
        let columns = columns
            .iter()
            .map(|column| arrow::compute::filter(column, &is_good))
            .collect::<Result<_, _>>()?;
        Ok(Some(Batch { columns, rows: is_good.true_count() }))
    }
}

impl OpenFile for CsvFile {
    fn columns(&self) -> Findings {
        self.sampled.as_ref().unwrap_or(&self.blank).clone()
    }

    fn is_exact(&self) -> bool {
        self.is_exact
    }

    fn rows(&self) -> Option<usize> {
        self.rows
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        let (least, handle) =
            (reading.options().block_bytes, handle.ahead(0..u64::MAX, reading.surroundings().ahead_bytes()));
        let block_bytes = (self.row_bytes * BLOCK_ROWS).clamp(least, MOST_BLOCK_GROWTH * least);
        // Whoever gives every type knows the file, and may mean a last row of NULLs.
        let is_guessed = self.blank.iter().any(|(_, evidence)| matches!(evidence, Evidence::Spelled(_)));
        let blocks = Blocks::new(
            handle,
            self.options.csv.encoding.as_deref(),
            self.start,
            self.layout.framing,
            block_bytes,
        )?;
        Ok(blocks
            .dropping_bare_end(is_guessed && self.blank.len() > 1)
            .into_parts(move |block| self.read(block, &reading)))
    }
}
