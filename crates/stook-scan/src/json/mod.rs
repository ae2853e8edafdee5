//! JSON Lines. Each block is examined before Arrow's reader decodes it, since that would cut 1.5
//! down to an integer without a word.

mod flat;
mod shape;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema};
use serde_core::de::DeserializeSeed;

use flat::Flat;
pub(crate) use shape::Shape;

use crate::error::Cause;
use crate::format::{Batch, Findings, OpenFile, Opening, Parts};
use crate::input::Handle;
use crate::table::{Column, Evidence, Reading};
use crate::text::{Block, Blocks, Framing, Sample, Start};

const FRAMING: Framing = Framing { newline: b'\n', delimiter: b'\n', quote: None, is_spaced: false };

pub(crate) struct JsonFile {
    sampled: Findings,
    offset: Option<u64>,
    is_exact: bool,
    rows: Option<usize>,
    ignores_errors: bool,
}

/// What some lines hold.
#[derive(Default)]
struct Lines<'a> {
    findings: Findings,
    good: Vec<&'a [u8]>,
    /// How many are bad, and the number and the fault of the first.
    bad: Option<(usize, usize, String)>,
}

fn examine(text: &[u8], first_line: usize) -> Result<Lines<'_>, Cause> {
    let (mut shape, mut lines) = (Shape::Object(Vec::new()), Lines::default());
    let see = |shape: &mut Shape, line: &[u8]| {
        let mut parser = serde_json::Deserializer::from_str(
            simdutf8::basic::from_utf8(line).map_err(|_| "it is not UTF-8")?,
        );
        let parsed = if line.starts_with(b"{") {
            shape.deserialize(&mut parser).and_then(|()| parser.end()).map_err(Some)
        } else {
            Err(None)
        };
        parsed.map_err(|error| match error.filter(|it| !it.is_eof()) {
            Some(error) => error.to_string().replace(" at line 1 ", " at "),
            None => "it is not one whole object, as each line of JSON Lines is".to_owned(),
        })
    };
    for (number, line) in (first_line..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)) {
        if line.is_empty() {
            continue;
        }
        match see(&mut shape, line) {
            Ok(()) => lines.good.push(line),
            Err(fault) => lines.bad.get_or_insert((0, number, fault)).0 += 1,
        }
    }
    if lines.bad.is_some() {
        // The start of a bad line must not decide a type.
        shape = Shape::Object(Vec::new());
        lines.good.iter().try_for_each(|line| see(&mut shape, line))?;
    }
    let Shape::Object(fields) = shape else {
        return Err("its objects have too many different keys to be columns".into());
    };
    lines.findings = fields.into_iter().map(|(name, shape)| (name, Evidence::Json(shape))).collect();
    Ok(lines)
}

/// Some lines, and their keys.
type Run<'a> = (Findings, &'a [&'a [u8]]);

/// Parts good lines so that keys which differ only in case meet in a run only if they meet in an
/// object. They are then one column or two, whichever lines are read together.
fn runs<'a>(findings: Findings, lines: &'a [&'a [u8]]) -> Result<Vec<Run<'a>>, Cause> {
    let repeats = |keys: &Findings| {
        keys.len() - keys.iter().map(|(name, _)| name.to_lowercase()).collect::<HashSet<_>>().len()
    };
    let keys_of = |lines: &[&[u8]]| examine(&lines.join(&b'\n'), 1).map(|it| it.findings);
    if repeats(&findings) == 0 || repeats(&findings) == repeats(&keys_of(&lines[..1])?) {
        return Ok(vec![(findings, lines)]);
    }
    let (first, second) = lines.split_at(lines.len() / 2);
    Ok([runs(keys_of(first)?, first)?, runs(keys_of(second)?, second)?].concat())
}

impl JsonFile {
    pub fn open(handle: &Handle, opening: &Opening) -> Result<Self, Cause> {
        let sample = Sample::read(handle, None, |text| text.contains(&b'\n'))?;
        let end = if sample.is_whole {
            sample.bytes.len()
        } else {
            FRAMING.last_end(&sample.bytes).unwrap_or(sample.bytes.len())
        };
        let lines = examine(if opening.is_sample { &sample.bytes[..end] } else { &[] }, 1)?;
        if let Some((_, line, fault)) = lines.bad.filter(|_| lines.good.is_empty()) {
            return Err(format!("line {line}: {fault}").into());
        }
        let mut runs = runs(lines.findings, &lines.good)?;
        Ok(Self {
            rows: sample.expected_rows(handle, lines.good.len()),
            is_exact: sample.is_whole && opening.is_sample && runs.len() == 1,
            sampled: runs.swap_remove(0).0,
            offset: sample.offset,
            ignores_errors: opening.options.ignores_errors,
        })
    }

    fn read(&self, block: &Block, reading: &Reading) -> Result<Option<Batch>, Cause> {
        if let Some((flat, findings)) =
            Flat::of(block).and_then(|flat| flat.findings().map(|findings| (flat, findings)))
        {
            let places = reading.learn(&findings, Some(block.first_line))?;
            if reading.is_survey() {
                return Ok(None);
            }
            let column = |(index, column): &(usize, Column)| {
                flat.column(places.iter().position(|place| place == index), &column.data_type)
            };
            if let Some(columns) = reading.wanted.iter().map(column).collect() {
                return Ok(Some(Batch { columns, rows: flat.rows() }));
            }
        }
        let Lines { findings, good, bad } = examine(&block.bytes[block.records.clone()], block.first_line)?;
        match bad.filter(|_| !reading.is_survey()) {
            Some((count, line, _)) if self.ignores_errors => reading.count_skipped(count, line),
            Some((_, line, fault)) => return Err(format!("line {line}: {fault}").into()),
            None => {}
        }
        let mut batches = Vec::new();
        for (findings, lines) in runs(findings, &good)? {
            let places = reading.learn(&findings, Some(block.first_line))?;
            if !reading.is_survey() && !lines.is_empty() {
                batches.push(decode(lines, &findings, &places, reading)?);
            }
        }
        let Some(first) = batches.first() else { return Ok(None) };
        let column = |index: usize| concat(&batches.iter().map(|it| &*it[index]).collect::<Vec<_>>());
        Ok(Some(Batch { columns: (0..first.len()).map(column).collect::<Result<_, _>>()?, rows: good.len() }))
    }
}

/// The wanted columns of some lines. `places` has the table's column for each of their keys.
fn decode(
    lines: &[&[u8]],
    keys: &Findings,
    places: &[usize],
    reading: &Reading,
) -> Result<Vec<ArrayRef>, Cause> {
    // Each column is read under the spelling that its key has here.
    let field = |(index, column): &(usize, Column)| {
        let found = places.iter().position(|place| place == index);
        Field::new(
            found.map_or_else(|| format!("\0{index}"), |it| keys[it].0.clone()),
            column.data_type.clone(),
            true,
        )
    };
    let schema = Arc::new(Schema::new(reading.wanted.iter().map(field).collect::<Vec<_>>()));
    if schema.fields.is_empty() {
        return Ok(Vec::new());
    }
    let builder = arrow::json::ReaderBuilder::new(Arc::clone(&schema)).with_coerce_primitive(true);
    let mut decoder = builder.with_batch_size(lines.len()).build_decoder()?;
    lines.iter().try_for_each(|line| decoder.decode(line).map(drop))?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)).into_parts().1)
}

impl OpenFile for JsonFile {
    fn columns(&self) -> Findings {
        self.sampled.clone()
    }

    fn is_exact(&self) -> bool {
        self.is_exact
    }

    fn rows(&self) -> Option<usize> {
        self.rows
    }

    fn parts(self: Arc<Self>, handle: Handle, reading: Arc<Reading>) -> Result<Box<dyn Parts>, Cause> {
        let handle = handle.ahead(0..u64::MAX, reading.surroundings().ahead_bytes());
        let blocks = Blocks::new(
            handle,
            None,
            Start { offset: self.offset, bytes: 0, lines: 0 },
            FRAMING,
            2 * reading.options().block_bytes,
        )?;
        Ok(blocks.into_parts(move |block| self.read(block, &reading)))
    }
}
