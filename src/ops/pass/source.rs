//! How a pass divides its work, and its header.

use super::{Pass, PassKind, Stencil, square::Square};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        numeric::ElementType::{self, F32, F64},
    },
    codegen::{
        cuda,
        header::Header,
        interface::Role,
        language::Language,
        source::{Needs, Source},
        weights::Decoding,
        wgsl::{Shader, reader, shader},
    },
};

const THREADS: u32 = 256;

#[derive(Clone, Copy)]
pub(super) struct Geometry {
    kind: PassKind,
    /// How many adjacent columns a thread takes at once.
    run: u32,
    /// The side of a transposed square, in cells: 16 KiB, which every device has, or half that.
    side: u32,
}

impl PassKind {
    /// A vector of the wider type, and where that is cheap a whole word of D.
    pub(super) fn run(self, [from, to]: [ElementType; 2], caps: &Caps) -> u32 {
        match self {
            _ if caps.wgsl().is_some() => 4,
            Self::Reduce(_) | Self::Transpose(_) => 4,
            Self::Stencil(stencil) => from.per_vector().clamp(4, stencil.longest_run()),
            Self::Copy | Self::Gather | Self::Scatter | Self::Combine => {
                from.per_vector().min(to.per_vector()).clamp(4, 16).max(32 / to.bits())
            }
        }
    }
}

impl Pass {
    pub(super) fn geometry(&self, caps: &Caps) -> Geometry {
        let side = if self.types()[0] == F64 { 32 } else { 64 };
        Geometry { kind: self.kind, run: self.kind.run(self.types(), caps), side }
    }

    pub fn source(&self, caps: &Caps) -> Result<Source> {
        let (geometry @ Geometry { kind, run, side }, interface) =
            (self.geometry(caps), &self.interface);
        let language = Language::of(caps);
        let mut header = Header::new(language);
        header.interface(interface, true);
        header.constant("THREADS", THREADS);
        header.constant("RUN", run);
        let shared_sums = match kind {
            PassKind::Copy => {
                header.constant("RUNS", geometry.runs());
                0
            }
            PassKind::Gather | PassKind::Scatter => {
                header.constant("RUNS", geometry.runs());
                header.flag("GATHERS", kind == PassKind::Gather);
                0
            }
            PassKind::Combine => 0,
            PassKind::Stencil(stencil) => {
                stencil.describe(self.types()[0], &mut header);
                0
            }
            PassKind::Transpose(cell) => {
                header.constant("CELL", cell);
                let square = Square::new(side, THREADS, run)?;
                let [along, across] = square.runs.coordinate();
                header.constant("SIDE", side);
                header.constant("RUNS", square.runs.values());
                header.function("run_along", &["t", "i"], &along);
                header.function("run_across", &["t", "i"], &across);
                header.function("square_offset", &["line", "position"], &square.offset());
                side * side
            }
            PassKind::Reduce(ways) => {
                header.constant("WAYS", ways);
                THREADS * run * interface.sum.parts() as u32
            }
        };
        Ok(Source {
            name: self.name(),
            text: match language {
                Language::Wgsl => self.wgsl(header, caps)?,
                Language::Cuda => {
                    header.alias("Source", cuda::element(self.types()[0]));
                    self.decoding(run).iter().for_each(|own| own.describe_in_cuda(&mut header));
                    let source = self.weights.map_or("pass/source.cuh", |_| "pass/weights.cuh");
                    let files: &[_] = match kind {
                        PassKind::Copy => &[source, "pass/direct.cuh", "pass/copy.cuh"],
                        PassKind::Gather | PassKind::Scatter => {
                            &[source, "pass/indexed.cuh", "pass/copy.cuh"]
                        }
                        PassKind::Combine => &[source, "pass/combine.cuh"],
                        PassKind::Stencil(Stencil { pooling: None, .. }) => {
                            header.alias("Weight", cuda::element(interface.tensor(Role::B).ty));
                            &["pass/depthwise.cuh", "pass/stencil.cuh"]
                        }
                        PassKind::Stencil(_) => {
                            header.alias("Wide", cuda::element(self.types()[0].widened()));
                            &["pass/pool.cuh", "pass/stencil.cuh"]
                        }
                        PassKind::Transpose(_) => &["pass/transpose.cuh"],
                        PassKind::Reduce(_) => &["pass/reduce.cuh"],
                    };
                    cuda::assemble(header, interface, files)
                }
            },
            needs: Needs::new(THREADS, shared_sums * interface.sum.real().bits() / 8),
            instruction: None,
        })
    }

    fn decoding(&self, run: u32) -> Option<Decoding> {
        self.weights.map(|encoding| Decoding { encoding, run, ty: F32 })
    }

    fn wgsl(&self, header: Header, caps: &Caps) -> Result<String> {
        let mut shader = Shader::new(header, &self.interface, caps)?;
        let source = self.interface.tensor(Role::A);
        match self.decoding(4) {
            Some(decoding) => decoding.include(&mut shader, Role::A, shader!("load/weight_runs")),
            None => shader.bind_runs(Role::A),
        }
        let runs = shader!("pass/runs");
        let files: &[_] = match self.kind {
            PassKind::Copy => &[shader!("pass/direct"), shader!("pass/copy")],
            PassKind::Gather | PassKind::Scatter => {
                &[shader!("pass/indexed"), shader!("pass/copy")]
            }
            PassKind::Combine => &[shader!("pass/combine")],
            PassKind::Stencil(Stencil { pooling, .. }) => {
                if pooling.is_some() {
                    shader.include_typed(source.ty.widened(), &[shader!("pass/pool")]);
                } else {
                    shader.bind_runs(Role::B);
                    shader.include(&[shader!("pass/depthwise")]);
                }
                shader.include(&[shader!("common/window"), runs, shader!("pass/stencil")]);
                return shader.text();
            }
            PassKind::Transpose(_) => &[shader!("pass/transpose")],
            PassKind::Reduce(_) => &[shader!("pass/reduce")],
        };
        shader.include_for(
            &reader(source),
            source.ty,
            &[&[shader!("pass/source"), runs], files].concat(),
        );
        shader.text()
    }
}

impl Geometry {
    /// How many runs a copying thread has in flight. Longer ones take too many registers.
    fn runs(&self) -> u32 {
        if self.run == 4 { 4 } else { 1 }
    }

    /// The blocks that would cover a matrix in one go. Fewer will do, as they loop.
    pub fn blocks(&self, m: usize, n: usize) -> usize {
        let (side, runs) = (self.side as usize, m * n.div_ceil(self.run as usize));
        match self.kind {
            PassKind::Copy | PassKind::Gather | PassKind::Scatter => {
                runs.div_ceil((THREADS * self.runs()) as usize)
            }
            PassKind::Combine | PassKind::Stencil(_) => runs.div_ceil(THREADS as usize),
            PassKind::Transpose(_) => m.div_ceil(side) * n.div_ceil(side),
            PassKind::Reduce(ways) => runs.div_ceil((THREADS / ways) as usize),
        }
    }
}
