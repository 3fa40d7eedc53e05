//! A product with its kernels compiled.

use std::{borrow::Borrow, fmt, sync::Arc};

use crate::{
    device::{Compiled, Device},
    error::{Result, ensure},
    gemm::Gemm,
    kernel::{Kernel, Spec, SplitK},
    launch::{Arguments, Launch},
    operand::Slot,
    problem::Problem,
    tensor::{Dynamic, Tensor},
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
/// let launch = accumulate.plan(&y)?.bind(&accumulate, &mut y)?;
/// launch.run()?;
/// launch.run()?;
/// assert_eq!(y.to_vec()?, [18.]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan {
    pub(crate) device: Device,
    pub(crate) compiled: Arc<Compiled>,
    /// The problem as it was asked for, if it was compiled in an older edition.
    pub(crate) asked: Option<Arc<Problem>>,
}

/// One of the kernels of a [`Plan`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelSource {
    /// What the log calls it.
    pub name: String,
    /// WGSL, or CUDA C++ with no `#include` left.
    pub text: String,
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

    /// How K is split. Slices are equal numbers of whole tiles, but for the last, so there may be
    /// fewer than were asked for. No split is `Parallel(1)`.
    pub fn split_k(&self) -> SplitK {
        match (self.compiled.choice.split, self.compiled.schedule.slices) {
            (_, 0 | 1) => SplitK::NONE,
            (SplitK::Parallel(_), slices) => SplitK::Parallel(slices),
            (SplitK::Serial(_), slices) => SplitK::Serial(slices),
        }
    }

    /// Each kernel that a launch runs.
    pub fn source(&self) -> Result<Vec<KernelSource>> {
        let caps = self.device.backend().caps();
        let is_gpu = caps.wgsl().is_some() || caps.cuda_arch().is_some();
        ensure!(is_gpu, NotSupported, "the CPU has no kernel source: plan on a GPU or a stand-in");
        let whole = |spec: &Spec| {
            Ok(KernelSource { name: spec.name(), text: spec.source(caps)?.standalone() })
        };
        self.compiled.schedule.specs.iter().map(whole).collect()
    }

    /// The device memory that a launch needs beside its operands. The device keeps and shares it,
    /// unless the caller [supplies](Self::bind_with_workspace) it.
    pub fn workspace_bytes(&self) -> usize {
        self.compiled.schedule.workspaces.iter().sum()
    }

    /// Attaches tensors and scalars. They may differ from the planned ones, but types, extents,
    /// strides, offsets modulo 16 bytes and the epilogue's terms may not.
    pub fn bind<'g, 'd, T>(
        &self,
        gemm: impl Borrow<Gemm<'g>>,
        d: impl Into<ViewMut<'d, T>>,
    ) -> Result<Launch> {
        let (gemm, d) = (gemm.borrow(), d.into().0.erased());
        self.check(gemm, d)?;
        self.bind_unchecked(gemm, d)
    }

    /// [`bind`](Self::bind), with the caller's memory as workspace. What it holds does not matter.
    /// `None`, or fewer than [`workspace_bytes`](Self::workspace_bytes), is an error of the kind
    /// [`WorkspaceMissing`](crate::ErrorKind::WorkspaceMissing) if the plan needs any.
    pub fn bind_with_workspace<'g, 'd, T>(
        &self,
        gemm: impl Borrow<Gemm<'g>>,
        d: impl Into<ViewMut<'d, T>>,
        workspace: Option<&mut Tensor<u8>>,
    ) -> Result<Launch> {
        let (gemm, d) = (gemm.borrow(), d.into().0.erased());
        self.check(gemm, d)?;
        let workspace = workspace.as_deref().map(|tensor| tensor.view().erased());
        let storage = workspace.map(|view| view.storage);
        let (needed, given) = (self.workspace_bytes(), storage.map_or(0, |storage| storage.len));
        ensure!(
            given >= needed,
            WorkspaceMissing,
            "the plan needs a workspace of {needed} bytes, but was given {given}"
        );
        let same_device = storage.is_none_or(|storage| storage.device.is(&self.device));
        ensure!(same_device, InvalidProblem, "the workspace is on another Device");
        let excess = workspace.map_or(0, |view| view.rebased().1.offset);
        ensure!(
            excess == 0,
            MisalignedOperand,
            "the workspace starts {excess} bytes past a 16-byte boundary, and must start at one"
        );
        self.launch(gemm, d, workspace)
    }

    /// Fails unless `gemm` and `d` make the planned problem.
    fn check(&self, gemm: &Gemm<'_>, d: View<'_, Dynamic>) -> Result<()> {
        ensure!(
            d.storage.device.is(&self.device),
            InvalidProblem,
            "the plan is for another Device"
        );
        let given = gemm.problem(d)?;
        let planned = self.asked.as_deref().unwrap_or(&self.compiled.problem);
        let splits = [self.compiled.choice.split, self.split_k()];
        let same_form = (given.precision, given.conjugates)
            == (planned.precision, planned.conjugates)
            && gemm.wishes.kernel.is_none_or(|kernel| kernel == self.kernel())
            && gemm.wishes.split.is_none_or(|split| splits.contains(&split))
            && given.operands().map(|x| x.slot).eq(planned.operands().map(|x| x.slot));
        let other_form =
            "the plan is for another epilogue, precision, kernel or split: make a new one";
        ensure!(same_form, InvalidProblem, "{other_form}");
        for (given, planned) in given.operands().zip(planned.operands()) {
            // A problem holds B transposed.
            let [given, planned] =
                [given, planned].map(|x| if x.slot == Slot::B { x.t() } else { x });
            let (slot, ty, [new, old]) = (given.slot, given.ty, [given.layout, planned.layout]);
            ensure!(
                (ty, new.extents, new.strides) == (planned.ty, old.extents, old.strides),
                InvalidProblem,
                "{slot} is {} {ty} with strides {:?}, but the plan is for {} {} with strides {:?}",
                new.shape(),
                new.strides,
                old.shape(),
                planned.ty,
                old.strides
            );
            ensure!(
                new.interleave == old.interleave,
                InvalidLayout,
                "{slot} is not interleaved as the plan expects: make a new one"
            );
            ensure!(
                new.offset == old.offset,
                MisalignedOperand,
                "{slot} starts {} elements past a 16-byte boundary, but the plan is for {}: \
                 make a new one",
                new.offset,
                old.offset
            );
        }
        ensure!(given.epilogue == planned.epilogue, InvalidProblem, "{other_form}");
        Ok(())
    }

    /// `gemm` and `d` must make the planned problem.
    pub(crate) fn bind_unchecked(&self, gemm: &Gemm<'_>, d: View<'_, Dynamic>) -> Result<Launch> {
        self.launch(gemm, d, None)
    }

    fn launch(
        &self,
        gemm: &Gemm<'_>,
        d: View<'_, Dynamic>,
        workspace: Option<View<'_, Dynamic>>,
    ) -> Result<Launch> {
        let Compiled { schedule, programs, .. } = &*self.compiled;
        let arguments =
            Arguments { view: |slot| gemm.view(slot, d), scales: gemm.scales(), workspace };
        Launch::new(&self.device, schedule, programs, arguments)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kernel(), self.compiled.choice.reason)?;
        match self.split_k() {
            split if split.slices() == 1 => {}
            SplitK::Parallel(slices) => write!(f, "; K in {slices} parallel slices")?,
            SplitK::Serial(slices) => write!(f, "; K in {slices} serial slices")?,
        }
        match (self.compiled.schedule.steps.len(), self.workspace_bytes()) {
            (0 | 1, 0) => Ok(()),
            (1, bytes) => write!(f, "; {bytes} bytes of workspace"),
            (steps, bytes) => write!(f, "; {steps} dispatches, {bytes} bytes of workspace"),
        }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan({self})")
    }
}
