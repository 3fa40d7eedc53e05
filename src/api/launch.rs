//! A schedule with its memory and scalars bound.

use std::fmt;

use super::{device::Device, storage::Dynamic, view::View};
use crate::{
    backend::{Commands, Program},
    base::{
        error::{Result, ensure},
        operand::Slot,
    },
    codegen::epilogue::Scales,
    ops::Schedule,
    runtime::binding,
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
        let place = |slot| view(slot).map(|view| view.place());
        let workspace = workspace.map(|view| view.place());
        let arguments = binding::Arguments { place, scales, workspace };
        let commands = device.runtime.bind(schedule, programs, arguments)?;
        Ok(Self { device: device.clone(), commands })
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
