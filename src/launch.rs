//! A schedule with its memory and scalars bound.

use std::fmt;

use crate::{
    backend::{Binding, Commands, Dispatch, Program},
    device::Device,
    epilogue::{Input, Scales},
    error::{Result, ensure, error},
    kernel::{Params, Schedule, Spec, Step},
    layout::BATCH,
    operand::Slot,
    tensor::Dynamic,
    view::View,
};

/// A [`Plan`](crate::Plan) bound to its tensors and scalars. It keeps their memory alive.
/// The plan's page has an example.
#[derive(Clone)]
pub struct Launch {
    pub(crate) device: Device,
    pub(crate) commands: Commands,
}

/// What a schedule is bound to.
pub(crate) struct Arguments<'a, F> {
    /// Gives the view in a slot.
    pub view: F,
    pub scales: Scales,
    /// The caller's workspace, which is large enough. Without one, the device's own is used.
    pub workspace: Option<View<'a, Dynamic>>,
}

impl Launch {
    /// Enqueues the product and returns. It compiles nothing and allocates no device memory.
    pub fn run(&self) -> Result<()> {
        self.device.backend().submit(&self.commands)
    }

    pub(crate) fn new<'v>(
        device: &Device,
        schedule: &Schedule,
        programs: &[Program],
        Arguments { view, scales, workspace }: Arguments<
            '_,
            impl Fn(Slot) -> Option<View<'v, Dynamic>>,
        >,
    ) -> Result<Self> {
        check_apart(&view, workspace)?;
        // A slot's buffer, and the byte in it that operands' offsets count from.
        let memory = |slot| match (slot, view(slot), workspace) {
            (_, Some(view), _) => Ok((view.storage.buffer.clone(), view.rebased().0)),
            (Slot::Workspace(index), _, Some(own)) if schedule.workspaces[index] > 0 => {
                let before: usize = schedule.workspaces[..index].iter().sum();
                Ok((own.storage.buffer.clone(), own.rebased().0 + before))
            }
            (Slot::Workspace(index), ..) => {
                Ok((device.scratch(slot, schedule.workspaces[index])?, 0))
            }
            (Slot::Turns, ..) => Ok((device.scratch(slot, schedule.turns)?, 0)),
            _ => Err(error!(Internal, "the plan reads {slot}, which is missing")),
        };
        let binding = |&Input { operand, guarded }: &Input| {
            let (buffer, bytes) = memory(operand.slot)?;
            let base = bytes / 16 * operand.ty.per_vector() as usize;
            let layout = operand.layout.with_offset(base + operand.layout.offset);
            Ok(Binding {
                buffer,
                ty: operand.ty,
                layout,
                used: !(guarded && scales.beta == 0.0.into()),
            })
        };

        // With alpha = 0 the product is over an empty K, so nothing reads or copies A or B.
        let multiplies = |step: &Step| matches!(schedule.specs[step.spec], Spec::Multiply(_));
        let stages = |step: &Step| {
            !multiplies(step) && matches!(step.tensors[0].operand.slot, Slot::A | Slot::B)
        };
        let reads_factors = scales.alpha != 0.0.into();
        let dispatch = |step: &Step| {
            let ([m, n, k], batches) =
                (step.sizes, step.tensors[0].operand.layout.extents[BATCH] as u32);
            let k = if reads_factors || !multiplies(step) { k } else { 0 };
            let scalars = step.scalars.iter().map(|x| (x.ty, x.value(&scales))).collect();
            Ok(Dispatch {
                program: programs[step.spec].clone(),
                grid: step.grid,
                tensors: step.tensors.iter().map(binding).collect::<Result<_>>()?,
                params: Params { sizes: [m, n, k], batches, slices: step.slices, scalars },
            })
        };
        let steps = schedule.steps.iter().filter(|step| reads_factors || !stages(step));
        let dispatches = steps.map(dispatch).collect::<Result<_>>()?;
        Ok(Self { device: device.clone(), commands: device.backend().bind(dispatches)? })
    }
}

/// Fails if what is written shares memory with any other operand, as only a caller's buffers can.
fn check_apart<'v>(
    view: &impl Fn(Slot) -> Option<View<'v, Dynamic>>,
    workspace: Option<View<'_, Dynamic>>,
) -> Result<()> {
    let Some(d) = view(Slot::D) else { return Ok(()) };
    let slotted = |slot| Some((slot, view(slot)?));
    let named = [Slot::A, Slot::B, Slot::C, Slot::Bias, Slot::D].into_iter().filter_map(slotted);
    for (slot, x) in named.chain((0..).map(Slot::Loaded).map_while(slotted)) {
        let in_place = !matches!(slot, Slot::A | Slot::B) && x.rewraps(d);
        ensure!(
            in_place || !x.overlaps(d),
            InvalidLayout,
            "{slot} overlaps D, so it would change while it is read: give D memory of its own"
        );
        let apart = workspace.is_none_or(|workspace| !x.overlaps(workspace));
        ensure!(apart, InvalidLayout, "{slot} overlaps the workspace");
    }
    Ok(())
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("device", &self.device).finish_non_exhaustive()
    }
}
