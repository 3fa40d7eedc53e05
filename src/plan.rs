//! A product with its kernels compiled, and then with its memory bound.

use std::{fmt, sync::Arc};

use crate::{
    backend::{Binding, Commands, Dispatch},
    device::{Compiled, Device},
    epilogue::Input,
    error::{Result, ensure, error},
    gemm::Gemm,
    kernel::{Kernel, Params, Spec, Step},
    operand::Slot,
    tensor::Dynamic,
    view::{View, ViewMut},
};

/// A selected and compiled kernel for products of one form. It prints what it chose, and why.
///
/// ```
/// use warptile::{Device, Gemm, Tensor};
///
/// let device = Device::open()?;
/// let x = Tensor::from_slice(&device, [1, 1], &[3f32])?;
/// let mut y = Tensor::<f32>::zeros(&device, [1, 1])?;
///
/// let accumulate = Gemm::new(&x, &x).beta(1.0);
/// let launch = accumulate.plan(&y)?.bind(accumulate, &mut y)?;
/// launch.run()?;
/// launch.run()?;
/// assert_eq!(y.to_vec()?, [18.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    pub(crate) device: Device,
    pub(crate) compiled: Arc<Compiled>,
}

/// A [`Plan`] bound to its tensors and scalars. It keeps their memory alive.
#[derive(Clone)]
pub struct Launch {
    pub(crate) device: Device,
    pub(crate) commands: Commands,
}

impl Plan {
    /// The kernel that multiplies.
    pub fn kernel(&self) -> Kernel {
        self.compiled.choice.kernel
    }

    /// The M, N and K of that kernel's multiply instruction.
    pub fn instruction(&self) -> [u32; 3] {
        self.compiled.choice.instruction
    }

    /// The device memory that a launch needs beside its operands.
    pub fn workspace_bytes(&self) -> usize {
        self.compiled.schedule.workspaces.iter().sum()
    }

    /// Attaches tensors and scalars. They may differ from the planned ones, but types, extents,
    /// strides, offsets modulo 16 bytes and the epilogue's terms may not.
    pub fn bind<'d, T>(&self, gemm: Gemm<'_>, d: impl Into<ViewMut<'d, T>>) -> Result<Launch> {
        let d = d.into().0.erased();
        ensure!(
            d.storage.device.is(&self.device),
            InvalidProblem,
            "the plan is for another Device"
        );
        let (given, planned) = (gemm.problem(d)?, &self.compiled.problem);
        let same_form = given.precision == planned.precision
            && gemm.kernel.is_none_or(|kernel| kernel == self.kernel())
            && given.operands().map(|x| x.slot).eq(planned.operands().map(|x| x.slot));
        let other_form = "the plan is for another epilogue, precision or kernel: make a new one";
        ensure!(same_form, InvalidProblem, "{other_form}");
        for (given, planned) in given.operands().zip(planned.operands()) {
            // A problem holds B transposed.
            let [given, planned] =
                [given, planned].map(|x| if x.slot == Slot::B { x.t() } else { x });
            let (slot, ty, [new, old]) = (given.slot, given.ty, [given.layout, planned.layout]);
            ensure!(
                (ty, new.extents, new.strides) == (planned.ty, old.extents, old.strides),
                InvalidProblem,
                "{slot:?} is {} {ty} with strides {:?}, but the plan is for {} {} with strides {:?}",
                new.shape(),
                new.strides,
                old.shape(),
                planned.ty,
                old.strides
            );
            ensure!(
                new.offset == old.offset,
                MisalignedOperand,
                "{slot:?} starts {} elements past a 16-byte boundary, but the plan is for {}: \
                 make a new one",
                new.offset,
                old.offset
            );
        }
        ensure!(given.epilogue == planned.epilogue, InvalidProblem, "{other_form}");
        self.bind_unchecked(&gemm, d)
    }

    /// `gemm` and `d` must make the planned problem.
    pub(crate) fn bind_unchecked(&self, gemm: &Gemm<'_>, d: View<'_, Dynamic>) -> Result<Launch> {
        let Compiled { schedule, programs, .. } = &*self.compiled;
        let workspaces = (schedule.workspaces.iter().enumerate())
            .map(|(index, &bytes)| self.device.workspace(index, bytes))
            .collect::<Result<Vec<_>>>()?;
        let scales = gemm.scales();

        let binding = |&Input { operand, guarded }: &Input| {
            let (buffer, base) = match (operand.slot, gemm.view(operand.slot, d)) {
                (Slot::Workspace(index), _) => (&workspaces[index], 0),
                (_, Some(view)) => {
                    (&view.storage.buffer, view.layout.offset - view.rebased().1.offset)
                }
                (slot, None) => return Err(error!(Internal, "the plan reads a missing {slot:?}")),
            };
            let layout = operand.layout.with_offset(base + operand.layout.offset);
            let used = !(guarded && scales.beta == 0.0);
            Ok(Binding { buffer: buffer.clone(), ty: operand.ty, layout, used })
        };
        // With alpha = 0 the product is over an empty K, so nothing reads A or B.
        let reads_factors = scales.alpha != 0.0;
        let dispatch = |step: &Step| {
            let [m, n, k] = step.sizes;
            let scalars = step.scalars.iter().map(|s| (s.ty(), s.value(scales))).collect();
            Ok(Dispatch {
                program: programs[step.spec].clone(),
                grid: step.grid,
                tensors: step.tensors.iter().map(binding).collect::<Result<_>>()?,
                params: Params { sizes: [m, n, if reads_factors { k } else { 0 }], scalars },
            })
        };
        let dispatches = (schedule.steps.iter())
            .filter(|step| reads_factors || !matches!(schedule.specs[step.spec], Spec::Repack(_)))
            .map(dispatch)
            .collect::<Result<_>>()?;
        Ok(Launch {
            device: self.device.clone(),
            commands: self.device.backend().bind(dispatches)?,
        })
    }
}

impl Launch {
    /// Enqueues the product and returns. It compiles nothing and allocates no device memory.
    pub fn run(&self) -> Result<()> {
        self.device.backend().submit(&self.commands)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kernel(), self.compiled.choice.reason)?;
        match (self.compiled.schedule.steps.len(), self.workspace_bytes()) {
            (0 | 1, _) => Ok(()),
            (steps, bytes) => write!(f, "; {steps} dispatches, {bytes} bytes of workspace"),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({self})")
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("device", &self.device).finish_non_exhaustive()
    }
}
