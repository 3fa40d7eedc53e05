//! The steps of an expression over tensors: a copy of one of them, with the expression as its epilogue.

use super::{PassKind, schedule::pieces};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{COLUMN, ROW},
        operand::{Operand, Slot},
    },
    codegen::epilogue::{Epilogue, Function, Term, Terms},
    ops::Schedule,
    schedule::chunk::MAX_EXTENT,
};

impl Schedule {
    /// `terms` fit `to`, and have no sum.
    pub fn map(mut terms: Terms, to: Operand, caps: &Caps) -> Result<Self> {
        let to = merge_axes(&mut terms, to);
        let turns = to.layout.is_column_major();
        let orient = |operand: Operand| if turns { operand.t() } else { operand };
        let from = take_source(&mut terms.expression, orient);
        Self::apply(from, to, &Epilogue::new(from.unwrap_or(to).ty, to.ty, &terms)?, caps)
    }

    /// `to = epilogue(from)`, in as many dispatches as that takes.
    pub fn apply(
        from: Option<Operand>,
        to: Operand,
        epilogue: &Epilogue,
        caps: &Caps,
    ) -> Result<Self> {
        let (from, to, epilogue) = match to.layout.is_column_major() {
            true => (from.map(Operand::t), to.t(), &epilogue.t()),
            false => (from, to, epilogue),
        };
        let mut schedule = Self::default();
        if to.layout.is_empty() {
            return Ok(schedule);
        }
        for [origin, extents] in pieces(from.into_iter().chain(epilogue.operands()), to, caps)? {
            let [source, to] = [from.unwrap_or(to), to].map(|x| x.window(origin, extents));
            let slices = u32::from(from.is_some());
            schedule.push_map(source, slices, to, &epilogue.window(origin, extents), caps);
        }
        Ok(schedule)
    }

    /// [`Self::pass`], for an epilogue with tensors of its own.
    pub fn push_map(
        &mut self,
        from: Operand,
        slices: u32,
        to: Operand,
        epilogue: &Epilogue,
        caps: &Caps,
    ) {
        let kind = PassKind::of(from, slices, to, caps);
        // Testing each run of each tensor would make its loads wait for one another.
        let vectors = Some(kind.run([from, to].map(|x| x.ty.real()), caps) as usize);
        self.push_pass((kind, vectors), from, slices, to, epilogue, caps);
    }
}

/// Makes one row of everything, or else one matrix, where no tensor and no term tells the difference.
/// Short rows would leave threads idle, and ragged ones have no vectors. It returns the new `to`.
fn merge_axes(terms: &mut Terms, to: Operand) -> Operand {
    let ([batch, m, n], count) = (to.layout.extents, to.layout.len());
    let has_positions = terms.expression.iter().any(|term| matches!(term, Term::Position(_)));
    let shapes = [[1, count], [batch.saturating_mul(m), n]].into_iter();
    let mut shapes =
        shapes.filter(|shape| !has_positions && shape.iter().all(|&x| x <= MAX_EXTENT));
    let reshaped = |x: Operand, shape: [usize; 2]| {
        x.layout.reshape(shape.into()).ok().map(|layout| Operand { layout, ..x })
    };
    let merged = shapes.find_map(|shape| {
        let all: Option<Vec<_>> = terms.operands_mut().map(|x| reshaped(*x, shape)).collect();
        all.zip(reshaped(to, shape))
    });
    let Some((all, to)) = merged else { return to };
    terms.operands_mut().zip(all).for_each(|(old, new)| *old = new);
    to
}

/// Makes one tensor the copy's source, whose loads are all in flight together, and which is turned
/// in shared memory if it lies across D. So it is such a one, or else one that is not broadcast.
fn take_source(terms: &mut [Term], orient: impl Fn(Operand) -> Operand) -> Option<Operand> {
    let is_saved_to = |index| {
        terms
            .iter()
            .any(|term| matches!(*term, Term::Apply(Function::Save, [_, to, _]) if to == index))
    };
    let tensors = terms.iter().enumerate().filter_map(|(index, term)| match *term {
        Term::Tensor(tensor) if tensor.slot != Slot::D && !is_saved_to(index) => {
            Some((index, tensor))
        }
        _ => None,
    });
    let (index, source) = tensors.min_by_key(|&(_, tensor)| {
        let layout = orient(tensor).layout;
        let is_broadcast = |axis: usize| layout.strides[axis] == 0 && layout.extents[axis] > 1;
        (!layout.lies_across(), is_broadcast(COLUMN), is_broadcast(ROW))
    })?;
    terms[index] = Term::Accumulator;
    Some(source)
}
