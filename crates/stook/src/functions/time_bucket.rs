//! `time_bucket(width, time)`: the start of the bucket that holds a time, in the column's zone.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Offset, TimeZone};
use datafusion::common::{ScalarValue, exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use stook_core::conform;

use crate::error::external;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Buckets of months count from January 2000, and others from Monday the 3rd, as in DuckDB.
const FIRST_YEAR: i32 = 2000;
const FIRST_MONDAY: i64 = 10_959 * DAY;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TimeBucket(Signature);

impl TimeBucket {
    pub fn function() -> ScalarUDF {
        ScalarUDF::new_from_impl(Self(Signature::any(2, Volatility::Immutable)))
    }
}

#[derive(Clone, Copy)]
enum Width {
    Months(i32),
    Microseconds(i64),
}

impl Width {
    fn of(value: &ColumnarValue) -> Option<Self> {
        let ColumnarValue::Scalar(value) = value else { return None };
        let interval = value.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok()?;
        let ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano { months, days, nanoseconds })) =
            interval
        else {
            return None;
        };
        match (months, i64::from(days).checked_mul(DAY)?.checked_add(nanoseconds / 1000)?) {
            (1.., 0) => Some(Self::Months(months)),
            (0, width @ 1..) => Some(Self::Microseconds(width)),
            _ => None,
        }
    }

    fn local_start(self, time: i64) -> Option<i64> {
        match self {
            Self::Microseconds(width) => time.checked_sub(time.checked_sub(FIRST_MONDAY)?.rem_euclid(width)),
            Self::Months(width) => {
                let date = DateTime::from_timestamp_micros(time)?;
                let month =
                    ((date.year() - FIRST_YEAR) * 12 + date.month0() as i32).div_euclid(width) * width;
                let first = NaiveDate::from_ymd_opt(
                    FIRST_YEAR + month.div_euclid(12),
                    month.rem_euclid(12) as u32 + 1,
                    1,
                )?;
                Some(first.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
            }
        }
    }

    fn start(self, instant: i64, zone: Tz) -> Option<i64> {
        let offset_at = |instant| {
            let offset =
                zone.offset_from_utc_datetime(&DateTime::from_timestamp_micros(instant)?.naive_utc());
            Some(i64::from(offset.fix().local_minus_utc()) * SECOND)
        };
        let offset = offset_at(instant)?;
        let local = self.local_start(instant + offset)?;
        // The clocks may have changed since the bucket began.
        let start = local - offset_at(local - offset)?;
        Some(start.min(instant))
    }
}

impl ScalarUDFImpl for TimeBucket {
    fn name(&self) -> &str {
        "time_bucket"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match &arguments[1] {
            DataType::Timestamp(_, zone) => Ok(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
            DataType::Date32 | DataType::Date64 => Ok(DataType::Date32),
            other => plan_err!("time_bucket takes a date or a timestamp, not {other}"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Some(width) = Width::of(&call.args[0]) else {
            return plan_err!(
                "the width of time_bucket must be a constant interval above zero, of either months or less"
            );
        };
        let zone = if let DataType::Timestamp(_, zone) = call.return_type() { zone.clone() } else { None };
        let times = call.args[1].to_array(call.number_rows)?;
        let times = match times.as_primitive_opt::<TimestampNanosecondType>() {
            // A cast would round towards 1970.
            Some(nanoseconds) => nanoseconds.unary(|time| time.div_euclid(1000)),
            None => conform(&times, &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
                .map_err(external)?
                .as_primitive::<TimestampMicrosecondType>()
                .clone(),
        };
        let rules = zone.as_deref().map(str::parse::<Tz>).transpose()?;
        let start = |time| rules.map_or_else(|| width.local_start(time), |zone| width.start(time, zone));
        let starts = times.try_unary::<_, TimestampMicrosecondType, _>(|time| {
            start(time).ok_or_else(|| exec_datafusion_err!("a time is out of range for time_bucket"))
        })?;
        let starts: ArrayRef = Arc::new(starts.with_timezone_opt(zone));
        Ok(conform(&starts, call.return_type()).map_err(external)?.into())
    }
}
