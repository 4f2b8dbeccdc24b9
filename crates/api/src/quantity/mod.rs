//! Kubernetes quantities, such as `500m` and `4Gi`. The arithmetic uses no floating point, and saturates on overflow.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

const NANOS_PER_UNIT: u128 = 1_000_000_000;
const NANOS_PER_MILLI: u128 = 1_000_000;
/// Kubernetes caps a quantity with a binary suffix at the largest 64-bit integer.
const LARGEST_BINARY: u128 = i64::MAX as u128 * NANOS_PER_UNIT;
/// The suffix at index `i` stands for `1000^i` nanos.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// The suffix at index `i` stands for `1024^i` units.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A quantity as the client wrote it. Any text deserializes, so that validation can quote it in its message.
///
/// Equality compares the text. Compare [`ExactQuantity`] values to compare amounts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Quantity(String);

impl Quantity {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Space around the text is ignored, as it is in Kubernetes' own objects.
    pub fn parse(&self) -> Result<ExactQuantity, QuantityError> {
        self.0.trim().parse()
    }
}

impl Default for Quantity {
    fn default() -> Self {
        Self::from("0")
    }
}

impl Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<&str> for Quantity {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<String> for Quantity {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<ExactQuantity> for Quantity {
    fn from(amount: ExactQuantity) -> Self {
        Self(amount.to_string())
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl de::Visitor<'_> for TextOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 4, 500m or 16Gi")
    }

    fn visit_str<E>(self, text: &str) -> Result<Quantity, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Quantity, E> {
        Ok(number.to_string().into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Quantity, E> {
        Ok(number.to_string().into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Quantity, E> {
        Ok(number.to_string().into())
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": true})
    }
}

/// The message is written to follow the quoted value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not a quantity; write a number with an optional suffix, such as 4, 500m or 16Gi")]
pub struct QuantityError;

/// The family of suffixes in which an amount is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    /// `500m`, `4`, `2G`
    #[default]
    Decimal,
    /// `512Mi`
    Binary,
    /// `12e6`
    Exponent,
}

/// A parsed quantity, exact to a billionth. It saturates near ±1.7e29. Comparisons ignore the format.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExactQuantity {
    nanos: i128,
    format: Format,
}

impl ExactQuantity {
    pub const ZERO: Self = Self::from_nanos(0, Format::Decimal);

    pub const fn from_nanos(nanos: i128, format: Format) -> Self {
        Self { nanos: if nanos == i128::MIN { -i128::MAX } else { nanos }, format }
    }

    pub const fn from_milli(milli: i128, format: Format) -> Self {
        Self::from_nanos(milli.saturating_mul(NANOS_PER_MILLI as i128), format)
    }

    pub const fn from_units(units: i128, format: Format) -> Self {
        Self::from_nanos(units.saturating_mul(NANOS_PER_UNIT as i128), format)
    }

    fn from_magnitude(negative: bool, nanos: u128, format: Format) -> Self {
        let nanos = i128::try_from(nanos).unwrap_or(i128::MAX);
        Self { nanos: if negative { -nanos } else { nanos }, format }
    }

    pub const fn nanos(self) -> i128 {
        self.nanos
    }

    /// Thousandths, rounded away from zero.
    pub const fn milli(self) -> i128 {
        self.in_steps_of(NANOS_PER_MILLI)
    }

    /// Whole units, rounded away from zero.
    pub const fn units(self) -> i128 {
        self.in_steps_of(NANOS_PER_UNIT)
    }

    const fn in_steps_of(self, nanos: u128) -> i128 {
        self.nanos.unsigned_abs().div_ceil(nanos) as i128 * self.nanos.signum()
    }

    pub const fn format(self) -> Format {
        self.format
    }

    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// The sum has the format of `self`, or the format of `other` if `self` is zero.
    #[must_use]
    pub const fn saturating_add(self, other: Self) -> Self {
        let format = if self.is_zero() { other.format } else { self.format };
        Self::from_nanos(self.nanos.saturating_add(other.nanos), format)
    }

    /// The product is in the format of `self`, rounded away from zero to a billionth.
    #[must_use]
    pub fn saturating_mul(self, other: Self) -> Self {
        // Split at the decimal point, so that no step overflows unless the product does.
        let (a, b) = (self.nanos.unsigned_abs(), other.nanos.unsigned_abs());
        let fraction = a % NANOS_PER_UNIT;
        let product = (a / NANOS_PER_UNIT)
            .saturating_mul(b)
            .saturating_add(fraction * (b / NANOS_PER_UNIT))
            .saturating_add((fraction * (b % NANOS_PER_UNIT)).div_ceil(NANOS_PER_UNIT));
        Self::from_magnitude(self.is_negative() != other.is_negative(), product, self.format)
    }
}

impl PartialEq for ExactQuantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for ExactQuantity {}

impl PartialOrd for ExactQuantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ExactQuantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for ExactQuantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl FromStr for ExactQuantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError);
        }
        let (mut format, power_of_ten, factor) = read_suffix(suffix).ok_or(QuantityError)?;
        let mut nanos = scale_up(whole, fraction, power_of_ten, factor);
        if format == Format::Binary {
            nanos = nanos.min(LARGEST_BINARY);
            if (1..NANOS_PER_UNIT).contains(&nanos) {
                format = Format::Decimal;
            }
        }
        Ok(Self::from_magnitude(text.starts_with('-'), nanos, format))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The format, and the power of ten and the factor that turn the number into nanos.
fn read_suffix(suffix: &str) -> Option<(Format, i128, u128)> {
    if let Some(power) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((Format::Decimal, 3 * power as i128, 1));
    }
    if let Some(power) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((Format::Binary, 9, 1 << (10 * power)));
    }
    let exponent: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((Format::Exponent, i128::from(exponent) + 9, 1))
}

/// `whole.fraction × 10^power × factor`, rounded up, in time that depends only on the number of digits.
fn scale_up(whole: &str, fraction: &str, power: i128, factor: u128) -> u128 {
    /// A shift by more places than a `u128` has digits changes nothing further.
    const WIDEST_SHIFT: i128 = 40;
    let zeros = |count: i128| std::iter::repeat_n(0, count.clamp(0, WIDEST_SHIFT) as usize);
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let length = (whole.len() + fraction.len()) as i128;
    let point = whole.len() as i128 + power;
    let before_point = point.clamp(0, length);

    let integer = (digits().take(before_point as usize).chain(zeros(point - length)))
        .fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(digit));
    let rounded_rest = (digits().rev().take((length - before_point) as usize).chain(zeros(-point)))
        .fold(0u128, |carry, digit| (digit * factor + carry).div_ceil(10));
    integer.saturating_mul(factor).saturating_add(rounded_rest)
}

/// The canonical form: no decimal point, and the largest suffix that loses nothing.
impl Display for ExactQuantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.nanos.unsigned_abs();
        if nanos == 0 {
            return f.write_str("0");
        }
        let sign = if self.is_negative() { "-" } else { "" };
        if self.format == Format::Binary && nanos >= 1024 * NANOS_PER_UNIT && nanos.is_multiple_of(NANOS_PER_UNIT) {
            let (number, power) = factor_out(nanos / NANOS_PER_UNIT, 1024, BINARY_SUFFIXES.len());
            return write!(f, "{sign}{number}{}", BINARY_SUFFIXES[power]);
        }
        if self.format == Format::Exponent {
            return match factor_out(nanos, 1000, usize::MAX) {
                (number, 3) => write!(f, "{sign}{number}"),
                (number, power) => write!(f, "{sign}{number}e{}", 3 * power as i32 - 9),
            };
        }
        let (number, power) = factor_out(nanos, 1000, DECIMAL_SUFFIXES.len());
        write!(f, "{sign}{number}{}", DECIMAL_SUFFIXES[power])
    }
}

/// Factors a non-zero number into `rest × base^power`, with the greatest power below `limit`.
fn factor_out(mut rest: u128, base: u128, limit: usize) -> (u128, usize) {
    let mut power = 0;
    while power + 1 < limit && rest.is_multiple_of(base) {
        rest /= base;
        power += 1;
    }
    (rest, power)
}

#[cfg(test)]
mod tests;
