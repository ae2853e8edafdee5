//! Finds the type of a column of text: the first kind that can parse every value.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};

use super::{Formats, Order, Style, date, float, instant, integer, time, timestamp, ungrouped};

/// A way to parse a column's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// No value so far.
    Empty,
    /// Only such as `NA` so far, which are text unless a number or a date follows.
    Missing,
    Boolean,
    Integer,
    HugeInteger,
    Float,
    /// With commas between its thousands.
    GroupedInteger,
    GroupedFloat,
    CommaFloat,
    Date(Order),
    Timestamp(Order),
    Instant,
    Time,
    Text,
}

use Kind::*;

/// In order of preference. Text takes whatever none of these does.
const KINDS: [Kind; 21] = [
    Empty,
    Missing,
    Date(Order::Given),
    Timestamp(Order::Given),
    Boolean,
    Integer,
    HugeInteger,
    Float,
    GroupedInteger,
    GroupedFloat,
    CommaFloat,
    Date(Order::Neither),
    Date(Order::Day),
    Date(Order::Month),
    Date(Order::Year),
    Timestamp(Order::Neither),
    Timestamp(Order::Day),
    Timestamp(Order::Month),
    Timestamp(Order::Year),
    Instant,
    Time,
];

fn bits(is_wanted: impl Fn(Kind) -> bool) -> u32 {
    (0..).zip(KINDS).filter(|(_, kind)| is_wanted(*kind)).map(|(index, _)| 1 << index).sum()
}

/// Whether a value is NULL among numbers or dates.
pub(crate) fn is_missing(value: &[u8]) -> bool {
    matches!(value.trim_ascii(), b"" | b"NA" | b"N/A" | b"n/a" | b"#N/A" | b"NULL" | b"null" | b"\\N")
}

pub(crate) fn boolean(value: &[u8]) -> Option<bool> {
    [("true", true), ("false", false)]
        .iter()
        .find(|(word, _)| value.eq_ignore_ascii_case(word.as_bytes()))
        .map(|it| it.1)
}

impl Kind {
    pub fn data_type(self) -> DataType {
        match self {
            Empty => DataType::Null,
            Missing | Text => DataType::LargeUtf8,
            Boolean => DataType::Boolean,
            Integer | GroupedInteger => DataType::Int64,
            HugeInteger => DataType::Decimal128(38, 0),
            Float | GroupedFloat | CommaFloat => DataType::Float64,
            Date(_) => DataType::Date32,
            Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Time => DataType::Time64(TimeUnit::Microsecond),
        }
    }

    /// The value of a kind whose type is 64 bits of integer.
    pub fn parse_integer(self, value: &[u8], formats: &Formats) -> Option<i64> {
        match self {
            GroupedInteger => Integer.parse_integer(&ungrouped(value, Style::Point)?, formats),
            Timestamp(order) => timestamp(value, order, formats),
            Instant => instant(value, formats),
            Time => time(value),
            _ => integer(value)?.try_into().ok(),
        }
    }

    /// The value of a kind whose type is DOUBLE.
    pub fn parse_float(self, value: &[u8]) -> Option<f64> {
        match self {
            GroupedFloat => float(&ungrouped(value, Style::Point)?),
            CommaFloat => float(&ungrouped(value, Style::Comma)?),
            _ => float(value),
        }
    }

    /// Of a value that is not missing, and has no space around it.
    fn accepts(self, value: &[u8], formats: &Formats) -> bool {
        match self {
            Empty | Missing => false,
            Boolean => boolean(value).is_some(),
            HugeInteger => integer(value).is_some(),
            Float | GroupedFloat | CommaFloat => self.parse_float(value).is_some(),
            Date(order) => date(value, order, formats).is_some(),
            Text => true,
            _ => self.parse_integer(value, formats).is_some(),
        }
    }
}

/// The kinds that can parse all the values seen.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spellings {
    kinds: u32,
    /// Whether a comma in a value may as well part a list, as it does in the file.
    has_comma_delimiter: bool,
    /// The value that ruled out the kind before the present one.
    turning_value: Option<Arc<str>>,
    has_numbers: bool,
}

impl Spellings {
    /// For a column with no value yet.
    pub fn new(decimal_separator: Option<u8>, delimiter: u8, formats: &Formats) -> Self {
        let is_possible = |kind| match kind {
            Float | GroupedInteger | GroupedFloat => decimal_separator != Some(b','),
            CommaFloat => decimal_separator != Some(b'.'),
            Date(Order::Given) => formats.date.is_some(),
            Timestamp(Order::Given) => formats.date.or(formats.timestamp).is_some(),
            Date(Order::Day | Order::Month | Order::Year) => formats.date.is_none(),
            Timestamp(Order::Day | Order::Month | Order::Year) => {
                formats.date.or(formats.timestamp).is_none()
            }
            _ => true,
        };
        let has_comma_delimiter = delimiter == b',' && decimal_separator.is_none();
        Self { kinds: bits(is_possible), has_comma_delimiter, turning_value: None, has_numbers: false }
    }

    /// For strings that may be ISO dates or times, and are otherwise text.
    pub fn of_times() -> Self {
        let kinds = bits(|kind| matches!(kind, Date(Order::Neither) | Timestamp(Order::Neither) | Instant));
        Self { kinds, has_comma_delimiter: false, turning_value: None, has_numbers: false }
    }

    pub fn kind(&self) -> Kind {
        KINDS.get(self.kinds.trailing_zeros() as usize).copied().unwrap_or(Text)
    }

    /// Takes in a value that is not NULL.
    pub fn see(&mut self, value: &[u8], formats: &Formats) {
        let (before, value) = (self.kind(), value.trim_ascii());
        if before == Text {
            self.has_numbers = self.has_numbers || float(value).is_some();
            return;
        }
        if is_missing(value) {
            self.kinds &= !1;
            return;
        }
        // Every kind of number takes a short integer, which is the commonest value.
        if before == Integer && value.len() < 16 && integer(value).is_some() {
            return;
        }
        let mut left = self.kinds;
        while left != 0 {
            let index = left.trailing_zeros();
            left &= left - 1;
            self.kinds &= !(u32::from(!KINDS[index as usize].accepts(value, formats)) << index);
        }
        if self.kind() != before {
            self.has_numbers |= self.kind() != Text;
            self.turning_value = Some(String::from_utf8_lossy(&value[..value.len().min(60)]).into());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if (self.kinds & other.kinds).trailing_zeros() != self.kinds.trailing_zeros() {
            self.turning_value = other.turning_value.clone();
        }
        self.kinds &= other.kinds;
        self.has_comma_delimiter |= other.has_comma_delimiter;
        self.has_numbers |= other.has_numbers;
    }

    pub fn allows(&self, kind: Kind) -> bool {
        KINDS.iter().position(|known| *known == kind).is_none_or(|index| self.kinds >> index & 1 == 1)
    }

    /// Whether any kind but text takes the values of both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.kinds & other.kinds != 0
    }

    /// The value that made text of a column which also holds numbers or dates, or starts as one.
    pub fn misfit(&self) -> Option<&str> {
        let has_digit = |value: &&str| self.has_numbers || value.contains(char::is_numeric);
        self.turning_value.as_deref().filter(|_| self.kind() == Text).filter(has_digit)
    }

    /// Why the column cannot be read, if its values can be parsed in two ways.
    pub fn doubt(&self) -> Option<String> {
        let (value, has) =
            (self.turning_value.as_deref()?, |wanted| self.kinds & bits(|kind| kind == wanted) != 0);
        let (ways, options) = match self.kind() {
            Date(Order::Day | Order::Month) | Timestamp(Order::Day | Order::Month)
                if has(Timestamp(Order::Year)) =>
            {
                ("with the year first or last", "dateformat = '%d/%m/%y', '%m/%d/%y' or '%y/%m/%d'")
            }
            Date(Order::Day) | Timestamp(Order::Day) if has(Timestamp(Order::Month)) => {
                ("with the day or the month first", "dateformat = '%d/%m/%Y' or '%m/%d/%Y'")
            }
            GroupedInteger | GroupedFloat if has(CommaFloat) => {
                ("with a decimal comma or as thousands", "decimal_separator = ',' or '.'")
            }
            CommaFloat if self.has_comma_delimiter => {
                ("with a decimal comma or as text", "decimal_separator = ',' or '.'")
            }
            _ => return None,
        };
        Some(format!("can be read {ways}, as in '{value}'; say which with read_csv(…, {options})"))
    }
}
