//! Numbers as text. A spelling that only an identifier would have, such as `007` or `+47`, is none.

/// What stands before a number's fraction. The other of the two may group its thousands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Point,
    Comma,
}

fn unsigned(text: &[u8]) -> &[u8] {
    if let [b'-' | b'+', rest @ ..] = text { rest } else { text }
}

fn has_leading_zero(digits: &[u8]) -> bool {
    matches!(digits, [b'0', b'0'..=b'9', ..])
}

/// The number that up to 19 digits spell, if that is what they are.
#[inline(always)]
fn spelled(digits: &[u8]) -> Option<u64> {
    const ONES: u64 = u64::MAX / 0xff;
    let (first, eights) = digits.as_rchunks::<8>();
    let mut value = first
        .iter()
        .try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + u64::from(digit - b'0')))?;
    for word in eights.iter().map(|eight| u64::from_le_bytes(*eight) ^ (ONES * u64::from(b'0'))) {
        ((word.wrapping_add(ONES * 0x76) | word) & (ONES * 0x80) == 0).then_some(())?;
        value = value * 100_000_000 + of_eight(word);
    }
    Some(value)
}

/// The number of eight digits, one to a byte. Neighbours are joined into pairs, those into fours, and those into one.
#[inline(always)]
fn of_eight(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

/// An integer of up to 38 digits.
#[inline]
pub(crate) fn integer(text: &[u8]) -> Option<i128> {
    let is_negative = *text.first()? == b'-';
    let digits = &text[usize::from(is_negative)..];
    let value = match digits.len() {
        _ if has_leading_zero(digits) => return None,
        1..=19 => i128::from(spelled(digits)?),
        length @ 20..=38 => {
            i128::from(spelled(&digits[..length - 19])?) * 10_i128.pow(19)
                + i128::from(spelled(&digits[length - 19..])?)
        }
        _ => return None,
    };
    Some(std::hint::select_unpredictable(is_negative, -value, value))
}

/// Any number. An integer counts only if a double holds it exactly, so that no two become one.
pub(crate) fn float(text: &[u8]) -> Option<f64> {
    let digits = unsigned(text);
    let value: f64 = fast_float2::parse(text).ok().filter(|_| !has_leading_zero(digits))?;
    if (value.abs() >= 1e15 || text[0] == b'+' || value == 0.0) && digits.iter().all(u8::is_ascii_digit) {
        return integer(text).filter(|&it| it as f64 as i128 == it).map(|it| it as f64);
    }
    (value.is_finite() || digits[0].is_ascii_alphabetic()).then_some(value)
}

/// A number in the plain spelling, if its thousands are grouped rightly or not at all.
pub(crate) fn ungrouped(text: &[u8], style: Style) -> Option<Vec<u8>> {
    let (point, grouper) = if style == Style::Point { (b'.', ',') } else { (b',', '.') };
    let (digits, at_point) = (unsigned(text), |byte: &u8| *byte == point);
    let (whole, fraction) = digits.split_at(digits.iter().position(at_point).unwrap_or(digits.len()));
    let groups: Vec<_> = str::from_utf8(whole).ok()?.split([grouper, '\u{a0}', '\u{202f}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    let fraction = fraction.iter().map(|byte| if at_point(byte) { b'.' } else { *byte });
    let sign = text[..text.len() - digits.len()].iter().copied();
    (groups.len() == 1 || is_grouped)
        .then(|| sign.chain(groups.concat().into_bytes()).chain(fraction).collect())
}

/// Parses a field of up to eight bytes, with no branch, so that a loop over fields is vectorised.
///
/// `word` is the eight bytes that end the field. Gives its digits as a number, whether it has a minus,
/// the power of ten that its point stands for, and whether it is a plain number at all.
#[inline(always)]
pub(crate) fn short_number(word: u64, length: u64) -> (u64, bool, f64, bool) {
    const ONES: u64 = u64::MAX / 0xff;
    let (word, unused) = (word ^ (ONES * u64::from(b'0')), 8 * (8_u64.wrapping_sub(length) % 8));
    let is_negative = word >> unused & 0xff == u64::from(b'-' ^ b'0');
    let (length, unused) =
        (length.wrapping_sub(is_negative.into()), (unused + 8 * u64::from(is_negative)) % 64);
    let (from_first, word) = (word >> unused, word >> unused << unused);
    let others = (((word & (ONES * 0x7f)) + ONES * 0x76) | word) & (ONES * 0x80);
    // With no point, `at_point` is zero and nothing moves.
    let at_point = (others & others.wrapping_neg()) >> 7;
    let (before, point) =
        (at_point.wrapping_sub(u64::from(at_point != 0)), (at_point << 8).wrapping_sub(at_point));
    let is_point = (word ^ (ONES * u64::from(b'.' ^ b'0'))) & point == 0;
    let (first, second) = (from_first & 0xff, from_first >> 8 & 0xff);
    let starts_well = (first < 10) & ((first != 0) | (length == 1) | (second >= 10));
    let fits = (length != 0) & (length.wrapping_add(is_negative.into()) <= 8);

    let number = of_eight(word & !(before | point) | (word & before) << 8);
    let factor = |places: u64, power: f64| if at_point & places != 0 { power } else { 1.0 };
    let unit =
        factor(0x00ff_00ff_00ff_00ff, 1e1) * factor(0x0000_ffff_0000_ffff, 1e2) * factor(0xffff_ffff, 1e4);
    (
        number,
        is_negative,
        unit,
        fits & is_point & starts_well & (others == at_point << 7) & (at_point >> 56 == 0),
    )
}
