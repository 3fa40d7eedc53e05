//! Activations in blocks of FP8.

use super::{
    expr::acc,
    job::{Job, verbs},
    storage::Dynamic,
    view::View,
};
use crate::{
    base::{
        error::{Result, ensure},
        numeric::ElementType::{BF16, E4M3, F16, F32},
        operand::Slot,
        quantized::FP8_BLOCK,
    },
    codegen::epilogue::Epilogue,
    ops::Schedule,
};

/// The greatest `e4m3`, and the least magnitude that is scaled to it.
const GREATEST: f64 = 448.0;
const LEAST: f64 = 1e-4;

/// Rounds floats to `e4m3`, with an `f32` scale for each 128 elements of a row, as DeepSeek does.
///
/// A scale is `max(|x|, 10⁻⁴) / 448` over its block, and a code is `x / scale`. A product by weights
/// in [blocks of FP8](crate::Quantized::from_block_fp8) takes both.
///
/// ```
/// use warptile::{Device, E4M3, Element, Gemm, Quantize, Quantized, Tensor, formats::Floats};
///
/// let device = Device::open()?;
/// let w = Quantized::from_block_fp8(&device, [1, 2], &[E4M3::from_f64(1.); 2], Floats::F32(&[3.]))?;
/// let x = Tensor::from_slice(&device, [1, 2], &[896f32, -16.])?;
/// let mut codes = Tensor::<E4M3>::zeros(&device, [1, 2])?;
/// let mut scales = Tensor::<f32>::zeros(&device, [1, 1])?;
/// let mut y = Tensor::<i32>::zeros(&device, [1, 1])?;
///
/// Quantize::new(&x).run(&mut codes, &mut scales)?;
/// Gemm::quantized(&codes, &w).a_scales(&scales).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [2640]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Quantize does nothing until it is run"]
pub struct Quantize<'a>(View<'a, Dynamic>);

impl<'a> Quantize<'a> {
    /// The input is `f16`, `bf16` or `f32`.
    pub fn new<T>(input: impl Into<View<'a, T>>) -> Self {
        Self(input.into().erased())
    }

    verbs!(
        /// Enqueues the operation and returns. The codes have the input's shape, and the scales have
        /// ⌈K / 128⌉ for its last axis.
        <T, S> codes: T, scales: S
    );

    fn schedule<'j>(&self, job: &mut Job<'j>, scales: View<'j, Dynamic>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (x, codes) = (job.input(Slot::A, self.0)?, job.output(Slot::D, job.d)?);
        let (scales, shape) = (job.output(Slot::Scales, scales)?, self.0.shape());
        let [.., k] = shape.extents;
        let (ty, blocks) = (x.ty, shape.with_columns(k.div_ceil(FP8_BLOCK)));
        ensure!(
            matches!(ty, F16 | BF16 | F32),
            NotSupported,
            "only f16, bf16 and f32 can be quantised, not {ty}"
        );
        for (name, output, ty, wanted) in
            [("codes", codes, E4M3, shape), ("scales", scales, F32, blocks)]
        {
            let given = output.layout.shape();
            ensure!(
                (output.ty, given) == (ty, wanted),
                InvalidProblem,
                "the input is {shape}, so the {name} must be {wanted} {ty}, not {given} {}",
                output.ty
            );
        }
        let scale = job.epilogue(&(acc().max(LEAST) / GREATEST), blocks)?;
        Schedule::quantize([x, codes, scales], &Epilogue::new(F32, F32, &scale)?, job.caps())
    }
}
