//! One product: put on a device, run, and judged.

use std::fmt;

use num_complex::Complex;

use super::{
    data::{self, Data, Host, Operands},
    group::{Check, Running, Verdict},
};
use crate::{
    api::{device::Device, gemm::Gemm, plan::Plan, tensor::Tensor},
    base::{
        error::Result,
        layout::Layout,
        numeric::{ElementType, Rounding},
    },
    codegen::formula::Activation,
    ops::gemm::{Factors, Family, Kernel, Precision, SplitK},
    tools::reference::{Matrix, Product},
};

/// Results that take more multiply-adds than this are screened instead of recomputed.
const RECOMPUTED_WORK: usize = 1 << 28;

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub name: &'static str,
    pub factors: Factors,
    pub a: Layout,
    /// K × N.
    pub b: Layout,
    pub d: Layout,
    pub output: ElementType,
    pub c: Option<Addend>,
    pub bias: Option<(ElementType, Layout)>,
    pub alpha: f64,
    pub beta: f64,
    /// The imaginary parts of alpha and beta, as multiples of the real parts above.
    pub turns: [f64; 2],
    pub conjugates: [bool; 2],
    pub activation: Option<Activation>,
    pub rounding: Rounding,
    pub split: Option<SplitK>,
    /// Whether it brings its own workspace: full of NaN, and no larger than the plan asks.
    pub own_workspace: bool,
    pub data: Data,
    /// The largest magnitude in C and the bias.
    pub term_size: f64,
    /// Whether buffers go on past their views. If not, a sanitizer sees any overrun.
    pub margin: bool,
    /// How often it runs, each time to the same bits.
    pub runs: usize,
    pub seed: u64,
}

/// Where C is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Addend {
    InPlace,
    Separate(ElementType, Layout),
}

impl Case {
    /// A plain product of packed, row-major matrices of small whole numbers.
    pub fn new(name: &'static str, ty: ElementType, [batch, m, n, k]: [usize; 4]) -> Self {
        Self {
            name,
            factors: Factors::of(ty, Precision::Full),
            a: Layout::row_major([batch, m, k]),
            b: Layout::row_major([batch, k, n]),
            d: Layout::row_major([batch, m, n]),
            output: ty.default_output(),
            c: None,
            bias: None,
            alpha: 1.0,
            beta: 1.0,
            turns: [0.0; 2],
            conjugates: [false; 2],
            activation: None,
            rounding: Rounding::NearestEven,
            split: None,
            own_workspace: false,
            data: Data::Whole,
            term_size: 8.0,
            margin: true,
            runs: 1,
            seed: 0,
        }
    }

    /// `Dᵀ = Bᵀ·Aᵀ`: the same memory and the same kernel, asked for the other way round.
    pub fn transposed(self) -> Self {
        let c = match self.c {
            Some(Addend::Separate(ty, layout)) => Some(Addend::Separate(ty, layout.t())),
            other => other,
        };
        let factors = Factors { a: self.factors.b, b: self.factors.a, ..self.factors };
        let bias = self.bias.map(|(ty, layout)| (ty, layout.t()));
        let conjugates = [self.conjugates[1], self.conjugates[0]];
        Self { factors, conjugates, a: self.b.t(), b: self.a.t(), d: self.d.t(), c, bias, ..self }
    }

    pub fn separate_c(&self) -> Option<(ElementType, Layout)> {
        match self.c? {
            Addend::InPlace => None,
            Addend::Separate(ty, layout) => Some((ty, layout)),
        }
    }

    fn scales(&self) -> [Complex<f64>; 2] {
        [0, 1].map(|i| [self.alpha, self.beta][i] * Complex::new(1.0, self.turns[i]))
    }

    /// Puts the inputs on the device, and hands their product to `then`.
    pub async fn with_gemm<T>(
        &self,
        device: &Device,
        kernel: Option<Kernel>,
        host: &Operands,
        then: impl AsyncFnOnce(Gemm<'_>) -> Result<T>,
    ) -> Result<T> {
        let optional = |x: &Option<Host>| x.as_ref().map(|x| x.upload(device)).transpose();
        let (a, b) = (host.a.upload(device)?, host.b.upload(device)?);
        let (c, bias, [alpha, beta]) = (optional(&host.c)?, optional(&host.bias)?, self.scales());

        let mut gemm = Gemm::new(a.view_as(self.a)?, b.view_as(self.b)?)
            .precision(self.factors.precision)
            .rounding(self.rounding);
        if let (Some(tensor), Some(c)) = (&c, &host.c) {
            gemm = gemm.c(tensor.view_as(c.layout)?);
        }
        if let (Some(tensor), Some(bias)) = (&bias, &host.bias) {
            gemm = gemm.bias(tensor.view_as(bias.layout)?);
        }
        gemm = if alpha == 1.0.into() { gemm } else { gemm.alpha(alpha) };
        gemm = if self.c.is_some() { gemm.beta(beta) } else { gemm };
        gemm = if self.conjugates[0] { gemm.conjugate_a() } else { gemm };
        gemm = if self.conjugates[1] { gemm.conjugate_b() } else { gemm };
        gemm = self.activation.into_iter().fold(gemm, Gemm::activation);
        gemm = self.split.into_iter().fold(gemm, Gemm::split_k);
        then(kernel.into_iter().fold(gemm, Gemm::kernel)).await
    }

    pub fn plan(&self, device: &Device, gemm: &Gemm<'_>, host: &Operands) -> Result<Plan> {
        gemm.plan(host.d.upload(device)?.view_as(self.d)?)
    }

    /// Runs `gemm`, and has `judge` look at the elements of D.
    pub async fn check(
        &self,
        device: &Device,
        gemm: &Gemm<'_>,
        host: &Operands,
        judge: impl FnOnce(Matrix<'_>) -> Option<String>,
    ) -> Result<Verdict> {
        let plan = || self.plan(device, gemm, host);
        let mut workspace = None;
        if self.own_workspace {
            let bytes = plan()?.workspace_bytes();
            workspace = Some(Tensor::from_slice(device, [bytes], &vec![0xff; bytes])?);
        }
        let mut run = async || {
            let mut d = host.d.upload(device)?;
            let view = d.view_mut_as(self.d)?;
            match workspace.as_mut() {
                None => gemm.run(view)?,
                own => gemm.plan(&view)?.bind_with_workspace(gemm, view, own)?.run()?,
            }
            d.view().to_packed_async().await
        };
        let result = run().await?;
        if let Some(fault) = host.d.faults(&result, judge) {
            return Ok(Err(format!("plan: {}\n    {fault}", plan()?)));
        }
        for repeat in 2..=self.runs {
            if let Some((count, first)) = host.d.differences(&result, &run().await?) {
                return Ok(Err(format!(
                    "run {repeat} differs from the first in {count} elements, from {first} of D's buffer"
                )));
            }
        }
        Ok(Ok(()))
    }

    fn judge(&self, host: &Operands, d: Matrix<'_>, short_sums: bool) -> Option<String> {
        let in_place = matches!(self.c, Some(Addend::InPlace)).then_some(&host.d);
        let [alpha, beta] = self.scales();
        let product = Product {
            c: in_place.or(host.c.as_ref()).map(Host::matrix),
            bias: host.bias.as_ref().map(Host::matrix),
            conjugates: self.conjugates,
            alpha,
            beta,
            activation: self.activation,
            precision: self.factors.precision,
            rounding: self.rounding,
            short_sums,
            ..Product::new(host.a.matrix(), host.b.matrix())
        };
        let work = self.d.len().saturating_mul(self.a.extents[2] + 32);
        let checked = if work <= RECOMPUTED_WORK { product.check_all(d) } else { product.check(d) };
        checked.err().map(|mismatch| mismatch.to_string())
    }
}

impl Check for Case {
    fn types(&self) -> [ElementType; 2] {
        [self.factors.a, self.factors.b]
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn largest_buffer(&self) -> usize {
        let operands = [(self.factors.a, self.a), (self.factors.b, self.b), (self.output, self.d)];
        let bytes = operands.map(|(ty, layout)| ty.bytes(data::storage(ty, layout, self.margin)));
        bytes.into_iter().fold(0, usize::max)
    }

    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()> {
        let host = &Operands::new(self)?;
        let plan = async |gemm: Gemm<'_>| self.plan(device, &gemm, host).map(drop);
        pollster::block_on(self.with_gemm(device, kernel, host, plan))
    }

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a> {
        Box::pin(async move {
            let host = &Operands::new(self)?;
            let short_sums = kernel.is_some_and(|kernel| kernel.family == Family::Sm90);
            let check = async |gemm: Gemm<'_>| {
                self.check(device, &gemm, host, |d| self.judge(host, d, short_sums)).await
            };
            self.with_gemm(device, kernel, host, check).await
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, factors, output, alpha, beta, data, .. } = *self;
        let ([batch, m, n], k) = (self.d.extents, self.a.extents[2]);
        write!(f, "{factors} to {output}, {name}\n    batch {batch}, M {m}, N {n}, K {k}")?;
        write!(f, ", {data:?} data, alpha {alpha:?}")?;
        match self.c {
            Some(Addend::InPlace) => write!(f, ", beta {beta:?} in place")?,
            Some(Addend::Separate(..)) => write!(f, ", beta {beta:?}")?,
            None => {}
        }
        self.activation.iter().try_for_each(|activation| write!(f, ", {activation}"))?;
        if output.is_complex() {
            write!(f, ", complex scales {:?}, conjugates {:?}", self.scales(), self.conjugates)?;
        }
        write!(f, ", {:?}", self.rounding)?;
        let operands = [
            ("A", Some((factors.a, self.a))),
            ("B", Some((factors.b, self.b))),
            ("C", self.separate_c()),
            ("bias", self.bias),
            ("D", Some((output, self.d))),
        ];
        for (name, operand) in operands {
            if let Some((ty, layout)) = operand {
                write!(f, "\n    {name}: {}", data::describe(ty, layout))?;
            }
        }
        Ok(())
    }
}
