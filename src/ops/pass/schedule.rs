//! The steps of a copy, a fill, or a sum over slices.

use super::{Pass, PassKind};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::COLUMN,
        numeric::{
            ElementType::{CF32, F64, I32},
            Rounding,
        },
        operand::Operand,
    },
    codegen::{
        epilogue::Epilogue,
        interface::{Role, Word},
        wgsl,
    },
    ops::{Schedule, Spec},
    schedule::{Tensors, Words, chunk},
};

/// The threads that keep one processor's share of the memory bus busy.
const BUSY_THREADS: usize = 512;

impl PassKind {
    /// For `slices` terms of a sum, which `from` holds below one another.
    pub(super) fn of(from: Operand, slices: u32, to: Operand, caps: &Caps) -> Self {
        if slices > 1 {
            // Where D is too small to occupy the device, threads share the slices too.
            let wanted = BUSY_THREADS * caps.processors as usize / to.layout.len().div_ceil(4);
            Self::Reduce(
                [16, 4].into_iter().find(|&n| n <= slices / 2 && n as usize <= wanted).unwrap_or(1),
            )
        } else if slices == 1 && from.layout.lies_across() {
            Self::Transpose(1)
        } else {
            Self::Copy
        }
    }
}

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
        for [origin, extents] in pieces(from.into_iter(), to, caps)? {
            let piece = |x: Operand| x.window(origin, extents);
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
        let is_narrow = from.ty == to.ty && (2..=8).contains(&cell) && caps.compiles();
        if let Some(words) = in_words(to).filter(|_| is_narrow) {
            let verbatim = Epilogue::identity(I32);
            if from.layout.lies_across() {
                return self.push_pass(
                    (PassKind::Transpose(cell), None),
                    from,
                    1,
                    words,
                    &verbatim,
                    caps,
                );
            } else if let Some(from) = in_words(from) {
                return self.pass(from, 1, words, &verbatim, caps);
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
        let kind = PassKind::of(from, slices, to, caps);
        self.push_pass((kind, None), from, slices, to, epilogue, caps);
    }

    /// With `vectors`, the kernel is told which tensors have aligned runs of that length.
    pub(in crate::ops) fn push_pass(
        &mut self,
        (kind, vectors): (PassKind, Option<usize>),
        from: Operand,
        slices: u32,
        to: Operand,
        epilogue: &Epilogue,
        caps: &Caps,
    ) {
        let ([batch, m, n], transposes) =
            (to.layout.extents, matches!(kind, PassKind::Transpose(_)));
        let mut tensors = Tensors::new(to, caps);
        tensors.vectors = if transposes { Tensors::QUADS } else { vectors.or(tensors.vectors) };
        tensors.push_runs(Role::A, if transposes { from.t() } else { from }.into());
        tensors.push_output(epilogue);
        let interface = tensors.interface(Word::OF_MATRICES, epilogue);
        let pass = Pass { kind, weights: None, interface };
        let k = if slices == 0 { 0 } else { from.layout.extents[COLUMN] };
        self.dispatch_pass(
            pass,
            tensors,
            [batch, m, n],
            &[(Word::K, k), (Word::Slices, slices as usize)],
            caps,
        );
    }

    /// `more` has the words beside the extents.
    pub(super) fn dispatch_pass(
        &mut self,
        pass: Pass,
        tensors: Tensors,
        [batch, m, n]: [usize; 3],
        more: &[(Word, usize)],
        caps: &Caps,
    ) {
        let sizes = [(Word::M, m), (Word::N, n), (Word::Batches, batch)];
        let values = sizes.iter().chain(more).map(|&(word, size)| (word, size as u32));
        let words = Words::new(pass.interface.words, values);
        let blocks = pass.geometry(caps).blocks(m, n).min(caps.grid[0] as usize);
        let spec = self.spec(Spec::Pass(pass));
        self.steps.push(tensors.step(spec, [blocks as u32, batch as u32, 1], words));
    }
}

/// The origin and the extents of each piece that fits one dispatch.
pub(in crate::ops) fn pieces(
    from: impl Iterator<Item = Operand> + Clone,
    to: Operand,
    caps: &Caps,
) -> Result<Vec<[[usize; 3]; 2]>> {
    let [batch, m, n] = to.layout.extents;
    let piece @ [matrices, rows, columns, _] = chunk::halve(
        from.clone().chain([to]),
        [batch, m, n, 1],
        [batch, m, n, 1],
        [1, 128, 128, 1],
        |[batch, m, n, _]| {
            let mut operands = from.clone().chain([to]);
            (operands.find_map(|operand| chunk::overflowing_axis(operand, [batch, m, n], caps)))
                .or(chunk::too_long_for_a_pass([batch, m, n], caps))
        },
    )?;
    let origins = chunk::origins([batch, m, n, 1], piece);
    Ok(origins.map(|[batch, m, n, _]| [[batch, m, n], [matrices, rows, columns]]).collect())
}

/// As words, if its rows are whole, aligned ones.
fn in_words(Operand { slot, ty, layout }: Operand) -> Option<Operand> {
    Some(Operand { slot, ty: I32, layout: layout.with_width(ty.bits(), I32.bits())? })
}
