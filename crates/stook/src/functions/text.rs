//! Casts to text, for the types that DuckDB spells otherwise than Arrow.

use arrow::array::{Array, AsArray, LargeStringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

const OPTIONS: FormatOptions = FormatOptions::new()
    .with_timestamp_format(Some("%F %T%.9f"))
    .with_timestamp_tz_format(Some("%F %T%.9f%:z"))
    .with_time_format(Some("%T%.9f"));

pub(crate) fn is_spelled_otherwise(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_floating()
        || matches!(
            data_type,
            Timestamp(..) | Time32(_) | Time64(_) | Interval(_) | Duration(_) | List(_) | Struct(_)
        )
}

pub(super) fn spell(column: &dyn Array) -> Result<LargeStringArray, ArrowError> {
    let each = |spell: &dyn Fn(usize) -> String| {
        (0..column.len()).map(|row| column.is_valid(row).then(|| spell(row))).collect()
    };
    Ok(match column.data_type() {
        DataType::Float32 | DataType::Float64 => {
            let floats = column.as_primitive_opt::<arrow::datatypes::Float32Type>();
            each(&|row| match floats {
                Some(floats) => float(format!("{:?}", floats.value(row))),
                None => {
                    float(format!("{:?}", column.as_primitive::<arrow::datatypes::Float64Type>().value(row)))
                }
            })
        }
        DataType::Timestamp(..) | DataType::Time32(_) | DataType::Time64(_) => {
            let formatter = ArrayFormatter::try_new(column, &OPTIONS)?;
            let times = (0..column.len())
                .map(|row| column.is_valid(row).then(|| formatter.value(row).try_to_string()));
            times
                .map(|time| Ok(time.transpose()?.map(|it| without_zeros(&it))))
                .collect::<Result<_, ArrowError>>()?
        }
        DataType::Interval(_) | DataType::Duration(_) => {
            let intervals = cast(column, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let has_days = matches!(column.data_type(), DataType::Duration(_));
            each(&|row| interval(intervals.as_primitive::<IntervalMonthDayNanoType>().value(row), has_days))
        }
        DataType::List(_) => {
            let (lists, items) = (column.as_list::<i32>(), nested(column.as_list::<i32>().values())?);
            let offset = |row: usize| lists.offsets()[row] as usize;
            each(&|row| format!("[{}]", items[offset(row)..offset(row + 1)].join(", ")))
        }
        DataType::Struct(fields) => {
            let columns =
                column.as_struct().columns().iter().map(|it| nested(it)).collect::<Result<Vec<_>, _>>()?;
            each(&|row| {
                let parts = fields
                    .iter()
                    .zip(&columns)
                    .map(|(field, values)| format!("'{}': {}", field.name(), values[row]));
                format!("{{{}}}", parts.collect::<Vec<_>>().join(", "))
            })
        }
        _ => cast(column, &DataType::LargeUtf8)?.as_string().clone(),
    })
}

/// Values inside a list or a struct, quoted where they could be misread.
fn nested(column: &dyn Array) -> Result<Vec<String>, ArrowError> {
    let is_unclear = |text: &str| {
        text.is_empty()
            || text.trim_ascii() != text
            || text.eq_ignore_ascii_case("null")
            || text.contains(['"', '\'', '(', ')', ',', ':', '=', '[', ']', '{', '}'])
    };
    let quote = |text: Option<&str>| match text {
        Some(text) if !column.data_type().is_nested() && is_unclear(text) => {
            format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
        }
        text => text.unwrap_or("NULL").into(),
    };
    Ok(spell(column)?.iter().map(quote).collect())
}

/// Rust's shortest spelling, with a sign and two digits in the exponent.
fn float(shortest: String) -> String {
    match shortest.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => shortest.to_lowercase(),
    }
}

/// Drops the zeros that end the nine places of a second, and an offset's zero minutes.
fn without_zeros(time: &str) -> String {
    let Some((whole, (places, zone))) = time.split_once('.').map(|(whole, rest)| (whole, rest.split_at(9)))
    else {
        return time.into();
    };
    let places = places.trim_end_matches('0');
    format!("{whole}{}{places}{}", if places.is_empty() { "" } else { "." }, zone.trim_end_matches(":00"))
}

/// `carries` says that whole days of the time count as days, as in the difference of two timestamps.
fn interval(
    IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano,
    carries: bool,
) -> String {
    const SECOND: u64 = 1_000_000_000;
    let carried = if carries { nanoseconds / (86_400 * SECOND as i64) } else { 0 };
    let nanoseconds = nanoseconds - carried * 86_400 * SECOND as i64;
    let counts = [
        (i64::from(months / 12), "year"),
        ((months % 12).into(), "month"),
        (i64::from(days) + carried, "day"),
    ];
    let counted =
        |&(count, unit): &(i64, _)| format!("{count} {unit}{}", if count.abs() == 1 { "" } else { "s" });
    let mut parts: Vec<_> = counts.iter().filter(|(count, _)| *count != 0).map(counted).collect();
    if nanoseconds != 0 || parts.is_empty() {
        let (sign, time) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs());
        let (hours, minutes, seconds) = (time / SECOND / 3600, time / SECOND / 60 % 60, time / SECOND % 60);
        parts
            .push(without_zeros(&format!("{sign}{hours:02}:{minutes:02}:{seconds:02}.{:09}", time % SECOND)));
    }
    parts.join(" ")
}
