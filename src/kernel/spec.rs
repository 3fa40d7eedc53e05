//! Everything that a compiled kernel depends on.

use std::fmt;

use super::{Kernel, Source, source};
use crate::{
    caps::Caps,
    epilogue::Epilogue,
    error::{Result, ensure},
    expr::Formula,
    numeric::{ElementType, Rounding},
    problem::Factors,
    tile::{BlockTile, Major, Maps, Shapes, Stream},
};

/// Holds no size, stride, offset or scalar: those are launch arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spec {
    Multiply(Multiply),
    Pass(Pass),
}

/// `D = epilogue(A·B)`, for real factors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Multiply {
    pub kernel: Kernel,
    pub factors: Factors,
    /// Which axis of A and of B threads walk along.
    pub majors: [Major; 2],
    pub split: Split,
    pub engine: Engine,
    pub interface: Interface,
}

/// Which of the epilogue's tensors Hopper's kernel can move asynchronously.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Engine {
    /// Whether the copy engine can store D.
    pub stores: bool,
    /// Each input, if it is aligned.
    pub streams: Vec<Option<Stream>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Split {
    None,
    /// Slice s stores its sums s·M rows down D.
    Parallel,
    /// Slices pass their sums on through [`Role::Partial`], and the last applies the epilogue.
    Serial,
}

/// `D = epilogue(A)`, at the speed of memory. Its K is A's number of columns; D's further columns,
/// which pad its rows, get the epilogue of zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    pub kind: PassKind,
    pub interface: Interface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PassKind {
    Copy,
    /// A is given transposed, and is turned in shared memory. Each element of D is a cell: this many
    /// of A's, packed into a word.
    Transpose(u32),
    /// A holds slices below one another. This many threads share each run's sum.
    Reduce(u32),
}

/// What a kernel is given, and what it makes of its sums.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interface {
    /// In the order of the parameter block.
    pub tensors: Vec<TensorSpec>,
    /// If it is complex, a product's sums are its parts in alternate columns.
    pub sum: ElementType,
    pub formula: Formula,
    pub scalars: Vec<ElementType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorSpec {
    pub role: Role,
    /// Never complex: a kernel takes such a tensor's real parts.
    pub ty: ElementType,
    pub access: Access,
    pub interleaved: bool,
    /// Whether it may lie in a buffer that is written, which wgpu must then bind alike.
    pub writable: bool,
}

/// It prints as the tensor's name in a kernel and in its signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    A,
    B,
    D,
    Input(usize),
    Partial,
    /// Two counters for each tile: the slices that have started, and that have finished.
    Turns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// In whole, aligned vectors.
    Vector,
    /// With any strides.
    Strided,
    /// It is D itself, and is read through D's accessors.
    Output,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::A => f.write_str("a"),
            Self::B => f.write_str("b"),
            Self::D => f.write_str("d"),
            Self::Input(index) => write!(f, "input{index}"),
            Self::Partial => f.write_str("partial"),
            Self::Turns => f.write_str("turns"),
        }
    }
}

impl Interface {
    pub fn new(tensors: Vec<TensorSpec>, epilogue: &Epilogue) -> Self {
        let scalars = epilogue.scalars.iter().map(|scalar| scalar.ty).collect();
        Self { tensors, sum: epilogue.accumulator, formula: epilogue.formula.clone(), scalars }
    }

    /// Where D is among the tensors. The epilogue's inputs follow it.
    pub fn output_index(&self) -> usize {
        self.tensors.iter().take_while(|tensor| tensor.role != Role::D).count()
    }

    pub fn output(&self) -> TensorSpec {
        self.tensors[self.output_index()]
    }

    pub fn input(&self, index: usize) -> TensorSpec {
        self.tensors[self.output_index() + 1 + index]
    }
}

impl Spec {
    pub fn source(&self, caps: &Caps) -> Result<Source> {
        match self {
            Self::Multiply(spec) => spec.kernel.family.recipe().source(spec, caps),
            Self::Pass(spec) => source::pass(spec, caps),
        }
    }

    pub fn interface(&self) -> &Interface {
        match self {
            Self::Multiply(Multiply { interface, .. }) | Self::Pass(Pass { interface, .. }) => {
                interface
            }
        }
    }
}

impl Multiply {
    /// `kernel` on aligned operands, storing the bare sum as `output`.
    pub fn plain(
        kernel: Kernel,
        factors: Factors,
        majors: [Major; 2],
        output: ElementType,
    ) -> Self {
        let factors = kernel.family.recipe().takes(factors);
        let tensors = [(Role::A, factors.a), (Role::B, factors.b), (Role::D, output.real())];
        let tensors = tensors.map(|(role, ty)| {
            let (interleaved, writable) = (false, role == Role::D);
            TensorSpec { role, ty, access: Access::Vector, interleaved, writable }
        });
        let epilogue =
            Epilogue::converting(factors.accumulator(), output.real(), Rounding::default());
        let interface = Interface::new(tensors.into(), &epilogue);
        Self { kernel, factors, majors, split: Split::None, engine: Engine::default(), interface }
    }

    /// The M, N and K of its multiply instruction.
    pub fn instruction(&self, caps: &Caps) -> Result<[u32; 3]> {
        let shapes = self.kernel.family.recipe().instructions(self.factors, caps)?;
        // Where the shapes differ in N, one as wide as the warp comes first.
        let as_wide = shapes.iter().find(|shape| shape[1] == self.kernel.warp[1] && shape[0] == 64);
        let wanted = self.kernel.instruction.unwrap_or(*as_wide.unwrap_or(&shapes[0]));
        let factors = self.factors;
        ensure!(
            shapes.contains(&wanted),
            NotSupported,
            "its instructions for {factors} are {shapes:?}, not {wanted:?}"
        );
        Ok(wanted)
    }

    pub fn sum_bytes(&self) -> u32 {
        self.factors.accumulator().bits() / 8
    }

    pub fn shapes(&self) -> Shapes {
        let Kernel { block, warp, stages, .. } = self.kernel;
        Shapes { block, warp, stages, majors: self.majors }
    }

    /// The kernel's index maps, or why it cannot be built for this device.
    pub fn maps(&self, caps: &Caps) -> Result<Maps> {
        let maps =
            self.instruction(caps).and_then(|_| self.kernel.family.recipe().maps(self, caps));
        maps.map_err(|why| why.context(format!("cannot use {}", self.kernel)))
    }

    /// Those of a tiled kernel, within the limits that all such families share.
    pub fn tile(&self, caps: &Caps) -> Result<BlockTile> {
        self.kernel.check_ranges()?;
        let tile = self.kernel.family.recipe().tile(self, caps)?;
        ensure!(self.kernel.cluster == [1; 2], NotSupported, "it has no clusters");
        caps.check_block(tile.threads, tile.shared_bytes)?;
        let [m, n, _] = self.kernel.block;
        let sums = m * n * tile.output.layers / tile.threads;
        ensure!(sums <= 256, NotSupported, "{sums} sums do not fit in a thread's registers");
        let copies = tile.operands[0].copies.values() + tile.operands[1].copies.values();
        ensure!(copies <= 24, NotSupported, "a thread can copy 24 vectors a tile, not {copies}");
        Ok(tile)
    }
}
