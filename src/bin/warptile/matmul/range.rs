//! Results that could be too large for their type.

use warptile::ElementType::{self, F64, I32};

use crate::arrays::{Array, spoils};

const MOST_I32: f64 = i32::MAX as f64;
const MOST_EXACT_F64: f64 = (1u64 << 53) as f64;

/// What bounds `alpha·A·B + beta·C + bias`.
pub struct Range<'a> {
    /// With the types that they are multiplied as.
    factors: [(&'a Array, ElementType); 2],
    depth: usize,
    alpha: f64,
    /// The most that C and the bias add.
    added: f64,
}

impl<'a> Range<'a> {
    /// The scales are the magnitudes of alpha and beta.
    pub fn new(
        factors: [(&'a Array, ElementType); 2],
        depth: usize,
        [alpha, beta]: [f64; 2],
        terms: &[Option<Array>; 2],
    ) -> Self {
        let [c, bias] = terms.each_ref().map(|term| term.as_ref().map_or(0.0, Array::largest));
        Self { factors, depth, alpha, added: beta * c + bias }
    }

    /// D's type: `usual`, unless that is an `i32` that the scale or the terms could overflow, and
    /// was not `named`. It notes whatever else may not fit.
    pub fn output(&self, usual: ElementType, named: bool) -> ElementType {
        let sums_integers = self.factors.iter().all(|(_, ty)| !ty.is_float());
        let all_whole = self.factors.iter().all(|(array, _)| !array.stored.is_float());
        if sums_integers && self.may_exceed([1.0, 0.0], MOST_I32) {
            note!("the integers are large, and where a sum outgrows i32, it wraps");
        } else if all_whole && self.may_exceed([1.0, 0.0], MOST_EXACT_F64) {
            note!("the integers are large, and where a sum outgrows 2^53, it is rounded");
        }

        let grows = self.alpha > 1.0 || self.added > 0.0;
        if usual.is_float() {
            if !named && spoils(usual, self.added) {
                note!("C or the bias is too large for {usual}: choose a wider --out-type");
            }
        } else if usual == I32
            && sums_integers
            && grows
            && self.may_exceed([self.alpha, self.added], MOST_I32)
        {
            if !named {
                note!("the scaled sum and its terms could outgrow i32, so D is f64");
                return F64;
            }
            note!("the scaled sum and its terms could outgrow i32: --out-type f64 is safe");
        }
        usual
    }

    /// Whether `scale·A·B + added` could, for whole factors.
    fn may_exceed(&self, [scale, added]: [f64; 2], limit: f64) -> bool {
        let exceeds = |[a, b]: [f64; 2]| scale * a * b * self.depth as f64 + added > limit;
        let widest = |(array, ty): (&Array, ElementType)| {
            2f64.powi(if ty.is_float() {
                8 * array.stored.bytes() as i32
            } else {
                ty.bits() as i32
            })
        };
        // Bytes seldom need to be looked at.
        exceeds(self.factors.map(widest))
            && exceeds(self.factors.map(|x| x.0.largest().round().min(widest(x))))
    }
}
