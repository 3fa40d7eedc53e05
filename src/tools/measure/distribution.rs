//! What operands are filled with.

use std::f64::consts::TAU;

use fastrand::Rng;

use crate::{
    base::{
        error::{Result, try_vec},
        layout::Layout,
        numeric::ElementType,
        parallel::parallel_map,
    },
    runtime::timing::fill_with_noise,
};

const CHUNK_BYTES: usize = 1 << 20;

/// One of the distributions of CUTLASS's profiler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Distribution {
    /// Where values come from.
    pub values: Values,
    /// How many bits after the binary point they are rounded to, if they are.
    pub fraction_bits: Option<i32>,
}

/// A source of values, which are then rounded to the operand's type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are the usual ones")]
pub enum Values {
    Uniform {
        min: f64,
        max: f64,
    },
    Gaussian {
        mean: f64,
        stddev: f64,
    },
    /// In the order of storage.
    Sequential {
        start: f64,
        delta: f64,
    },
    Identity,
}

/// Copies of a packed operand, `pitch` bytes apart.
#[derive(Clone, Copy)]
pub(crate) struct Copies {
    pub ty: ElementType,
    pub layout: Layout,
    pub pitch: usize,
    pub count: usize,
}

impl Copies {
    /// Their bytes, which do not depend on how many cores make them.
    pub fn fill(self, distribution: Option<Distribution>, seed: u64) -> Result<Vec<u8>> {
        let (ty, mut bytes) = (self.ty.real(), try_vec(self.count * self.pitch)?);
        let elements = |bytes: usize| bytes / 16 * ty.per_vector() as usize;
        let Some(distribution) = distribution else {
            fill_with_noise(ty, &mut bytes, seed);
            return Ok(bytes);
        };
        parallel_map(bytes.chunks_mut(CHUNK_BYTES).enumerate(), |(index, chunk)| {
            let mut random = Rng::with_seed(seed ^ index as u64);
            for at in 0..elements(chunk.len()) {
                let place = (index * elements(CHUNK_BYTES) + at) % elements(self.pitch);
                let (place, part) = (place / self.ty.parts(), place % self.ty.parts());
                // Patterns are real.
                if part == 0 || distribution.is_random() {
                    ty.store(chunk, at, distribution.value(self.layout, place, &mut random));
                }
            }
        });
        Ok(bytes)
    }
}

impl Distribution {
    fn is_random(self) -> bool {
        matches!(self.values, Values::Uniform { .. } | Values::Gaussian { .. })
    }

    /// No value in a tensor of this layout is greater in magnitude.
    pub(super) fn largest(self, layout: Layout) -> f64 {
        match self.values {
            Values::Uniform { min, max } => min.abs().max(max.abs()),
            // The radius is at most √(106·ln 2).
            Values::Gaussian { mean, stddev } => mean.abs() + 8.6 * stddev,
            Values::Sequential { start, delta } => start.abs() + delta.abs() * layout.len() as f64,
            Values::Identity => 1.0,
        }
    }

    fn value(self, layout: Layout, place: usize, random: &mut Rng) -> f64 {
        let value = match self.values {
            Values::Uniform { min, max } => min + (max - min) * random.f64(),
            // Box and Muller's transform.
            Values::Gaussian { mean, stddev } => {
                let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
                mean + stddev * radius * (TAU * random.f64()).cos()
            }
            Values::Sequential { start, delta } => start + delta * place as f64,
            Values::Identity => {
                let [_, rows, columns] = layout.extents;
                let line = if layout.is_column_major() { rows } else { columns };
                let place = place % (rows * columns);
                f64::from(place / line == place % line)
            }
        };
        let scale = self.fraction_bits.map(|bits| 2f64.powi(bits));
        scale.map_or(value, |scale| (value * scale).round_ties_even() / scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second of two copies.
    fn drawn(values: Values, fraction_bits: Option<i32>, layout: Layout, seed: u64) -> Vec<f64> {
        let (ty, pitch) = (ElementType::F32, (4 * layout.len()).next_multiple_of(16));
        let copies = Copies { ty, layout, pitch, count: 2 };
        let bytes = copies.fill(Some(Distribution { values, fraction_bits }), seed).unwrap();
        (0..layout.len()).map(|at| ty.load(&bytes[pitch..], at)).collect()
    }

    #[test]
    fn patterns_follow_the_layout() {
        let (rows, columns) = (Layout::row_major([2, 3]), Layout::column_major([2, 3]));
        assert_eq!(drawn(Values::Identity, None, rows, 0), [1., 0., 0., 0., 1., 0.]);
        assert_eq!(drawn(Values::Identity, None, columns, 0), [1., 0., 0., 1., 0., 0.]);
        let ramp = Values::Sequential { start: 1.0, delta: 0.3 };
        assert_eq!(drawn(ramp, Some(1), rows, 0), [1., 1.5, 1.5, 2., 2., 2.5]);
    }

    #[test]
    fn random_values_have_their_moments_and_follow_the_seed() {
        let layout = Layout::row_major([100, 100]);
        let (uniform, gaussian) =
            (Values::Uniform { min: 2.0, max: 8.0 }, Values::Gaussian { mean: 5.0, stddev: 2.0 });
        for (values, variance) in [(uniform, 3.0), (gaussian, 4.0)] {
            let x = drawn(values, None, layout, 7);
            let moment = |power| x.iter().map(|x| (x - 5.0).powi(power)).sum::<f64>() / 1e4;
            assert!(moment(1).abs() < 0.1 && (moment(2) - variance).abs() < 0.2, "{values:?}");
            assert!(x == drawn(values, None, layout, 7) && x != drawn(values, None, layout, 8));
        }
    }
}
