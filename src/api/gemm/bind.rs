//! Attaching a product's tensors and scalars to its plan.

use std::borrow::Borrow;

use super::Gemm;
use crate::{
    api::{
        launch::{Allocate, Arguments, Launch, allocated, check_workspace},
        plan::Plan,
        storage::Dynamic,
        tensor::Tensor,
        view::{View, ViewMut},
    },
    base::{
        error::{Result, ensure},
        operand::Slot,
    },
    ops::gemm::Problem,
};

impl Plan {
    /// Attaches tensors and scalars. They may differ from the planned ones, but types, extents,
    /// strides, offsets modulo 16 bytes and the epilogue's terms may not.
    pub fn bind<'g, 'd, T>(
        &self,
        gemm: impl Borrow<Gemm<'g>>,
        d: impl Into<ViewMut<'d, T>>,
    ) -> Result<Launch> {
        let (gemm, d) = (gemm.borrow(), d.into().0.erased());
        self.check(gemm, d)?;
        self.bind_unchecked(gemm, d, None)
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
        check_workspace(&self.device, self.workspace_bytes(), workspace.as_deref())?;
        self.launch(gemm, d, workspace.as_deref())
    }

    /// Fails unless `gemm` and `d` make the planned problem.
    fn check(&self, gemm: &Gemm<'_>, d: View<'_, Dynamic>) -> Result<()> {
        ensure!(
            d.storage.device.is(&self.device),
            InvalidProblem,
            "the plan is for another Device"
        );
        let given = gemm.problem(d)?;
        let planned = self.problem();
        let splits = [self.compiled().choice.split, self.split_k()];
        let placing = |Problem { irregular, reduces_columns, .. }: &Problem| {
            (
                irregular.half,
                irregular.groups.map(|groups| groups.cleared.is_some()),
                *reduces_columns,
            )
        };
        let same_form = (given.precision, given.conjugates, given.gated, given.is_batch_invariant)
            == (planned.precision, planned.conjugates, planned.gated, planned.is_batch_invariant)
            && placing(&given) == placing(planned)
            && given.factors().weights == planned.factors().weights
            && gemm.constraints.kernel.is_none_or(|kernel| kernel == self.kernel())
            && gemm.constraints.split.is_none_or(|split| splits.contains(&split))
            && given.tensors().map(|x| x.slot).eq(planned.tensors().map(|x| x.slot));
        let other_form =
            "the plan is for another epilogue, precision, kernel or split: make a new one";
        ensure!(same_form, InvalidProblem, "{other_form}");
        for (given, planned) in given.tensors().zip(planned.tensors()) {
            // A problem holds B transposed.
            let [given, planned] =
                [given, planned].map(|x| if x.slot == Slot::B { x.t() } else { x });
            let (slot, ty, [new, old]) = (given.slot, given.ty, [given.layout, planned.layout]);
            ensure!(
                (ty, new.extents, new.strides, new.nest)
                    == (planned.ty, old.extents, old.strides, old.nest),
                InvalidProblem,
                "{slot} is {} {ty} with strides {:?}, but the plan is for {} {} with strides {:?}",
                new.shape(),
                new.named_strides(),
                old.shape(),
                planned.ty,
                old.named_strides()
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
        let same_ends = (&given.epilogue, &given.reduction, given.weights)
            == (&planned.epilogue, &planned.reduction, planned.weights);
        ensure!(same_ends, InvalidProblem, "{other_form}");
        Ok(())
    }

    /// `gemm` and `d` must make the planned problem.
    pub(crate) fn bind_unchecked(
        &self,
        gemm: &Gemm<'_>,
        d: View<'_, Dynamic>,
        allocate: Option<Allocate<'_>>,
    ) -> Result<Launch> {
        let workspace = allocated(&self.device, &self.compiled().schedule, allocate)?;
        self.launch(gemm, d, workspace.as_ref())
    }

    fn launch(
        &self,
        gemm: &Gemm<'_>,
        d: View<'_, Dynamic>,
        workspace: Option<&Tensor<u8>>,
    ) -> Result<Launch> {
        let scales = gemm.scales();
        let schedule = self.compiled().schedule_for(&scales);
        let arguments = Arguments {
            view: |slot| gemm.view(slot, d),
            name: Slot::name,
            written: gemm.written(),
            scales,
            workspace: workspace.map(|tensor| tensor.view().erased()),
        };
        Launch::new(&self.device, &schedule, &self.compiled().programs, arguments)
    }
}
