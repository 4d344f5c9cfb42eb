//! Addition, subtraction and rounding. All operations saturate instead of wrapping or panicking.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use crate::quantity::{NANOS_PER_MILLI, NANOS_PER_UNIT, Quantity};

impl Quantity {
    /// Rounds away from zero to a thousandth, as Kubernetes does with resource lists.
    #[must_use]
    pub fn round_up_to_milli(self) -> Self {
        self.round_up_to(NANOS_PER_MILLI)
    }

    /// Rounds away from zero to a whole number.
    #[must_use]
    pub fn round_up_to_whole(self) -> Self {
        self.round_up_to(NANOS_PER_UNIT)
    }

    fn round_up_to(self, step: i128) -> Self {
        let remainder = self.nanos % step;
        Self { nanos: (self.nanos - remainder).saturating_add(remainder.signum() * step), ..self }
    }

    /// Returns `nanos` in the format of the first non-zero operand.
    #[inline]
    fn with_result_nanos(self, other: Self, nanos: i128) -> Self {
        Self { nanos, format: if self.is_zero() { other.format } else { self.format } }
    }
}

impl Add for Quantity {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.with_result_nanos(other, self.nanos.saturating_add(other.nanos))
    }
}

impl Sub for Quantity {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.with_result_nanos(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl AddAssign for Quantity {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self { nanos: self.nanos.saturating_neg(), ..self }
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

impl<'a> Sum<&'a Quantity> for Quantity {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.copied().sum()
    }
}
