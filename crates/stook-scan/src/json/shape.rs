//! The type of JSON values, which widens with each one seen.

use std::fmt;

use arrow::datatypes::{DataType, Field};
use serde_core::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::text::{Formats, Spellings, integer};

/// Every integer up to this is a double.
const EXACT: u64 = 1 << 53;
/// An object with more keys than this is a map, and as columns would fill the memory with NULLs.
pub(super) const MOST_KEYS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Shape {
    #[default]
    Null,
    Boolean,
    Number(Numbers),
    /// Strings that may all be dates or times.
    Times(Spellings),
    /// Strings, or scalars of several types.
    Text,
    List(Box<Shape>),
    Object(Vec<(String, Shape)>),
    /// No type holds the values.
    Mixed,
}

/// Which kinds of number have been seen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Numbers {
    fractions: bool,
    /// Integers that a double would round, and those that 64 bits do not hold.
    long: bool,
    huge: bool,
}

impl Shape {
    pub fn merge(&mut self, other: &Self) {
        use Shape::*;
        match (&mut *self, other) {
            (_, Null) | (Boolean, Boolean) => {}
            (Null, _) => *self = other.clone(),
            (Number(ours), Number(theirs)) => {
                *ours = Numbers {
                    fractions: ours.fractions | theirs.fractions,
                    long: ours.long | theirs.long,
                    huge: ours.huge | theirs.huge,
                };
            }
            (Times(ours), Times(theirs)) => ours.merge(theirs),
            (List(ours), List(theirs)) => ours.merge(theirs),
            (Object(ours), Object(theirs)) => {
                for (hint, (name, shape)) in theirs.iter().enumerate() {
                    let index = position(ours, name, hint);
                    ours[index].1.merge(shape);
                }
                if ours.len() > MOST_KEYS {
                    *self = Mixed;
                }
            }
            (List(_) | Object(_) | Mixed, _) | (_, List(_) | Object(_) | Mixed) => *self = Mixed,
            _ => *self = Text,
        }
    }

    /// Whether a value is sure to be valid and to leave it as it is. A string must have been checked already.
    #[inline]
    pub(super) fn covers(&self, value: &[u8]) -> bool {
        match (self, value) {
            (Self::Text, [b'"', ..]) | (_, b"null") | (Self::Boolean, b"true" | b"false") => true,
            (Self::Number(seen), _) => {
                let digits = value.strip_prefix(b"-").unwrap_or(value);
                if seen.long && !seen.fractions {
                    return integer(value).is_some_and(|it| it != 0 && i64::try_from(it).is_ok())
                        || value == b"0";
                }
                let (whole, rest) =
                    digits.split_at(digits.iter().take_while(|it| it.is_ascii_digit()).count());
                let is_fraction = || matches!(rest, [b'.', places @ ..] if !places.is_empty() && places.iter().all(u8::is_ascii_digit));
                // To the parser, -0 is a fraction.
                (1..16).contains(&whole.len())
                    && (whole[0] != b'0'
                        || whole.len() == 1 && (seen.fractions || digits.len() == value.len()))
                    && (rest.is_empty() || seen.fractions && is_fraction())
            }
            _ => false,
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null | Self::Mixed => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Text | Self::Number(Numbers { fractions: true, long: true, .. }) => DataType::LargeUtf8,
            Self::Number(Numbers { fractions: true, .. }) => DataType::Float64,
            Self::Number(Numbers { huge: true, .. }) => DataType::Decimal128(38, 0),
            Self::Number(_) => DataType::Int64,
            Self::Times(spellings) => spellings.kind().data_type(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(fields) => DataType::Struct(
                fields.iter().map(|(name, it)| Field::new(name, it.data_type(), true)).collect(),
            ),
        }
    }

    /// Why the column cannot be read, if no type holds its values.
    pub fn doubt(&self) -> Option<String> {
        match self {
            Self::Mixed => {
                Some(format!("mixes lists, objects and other values, or has more than {MOST_KEYS} keys"))
            }
            Self::List(item) => item.doubt(),
            Self::Object(fields) => fields.iter().find_map(|(_, shape)| shape.doubt()),
            _ => None,
        }
    }
}

/// The place of a key, which most objects have where the one before had it.
fn position(fields: &mut Vec<(String, Shape)>, name: &str, hint: usize) -> usize {
    let mut places = (hint..fields.len()).chain(0..hint.min(fields.len()));
    places.find(|&index| fields[index].0 == name).unwrap_or_else(|| {
        fields.push((name.into(), Shape::Null));
        fields.len() - 1
    })
}

impl<'de> DeserializeSeed<'de> for &mut Shape {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl Shape {
    fn see<E>(&mut self, shape: Self) -> Result<(), E> {
        self.merge(&shape);
        Ok(())
    }
}

impl<'de> Visitor<'de> for &mut Shape {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.see(Shape::Boolean)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.see(Shape::Number(Numbers { long: value.unsigned_abs() > EXACT, ..Numbers::default() }))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.see(Shape::Number(Numbers {
            fractions: false,
            long: value > EXACT,
            huge: value > i64::MAX as u64,
        }))
    }

    /// The parser gives an integer past 64 bits as a double, too.
    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        let huge = (9.2e18..1e38).contains(&value.abs());
        self.see(Shape::Number(Numbers { fractions: !huge, long: false, huge }))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        let is_iso = matches!(
            text.as_bytes(),
            [_, _, _, _, b'-', _, _, b'-', _, _]
                | [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, b':', ..]
        );
        if !is_iso || *self == Shape::Text || text.ends_with([' ', 'M', 'm', 'C']) || text.contains(',') {
            return self.see(Shape::Text);
        }
        let mut spellings = Spellings::of_times();
        spellings.see(text.as_bytes(), &Formats::default());
        self.see(Shape::Times(spellings))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if !matches!(self, Shape::List(_)) {
            self.merge(&Shape::List(Box::default()));
        }
        let mut ignored = Shape::Mixed;
        let item = if let Shape::List(item) = self { &mut **item } else { &mut ignored };
        while items.next_element_seed(&mut *item)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.merge(&Shape::Object(Vec::new()));
        let mut next = 0;
        while let Shape::Object(fields) = self
            && fields.len() <= MOST_KEYS
        {
            let Some(index) = entries.next_key_seed(Key(fields, next))? else { return Ok(()) };
            entries.next_value_seed(&mut fields[index].1)?;
            next = index + 1;
        }
        *self = Shape::Mixed;
        while entries.next_entry::<de::IgnoredAny, de::IgnoredAny>()?.is_some() {}
        Ok(())
    }
}

/// Finds a key among the fields, from a hint on, without copying it.
struct Key<'a>(&'a mut Vec<(String, Shape)>, usize);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<usize, D::Error> {
        key.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, name: &str) -> Result<usize, E> {
        Ok(position(self.0, name, self.1))
    }
}
