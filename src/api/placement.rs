//! Where a view lies in device memory, and whether it meets another.

use std::ptr;

use super::{storage::Dynamic, view::View};
use crate::{
    base::{
        error::{Result, ensure},
        layout::{Footprint, Layout},
        operand::{Operand, Slot},
    },
    runtime::binding::Place,
};

impl<T> View<'_, T> {
    /// This view as planning sees it, if it is on the device of `output`.
    pub(crate) fn operand(&self, slot: Slot, output: View<'_, Dynamic>) -> Result<Operand> {
        self.operand_named(slot.name(), slot, output)
    }

    /// The same, where an error calls it `name`.
    pub(crate) fn operand_named(
        &self,
        name: &str,
        slot: Slot,
        output: View<'_, Dynamic>,
    ) -> Result<Operand> {
        let (own, other) = (&self.storage.device, &output.storage.device);
        ensure!(
            own.is(other),
            InvalidProblem,
            "{name} is on {own:?} and the output on a separately opened {other:?}: \
             make all operands with one Device or its clones"
        );
        // An epilogue may read D in place, also through a second wrapping of its memory.
        let slot = if slot.may_be_d() && self.rewraps(output) { Slot::D } else { slot };
        Ok(Operand { slot, ty: self.ty, layout: self.rebased().1 })
    }

    /// Whether it is another tensor's view of just the elements of `other`.
    pub(crate) fn rewraps(&self, other: View<'_, Dynamic>) -> bool {
        let place = |x: Footprint| x.origin + x.layout.offset as i128 * i128::from(x.bits);
        self.beside(other).is_some_and(|[own, theirs]| {
            (self.ty, own.layout.with_offset(0), place(own))
                == (other.ty, theirs.layout.with_offset(0), place(theirs))
        })
    }

    /// Whether it shares memory with `other`, which is on the same device.
    pub(crate) fn overlaps(&self, other: View<'_, Dynamic>) -> bool {
        self.beside(other).is_some_and(|[own, theirs]| own.meets(&theirs))
    }

    /// Where both lie, if they can meet. Borrowing keeps the views of one tensor apart.
    fn beside(&self, other: View<'_, Dynamic>) -> Option<[Footprint; 2]> {
        let [own, theirs] = [self.storage, other.storage];
        let distance = match own.foreign.or(theirs.foreign) {
            _ if own.buffer.is(&theirs.buffer) => (!ptr::eq(own, theirs)).then_some(0),
            Some(_) => own.device.backend().distance(&own.buffer, &theirs.buffer),
            None => None,
        }?;
        Some([(self.erased(), 0), (other, distance)].map(|(view, at)| Footprint {
            layout: view.layout,
            bits: view.ty.bits(),
            origin: 8 * at + view.start_bits() as i128,
        }))
    }

    /// Where its [operand](Self::operand)'s offset counts from.
    pub(crate) fn place(&self) -> Place {
        (self.storage.buffer.clone(), self.rebased().0)
    }

    /// How far into its buffer its tensor starts.
    pub(crate) fn start_bits(&self) -> u128 {
        self.storage.foreign.unwrap_or(0) as u128 * u128::from(self.storage.ty.bits())
    }

    /// The byte offset of the last 16-byte boundary at or before the view, and the layout from it.
    pub(crate) fn rebased(&self) -> (usize, Layout) {
        let offset = (self.start_bits() / u128::from(self.ty.bits())) as usize + self.layout.offset;
        let per_vector = self.ty.per_vector() as usize;
        (offset / per_vector * 16, self.layout.with_offset(offset % per_vector))
    }
}
