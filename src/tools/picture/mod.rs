//! Drawings of the index maps, for `warptile layout`.
//!
//! Every cell is found by evaluating the expressions that a kernel's header is printed from.

mod banks;
mod owners;
mod svg;
#[cfg(test)]
mod tests;

use crate::{
    backend::BackendKind,
    base::{
        caps::{Caps, CooperativeMatrix, GpuClass, WgslCaps},
        error::{Error, Result, ensure, error},
        numeric::ElementType,
    },
    codegen::tile::Major,
    ops::gemm::{Factors, Family, Kernel, Maps, Multiply, Precision, candidates},
};

/// Which kernel to draw, on which operands.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Any kernel that can be built. Without one, the first that is shipped is drawn.
    pub kernel: Option<Kernel>,
    /// Where to look for that one, instead of in the first CUDA family that has the type.
    pub family: Option<Family>,
    /// The type of A and B.
    pub ty: ElementType,
    /// The arithmetic that the kernel may use.
    pub precision: Precision,
    /// Whether A and B are column-major in global memory.
    pub column_major: [bool; 2],
}

/// A kernel's maps. Each method gives an SVG document, and takes 0 for A and 1 for B.
pub struct Subject {
    /// What was asked for. The kernel may multiply another type, or take another order.
    request: Request,
    spec: Multiply,
    maps: Maps,
}

/// One of an operand's axes, as a picture labels it.
#[derive(Clone, Copy)]
struct Axis {
    name: &'static str,
    /// In the tile's own steps.
    extent: u32,
    /// The elements in a step. Plain arithmetic steps along K by whole words of integers.
    scale: u32,
}

impl Subject {
    /// Works out the maps for a typical device of the kernel's family.
    pub fn new(request: Request) -> Result<Self> {
        let Request { kernel, family, ty, precision, column_major: [a, b] } = request;
        let factors = Factors::new(ty, ty, precision)?;
        let kernel = kernel.map_or_else(|| first_shipped(family, factors), Ok)?;
        let caps = typical_device(kernel.family);
        ensure!(kernel.family != Family::Cpu, NotSupported, "the CPU has no thread maps to draw");
        candidates(kernel.family, factors, &caps)?;

        // Complex factors are always read, or else copied, with their parts alternating along K.
        let majors = [a, !b].map(|mn| if mn && !ty.is_complex() { Major::Mn } else { Major::K });
        let spec = Multiply::plain(kernel, factors, majors, ty.default_output());
        Ok(Self { request, maps: spec.maps(&caps)?, spec })
    }

    /// Why the kernel has no such `map`, and what there is to draw instead.
    fn lacks(&self, map: &str) -> Error {
        let why = match self.maps {
            Maps::Block(_) => "the driver hides its lanes. Draw `copies` or `shared`",
            Maps::Warpgroup(_) => "TMA moves its tiles. Draw `shared` or `fragments`",
            Maps::Skinny(_) => {
                "its threads load B straight into registers, with every row of A. Draw `copies` of B"
            }
            Maps::Implicit => "each thread loads the whole rows and columns that it multiplies",
        };
        error!(NotSupported, "{} has no {map}: {why}", self.spec.kernel)
    }

    /// The axis that is contiguous where the kernel reads operand `x`.
    fn major(&self, x: usize) -> Major {
        match &self.maps {
            Maps::Block(tile) => tile.operands[x].major,
            Maps::Warpgroup(tile) => tile.operands[x].major,
            Maps::Skinny(_) | Maps::Implicit => self.spec.majors[x],
        }
    }

    fn is_simt(&self) -> bool {
        matches!(self.spec.kernel.family, Family::WgslSimt | Family::CudaSimt)
    }

    /// The `(mn, k)` axes of operand `x`.
    fn axes(&self, x: usize) -> [Axis; 2] {
        let block = if let Maps::Block(tile) = &self.maps {
            tile.shapes.block
        } else {
            self.spec.kernel.block
        };
        [
            Axis { name: ["m", "n"][x], extent: block[x], scale: 1 },
            Axis { name: "k", extent: block[2], scale: self.spec.kernel.block[2] / block[2] },
        ]
    }

    /// Such as `A (f16, row-major) in sm80_128x256x32_64x64_3`.
    fn describe(&self, x: usize) -> String {
        let column_major = (self.major(x) == Major::K) != (x == 0);
        let order = if column_major { "column" } else { "row" };
        let repacked =
            if column_major == self.request.column_major[x] { "" } else { "repacked as " };
        let (factors, kernel) = (self.factors(), self.spec.kernel);
        format!("{} ({factors}, {repacked}{order}-major) in {kernel}", ["A", "B"][x])
    }

    /// Such as `f16`, or `e4m3 as f16`.
    fn factors(&self) -> String {
        let (asked, taken) = (self.request.ty, self.spec.factors);
        if asked == taken.a { taken.to_string() } else { format!("{asked} as {taken}") }
    }
}

impl Axis {
    /// A label for every `step`-th place.
    fn ticks(self, step: u32) -> svg::Ticks {
        let places = (0..self.extent).step_by(step as usize);
        svg::Ticks { name: self.name, labels: places.map(|at| at * self.scale).collect() }
    }
}

fn first_shipped(family: Option<Family>, factors: Factors) -> Result<Kernel> {
    let families = family.map_or(vec![Family::Sm80, Family::Sm75, Family::CudaSimt], |x| vec![x]);
    let first = |family| Ok(candidates(family, factors, &typical_device(family))?[0]);
    let attempts = families.into_iter().map(first);
    attempts.reduce(Result::or).ok_or_else(|| error!(Internal, "no family to try"))?
}

fn typical_device(family: Family) -> Caps {
    match (family.backend(), family) {
        (BackendKind::Cpu, _) => Caps::cpu(1),
        (BackendKind::Wgpu, _) => {
            let matrices = [(16, ElementType::F16), (8, ElementType::F32)];
            let wgsl = WgslCaps {
                class: GpuClass::Discrete,
                f64: true,
                subgroup_sizes: Some([32; 2]),
                cooperative: matrices.map(|(size, ty)| CooperativeMatrix { size, ty }).into(),
                ..WgslCaps::default()
            };
            Caps { shared_bytes: 64 << 10, threads: 1024, ..Caps::webgpu(wgsl) }
        }
        (_, Family::Sm70) => Caps::typical_cuda(70),
        _ => Caps::typical_cuda(90),
    }
}
