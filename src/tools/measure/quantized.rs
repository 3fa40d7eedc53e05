//! Products by quantised weights, beside the dense product of their shape.

use std::{fmt, str::FromStr, sync::Mutex};

use super::{Bench, Check, Entry, Relative};
use crate::{
    api::{
        gemm::Gemm,
        plan::Plan,
        quantize::Quantize,
        quantized::Quantized,
        storage::Dynamic,
        tensor::Tensor,
        view::{View, ViewMut},
    },
    base::{
        error::{Error, Result, ensure, error},
        numeric::ElementType::{self, BF16, E4M3, F16, F32},
        parallel::parallel_map,
        quantized::FP8_BLOCK,
        sync::lock,
    },
    ops::gemm::{Kernel, SplitK},
    runtime::timing::{Launches, rotation},
    tools::reference::{
        Mismatch,
        weights::{Grouped, Line, Sample, WeightFormat},
    },
};

/// About how many rows of A, and of the weights, are checked: evenly spread, and the last.
const CHECKED: [usize; 2] = [16, 96];

/// A format of weights, by its name: a GGUF type, `block-fp8`, or one of `int4`, `int8`, `gptq`,
/// `act-order` and `awq` with the size of a group, as in `int4-g128`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weighting(String, WeightFormat);

/// An M × K matrix by N × K weights.
#[derive(Clone, Debug)]
pub struct QuantizedCase {
    /// How they are stored. The scales of groups have A's type.
    pub weights: Weighting,
    /// M, N and K.
    pub extents: [usize; 3],
    /// A's type. An `e4m3` A has a scale for each block, and D is then `bf16`.
    pub ty: ElementType,
    /// How K is split, if not as selection likes.
    pub split: Option<SplitK>,
}

impl FromStr for Weighting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let grouped = || {
            let (name, size) = text.rsplit_once("-g")?;
            let (kind, bits) = match name {
                "int4" => (Grouped::Symmetric, 4),
                "int8" => (Grouped::Symmetric, 8),
                "gptq" => (Grouped::Gptq, 4),
                "act-order" => (Grouped::ActOrder, 4),
                "awq" => (Grouped::Awq, 4),
                _ => return None,
            };
            let size = size.parse().ok().filter(|size| (1..=1 << 16).contains(size))?;
            Some(WeightFormat::Grouped(kind, bits, size, F16))
        };
        let format = text.parse().ok().map(WeightFormat::Gguf).or_else(grouped);
        let format = format.or((text == "block-fp8").then_some(WeightFormat::BlockFp8));
        format.map(|format| Self(text.into(), format)).ok_or_else(|| {
            error!(
                InvalidProblem,
                "a format is a GGUF type such as q4_k, block-fp8, or one of int4, int8, gptq, \
                 act-order and awq with a group, as in int4-g128"
            )
        })
    }
}

impl Weighting {
    /// The type of the floats that go with an A of `ty`, and the format whose scales have it.
    pub(super) fn for_a(&self, ty: ElementType) -> Result<(ElementType, WeightFormat)> {
        let floats = if ty == E4M3 { BF16 } else { ty };
        ensure!(matches!(floats, F16 | BF16 | F32), NotSupported, "A cannot be {ty}");
        Ok(match self.1 {
            WeightFormat::Grouped(kind, bits, size, _) => {
                (floats, WeightFormat::Grouped(kind, bits, size, floats))
            }
            format => (floats, format),
        })
    }

    /// Enough to plan the product of `a` by `n` rows of such weights.
    pub fn blank(&self, a: &Tensor<Dynamic>, n: usize) -> Result<BlankWeights> {
        let (device, ty, [batch, m, k]) = (a.device(), a.element_type(), a.extents());
        ensure!(k <= 1 << 24, NotSupported, "rows of {k} weights are too long");
        // AWQ packs eight rows together.
        let weights = Sample::new(self.for_a(ty)?.1, [8, k], 0)?.load(device)?.blank(n)?;
        let scales = (ty == E4M3).then(|| Tensor::zeros(device, [batch, m, k.div_ceil(FP8_BLOCK)]));
        Ok(BlankWeights { weights, a_scales: scales.transpose()? })
    }
}

/// Weights of no particular values, with any scales that A needs.
#[derive(Debug)]
pub struct BlankWeights {
    weights: Quantized,
    a_scales: Option<Tensor<f32>>,
}

impl BlankWeights {
    /// The product of `a` by them.
    pub fn gemm<'a>(&'a self, a: View<'a, Dynamic>) -> Gemm<'a> {
        self.a_scales.iter().fold(Gemm::quantized(a, &self.weights), Gemm::a_scales)
    }
}

/// The activations and the result, which all copies of the weights share.
pub(super) struct Operands {
    pub a: Tensor<Dynamic>,
    scales: Option<Tensor<f32>>,
    pub d: Tensor<Dynamic>,
}

impl Operands {
    pub fn gemm<'a>(&'a self, w: &'a Quantized) -> Gemm<'a> {
        self.scales.iter().fold(Gemm::quantized(&self.a, w), Gemm::a_scales)
    }

    pub fn row_of_a(&self, row: usize) -> Result<Vec<f64>> {
        let mut a = self.a.view().rows(row..=row)?.to_f64_vec()?;
        if let Some(scales) = &self.scales {
            for (block, scale) in
                a.chunks_mut(FP8_BLOCK).zip(scales.view().rows(row..=row)?.to_f64_vec()?)
            {
                block.iter_mut().for_each(|x| *x *= scale);
            }
        }
        Ok(a)
    }

    fn check(&self, sample: &Sample) -> Result<Check> {
        let ([_, m, n], [a_ty, d_ty]) =
            (self.d.extents(), [&self.a, &self.d].map(Tensor::element_type));
        let [rows, columns] = [(m, CHECKED[0]), (n, CHECKED[1])]
            .map(|(all, most)| (0..all).step_by(all.div_ceil(most)).chain([all - 1]));
        let weights: Vec<_> = columns.map(|j| (j, Line::new(sample.row(j), a_ty))).collect();
        let mut found = Mismatch::default();
        for i in rows {
            let (a, d) =
                (Line::new(self.row_of_a(i)?, a_ty), self.d.view().rows(i..=i)?.to_f64_vec()?);
            for (j, w) in &weights {
                found.compare([0, i, *j], d[*j], a.dot(w, a_ty).map(|x| d_ty.round(x)));
            }
        }
        Ok(found.verdict().map_or_else(|why| Check::Wrong(why.to_string()), |()| Check::Passed))
    }
}

impl Bench {
    /// Checks and times the selected kernel if it is wanted, and each shipped one that `is_wanted`.
    pub fn quantized(
        &self,
        case: &QuantizedCase,
        is_wanted: impl Fn(Option<Kernel>) -> bool,
    ) -> Result<Relative> {
        let (&QuantizedCase { extents: [m, n, k], ty, split, .. }, device) = (case, &self.device);
        let (backend, (floats, format)) = (device.backend(), case.weights.for_a(ty)?);
        ensure!(n.saturating_mul(k) <= 1 << 36, NotSupported, "{n}x{k} weights are too many");
        let sample = Sample::new(format, [n, k], self.method.seed)?;
        let (own, operands) = (sample.load(device)?, self.operands([m, n, k], ty, floats)?);
        let (_, copies) = rotation(backend.caps(), [own.bytes()], self.cache_bytes);
        let mut all = (1..copies).map(|_| own.try_clone()).collect::<Result<Vec<_>>>()?;
        all.push(own);

        let shipped = operands.gemm(&all[0]).candidates()?.into_iter().map(Some);
        let kernels: Vec<_> = [None].into_iter().chain(shipped).filter(|&x| is_wanted(x)).collect();
        ensure!(!kernels.is_empty(), NotSupported, "no kernel that takes these has such a name");
        let (turn, checks) = (Mutex::new(()), self.method.checks);
        let enter = |kernel: Option<Kernel>| -> Result<_> {
            let gemm = |w| {
                let gemm = split.into_iter().fold(operands.gemm(w), Gemm::split_k);
                kernel.into_iter().fold(gemm, Gemm::kernel)
            };
            let bind = |w| Ok(gemm(w).bind(ViewMut(operands.d.view()))?.commands);
            let launches = all.iter().map(bind).collect::<Result<Vec<_>>>()?;
            let _turn = lock(&turn);
            ViewMut(operands.d.view()).fill(f32::NAN)?;
            backend.submit(&launches[0])?;
            let check = if checks { operands.check(&sample)? } else { Check::Skipped };
            Ok((gemm(&all[0]).plan(&operands.d)?, Launches::new(backend, &launches), check))
        };
        let entries = parallel_map(kernels.iter(), |&kernel| Entry::of(kernel, enter(kernel)));
        let dense = ("dense", Entry::of(None, self.dense(&operands)));
        // The weights count as their file holds them.
        let bytes = sample.lengths().into_iter().sum::<usize>();
        Ok(self.beside(entries, dense, copies, [bytes as f64, 2.0 * m as f64 * (n * k) as f64]))
    }

    pub(super) fn operands(
        &self,
        [m, n, k]: [usize; 3],
        ty: ElementType,
        floats: ElementType,
    ) -> Result<Operands> {
        let device = &self.device;
        let (a, d) =
            (self.random(floats, [m, k], 1, 0)?, Tensor::zeros_of(device, floats, [m, n])?);
        if ty == floats {
            return Ok(Operands { a, scales: None, d });
        }
        let mut codes = Tensor::zeros_of(device, ty, [m, k])?;
        let mut scales = Tensor::zeros(device, [m, k.div_ceil(FP8_BLOCK)])?;
        Quantize::new(&a).run(&mut codes, &mut scales)?;
        Ok(Operands { a: codes, scales: Some(scales), d })
    }

    fn dense(&self, Operands { a, d, .. }: &Operands) -> Result<(Plan, Launches<'_>, Check)> {
        let (backend, ty, [n, k]) =
            (self.device.backend(), a.element_type(), [d, a].map(|x| x.extents()[2]));
        let (_, copies) = rotation(backend.caps(), [ty.bytes(n * k)], self.cache_bytes);
        let all = self.random(ty, [n, k], copies, 1)?;
        let gemm = |copy| Ok(Gemm::new(a, all.view().batches(copy..=copy)?.t()));
        let bind = |copy| Ok(gemm(copy)?.bind(ViewMut(d.view()))?.commands);
        let launches = (0..copies).map(bind).collect::<Result<Vec<_>>>()?;
        Ok((gemm(0)?.plan(d)?, Launches::new(backend, &launches), Check::Skipped))
    }
}

impl fmt::Display for Weighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for QuantizedCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { weights, extents: [m, n, k], ty, .. } = self;
        write!(f, "{m}x{n}x{k} {ty} by {weights}")
    }
}
