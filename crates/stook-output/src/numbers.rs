//! The commonest numbers as text. They come out as Arrow writes them, in a third of its time.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};

#[derive(Clone, Copy)]
pub(crate) enum Numbers<'a> {
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float64(&'a [f64]),
    Other,
}

impl<'a> Numbers<'a> {
    pub fn of(column: &'a dyn Array) -> Self {
        match column.data_type() {
            DataType::Int32 => Self::Int32(column.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Self::Int64(column.as_primitive::<Int64Type>().values()),
            DataType::Float64 => Self::Float64(column.as_primitive::<Float64Type>().values()),
            _ => Self::Other,
        }
    }

    /// Appends a row's value, which must not be NULL, unless it returns false.
    #[inline]
    pub fn write(self, row: usize, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Int32(values) => out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            Self::Int64(values) => out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            // Libraries differ in when and how they write an exponent.
            Self::Float64(values) if (1e-4..1e15).contains(&values[row].abs()) || values[row] == 0.0 => {
                out.extend_from_slice(zmij::Buffer::new().format_finite(values[row]).as_bytes());
            }
            _ => return false,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Float64Array;
    use arrow::util::display::array_value_to_string;

    #[test]
    fn doubles_are_spelled_as_arrow_does() {
        let powers = (-6..18).map(|power| 10_f64.powi(power));
        let values = powers.flat_map(|power| (-300..300).map(move |step| power * f64::from(step) / 70.0));
        let (column, mut written) = (Float64Array::from_iter_values(values.chain([-0.0])), 0);
        for row in 0..column.len() {
            let mut text = Vec::new();
            if super::Numbers::of(&column).write(row, &mut text) {
                assert_eq!(text, array_value_to_string(&column, row).unwrap().as_bytes());
                written += 1;
            }
        }
        assert!(written > 7000, "{written}");
    }
}
