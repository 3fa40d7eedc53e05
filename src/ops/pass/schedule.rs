//! The steps of a copy, a fill, or a sum over slices.

use super::{Pass, PassKind};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{COLUMN, Layout},
        numeric::{
            ElementType::{CF32, F64, I32},
            Rounding,
        },
        operand::Operand,
    },
    codegen::{
        epilogue::Epilogue,
        interface::{Interface, Role, Word},
        wgsl,
    },
    ops::{Schedule, Spec},
    schedule::{Step, Tensors, Words, chunk},
};

/// The threads that keep one processor's share of the memory bus busy.
const BUSY_THREADS: usize = 512;

impl Schedule {
    /// Converts `from` into `to`, which has its extents, or without one fills `to` with a literal.
    pub fn copy(
        from: Option<Operand>,
        to: Operand,
        rounding: Rounding,
        caps: &Caps,
    ) -> Result<Self> {
        from.iter().chain([&to]).try_for_each(|operand| wgsl::check_type(operand.ty, caps))?;
        let mut schedule = Self::default();
        if to.layout.is_empty() {
            return Ok(schedule);
        }
        let orient =
            |operand: Operand| if to.layout.is_column_major() { operand.t() } else { operand };
        let (from, to) = (from.map(orient), orient(to));
        let ([batch, m, n], extents) = (to.layout.extents, pieces(from, to, caps)?);
        for [batch, m, n, _] in chunk::origins([batch, m, n, 1], extents) {
            let piece = |x: Operand| x.window([batch, m, n], [extents[0], extents[1], extents[2]]);
            match from {
                Some(from) => schedule.convert(piece(from), piece(to), rounding, caps),
                None => schedule.pass(piece(to), 0, piece(to), &Epilogue::filling(to.ty), caps),
            }
        }
        Ok(schedule)
    }

    /// A copy within one type keeps every bit, even of a NaN.
    pub fn convert(&mut self, mut from: Operand, mut to: Operand, rounding: Rounding, caps: &Caps) {
        if from.ty == to.ty {
            // Where there is one, an f64 carries both parts of a cf32 at once.
            let whole = to.ty == CF32 && caps.wgsl().is_none();
            [from.ty, to.ty] = [if whole { F64 } else { to.ty.verbatim() }; 2];
        }
        // A GPU moves narrow elements fastest as whole words.
        let cell = 32 / to.ty.bits();
        let has_words = |operand: Operand| operand.layout.has_vector_rows(cell as usize);
        if from.ty == to.ty && (2..=8).contains(&cell) && has_words(to) && caps.compiles() {
            let verbatim = Epilogue::identity(I32);
            if from.layout.lies_across() {
                return self.push_pass(
                    PassKind::Transpose(cell),
                    from,
                    1,
                    in_words(to),
                    &verbatim,
                    caps,
                );
            } else if has_words(from) {
                return self.pass(in_words(from), 1, in_words(to), &verbatim, caps);
            }
        }
        self.pass(from, 1, to, &Epilogue::converting(from.ty, to.ty, rounding), caps);
    }

    /// `to = epilogue(sum)`, where `from` holds `slices` terms of the sum below one another.
    pub fn pass(
        &mut self,
        from: Operand,
        slices: u32,
        to: Operand,
        epilogue: &Epilogue,
        caps: &Caps,
    ) {
        let kind = if slices > 1 {
            // Where D is too small to occupy the device, threads share the slices too.
            let wanted = BUSY_THREADS * caps.processors as usize / to.layout.len().div_ceil(4);
            PassKind::Reduce(
                [16, 4].into_iter().find(|&n| n <= slices / 2 && n as usize <= wanted).unwrap_or(1),
            )
        } else if slices == 1 && from.layout.lies_across() {
            PassKind::Transpose(1)
        } else {
            PassKind::Copy
        };
        self.push_pass(kind, from, slices, to, epilogue, caps);
    }

    fn push_pass(
        &mut self,
        kind: PassKind,
        from: Operand,
        slices: u32,
        to: Operand,
        epilogue: &Epilogue,
        caps: &Caps,
    ) {
        let ([batch, m, n], transposes) =
            (to.layout.extents, matches!(kind, PassKind::Transpose(_)));
        let mut tensors = Tensors::new(to, caps);
        tensors.quads |= transposes;
        tensors.push_runs(Role::A, if transposes { from.t() } else { from }.into());
        tensors.push_output(epilogue);
        let pass =
            Pass { kind, interface: Interface::new(tensors.specs, Word::OF_MATRICES, epilogue) };
        let k = if slices == 0 { 0 } else { from.layout.extents[COLUMN] };
        let sizes = [(Word::M, m), (Word::N, n), (Word::K, k), (Word::Batches, batch)];
        let values = sizes.map(|(word, size)| (word, size as u32));
        let words =
            Words::new(pass.interface.words, values.into_iter().chain([(Word::Slices, slices)]));
        let blocks = pass.geometry(caps).blocks(m, n).min(caps.grid[0] as usize);
        let step = Step {
            spec: self.spec(Spec::Pass(pass)),
            grid: [blocks as u32, batch as u32, 1],
            tensors: tensors.inputs,
            words,
            scalars: epilogue.scalars.clone(),
        };
        self.steps.push(step);
    }
}

/// The extents of pieces that each fit one dispatch.
fn pieces(from: Option<Operand>, to: Operand, caps: &Caps) -> Result<[usize; 4]> {
    let [batch, m, n] = to.layout.extents;
    chunk::halve([batch, m, n, 1], [batch, m, n, 1], [1, 128, 128, 1], |[batch, m, n, _]| {
        let mut operands = from.into_iter().chain([to]);
        (operands.find_map(|operand| chunk::overflowing_axis(operand, [batch, m, n], caps)))
            .or((batch > caps.grid[1] as usize).then_some(0))
            .or((m.saturating_mul(n) > chunk::PASS_ELEMENTS).then_some(if m >= n { 1 } else { 2 }))
    })
}

/// Its rows must be whole, aligned words.
fn in_words(Operand { slot, ty, layout }: Operand) -> Operand {
    let cell = (32 / ty.bits()) as usize;
    let ([batch, rows, columns], [batch_stride, row_stride, _]) = (layout.extents, layout.strides);
    let words =
        Layout::strided([batch, rows, columns / cell], [batch_stride / cell, row_stride / cell, 1]);
    Operand { slot, ty: I32, layout: words.with_offset(layout.offset / cell) }
}
