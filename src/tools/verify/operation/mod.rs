//! Any operator on any tensors: put on a device, run twice, and judged element by element.

#[cfg(test)]
mod any_indices;

use std::fmt;

use fastrand::Rng;

use super::{
    data::{Host, describe},
    group::{Check, Running, Verdict},
};
use crate::{
    api::{device::Device, launch::Launch, storage::Dynamic, tensor::Tensor, view::View},
    base::{
        error::{ErrorKind, Result},
        layout::{Layout, Shape},
        numeric::ElementType::{self, F64},
    },
    ops::gemm::Kernel,
    tools::reference::{Matrix, Mismatch, Range},
};

/// An element, given its column and the length of its row.
pub(super) type Fill = fn(&mut Rng, usize, usize) -> f64;

#[derive(Clone)]
pub(super) struct Given {
    pub ty: ElementType,
    pub layout: Layout,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    /// They must not matter.
    Sentinels,
    Drawn(Fill),
    /// In row-major order.
    Listed(Vec<f64>),
}

type Bind = dyn Fn(&[View<'_, Dynamic>], Option<Kernel>) -> Result<Launch> + Send + Sync;
/// What each element of each output may be before it is rounded, in row-major order.
type Expect = dyn Fn(&Inputs) -> Vec<Vec<Range>> + Send + Sync;

pub(super) struct Operation {
    pub name: &'static str,
    /// The outputs come first.
    pub tensors: Vec<Given>,
    pub bind: Box<Bind>,
    pub expect: Box<Expect>,
}

/// An operation whose data is large, and so is made only when it is needed.
pub(super) struct Deferred {
    name: &'static str,
    types: [ElementType; 2],
    description: String,
    make: Box<dyn Fn() -> Operation + Send + Sync>,
}

/// The tensors as they are before the operation.
pub(super) struct Inputs(Vec<Host>);

impl Given {
    pub fn input(ty: ElementType, layout: Layout, fill: Fill) -> Self {
        Self { ty, layout, contents: Contents::Drawn(fill) }
    }

    pub fn of(ty: ElementType, layout: Layout, values: Vec<f64>) -> Self {
        Self { ty, layout, contents: Contents::Listed(values) }
    }

    pub fn output(ty: ElementType, layout: Layout) -> Self {
        Self { ty, layout, contents: Contents::Sentinels }
    }
}

/// With gaps between all rows and matrices, so that no two axes make one. If it is `aligned` and its
/// rows are long enough, they are whole vectors.
pub(super) fn spaced(shape: impl Into<Shape>, aligned: bool) -> Layout {
    let shape @ Shape { extents: [a, b, c, m, n], .. } = shape.into();
    let (gap, offset) = if aligned { (16, 32) } else { (3, 5) };
    let row = if aligned { n.next_multiple_of(16) + gap } else { (n + gap) | 1 };
    let matrix = m * row + gap;
    // The middle axis of the batch is the outermost in memory.
    let strides = [c * matrix + gap, a * (c * matrix + gap) + gap, matrix, row, 1];
    Layout::from_axes(Shape { extents: [a, b, c, m, n], ..shape }, strides).with_offset(offset)
}

pub(super) fn whole(random: &mut Rng, _: usize, _: usize) -> f64 {
    random.i32(-3..=3).into()
}

pub(super) fn fraction(random: &mut Rng, _: usize, _: usize) -> f64 {
    (0.01 + 2.0 * random.f64()) * if random.bool() { -1.0 } else { 1.0 }
}

/// The last place of 1 in the arithmetic that serves tensors of these types.
pub(super) fn unit(types: &[ElementType]) -> f64 {
    if types.contains(&F64) { f64::EPSILON } else { f32::EPSILON.into() }
}

impl Inputs {
    /// The elements of the n-th, in row-major order.
    pub fn get(&self, index: usize) -> Vec<f64> {
        self.broadcast(index, self.0[index].layout.shape())
    }

    /// None if it does not broadcast, which no output can match.
    pub fn broadcast(&self, index: usize, shape: Shape) -> Vec<f64> {
        let Host { bytes, ty, layout, .. } = &self.0[index];
        let places = layout.broadcast("", shape).into_iter().flat_map(Layout::indices);
        places.map(|at| ty.load(bytes, at)).collect()
    }
}

impl Operation {
    fn inputs(&self) -> Result<Inputs> {
        let host = |(seed, &Given { ty, layout, ref contents }): (u64, &Given)| {
            let (mut host, mut random) = (Host::poisoned(ty, layout, true)?, Rng::with_seed(seed));
            match contents {
                Contents::Sentinels => return Host::sentinels(ty, layout, true, seed),
                Contents::Drawn(fill) => {
                    host.fill(layout, |column| fill(&mut random, column, layout.extents[2]));
                }
                Contents::Listed(values) => {
                    layout
                        .indices()
                        .zip(values)
                        .for_each(|(at, &x)| ty.store(&mut host.bytes, at, x));
                }
            }
            Ok(host)
        };
        (0..).zip(&self.tensors).map(host).collect::<Result<_>>().map(Inputs)
    }

    fn launch(
        &self,
        device: &Device,
        kernel: Option<Kernel>,
        Inputs(hosts): &Inputs,
    ) -> Result<(Launch, Vec<Tensor<Dynamic>>)> {
        let tensors = hosts.iter().map(|host| host.upload(device)).collect::<Result<Vec<_>>>()?;
        let views = tensors.iter().zip(hosts).map(|(tensor, host)| tensor.view_as(host.layout));
        Ok(((self.bind)(&views.collect::<Result<Vec<_>>>()?, kernel)?, tensors))
    }

    /// All of so many `runs` must give the same bits.
    async fn check(&self, device: &Device, kernel: Option<Kernel>, runs: usize) -> Result<Verdict> {
        let (inputs, mut runs) = (self.inputs()?, vec![vec![]; runs]);
        let expected = (self.expect)(&inputs);
        for results in &mut runs {
            let (launch, tensors) = self.launch(device, kernel, &inputs)?;
            launch.run()?;
            for output in &tensors[..expected.len()] {
                results.push(output.view().to_packed_async().await?);
            }
        }
        for (index, (allowed, result)) in expected.iter().zip(&runs[0]).enumerate() {
            if let Some(fault) = inputs.0[index].faults(result, |found| judge(found, allowed)) {
                return Ok(Err(format!("tensor {index}: {fault}")));
            }
        }
        let repeats = runs.iter().all(|run| *run == runs[0]);
        Ok(if repeats { Ok(()) } else { Err("a second run gives other bits".into()) })
    }
}

fn judge(Matrix { bytes, ty, layout }: Matrix<'_>, allowed: &[Range]) -> Option<String> {
    if allowed.len() != layout.len() {
        return Some(format!("the reference has {} elements", allowed.len()));
    }
    let (mut found, [_, m, n]) = (Mismatch::default(), layout.extents);
    for ((i, at), allowed) in layout.indices().enumerate().zip(allowed) {
        found.compare(
            [i / (m * n), i / n % m, i % n],
            ty.load(bytes, at),
            allowed.map(|x| ty.round(x)),
        );
    }
    found.verdict().err().map(|mismatch| mismatch.to_string())
}

impl Check for Operation {
    fn name(&self) -> &'static str {
        self.name
    }

    fn types(&self) -> [ElementType; 2] {
        [0, self.tensors.len() - 1].map(|index| self.tensors[index].ty)
    }

    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()> {
        match self.launch(device, kernel, &self.inputs()?) {
            // A stand-in compiles the kernels before it refuses to bind them.
            Err(why) if why.kind() != ErrorKind::Unavailable => Err(why),
            _ => Ok(()),
        }
    }

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a> {
        Box::pin(self.check(device, kernel, 2))
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.tensors.iter().enumerate().try_for_each(|(index, given)| {
            write!(f, "\n    tensor {index}: {}", describe(given.ty, given.layout))
        })
    }
}

impl Deferred {
    pub fn new<T: fmt::Debug + Send + Sync + 'static>(
        name: &'static str,
        types: [ElementType; 2],
        scene: T,
        make: fn(&T) -> Operation,
    ) -> Self {
        Self {
            name,
            types,
            description: format!("{scene:?}"),
            make: Box::new(move || make(&scene)),
        }
    }
}

impl Check for Deferred {
    fn name(&self) -> &'static str {
        self.name
    }

    fn types(&self) -> [ElementType; 2] {
        self.types
    }

    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()> {
        (self.make)().compile(device, kernel)
    }

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a> {
        Box::pin(async move { (self.make)().run(device, kernel).await })
    }
}

impl fmt::Display for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}
