//! A schedule with its memory and scalars bound.

use std::fmt;

use super::{device::Device, storage::Dynamic, tensor::Tensor, view::View};
use crate::{
    backend::{Commands, Dispatch, Program},
    base::{
        error::{Result, ensure},
        operand::Slot,
    },
    codegen::epilogue::Scales,
    ops::Schedule,
    runtime::binding,
};

/// An operation bound to its tensors and scalars, to run any number of times. It keeps their memory
/// alive. Each operator's `bind` makes one, and a [`Graph`](crate::Graph) joins many.
#[derive(Clone)]
pub struct Launch {
    pub(crate) device: Device,
    pub(crate) commands: Commands,
}

/// What a schedule is bound to.
pub(crate) struct Arguments<'a, F> {
    /// Gives the view in a slot.
    pub view: F,
    /// What an error calls it.
    pub name: fn(Slot) -> &'static str,
    /// The slots that are written beside D.
    pub written: Vec<Slot>,
    pub scales: Scales,
    /// The caller's workspace, which is large enough. Without one, the device's own is used.
    pub workspace: Option<View<'a, Dynamic>>,
}

impl Launch {
    /// Enqueues the work and returns. It compiles nothing and allocates no device memory.
    pub fn run(&self) -> Result<()> {
        self.device.backend().submit(&self.commands)
    }

    pub(crate) fn new<'v>(
        device: &Device,
        schedule: &Schedule,
        programs: &[Program],
        arguments: Arguments<'_, impl Fn(Slot) -> Option<View<'v, Dynamic>>>,
    ) -> Result<Self> {
        let commands = device.backend().bind(arguments.dispatches(device, schedule, programs)?)?;
        Ok(Self { device: device.clone(), commands })
    }
}

impl<'v, F: Fn(Slot) -> Option<View<'v, Dynamic>>> Arguments<'_, F> {
    pub fn dispatches(
        self,
        device: &Device,
        schedule: &Schedule,
        programs: &[Program],
    ) -> Result<Vec<Dispatch>> {
        let Self { view, name, written, scales, workspace } = self;
        check_apart(&view, name, &written, workspace)?;
        let place = |slot| view(slot).map(|view| view.place());
        let workspace = workspace.map(|view| view.place());
        device.runtime.dispatches(
            schedule,
            programs,
            binding::Arguments { place, scales, workspace },
        )
    }
}

/// Gives a workspace of at least so many bytes.
pub(crate) type Allocate<'a> = &'a mut dyn FnMut(usize) -> Result<Tensor<u8>>;

/// The caller's workspace for `schedule`, if that needs one and the caller has offered.
pub(crate) fn allocated(
    device: &Device,
    schedule: &Schedule,
    allocate: Option<Allocate<'_>>,
) -> Result<Option<Tensor<u8>>> {
    let needed = schedule.workspace_bytes();
    let Some(allocate) = allocate.filter(|_| needed > 0) else { return Ok(None) };
    let workspace = allocate(needed)?;
    check_workspace(device, needed, Some(&workspace)).map(|()| Some(workspace))
}

pub(crate) fn check_workspace(
    device: &Device,
    needed: usize,
    workspace: Option<&Tensor<u8>>,
) -> Result<()> {
    let view = workspace.map(Tensor::view);
    let given = view.map_or(0, |view| view.storage.len);
    ensure!(
        given >= needed,
        WorkspaceMissing,
        "the plan needs a workspace of {needed} bytes, but was given {given}"
    );
    let same_device = workspace.is_none_or(|workspace| workspace.device().is(device));
    ensure!(same_device, InvalidProblem, "the workspace is on another Device");
    let excess = view.map_or(0, |view| view.rebased().1.offset);
    ensure!(
        excess == 0,
        MisalignedOperand,
        "the workspace starts {excess} bytes past a 16-byte boundary, and must start at one"
    );
    Ok(())
}

/// Fails if what is written shares memory with any other operand, as only wrapped and shared tensors can.
fn check_apart<'v>(
    view: &impl Fn(Slot) -> Option<View<'v, Dynamic>>,
    name: fn(Slot) -> &'static str,
    written: &[Slot],
    workspace: Option<View<'_, Dynamic>>,
) -> Result<()> {
    let slotted = |slot| Some((slot, view(slot)?));
    let name = |slot| if let Slot::Loaded(_) = slot { slot.to_string() } else { name(slot).into() };
    let loaded = (0..).map(Slot::Loaded).map_while(slotted);
    for (slot, x) in Slot::NAMED.into_iter().filter_map(slotted).chain(loaded) {
        let outputs = [Slot::D].iter().chain(written).filter(|&&output| output != slot);
        for (output, y) in outputs.copied().filter_map(slotted) {
            let in_place = output == Slot::D && slot.may_be_d() && !written.contains(&slot);
            // A scattered row of D is another's row of any other tensor.
            let in_place = in_place && view(Slot::Scattered).is_none();
            ensure!(
                (in_place && x.rewraps(y)) || !x.overlaps(y),
                InvalidLayout,
                "{} overlaps {1}, so it would change while it is read: give {1} memory of its own",
                name(slot),
                name(output)
            );
        }
        let apart = workspace.is_none_or(|workspace| !x.overlaps(workspace));
        ensure!(apart, InvalidLayout, "{} overlaps the workspace", name(slot));
    }
    Ok(())
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("device", &self.device).finish_non_exhaustive()
    }
}
