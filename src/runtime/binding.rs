//! Giving a schedule its memory and its scalars.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
};

use super::Runtime;
use crate::{
    backend::{Binding, Buffer, Dispatch, Program},
    base::{
        error::{Result, error},
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Input, Scales},
        interface::Role,
    },
    ops::Schedule,
    schedule::{Params, Step},
};

/// A buffer, and the byte in it that operands' offsets count from: a multiple of 16.
pub(crate) type Place = (Buffer, usize);

/// What a schedule is bound to.
pub(crate) struct Arguments<F> {
    /// Gives the place of each slot that the caller fills.
    pub place: F,
    pub scales: Scales,
    /// The caller's workspace, which is large enough. Without one, the device's own is used.
    pub workspace: Option<Place>,
}

impl Runtime {
    /// `programs` are the schedule's kernels, compiled.
    pub fn dispatches(
        &self,
        schedule: &Schedule,
        programs: &[Program],
        Arguments { place, scales, workspace }: Arguments<impl Fn(Slot) -> Option<Place>>,
    ) -> Result<Vec<Dispatch>> {
        // Each is taken once, as the device may replace its own between one step and the next.
        let taken = RefCell::new(HashMap::<Slot, Buffer>::new());
        let scratch = |slot, bytes| -> Result<Place> {
            let buffer = match taken.borrow_mut().entry(slot) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new.insert(self.scratch(slot, bytes)?).clone(),
            };
            Ok((buffer, 0))
        };
        let place = |slot| match (slot, &workspace) {
            (Slot::Workspace(index), Some((own, start))) if schedule.workspaces[index] > 0 => {
                Ok((own.clone(), start + schedule.workspaces[..index].iter().sum::<usize>()))
            }
            (Slot::Workspace(index), _) => scratch(slot, schedule.workspaces[index]),
            (Slot::Flags, Some((own, start))) => {
                Ok((own.clone(), start + schedule.workspace_bytes() - schedule.flags))
            }
            (Slot::Flags, None) => scratch(slot, schedule.flags),
            (Slot::Turns, _) => scratch(slot, schedule.turns),
            _ => place(slot)
                .ok_or_else(|| error!(Internal, "the plan reads {slot}, which is missing")),
        };
        let binding = |&(role, input): &(Role, Input)| {
            let Operand { slot, ty, layout } = input.operand;
            let (buffer, bytes) = place(slot)?;
            let layout = layout.with_offset(bytes / 16 * ty.per_vector() as usize + layout.offset);
            Ok(Binding { role, buffer, ty, layout, used: input.is_read(&scales) })
        };
        let dispatch = |step: &Step| {
            let scalars = step.scalars.iter().map(|x| (x.ty, x.value(&scales))).collect();
            Ok(Dispatch {
                program: programs[step.spec].clone(),
                grid: step.grid,
                tensors: step.tensors.iter().map(binding).collect::<Result<_>>()?,
                params: Params { words: step.words.clone(), scalars },
                members: vec![],
            })
        };
        let clears_flags =
            |step: &Step| step.operand(Role::D).is_some_and(|d| d.slot == Slot::Flags);
        let steps = schedule.steps.iter().filter(|step| workspace.is_some() || !clears_flags(step));
        steps.map(dispatch).collect()
    }
}
