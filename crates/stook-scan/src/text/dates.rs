//! Dates and times in their usual spellings.

use chrono::{NaiveDate, NaiveDateTime};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// What comes first in a date of digits that does not start with a year of four.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// There is no such date.
    Neither,
    Day,
    Month,
    Year,
    /// As the user's format has it.
    Given,
}

/// The user's `strftime` formats.
#[derive(Clone, Copy, Default)]
pub(crate) struct Formats<'a> {
    pub date: Option<&'a str>,
    pub timestamp: Option<&'a str>,
}

/// What is still to be parsed.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn take(&mut self, is_wanted: fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| is_wanted(byte)).count());
        taken
    }

    /// A number of up to four digits, and how many it has.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = Some(self.take(u8::is_ascii_digit)).filter(|it| (1..=4).contains(&it.len()))?;
        Some((digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')), digits.len()))
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        self.0.first().filter(|first| bytes.contains(first))?;
        self.0.split_off_first().copied()
    }

    fn month_name(&mut self) -> Option<u32> {
        let name = self.take(u8::is_ascii_alphabetic);
        let is_month =
            |month: &&str| [*month, &month[..3]].iter().any(|it| it.as_bytes().eq_ignore_ascii_case(name));
        MONTHS.iter().position(is_month).map(|index| index as u32 + 1)
    }

    fn year(&mut self) -> Option<(u32, usize)> {
        match self.number()? {
            (year, 2) => Some((with_century(year), 2)),
            other => Some(other).filter(|it| it.1 == 4),
        }
    }

    fn date(&mut self, order: Order, formats: &Formats) -> Option<i32> {
        if order == Order::Given {
            let (date, rest) =
                NaiveDate::parse_and_remainder(str::from_utf8(self.0).ok()?, formats.date?).ok()?;
            self.0 = rest.as_bytes();
            return Some(date.to_epoch_days());
        }
        let (year, month, day) = if self.0.first()?.is_ascii_alphabetic() {
            let (month, _, day) = (self.month_name()?, self.one_of(b" ")?, self.number()?.0);
            self.one_of(b",");
            (self.one_of(b" ").and(self.year())?.0, month, day)
        } else {
            let ((first, first_digits), mark) = (self.number()?, self.one_of(b"-/. ")?);
            if self.0.first()?.is_ascii_alphabetic() {
                let month = self.month_name()?;
                (self.one_of(&[mark]).and(self.year())?.0, month, first)
            } else {
                let (second, second_digits) = self.number()?;
                self.one_of(&[mark]).filter(|&mark| mark != b' ')?;
                if first_digits == 4 {
                    (first, second, self.number().filter(|it| it.1 <= 2)?.0)
                } else if order == Order::Year {
                    let (day, day_digits) = self.number()?;
                    let is_padded = (mark, first_digits, second_digits, day_digits) == (b'/', 2, 2, 2);
                    (is_padded.then_some(with_century(first))?, second, day)
                } else {
                    // 1.2.24 is likelier a version, and 01-02-24 may start with its year.
                    let is_clear = mark == b'/' || mark == b'.' && (first_digits, second_digits) == (2, 2);
                    let year = self.year().filter(|(_, digits)| *digits == 4 || is_clear)?.0;
                    match order {
                        Order::Day => (year, second, first),
                        Order::Month if mark != b'.' => (year, first, second),
                        _ => return None,
                    }
                }
            }
        };
        Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days())
    }

    /// Microseconds since midnight.
    fn time(&mut self) -> Option<i64> {
        let sixtieth = |rest: &mut Self| {
            rest.number().filter(|&(value, digits)| value < 60 && digits == 2).map(|it| it.0)
        };
        let (mut hour, _, minute) =
            (self.number().filter(|it| it.0 < 24 && it.1 <= 2)?.0, self.one_of(b":")?, sixtieth(self)?);
        let (mut second, mut fraction) = (0, 0);
        if self.one_of(b":").is_some() {
            second = sixtieth(self)?;
            if self.one_of(b".,").is_some() {
                let digits = Some(self.take(u8::is_ascii_digit)).filter(|it| (1..=9).contains(&it.len()))?;
                fraction = digits
                    .iter()
                    .chain(b"00000")
                    .take(6)
                    .fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
            }
        }
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0.trim_ascii_start() {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12
                + 12 * u32::from(half.eq_ignore_ascii_case(&b'p'));
            self.0 = rest;
        }
        Some(i64::from((hour * 60 + minute) * 60 + second) * SECOND + fraction)
    }

    fn timestamp(&mut self, order: Order, formats: &Formats) -> Option<i64> {
        let midnight = i64::from(self.date(order, formats)?) * DAY;
        if self.0.is_empty() { Some(midnight) } else { Some(midnight + self.one_of(b"T ").and(self.time())?) }
    }

    /// Microseconds ahead of UTC.
    fn offset(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if matches!(self.take(u8::is_ascii_alphabetic), b"Z" | b"UTC") {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, _) if self.one_of(b":").is_some() => (hours, self.number()?.0),
            (hours, _) => (hours, 0),
        };
        (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 60 + minutes) * 60 * SECOND)
    }
}

fn with_century(year: u32) -> u32 {
    year + if year < 69 { 2000 } else { 1900 }
}

fn whole<T>(text: &[u8], parse: impl FnOnce(&mut Rest) -> Option<T>) -> Option<T> {
    let mut rest = Rest(text);
    parse(&mut rest).filter(|_| rest.0.is_empty())
}

/// Days since 1970.
pub(crate) fn date(text: &[u8], order: Order, formats: &Formats) -> Option<i32> {
    whole(text, |rest| rest.date(order, formats))
}

pub(crate) fn time(text: &[u8]) -> Option<i64> {
    whole(text, |rest| rest.time())
}

/// A local time, or a date alone, in microseconds since 1970.
pub(crate) fn timestamp(text: &[u8], order: Order, formats: &Formats) -> Option<i64> {
    match formats.timestamp.filter(|_| order == Order::Given) {
        Some(format) => Some(
            NaiveDateTime::parse_from_str(str::from_utf8(text).ok()?, format)
                .ok()?
                .and_utc()
                .timestamp_micros(),
        ),
        None => whole(text, |rest| rest.timestamp(order, formats)),
    }
}

/// A time with its offset from UTC.
pub(crate) fn instant(text: &[u8], formats: &Formats) -> Option<i64> {
    match formats.timestamp.filter(|format| format.contains("%z")) {
        Some(format) => Some(
            chrono::DateTime::parse_from_str(str::from_utf8(text).ok()?, format).ok()?.timestamp_micros(),
        ),
        None => whole(text, |rest| Some(rest.timestamp(Order::Neither, formats)? - rest.offset()?)),
    }
}
