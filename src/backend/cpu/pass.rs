//! Copies, conversions, fills and the sum over slices: an epilogue with no product before it.

use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    memory::Locked,
    tiling::Tiling,
};
use crate::{
    base::error::Result,
    codegen::interface::{Role, Word},
    ops::pass::{Pass, PassKind},
};

/// The elements of a task, and the least that are worth more than one thread.
const TASK: usize = 1 << 14;
const PARALLEL: usize = 1 << 16;

impl Cpu {
    pub(super) fn pass(&self, spec: &Pass, locked: &Locked) -> Result<()> {
        let words = &locked.dispatch.params.words;
        let [m, n, count] = words.get([Word::M, Word::N, Word::Slices]);
        let batch = locked.dispatch.grid[1] as usize;
        let (a, epilogue) =
            (locked.matrix(Role::A), Epilogue::new(self.simd, &spec.interface, locked));
        let (matrix, widest) = match spec.kind {
            PassKind::Transpose(_) => (a.t(), TASK.isqrt()),
            PassKind::Copy | PassKind::Reduce(_) => (a, TASK),
        };
        let columns = n.clamp(1, widest);
        let tiling = Tiling::new([batch, m, n], [TASK / columns, columns]);
        let work = [batch, m, n, count.max(1)].into_iter().fold(1, usize::saturating_mul);
        let threads = if work < PARALLEL { 1 } else { self.threads.count };
        self.threads.run(tiling.len(), threads, |task, scratch| {
            let (origin, extents) = tiling.nth(task);
            let addends = Addends { matrix, origin, count, below: m };
            // SAFETY: the tiling's windows do not overlap, and each is one task's.
            unsafe { epilogue.finish(addends, origin, extents, &mut scratch.registers) }
        })
    }
}
