//! The kernels of attention that go into a folder, and the choice among those that one has.

use crate::{
    base::error::Result,
    ops::{
        Schedule,
        attention::Attending,
        gemm::{SplitK, Way},
    },
    runtime::Runtime,
};

impl Runtime {
    /// A folder gets each tile, whole and in slices, so that any lengths can run.
    pub(in crate::runtime) fn fit_attention_to_folder(
        &self,
        problem: &Attending,
        ways: &mut [Way],
    ) -> Result<()> {
        let schedule = |way| Schedule::attention(problem, way, self.backend().caps());
        for &Way { kernel, .. } in ways.iter().filter(|_| self.keeps_reserve()) {
            for slices in [1, 2] {
                self.programs(&schedule(Way { kernel, split: SplitK::Parallel(slices) })?)?;
            }
        }
        if let Some(folder) = self.precompiled() {
            let is_served =
                |way| schedule(way).is_ok_and(|x| x.specs.iter().all(|spec| folder.serves(spec)));
            ways.iter()
                .position(|&way| is_served(way))
                .into_iter()
                .for_each(|best| ways.swap(0, best));
        }
        Ok(())
    }
}
