//! The values that a number may have.

use std::fmt;

/// Both ends are included. If either is NaN, the value must be NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Range(pub f64, pub f64);

impl Range {
    /// Nothing is known: even NaN will do.
    pub const ANY: Self = Self(f64::NEG_INFINITY, f64::INFINITY);

    pub fn exactly(value: f64) -> Self {
        Self(value, value)
    }

    pub fn around(value: f64, error: f64) -> Self {
        if value.is_finite() { Self(value - error, value + error) } else { Self::exactly(value) }
    }

    /// `rising` must never decrease.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        let low = rising(self.0);
        Self(low, if self.is_exact() { low } else { rising(self.1) })
    }

    /// Each end moved outward by `error` of it.
    pub fn widened(self, error: impl Fn(f64) -> f64) -> Self {
        Self(Self::around(self.0, error(self.0)).0, Self::around(self.1, error(self.1)).1)
    }

    pub fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn times(self, other: Self) -> Self {
        let of = |own: f64| Self::exactly(own * other.0).hull(Self::exactly(own * other.1));
        of(self.0).hull(of(self.1))
    }

    pub fn negated(self) -> Self {
        Self(-self.1, -self.0)
    }

    pub fn is_exact(self) -> bool {
        self.0 == self.1
    }

    /// The greatest magnitude in it.
    pub fn size(self) -> f64 {
        self.0.abs().max(self.1.abs())
    }

    pub fn contains(self, value: f64) -> bool {
        if value.is_nan() {
            self.0.is_nan() || self.1.is_nan() || self == Self::ANY
        } else {
            (self.0..=self.1).contains(&value)
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(low, high) if low < high => write!(f, "from {low:?} to {high:?}"),
            Self(value, _) => write!(f, "{value:?}"),
        }
    }
}
