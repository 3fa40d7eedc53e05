//! What attention may give, for one query.

use super::Range;
use crate::base::numeric::ElementType::{self, BF16, F16};

/// A last place of 1 in `f32`.
const UNIT: f64 = f32::EPSILON as f64;

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub q: &'a [f64],
    /// That of Q, K and V. Weights may be rounded to it.
    pub ty: ElementType,
    pub scale: f64,
    pub cap: Option<f64>,
    /// Minus infinity for none.
    pub sink: f64,
    /// Whether its scores are each equal to the greatest or far below it, however they are rounded.
    pub is_decisive: bool,
}

/// One that the query sees, and what the mask adds to its score.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub k: &'a [f64],
    pub v: &'a [f64],
    pub added: f64,
}

impl Query<'_> {
    /// A score, and how far off it may be.
    fn score(self, Key { k, added, .. }: &Key<'_>) -> (f64, f64) {
        let terms = self.q.iter().zip(*k).map(|(q, k)| q * k * self.scale);
        let (dot, size) = terms.fold((0.0, 0.0), |(sum, size), x| (sum + x, size + x.abs()));
        let capped = self.cap.map_or(dot, |cap| cap * (dot / cap).tanh());
        let error = (self.q.len() as f64 + 4.0) * size
            + 16.0 * self.cap.unwrap_or(dot.abs())
            + 2.0 * added.abs();
        (capped + added, error * UNIT)
    }

    /// Each of so many columns of the result, and the log-sum-exp.
    pub fn attend(self, keys: &[Key<'_>], columns: usize) -> (Vec<Range>, Range) {
        let (scores, errors): (Vec<_>, Vec<_>) = keys.iter().map(|key| self.score(key)).unzip();
        let most = scores.iter().fold(self.sink.max(f64::MIN), |most, &x| most.max(x));
        let total = scores.iter().chain([&self.sink]).map(|x| (x - most).exp()).sum::<f64>();
        let weights: Vec<_> = scores.iter().map(|x| (x - most).exp() / total).collect();
        // An exponential is off by some last places of its argument, and each term of a sum by one.
        let drift = |(x, error): (&f64, &f64)| {
            let is_negligible = most - x > 100.0 + 2.0 * error;
            if is_negligible { 0.0 } else { error + 4.0 * (most - x + most.abs()) * UNIT }
        };
        let drifts = scores.iter().zip(&errors).filter(|_| !self.is_decisive).map(drift);
        let relative =
            (2.0 * drifts.fold(0.0, f64::max)).exp_m1() + (keys.len() as f64 + 32.0) * UNIT;
        // WGSL may round a weight to f16 in either direction, and flush one that is subnormal.
        let (rounding, least) = match self.ty {
            F16 => (2f64.powi(-10), 2f64.powi(-14)),
            BF16 => (2f64.powi(-8), 1e-34),
            _ => (0.0, 1e-34),
        };
        let column = |column: usize| {
            let (mut sum, mut error) = (0.0, 0.0);
            for (Key { v, .. }, &weight) in keys.iter().zip(&weights) {
                let lost = if weight * total < least { weight } else { rounding * weight };
                sum += weight * v[column];
                error += (relative * weight + lost) * v[column].abs();
            }
            Range::around(sum, error)
        };
        let logarithm = most + total.ln();
        (
            (0..columns).map(column).collect(),
            Range::around(logarithm, relative + 4.0 * UNIT * logarithm.abs()),
        )
    }
}
