//! One product under an epilogue expression: run on a device, and judged.

use std::fmt;

use fastrand::Rng;
use num_complex::Complex;

use super::{
    case::Case,
    data::{Host, Operands, describe},
    group::{Check, Running},
    program::{Node, Program},
};
use crate::{
    api::{device::Device, gemm::Gemm},
    backend::BackendKind,
    base::{
        error::Result,
        layout::Layout,
        numeric::ElementType::{self, CF64, F32, F64, I32},
    },
    ops::gemm::Kernel,
    tools::reference::{
        Matrix, Mismatch, Range,
        expression::{Arithmetic, Operation},
    },
};

#[derive(Clone, Debug)]
pub(super) struct Fusion {
    /// Its sums are exact, and it has no epilogue of its own. If anything is `f64`, D is.
    pub product: Case,
    pub tensors: Vec<(ElementType, Layout)>,
    pub script: Script,
}

#[derive(Clone, Debug)]
pub(super) enum Script {
    /// These operations, on operands drawn from the seed.
    Random(Vec<Operation>),
    /// One operation on the sum (step 0) and the first tensor (step 1), which holds finite numbers of
    /// every magnitude, and NaNs that must come through.
    Everywhere(Operation, &'static [usize]),
}

/// All that a run needs.
struct Prepared {
    host: Operands,
    tensors: Vec<Host>,
    program: Program,
}

impl Fusion {
    fn arithmetic(&self, device: &Device) -> Arithmetic {
        let float = if self.product.output.real() == F64 { F64 } else { F32 };
        Arithmetic { float, ieee: device.info().backend != BackendKind::Wgpu }
    }

    /// An element of the `index`-th tensor. The first is positive, to have roots and reciprocals.
    fn value(&self, index: usize, ty: ElementType, random: &mut Rng) -> f64 {
        let sign = if random.bool() { -1.0 } else { 1.0 };
        match self.script {
            Script::Everywhere(..) => {
                let greatest = if ty == F64 { f64::MAX } else { f32::MAX.into() };
                // All exponents, the bend, and the tails down to where they underflow.
                let sizes = [greatest.powf(2.0 * random.f64() - 1.0), 6.0, 40.0, 800.0];
                let size = sizes[random.usize(..4)] * random.f64();
                sign * [0.0, greatest, f64::NAN].get(random.usize(..500)).unwrap_or(&size)
            }
            // Only where all is integer does overflow leave the small terms visible.
            _ if ty == I32 && !self.tensors.iter().any(|x| x.0.is_float()) => {
                [i32::MIN, i32::MAX, 0]
                    .get(random.usize(..20))
                    .map_or(random.i32(..), |x| *x)
                    .into()
            }
            _ if index == 0 => 1.0 + 6.0 * random.f64(),
            _ if random.u32(..4) == 0 => random.i32(-2..=2).into(),
            _ => sign * (0.05 + 4.0 * random.f64()),
        }
    }

    fn prepare(&self, device: &Device) -> Result<Prepared> {
        let Case { factors, d, output, seed, .. } = self.product;
        let (mut host, mut random) = (Operands::new(&self.product)?, Rng::with_seed(seed));
        host.d.fill(d, |_| self.value(1, output, &mut random));
        let mut tensors = vec![];
        for (index, &(ty, layout)) in self.tensors.iter().enumerate() {
            tensors.push(Host::poisoned(ty, layout, true)?);
            tensors[index].fill(layout, |_| self.value(index, ty, &mut random));
        }

        let (a, b, depth) = (host.a.matrix(), host.b.matrix(), self.product.a.extents[2]);
        let sum = |[batch, i, j]: [usize; 3]| -> Complex<f64> {
            (0..depth).map(|k| a.complex([batch, i, k]) * b.complex([batch, k, j])).sum()
        };
        let mut program = Program::new(self.arithmetic(device));
        program.input(Node::Accumulator, factors.accumulator(), elements(d).map(sum));
        let loaded = tensors.iter().enumerate().map(|(index, x)| (Node::Tensor(index), x));
        for (step, x) in loaded.chain([(Node::Previous, &host.d)]) {
            program.input(step, x.ty, elements(d).map(|at| x.matrix().complex(at)));
        }
        match &self.script {
            &Script::Everywhere(operation, operands) => {
                program.apply(operation, operands.into())?;
            }
            Script::Random(operations) => {
                let has_floats = self.tensors.iter().any(|x| x.0.is_float());
                let count = 1 + usize::from(has_floats) + usize::from(output.is_complex());
                let literals = [(I32, 2.0, 0.0), (F64, -0.7, 0.0), (CF64, 0.3, -1.9)];
                for (ty, re, im) in literals.into_iter().take(count) {
                    let value = Complex::new(re, im);
                    program.input(Node::Literal(ty, value), ty, elements(d).map(|_| value));
                }
                program.draw(operations, &mut random)?;
            }
        }
        Ok(Prepared { host, tensors, program })
    }

    async fn with_gemm<T>(
        &self,
        device: &Device,
        kernel: Option<Kernel>,
        then: impl AsyncFnOnce(Gemm<'_>, &Prepared) -> Result<T>,
    ) -> Result<T> {
        let prepared @ Prepared { host, tensors, program } = &self.prepare(device)?;
        let uploaded = tensors.iter().map(|x| x.upload(device)).collect::<Result<Vec<_>>>()?;
        let views = uploaded.iter().zip(tensors).map(|(tensor, x)| tensor.view_as(x.layout));
        let expression = program.build(&views.collect::<Result<Vec<_>>>()?);
        let fused = async |gemm: Gemm<'_>| then(gemm.epilogue(expression), prepared).await;
        self.product.with_gemm(device, kernel, host, fused).await
    }

    fn judge(&self, arithmetic: Arithmetic, prepared: &Prepared, d: Matrix<'_>) -> Option<String> {
        let Prepared { tensors, program, .. } = prepared;
        let (mut found, mut vague) = (Mismatch::default(), 0);
        for (at, &result) in elements(d.layout).zip(program.results()) {
            let Some(stored) = arithmetic.store(result, d.ty, self.product.rounding) else {
                return Some(format!("a complex result does not fit in {}", d.ty));
            };
            let Complex { re, im } = d.complex(at);
            if tensors[0].matrix().complex(at).re.is_nan() {
                found.compare(at, re, Range::exactly(f64::NAN));
                continue;
            }
            for (value, allowed) in [re, im].into_iter().zip(stored.parts()).take(d.ty.parts()) {
                found.compare(at, value, allowed);
                vague += usize::from(
                    allowed.1 / 2.0 - allowed.0 / 2.0
                        > 0.01 * (1.0 + allowed.0.abs()).min(f64::MAX),
                );
            }
        }
        if vague * 10 > d.layout.len() {
            return Some(format!(
                "the reference leaves {vague} elements open, so this proves little"
            ));
        }
        found.verdict().err().map(|mismatch| format!("{mismatch}\n    {program}"))
    }
}

/// The coordinates of all elements, in row-major order.
fn elements(layout: Layout) -> impl Iterator<Item = [usize; 3]> {
    let [_, m, n] = layout.extents;
    (0..layout.len()).map(move |i| [i / (m * n), i / n % m, i % n])
}

impl Check for Fusion {
    fn types(&self) -> [ElementType; 2] {
        self.product.types()
    }

    fn name(&self) -> &'static str {
        self.product.name
    }

    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()> {
        pollster::block_on(self.with_gemm(device, kernel, async |gemm, x| {
            self.product.plan(device, &gemm, &x.host).map(drop)
        }))
    }

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a> {
        Box::pin(self.with_gemm(device, kernel, async |gemm, prepared| {
            let judge = |d: Matrix<'_>| self.judge(self.arithmetic(device), prepared, d);
            self.product.check(device, &gemm, &prepared.host, judge).await
        }))
    }
}

impl fmt::Display for Fusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.product.fmt(f)?;
        self.tensors.iter().enumerate().try_for_each(|(index, &(ty, layout))| {
            write!(f, "\n    tensor {index}: {}", describe(ty, layout))
        })
    }
}
