//! JSON and JSON Lines.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder,
};

use crate::cells::is_command;
use crate::numbers::Numbers;
use crate::parallel::in_order;
use crate::{Format, Result, Rows, Settings};

pub(crate) fn write(rows: Rows, settings: Settings, out: &mut dyn Write) -> Result<()> {
    let (is_array, mut is_first) = (settings.format == Format::Json, true);
    let encode = |batch: RecordBatch| {
        let builder =
            WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(NamedFloats));
        let mut writer = builder.build::<_, LineDelimited>(Vec::new());
        writer.write(&batch)?;
        let mut lines = String::from_utf8(writer.into_inner()).map_err(crate::Error::other)?;
        if settings.is_terminal {
            let escape = |c: char| {
                if is_command(c) && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
            };
            lines = lines.chars().map(escape).collect();
        }
        Ok(if is_array { lines.trim_end().replace('\n', ",\n") } else { lines })
    };
    out.write_all(if is_array { b"[" } else { b"" })?;
    in_order(rows.batches, settings.threads, encode, |text| {
        if is_array && !text.is_empty() {
            out.write_all(if std::mem::take(&mut is_first) { b"\n" } else { b",\n" })?;
        }
        Ok(out.write_all(text.as_bytes())?)
    })?;
    Ok(out.write_all(if is_array { b"\n]\n" } else { b"" })?)
}

/// JSON has no NaN or infinity. Arrow would write null for them; these are their names as strings.
#[derive(Debug)]
struct NamedFloats;

struct Floats(arrow::array::Float64Array);

impl EncoderFactory for NamedFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        column: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !column.data_type().is_floating() {
            return Ok(None);
        }
        let floats = arrow::compute::cast(column, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
        // A narrower float has fewer digits than the double that it equals, so Arrow writes it if it can.
        let is_ours =
            floats.data_type() == column.data_type() || floats.values().iter().any(|it| !it.is_finite());
        Ok(is_ours.then(|| NullableEncoder::new(Box::new(Floats(floats)), column.nulls().cloned())))
    }
}

impl Encoder for Floats {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        if Numbers::Float64(self.0.values()).write(row, out) {
            return;
        }
        let text = match self.0.value(row) {
            f64::INFINITY => "\"Infinity\"".into(),
            f64::NEG_INFINITY => "\"-Infinity\"".into(),
            value if value.is_nan() => "\"NaN\"".into(),
            value => format!("{value:?}"),
        };
        out.extend_from_slice(text.as_bytes());
    }
}
