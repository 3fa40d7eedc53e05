//! The steps around an irregular product: gathering ahead, listing its groups' bands, and mirroring.

use super::{Groups, Half, Indexing, Irregular, Triangle, most_bands};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{BATCH, COLUMN, Layout, ROW},
        numeric::{ElementType::I32, Rounding},
        operand::{Operand, Slot},
    },
    codegen::epilogue::{Epilogue, Function, Term, Terms},
    ops::{
        Schedule,
        gemm::{
            Kernel, Problem,
            schedule::{BANDS, GATHERED, GATHERED_SCALES, MIRRORED},
        },
        pass::Indexed,
    },
};

impl Schedule {
    /// A workspace like `like`, whose matrices are all one if those of `like` are.
    pub(in crate::ops::gemm) fn shared_workspace(
        &mut self,
        index: usize,
        like: Operand,
    ) -> Operand {
        let Layout { extents, strides, .. } = like.layout;
        let count = if strides[BATCH] == 0 { extents[BATCH].min(1) } else { extents[BATCH] };
        let own = Layout::row_major([count, extents[ROW], extents[COLUMN]]);
        let mut workspace = self.workspace(index, Operand { layout: own, ..like });
        workspace.layout.extents[BATCH] = extents[BATCH];
        workspace
    }

    /// The product that is left once `kernel` can reach A's rows. They are copied if it cannot gather
    /// them, or if they lie across K, where a group could start within a vector.
    pub(in crate::ops::gemm) fn settle_rows(
        &mut self,
        mut problem: Problem,
        kernel: Kernel,
        caps: &Caps,
    ) -> Result<Problem> {
        let Irregular { groups, gather, .. } = problem.irregular;
        if let Some(Indexing { table, indices }) =
            gather.filter(|_| !problem.gathers_in(kernel, caps))
        {
            problem.a = self.gather_ahead(table, indices, GATHERED, caps)?;
            problem.irregular.gather = None;
            if let Some(scales) = problem.weights.as_mut().and_then(|x| x.a_scales.as_mut()) {
                *scales = self.gather_ahead(*scales, indices, GATHERED_SCALES, caps)?;
            }
        } else if groups.is_some() && caps.compiles() && problem.a.layout.is_column_major() {
            let (from, to) = (problem.a, self.shared_workspace(GATHERED, problem.a));
            self.append(Self::copy(
                Some(from.distinct()),
                to.distinct(),
                Rounding::default(),
                caps,
            )?);
            problem.a = to;
        }
        Ok(problem)
    }

    fn gather_ahead(
        &mut self,
        table: Operand,
        indices: Operand,
        workspace: usize,
        caps: &Caps,
    ) -> Result<Operand> {
        let ([batch, m, _], columns) = (indices.layout.extents, table.layout.extents[COLUMN]);
        let apart = usize::from([table, indices].iter().any(|x| x.layout.strides[BATCH] > 0));
        let layout = Layout::strided([batch, m, columns], [apart, 0, 0]);
        let all = self.shared_workspace(workspace, Operand { layout, ..table });
        let rows = all.distinct();
        let [table, indices] = [table, indices]
            .map(|x| x.window([0; 3], [rows.layout.extents[BATCH], usize::MAX, usize::MAX]));
        let epilogue = Epilogue::converting(table.ty, table.ty, Rounding::default());
        let indices = Term::Tensor(indices);
        let job = Indexed { gathers: true, table, weights: None, rows, indices, epilogue };
        self.append(Self::indexed(&job, caps)?);
        Ok(all)
    }

    /// Lists the bands of a piece's groups, unless those are the ones that were `listed` last.
    pub(in crate::ops::gemm) fn list_bands_of(
        &mut self,
        piece: &Problem,
        kernel: Kernel,
        listed: &mut Option<[usize; 2]>,
        caps: &Caps,
    ) -> Result<Option<Operand>> {
        let Some(Groups { ends, first, .. }) = piece.irregular.groups else { return Ok(None) };
        let ([batch, m, ..], height) = (piece.extents(), kernel.block[0] * kernel.cluster[0]);
        let layout = Layout::row_major([1 + most_bands([batch, m], height as usize), 4]);
        let mut bands = Operand { slot: Slot::Turns, ty: I32, layout };
        match caps.wgsl() {
            Some(_) => self.turns = self.turns.max(I32.bytes(layout.len())),
            None => bands = self.workspace(BANDS, bands),
        }
        if listed.replace(first) != Some(first) {
            self.list_bands(ends, [first, [batch, m]], height, bands, caps)?;
        }
        Ok(Some(bands))
    }

    /// If the problem is mirrored: the product that stores its triangle in a workspace.
    pub(in crate::ops::gemm) fn store_for_mirror(&mut self, problem: &Problem) -> Option<Problem> {
        problem.irregular.half?.mirror?;
        Some(Problem { d: self.workspace(MIRRORED, problem.d), ..problem.clone() })
    }

    /// Fills all of `to` from one half of `from`.
    pub(in crate::ops::gemm) fn mirror(
        &mut self,
        half: Half,
        [from, to]: [Operand; 2],
        caps: &Caps,
    ) -> Result<()> {
        let [own, turned, row, column] = [0, 1, 2, 3];
        let mut terms = vec![
            Term::Tensor(from),
            Term::Tensor(from.t()),
            Term::Position(ROW),
            Term::Position(COLUMN),
        ];
        let mut apply = |function, operands| {
            terms.push(Term::Apply(function, operands));
            terms.len() - 1
        };
        let (mut own, mut turned) = (own, turned);
        if half.mirror == Some(true) {
            let (is_diagonal, real) =
                (apply(Function::Equal, [row, column, column]), apply(Function::Re, [own; 3]));
            own = apply(Function::Select, [is_diagonal, real, own]);
            turned = apply(Function::Conj, [turned; 3]);
        }
        let [less, more] =
            if half.triangle == Triangle::Lower { [column, row] } else { [row, column] };
        let is_own = apply(Function::LessEqual, [less, more, more]);
        apply(Function::Select, [is_own, own, turned]);
        self.append(Self::map(Terms { expression: terms, ..Terms::default() }, to, caps)?);
        Ok(())
    }
}
