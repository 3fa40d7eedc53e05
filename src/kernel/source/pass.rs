//! The kernels that only move data: how they divide their work, and their header.

use super::{cuda, header::Header, wgsl};
use crate::{
    caps::Caps,
    error::Result,
    expr::Language,
    kernel::{Needs, Pass, PassKind, Source},
    numeric::ElementType::F64,
    tile::Square,
};

const THREADS: u32 = 256;

#[derive(Clone, Copy)]
pub(in crate::kernel) struct Geometry {
    kind: PassKind,
    /// How many adjacent columns a thread takes at once.
    run: u32,
    /// The side of a transposed square, in cells: 16 KiB, which every device has, or half that.
    side: u32,
}

impl Pass {
    pub(in crate::kernel) fn geometry(&self, caps: &Caps) -> Geometry {
        let [from, to] = [self.interface.tensors[0], self.interface.output()].map(|x| x.ty);
        let side = if from == F64 { 32 } else { 64 };
        // A vector of the wider type, and where that is cheap a whole word of D.
        let run = match self.kind {
            _ if caps.wgsl().is_some() => 4,
            PassKind::Reduce(_) | PassKind::Transpose(_) => 4,
            PassKind::Copy => {
                from.per_vector().min(to.per_vector()).clamp(4, 16).max(32 / to.bits())
            }
        };
        Geometry { kind: self.kind, run, side }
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
            PassKind::Copy => runs.div_ceil((THREADS * self.runs()) as usize),
            PassKind::Transpose(_) => m.div_ceil(side) * n.div_ceil(side),
            PassKind::Reduce(ways) => runs.div_ceil((THREADS / ways) as usize),
        }
    }
}

pub(in crate::kernel) fn pass(spec: &Pass, caps: &Caps) -> Result<Source> {
    let (geometry @ Geometry { kind, run, side }, interface) =
        (spec.geometry(caps), &spec.interface);
    let language = super::language(caps);
    let mut header = Header::new(language);
    header.interface(interface, true);
    header.constant("THREADS", THREADS);
    header.constant("RUN", run);
    let shared_sums = match kind {
        PassKind::Copy => {
            header.constant("RUNS", geometry.runs());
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
        name: spec.name(),
        text: match language {
            Language::Wgsl => wgsl::pass(header, spec, caps)?,
            Language::Cuda => cuda::pass(header, interface, kind.name()),
        },
        needs: Needs::new(THREADS, shared_sums * interface.sum.real().bits() / 8),
        instruction: None,
    })
}
