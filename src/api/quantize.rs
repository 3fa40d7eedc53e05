//! Activations in blocks of FP8.

use super::{
    expr::acc,
    job::Job,
    launch::Launch,
    plan::Plan,
    storage::Dynamic,
    tensor::Tensor,
    view::{View, ViewMut},
};
use crate::{
    base::{
        error::{Result, ensure},
        numeric::ElementType::{BF16, E4M3, F16, F32},
        operand::{Operand, Slot},
        quantized::FP8_BLOCK,
    },
    codegen::epilogue::{Epilogue, Function, Term, Terms},
    ops::{
        Schedule,
        gemm::fp8_blocks,
        rows::{Fold, Folded, Unfolded},
    },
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

    /// Enqueues the operation and returns. The codes have the input's shape, and the scales have
    /// ⌈K / 128⌉ for its last axis.
    pub fn run<'d, T, S>(
        &self,
        codes: impl Into<ViewMut<'d, T>>,
        scales: impl Into<ViewMut<'d, S>>,
    ) -> Result<()> {
        self.bind(codes, scales)?.run()
    }

    /// [`run`](Self::run), to do later, again and again, or in a [`Graph`](crate::Graph).
    pub fn bind<'d, T, S>(
        &self,
        codes: impl Into<ViewMut<'d, T>>,
        scales: impl Into<ViewMut<'d, S>>,
    ) -> Result<Launch> {
        let mut job = Job::new(codes.into().0.erased());
        self.schedule(&mut job, scales.into().0.erased()).and_then(|steps| job.bind(steps, None))
    }

    /// [`bind`](Self::bind), with [workspace of its own](crate::Gemm::bind_allocating).
    pub fn bind_allocating<'d, T, S>(
        &self,
        codes: impl Into<ViewMut<'d, T>>,
        scales: impl Into<ViewMut<'d, S>>,
        mut allocate: impl FnMut(usize) -> Result<Tensor<u8>>,
    ) -> Result<Launch> {
        let mut job = Job::new(codes.into().0.erased());
        let schedule = self.schedule(&mut job, scales.into().0.erased())?;
        job.bind(schedule, Some(&mut allocate))
    }

    /// Compiles its kernels for outputs like these, and runs nothing.
    pub fn plan<'d, T, S>(
        &self,
        codes: impl Into<View<'d, T>>,
        scales: impl Into<View<'d, S>>,
    ) -> Result<Plan<()>> {
        let mut job = Job::new(codes.into().erased());
        self.schedule(&mut job, scales.into().erased()).and_then(|steps| job.plan(steps))
    }

    fn schedule<'j>(&self, job: &mut Job<'j>, scales: View<'j, Dynamic>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let (x, codes) = (job.input(Slot::A, self.0)?, job.output(Slot::D, job.d)?);
        let (scales, shape) = (job.output(Slot::Scales, scales)?, self.0.shape());
        let [batch, m, k] = shape.matrices();
        let (ty, blocks) = (x.ty, shape.with_columns(k.div_ceil(FP8_BLOCK)));
        ensure!(
            matches!(ty, F16 | BF16 | F32),
            InvalidProblem,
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
        let all = [x, codes, scales];
        let is_plain = all.iter().all(|x| x.layout.interleave.is_none());
        ensure!(is_plain, NotSupported, "blocks of FP8 cannot be interleaved");
        let as_matrix = |x: Operand| {
            let layout = x.layout.reshape([batch * m, x.layout.extents[2]].into());
            layout.map(|layout| Operand { layout, ..x })
        };
        let [x, codes, scales] = match all.map(as_matrix) {
            [Ok(x), Ok(codes), Ok(scales)] => [x, codes, scales],
            _ => all,
        };

        let scale =
            Epilogue::new(F32, F32, &job.epilogue(&(acc().max(LEAST) / GREATEST), blocks)?)?;
        let of = |expression: &[Term]| Terms { expression: expression.into(), ..Terms::default() };
        let mut schedule = Schedule::default();
        for ((x, codes), scales) in x.matrices().zip(codes.matrices()).zip(scales.matrices()) {
            for ([x, codes], scales) in fp8_blocks([x, codes], scales) {
                let sizes = of(&[Term::Tensor(x), Term::Apply(Function::Abs, [0; 3])]);
                let sizes = Unfolded::new(x.layout.extents, Epilogue::source(&sizes, F32, true)?)?;
                let (fold, epilogue) =
                    (Fold::Best { largest: true, nan_wins: true }, scale.clone());
                let to = Folded { fold, ranks: 1, values: Some(scales), indices: None, epilogue };
                schedule.fold(&sizes, &to, 0, job.caps())?;
                let [x, scales] = [x, scales.broadcast(x.layout.shape())?].map(Term::Tensor);
                let quotient = of(&[x, scales, Term::Apply(Function::Div, [0, 1, 1])]);
                schedule.append(Schedule::map(quotient, codes, job.caps())?);
            }
        }
        Ok(schedule)
    }
}
