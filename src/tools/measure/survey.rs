//! The times of many ways to compute one product, which the cost model is fitted to.

use fastrand::Rng;

use super::{Bench, Case, Format, Report, own};
use crate::{
    base::{error::Result, numeric::ElementType},
    ops::gemm::{self, Constraints, Family, Kernel, Precision, Reach},
};

/// Smaller products take only a launch's time, and larger ones tell nothing new.
const LEAST_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 400 << 20;
const MOST_OPERATIONS: f64 = 4e11;

/// An aligned product of a kind that models have: a layer of a few rows or of many, a near cube, a
/// batch, or a long sum.
pub fn random_case(ty: ElementType, seed: u64) -> Case {
    let mut random = Rng::with_seed(seed);
    loop {
        let (kind, unit) = (random.u32(..10), [16, 64, 128, 256][random.usize(..4)]);
        let mut size = |least: f64, most: f64, unit| {
            ((least * (most / least).powf(random.f64())) as usize).next_multiple_of(unit)
        };
        let [n, k] = [(); 2].map(|()| size(400.0, 9000.0, unit));
        let extents = match kind {
            0..2 => [1, size(1.0, 200.0, 1), n, k],
            2..6 => [1, size(200.0, 30_000.0, 8), n, k],
            6..8 => {
                let side = size(900.0, 6000.0, 1) as f64;
                [
                    1,
                    size(side, 1.2 * side, unit),
                    size(side, 1.2 * side, unit),
                    size(side, 1.2 * side, unit),
                ]
            }
            8 => [
                size(2.0, 100.0, 1),
                size(32.0, 2500.0, 16),
                size(32.0, 2500.0, 16),
                size(32.0, 1000.0, 16),
            ],
            _ => [1, size(16.0, 2000.0, 8), size(64.0, 1000.0, 16), size(500.0, 50_000.0, unit)],
        };
        let orders = [extents[1].is_multiple_of(8) && random.u32(..4) == 0, random.bool(), false];
        let types = [ty, ty, ty.default_output()];
        let formats = [0, 1, 2].map(|x| Format { ty: types[x], column_major: orders[x] });
        let case = Case::new(extents, formats, Precision::Full);
        let bytes = case.bytes().iter().sum();
        if (LEAST_BYTES..=MOST_BYTES).contains(&bytes) && case.operations() <= MOST_OPERATIONS {
            return case;
        }
    }
}

impl Bench {
    /// Times the `count` ways that selection likes best, if it may also take these `further` kernels.
    pub fn survey(&self, case: &Case, further: &[Kernel], count: usize) -> Result<Report> {
        let runtime = &self.device.runtime;
        let candidates = |family: Family, factors| {
            let own = further.iter().copied().filter(|kernel| kernel.family == family);
            Ok(runtime.candidates(family, factors)?.into_iter().chain(own).collect())
        };
        let constraints = Constraints { family: runtime.family, ..Constraints::default() };
        let caps = runtime.backend().caps();
        let ways = gemm::rank(&case.problem()?, caps, constraints, Reach::Best, candidates)?;
        let ways = ways.into_iter().take(count).map(|way| (Some(way.kernel), Some(way.split)));
        self.measure(case, |operands| own::enter_ways(operands, ways.collect()))
    }
}
