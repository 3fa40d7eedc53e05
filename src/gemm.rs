//! The description of a product.

use crate::{
    epilogue::{Scales, Terms},
    error::{Result, ensure},
    expr::Activation,
    kernel::{Family, Kernel},
    operand::{Operand, Slot},
    plan::Plan,
    problem::{Factors, Precision, Problem},
    tensor::Dynamic,
    view::{View, ViewMut},
};

/// `D = activation(alpha·A·B + beta·C + bias)`, in one fused kernel.
///
/// A is M × K, B is K × N and D is M × N, each in any layout. A and B may be one matrix or a batch
/// as long as D's. C and the bias broadcast against D, and they and D may each have any type.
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
#[derive(Clone, Copy, Debug)]
#[must_use = "a Gemm does nothing until it is run"]
pub struct Gemm<'a> {
    a: View<'a, Dynamic>,
    b: View<'a, Dynamic>,
    c: Option<View<'a, Dynamic>>,
    bias: Option<View<'a, Dynamic>>,
    alpha: f64,
    beta: Option<f64>,
    activation: Option<Activation>,
    precision: Precision,
    pub(crate) kernel: Option<Kernel>,
}

impl<'a> Gemm<'a> {
    /// The product `a·b`. Their types must match, though signed and unsigned integers of one width
    /// may be mixed.
    pub fn new<A, B>(a: impl Into<View<'a, A>>, b: impl Into<View<'a, B>>) -> Self {
        Self {
            a: a.into().erased(),
            b: b.into().erased(),
            c: None,
            bias: None,
            alpha: 1.0,
            beta: None,
            activation: None,
            precision: Precision::Full,
            kernel: None,
        }
    }

    /// Scales the product. The default is 1; with 0, A and B are not read.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Adds `beta·C`, where C is D's old value unless [`c`](Self::c) gives another. With 0, C is
    /// not read.
    pub fn beta(self, beta: f64) -> Self {
        Self { beta: Some(beta), ..self }
    }

    /// Adds `beta·c`. Here beta defaults to 1.
    pub fn c<T>(self, c: impl Into<View<'a, T>>) -> Self {
        Self { c: Some(c.into().erased()), ..self }
    }

    /// Adds `bias`. A vector is added to every row, and its transpose to every column.
    pub fn bias<T>(self, bias: impl Into<View<'a, T>>) -> Self {
        Self { bias: Some(bias.into().erased()), ..self }
    }

    /// Applies `activation` last, before the result is rounded to D's type.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    /// Allows faster, less exact arithmetic.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Uses this kernel, or fails, instead of selecting one.
    pub fn kernel(self, kernel: Kernel) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    /// The kernels that selection chooses among for these types on this device.
    pub fn candidates(&self) -> Result<Vec<Kernel>> {
        let factors = Factors::new(self.a.storage.ty, self.b.storage.ty, self.precision)?;
        let of = |family| self.a.storage.device.candidates(family, factors).unwrap_or_default();
        Ok(Family::ALL.into_iter().flat_map(of).collect())
    }

    /// Enqueues the product into `d` and returns. The first product of its kind compiles a kernel.
    pub fn run<'d, T>(&self, d: impl Into<ViewMut<'d, T>>) -> Result<()> {
        let d = d.into().0.erased();
        self.plan(d)?.bind_unchecked(self, d)?.run()
    }

    /// Selects and compiles a kernel for an output like `d`, and runs nothing.
    pub fn plan<'d, T>(&self, d: impl Into<View<'d, T>>) -> Result<Plan> {
        let d = d.into().erased();
        let device = d.storage.device.clone();
        Ok(Plan { compiled: device.compile((self.problem(d)?, self.kernel))?, device })
    }

    /// The operand in `slot`, if there is one.
    pub(crate) fn view(&self, slot: Slot, d: View<'a, Dynamic>) -> Option<View<'a, Dynamic>> {
        match slot {
            Slot::A => Some(self.a),
            Slot::B => Some(self.b),
            Slot::C => self.c,
            Slot::Bias => self.bias,
            Slot::D => Some(d),
            Slot::Workspace(_) => None,
        }
    }

    pub(crate) fn scales(&self) -> Scales {
        Scales { alpha: self.alpha, beta: self.beta.unwrap_or(1.0) }
    }

    pub(crate) fn problem(&self, d: View<'a, Dynamic>) -> Result<Problem> {
        let operand = |slot, view: View<'_, Dynamic>| {
            let (own, d) = (&view.storage.device, &d.storage.device);
            ensure!(
                own.is(d),
                InvalidProblem,
                "{slot:?} is on {own:?} and D on a separately opened {d:?}: \
                 make all operands with one Device or its clones"
            );
            Ok(Operand { slot, ty: view.storage.ty, layout: view.rebased().1 })
        };
        let c = match self.c {
            Some(c) => Some(operand(Slot::C, c)?),
            None => self.beta.map(|_| operand(Slot::D, d)).transpose()?,
        };
        let bias = self.bias.map(|bias| operand(Slot::Bias, bias)).transpose()?;
        let operands = [operand(Slot::A, self.a)?, operand(Slot::B, self.b)?, operand(Slot::D, d)?];
        Problem::new(operands, Terms { c, bias, activation: self.activation }, self.precision)
    }
}
