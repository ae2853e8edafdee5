//! The types that a table gives its columns, and how they widen.

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};

use crate::error::Cause;

/// The type that a table gives a column, whatever layout its writer had in memory. Text takes the
/// layout with no limit on a column's size.
pub fn table_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match *data_type {
        Dictionary(_, ref values) => table_type(values),
        Utf8 | Utf8View => LargeUtf8,
        Binary | BinaryView => LargeBinary,
        Float16 => Float32,
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        List(ref item) | LargeList(ref item) => DataType::new_list(table_type(item.data_type()), true),
        Struct(ref fields) => {
            Struct(fields.iter().map(|it| Field::new(it.name(), table_type(it.data_type()), true)).collect())
        }
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal256(precision @ ..=38, scale) => {
            Decimal128(precision, scale)
        }
        _ => data_type.clone(),
    }
}

/// The narrowest type that holds the values of both.
pub(super) fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let is_number = |data_type: &DataType| data_type.is_floating() || digits(data_type).is_some();
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (LargeUtf8, LargeBinary) | (LargeBinary, LargeUtf8) => LargeBinary,
        (Date32, Date64) | (Date64, Date32) => Date64,
        (Date32 | Date64, time @ Timestamp(_, None)) | (time @ Timestamp(_, None), Date32 | Date64) => {
            time.clone()
        }
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            // The same instants; where files name different zones, none of them is the column's.
            Timestamp(*a.max(b), if zone == other { zone.clone() } else { Some("UTC".into()) })
        }
        _ if a.is_integer() && b.is_integer() => {
            let signed = a.is_signed_integer() || b.is_signed_integer();
            let bytes = |it: &DataType| {
                it.primitive_width().unwrap_or(0) << usize::from(signed && it.is_unsigned_integer())
            };
            match (bytes(a).max(bytes(b)), signed) {
                (2, true) => Int16,
                (4, true) => Int32,
                (8, true) => Int64,
                (2, false) => UInt16,
                (4, false) => UInt32,
                (8, false) => UInt64,
                _ => Decimal128(20, 0),
            }
        }
        _ if (a.is_floating() || b.is_floating()) && is_number(a) && is_number(b) => Float64,
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => match *a.max(b) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => Time32(unit),
            unit => Time64(unit),
        },
        (List(a), List(b)) => DataType::new_list(common_type(a.data_type(), b.data_type())?, true),
        (Struct(a), Struct(b)) if a.iter().map(|it| it.name()).eq(b.iter().map(|it| it.name())) => {
            let field = |(a, b): (&FieldRef, &FieldRef)| {
                Some(Field::new(a.name(), common_type(a.data_type(), b.data_type())?, true))
            };
            Struct(a.iter().zip(b).map(field).collect::<Option<Vec<_>>>()?.into())
        }
        _ => {
            let ((whole_a, scale_a), (whole_b, scale_b)) = (digits(a)?, digits(b)?);
            let scale = scale_a.max(scale_b);
            match whole_a.max(whole_b) + i16::from(scale) {
                precision @ ..=38 => Decimal128(precision as u8, scale),
                precision @ ..=76 => Decimal256(precision as u8, scale),
                _ => return None,
            }
        }
    })
}

/// The digits of an exact number before and after its point.
fn digits(data_type: &DataType) -> Option<(i16, i8)> {
    use DataType::*;
    match *data_type {
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale))
        }
        _ => None,
    }
}

/// Casts a file's column to the table's type. A value that would change is an error.
pub(crate) fn widen(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, Cause> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let widened = cast_with_options(column, wanted, &strict)?;
    let exact_type = table_type(column.data_type());
    // No float holds every integer or decimal, but most files hold none that it lacks.
    if wanted.is_floating()
        && digits(&exact_type).is_some()
        && *arrow::compute::cast(&widened, &exact_type)? != *cast_with_options(column, &exact_type, &strict)?
    {
        return Err(
            format!("it is {wanted} in another file, and a value here has too many digits for that").into()
        );
    }
    Ok(widened)
}
