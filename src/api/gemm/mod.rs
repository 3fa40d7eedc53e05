//! The description of a product.

mod bind;
mod irregular;
mod list;
mod problem;

use std::sync::Arc;

use num_complex::Complex;

use super::{
    device::Device,
    expr::Expr,
    launch::{Allocate, Launch},
    plan::Plan,
    quantized::Quantized,
    rows::reduce::Reduction,
    storage::Dynamic,
    tensor::Tensor,
    view::{View, ViewMut},
};
use crate::{
    base::{
        error::{ErrorKind, Result},
        layout::{COLUMN, ROW},
        numeric::{Rounding, Scalar},
    },
    codegen::{epilogue::Edition, formula::Activation},
    ops::gemm::{self, Constraints, Factors, Family, Kernel, Precision, SplitK, Triangle},
    runtime::{Request, tune},
};

/// `D = activation(alpha·A·B + beta·C + bias)`, or any other [epilogue](Self::epilogue) of A·B.
///
/// A is M × K, B is K × N and D is M × N, each in any layout. The batches of A and B broadcast
/// against D's, axis by axis. C and the bias broadcast against D, and they and D may each have any type.
///
/// ```
/// use warptile::{Activation, Device, Gemm, Tensor};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [1, 2], &[1f32, 2.])?;
/// let w = Tensor::from_slice(&device, [2, 2], &[3f32, 4., -5., -6.])?;
/// let bias = Tensor::from_slice(&device, [2], &[0.5f32, 0.5])?;
/// let mut y = Tensor::<f32>::zeros(&device, [1, 2])?;
///
/// Gemm::new(&x, w.t()).bias(&bias).activation(Activation::Relu).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [11.5, 0.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a Gemm does nothing until it is run"]
pub struct Gemm<'a> {
    a: View<'a, Dynamic>,
    b: View<'a, Dynamic>,
    /// What B's words hold, if it is quantised.
    weights: Option<&'a Quantized>,
    a_scales: Option<View<'a, Dynamic>>,
    c: Option<View<'a, Dynamic>>,
    bias: Option<View<'a, Dynamic>>,
    alpha: Option<Complex<f64>>,
    beta: Option<Complex<f64>>,
    activation: Option<Activation>,
    gated: bool,
    expression: Option<Expr<'a>>,
    /// With the axis of D that is left: [`ROW`] for a value for each row.
    reduction: Option<(Reduction, usize)>,
    indices: Option<View<'a, Dynamic>>,
    ends: Option<View<'a, Dynamic>>,
    gathered: Option<View<'a, Dynamic>>,
    scattered: Option<View<'a, Dynamic>>,
    triangle: Option<Triangle>,
    mirrored: bool,
    zeroes_rest: bool,
    conjugates: [bool; 2],
    rounding: Rounding,
    precision: Precision,
    is_batch_invariant: bool,
    pub(crate) constraints: Constraints,
}

impl<'a> Gemm<'a> {
    /// The product `a·b`. Their types must match, though signed and unsigned integers of one width
    /// may be mixed, and so may the 8-bit floats. A wider float may also meet any narrower float, or
    /// integers of 4 or 8 bits: the product is then that of the wider type.
    pub fn new<A, B>(a: impl Into<View<'a, A>>, b: impl Into<View<'a, B>>) -> Self {
        Self {
            a: a.into().erased(),
            b: b.into().erased(),
            weights: None,
            a_scales: None,
            c: None,
            bias: None,
            alpha: None,
            beta: None,
            activation: None,
            gated: false,
            expression: None,
            reduction: None,
            indices: None,
            ends: None,
            gathered: None,
            scattered: None,
            triangle: None,
            mirrored: false,
            zeroes_rest: false,
            conjugates: [false; 2],
            rounding: Rounding::default(),
            precision: Precision::Full,
            is_batch_invariant: false,
            constraints: Constraints::default(),
        }
    }

    /// The product `a·wᵀ` of an M × K `a` of `f16`, `bf16` or `f32`, and N × K weights. With
    /// [`a_scales`](Self::a_scales), `a` is `e4m3`.
    ///
    /// It equals that with the dequantised weights, each of which may be rounded once to A's type.
    pub fn quantized<A>(a: impl Into<View<'a, A>>, w: &'a Quantized) -> Self {
        Self { weights: Some(w), ..Self::new(a, w.words.t()) }
    }

    /// Makes an `e4m3` A the codes of activations in [blocks of FP8](crate::Quantize), which have
    /// these scales. The weights must be in such blocks too.
    pub fn a_scales<T>(self, scales: impl Into<View<'a, T>>) -> Self {
        Self { a_scales: Some(scales.into().erased()), ..self }
    }

    /// Scales the product. The default is 1; with 0, A and B are not read. This and beta may be
    /// complex if the factors or D are.
    pub fn alpha(self, alpha: impl Into<Scalar>) -> Self {
        Self { alpha: Some(alpha.into().0), ..self }
    }

    /// Adds `beta·C`, where C is D's old value unless [`c`](Self::c) gives another. With 0, C is
    /// not read.
    pub fn beta(self, beta: impl Into<Scalar>) -> Self {
        Self { beta: Some(beta.into().0), ..self }
    }

    /// Adds `beta·c`. Here beta defaults to 1.
    pub fn c<T>(self, c: impl Into<View<'a, T>>) -> Self {
        Self { c: Some(c.into().erased()), ..self }
    }

    /// Adds `bias`. A vector is added to every row, and its transpose to every column.
    pub fn bias<T>(self, bias: impl Into<View<'a, T>>) -> Self {
        Self { bias: Some(bias.into().erased()), ..self }
    }

    /// Applies `activation` to the sum of those terms.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Stores `expression`, in which [`acc`](crate::acc) is the result of all the above, and of
    /// any earlier expression.
    pub fn epilogue(self, expression: Expr<'a>) -> Self {
        Self { expression: Some(expression.following(self.expression.as_ref())), ..self }
    }

    /// `activation(A·B₁) * (A·B₂)` in one product, as in SwiGLU and GeGLU. B's even columns are B₁'s
    /// and its odd ones B₂'s, and so are the bias's; D has half as many. The factors are real floats.
    ///
    /// ```
    /// use warptile::{Activation, Device, Gemm, Tensor};
    ///
    /// let device = Device::open()?;
    /// let gate = Tensor::from_slice(&device, [2, 1], &[2f32, -2.])?; // N × K, as layers store them
    /// let up = Tensor::from_slice(&device, [2, 1], &[5f32, 7.])?;
    /// let w = Tensor::<f32>::alternating_rows(&gate, &up)?;
    /// let x = Tensor::from_slice(&device, [1, 1], &[3f32])?;
    /// let mut y = Tensor::<f32>::zeros(&device, [1, 2])?;
    ///
    /// Gemm::new(&x, w.t()).gated(Activation::Relu).run(&mut y)?;
    /// assert_eq!(y.to_vec()?, [90., 0.]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn gated(self, activation: Activation) -> Self {
        Self { gated: true, ..self.activation(activation) }
    }

    /// Gives one value for each row of D, in place of D. The output is as for [`Reduce`](crate::Reduce).
    /// To keep D too, [save](Expr::save) it in the epilogue.
    ///
    /// D's elements are `i32` if the factors and the output are integers, and otherwise floats.
    ///
    /// ```
    /// use warptile::{Device, Gemm, Reduction, Tensor};
    ///
    /// let device = Device::open()?;
    /// let queries = Tensor::from_slice(&device, [2, 1], &[1f32, -1.])?;
    /// let points = Tensor::from_slice(&device, [3, 1], &[2f32, -4., 3.])?;
    /// let mut scores = Tensor::<f32>::zeros(&device, [2])?;
    /// let mut best = Tensor::<i32>::zeros(&device, [2])?;
    ///
    /// let search = Gemm::new(&queries, points.t()).reduce_rows(Reduction::Max);
    /// search.indices(&mut best).run(&mut scores)?;
    /// assert_eq!((scores.to_vec()?, best.to_vec()?), (vec![3., 4.], vec![2, 1]));
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn reduce_rows(self, reduction: Reduction) -> Self {
        Self { reduction: Some((reduction, ROW)), ..self }
    }

    /// [`reduce_rows`](Self::reduce_rows), for the rows of Dᵀ.
    pub fn reduce_columns(self, reduction: Reduction) -> Self {
        Self { reduction: Some((reduction, COLUMN)), ..self }
    }

    /// Also stores where each maximum or minimum is, as `i32`, in a view like the output.
    pub fn indices<T>(self, indices: impl Into<ViewMut<'a, T>>) -> Self {
        Self { indices: Some(indices.into().0.erased()), ..self }
    }

    /// Takes the complex conjugate of A. With a transposed view, that is BLAS's `C` operation.
    pub fn conjugate_a(mut self) -> Self {
        self.conjugates[0] = true;
        self
    }

    /// Takes the complex conjugate of B.
    pub fn conjugate_b(mut self) -> Self {
        self.conjugates[1] = true;
        self
    }

    /// How the result is rounded to D's type.
    pub fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// Allows faster, less exact arithmetic.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Gives each row of D the same bits whatever M, the batch and the other rows are, so that a
    /// server's answer does not depend on what it was batched with.
    ///
    /// It forgoes the kernels for few rows, and splits K only as [`split_k`](Self::split_k) says.
    /// Rows and columns cannot be summed.
    pub fn batch_invariant(self) -> Self {
        Self { is_batch_invariant: true, ..self }
    }

    /// Uses this kernel, or fails, instead of selecting one. K is then split only on request.
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.constraints.kernel = Some(kernel);
        self
    }

    /// Splits K in this way, instead of as selection would.
    pub fn split_k(mut self, split: SplitK) -> Self {
        self.constraints.split = Some(split);
        self
    }

    /// CUTLASS's `can_implement`: whether `kernel` can compute this product from A and B as they
    /// lie. It compiles nothing. The error's [kind](crate::ErrorKind) says why not:
    ///
    /// - `InvalidProblem`: the operands make no product.
    /// - `NotSupported`: the kernel cannot be built for this device, or does not take these types.
    /// - `InvalidLayout`: a factor is not contiguous along an axis that the kernel can read.
    /// - `MisalignedOperand`: it is, but not in whole, aligned vectors.
    ///
    /// Unlike in CUTLASS, the last two do not stop the product: it copies that factor first.
    pub fn can_implement<'d, T>(&self, kernel: Kernel, d: impl Into<View<'d, T>>) -> Result<()> {
        let d = d.into().erased();
        let (problem, device) = (self.problem(d)?, &d.storage.device);
        let choice = device
            .runtime
            .select(&problem, Constraints { kernel: Some(kernel), ..self.constraints })?;
        let caps = device.backend().caps();
        if caps.compiles() {
            // The real output and epilogue may need more than selection's trial did.
            for spec in choice.schedule(&problem, caps)?.specs {
                spec.source(caps).map_err(|why| why.context(format!("cannot use {kernel}")))?;
            }
        }
        gemm::check_in_place(&problem, kernel, caps)
    }

    /// The shipped kernels of every family that can multiply these types on this device.
    pub fn candidates(&self) -> Result<Vec<Kernel>> {
        let weights = self.weights.map(|weights| weights.packing.encoding);
        let b = weights.map_or(self.b.ty, |_| self.a.ty);
        let factors = Factors { weights, ..Factors::new(self.a.ty, b, self.precision)? };
        let of =
            |family| self.a.storage.device.runtime.candidates(family, factors).unwrap_or_default();
        Ok(Family::ALL.into_iter().flat_map(of).collect())
    }

    /// Enqueues the product into `d` and returns. The first product of its kind compiles a kernel.
    /// If there is no room for the best kernel's workspace, a slower one runs.
    pub fn run<'d, T>(&self, d: impl Into<ViewMut<'d, T>>) -> Result<()> {
        self.bind(d)?.run()
    }

    /// [`run`](Self::run), to do later, again and again, or in a [`Graph`](crate::Graph).
    pub fn bind<'d, T>(&self, d: impl Into<ViewMut<'d, T>>) -> Result<Launch> {
        self.bind_with(d.into().0.erased(), None)
    }

    /// [`bind`](Self::bind), with workspace of its own, so that it may run beside other launches.
    /// If it needs any, `allocate` is asked for so many bytes, at a multiple of 16.
    pub fn bind_allocating<'d, T>(
        &self,
        d: impl Into<ViewMut<'d, T>>,
        mut allocate: impl FnMut(usize) -> Result<Tensor<u8>>,
    ) -> Result<Launch> {
        self.bind_with(d.into().0.erased(), Some(&mut allocate))
    }

    fn bind_with(
        &self,
        d: View<'_, Dynamic>,
        mut allocate: Option<Allocate<'_>>,
    ) -> Result<Launch> {
        let first = allocate.as_mut().map(|allocate| allocate as Allocate<'_>);
        self.plan(d)?.bind_unchecked(self, d, first).or_else(|why| {
            if why.kind() != ErrorKind::OutOfMemory {
                return Err(why);
            }
            log::warn!("{why}: using a slower kernel");
            let frugal = Self {
                constraints: Constraints { frugal: true, ..self.constraints },
                ..self.clone()
            };
            frugal.plan(d)?.bind_unchecked(self, d, allocate)
        })
    }

    /// Selects and compiles a kernel for an output like `d`. It runs nothing, unless the device was
    /// opened to [tune](crate::DeviceOptions::tune_on_first_use).
    pub fn plan<'d, T>(&self, d: impl Into<View<'d, T>>) -> Result<Plan> {
        self.plan_after(d.into().erased(), |device, request| {
            if device.runtime.winners.on_first_use && !device.runtime.has_compiled(request) {
                tune::if_new(&device.runtime, request, self.scales());
            }
            Ok(())
        })
    }

    /// [`plan`](Self::plan), after checking and timing a dozen kernels and splits of K. The device
    /// keeps the winner for all products of this class, and adds it to its
    /// [file](crate::DeviceOptions::tuning_file) if it has one.
    ///
    /// Each call tunes afresh, which takes about a second beside compiling. It works on scratch
    /// operands laid out like these, and neither reads nor writes any tensor of the caller's. A
    /// forced [split](Self::split_k) stays, and a named [kernel](Self::kernel) leaves nothing to tune.
    pub fn tune<'d, T>(&self, d: impl Into<View<'d, T>>) -> Result<Plan> {
        self.plan_after(d.into().erased(), |device, x| {
            tune::afresh(&device.runtime, x, self.scales())
        })
    }

    fn plan_after(
        &self,
        d: View<'a, Dynamic>,
        tune: impl FnOnce(&Device, &Request) -> Result<()>,
    ) -> Result<Plan> {
        let (device, mut request) =
            (d.storage.device.clone(), (self.problem(d)?, self.constraints));
        let older =
            device.runtime.older_request(&request, || self.problem_in(Edition::First, d))?;
        let asked = older.map(|older| Arc::new(std::mem::replace(&mut request, older).0));
        tune(&device, &request)?;
        Ok(Plan::of_product(&device, device.runtime.compile(request)?, asked))
    }
}
