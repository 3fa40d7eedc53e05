//! A batch-invariant product's rows, alone and among others, must have the same bits.

use std::fmt;

use fastrand::Rng;

use super::{
    Depth,
    group::{Check, Group, Running, Topic, Verdict},
};
use crate::{
    api::{device::Device, gemm::Gemm, quantized::Quantized, storage::Dynamic, tensor::Tensor},
    base::{
        error::Result,
        numeric::ElementType::{self, BF16, CF32, E4M3, F16, F32, F64},
        quantized::Floats,
    },
    codegen::{formula::Activation, wgsl::check_type},
    ops::gemm::{Kernel, Precision, SplitK},
};

/// The N and K of every case.
const SIZES: [usize; 2] = [520, 1120];

#[derive(Clone, Copy, Debug)]
struct Rows {
    ty: ElementType,
    precision: Precision,
    split: Option<SplitK>,
    by_weights: bool,
    /// The most rows come first. The others are the last of those.
    counts: &'static [usize],
}

pub(super) fn groups(device: &Device, depth: Depth) -> Vec<Group> {
    let is_slow =
        depth == Depth::Sample || device.info().software || !device.backend().caps().compiles();
    let counts: &[_] = if is_slow { &[70, 1, 5, 17] } else { &[4300, 1, 5, 17, 130, 700, 2100] };
    let plain =
        Rows { ty: F16, precision: Precision::Full, split: None, by_weights: false, counts };
    let mut cases = vec![plain];
    if depth == Depth::Whole {
        cases.extend([BF16, E4M3, F32, F64, CF32].map(|ty| Rows { ty, ..plain }));
        cases.extend([
            Rows { ty: F32, precision: Precision::Tf32, ..plain },
            Rows { ty: F32, precision: Precision::SplitF32, ..plain },
            Rows { split: Some(SplitK::Parallel(9)), ..plain },
            Rows { by_weights: true, ..plain },
        ]);
    }
    cases.retain(|case| check_type(case.ty, device.backend().caps()).is_ok());
    cases.into_iter().map(|case| Group::new(Topic::Invariance, None, [case])).collect()
}

impl Rows {
    /// D for each count of rows. Unless it `runs`, they are only planned.
    fn results(&self, device: &Device, runs: bool) -> Result<Vec<Tensor<Dynamic>>> {
        let ([n, k], mut random) = (SIZES, Rng::with_seed(1));
        let mut noise = |rows: usize| {
            let mut bytes = vec![0; self.ty.bytes(rows * k)];
            let count = rows * k * self.ty.parts();
            (0..count).for_each(|at| self.ty.real().store(&mut bytes, at, random.f64() - 0.5));
            Tensor::from_packed_of(device, self.ty, [rows, k], &bytes)
        };
        let (a, b) = (noise(self.counts[0])?, noise(n)?);
        let values: Vec<f32> = (0..n * k).map(|_| random.f32() - 0.5).collect();
        let weights = self
            .by_weights
            .then(|| Quantized::from_floats(device, [n, k], Floats::F32(&values), 4, 32));
        let weights = weights.transpose()?;
        let result = |&count: &usize| {
            let rows = a.view().rows(self.counts[0] - count..)?;
            let gemm =
                weights.as_ref().map_or(Gemm::new(rows, b.t()), |w| Gemm::quantized(rows, w));
            let gemm = self.split.into_iter().fold(gemm, Gemm::split_k).precision(self.precision);
            let gemm = if self.ty.is_complex() { gemm } else { gemm.activation(Activation::Relu) };
            let mut d = Tensor::zeros_of(device, self.ty.widened(), [count, n])?;
            let gemm = gemm.batch_invariant();
            if runs { gemm.run(&mut d) } else { gemm.plan(&d).map(drop) }.map(|()| d)
        };
        self.counts.iter().map(result).collect()
    }

    async fn check(&self, device: &Device) -> Result<Verdict> {
        let results = self.results(device, true)?;
        let all = results[0].view().to_packed_async().await?;
        if all.iter().all(|&byte| byte == 0) {
            return Ok(Err("D is all zeros".into()));
        }
        for (d, count) in results.iter().zip(self.counts) {
            if !all.ends_with(&d.view().to_packed_async().await?) {
                return Ok(Err(format!("{count} rows differ from the last of {}", self.counts[0])));
            }
        }
        Ok(Ok(()))
    }
}

impl Check for Rows {
    fn name(&self) -> &'static str {
        "rows alone and among others"
    }

    fn types(&self) -> [ElementType; 2] {
        [self.ty; 2]
    }

    fn compile(&self, device: &Device, _: Option<Kernel>) -> Result<()> {
        self.results(device, false).map(drop)
    }

    fn run<'a>(&'a self, device: &'a Device, _: Option<Kernel>) -> Running<'a> {
        Box::pin(self.check(device))
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self:?}", self.name())
    }
}
