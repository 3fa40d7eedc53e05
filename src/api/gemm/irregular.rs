//! Groups of rows, gathered and scattered rows, and triangles.

use super::Gemm;
use crate::{
    api::{
        rows::indexed::{check_indices, index_column},
        view::View,
    },
    base::{
        error::{Result, ensure},
        layout::{BATCH, COLUMN, Layout, ROW, Shape},
        operand::{Operand, Slot},
    },
    codegen::epilogue::Terms,
    ops::gemm::{Groups, Half, Indexing, Irregular, Problem, Triangle},
    schedule::chunk::MAX_EXTENT,
};

impl<'a> Gemm<'a> {
    /// Multiplies each group of rows by its own matrix, as for a mixture of experts. Group g has the
    /// rows up to `ends[g]` that no earlier one has, and takes matrix g of B. Rows of D beyond all
    /// groups stay as they are.
    ///
    /// The ends are integers, read on the device when the product runs. A and D are one matrix each.
    /// [`Quantized`](crate::Quantized) weights have each group's rows below the last's. A bias of
    /// `[groups, 1, n]` is each group's own, as is any such tensor that the epilogue loads.
    ///
    /// ```
    /// use warptile::{Device, Gemm, Tensor};
    ///
    /// let device = Device::open()?;
    /// let x = Tensor::from_slice(&device, [3, 1], &[1f32, 2., 3.])?;
    /// let experts = Tensor::from_slice(&device, [3, 1, 1], &[10f32, 20., 30.])?;
    /// let ends = Tensor::from_slice(&device, [3], &[2, 2, 3])?;
    /// let mut y = Tensor::<f32>::zeros(&device, [3, 1])?;
    ///
    /// Gemm::new(&x, &experts).groups(&ends).run(&mut y)?;
    /// assert_eq!(y.to_vec()?, [10., 20., 90.]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn groups<I>(self, ends: impl Into<View<'a, I>>) -> Self {
        Self { ends: Some(ends.into().erased()), ..self }
    }

    /// Stores zeros in the rows of D that are beyond all [groups](Self::groups). By default they stay
    /// as they are.
    pub fn zero_rest(self) -> Self {
        Self { zeroes_rest: true, ..self }
    }

    /// Takes row `rows[i]` of A as the product's row i. An index that is no row of A gives zeros.
    pub fn gather<I>(self, rows: impl Into<View<'a, I>>) -> Self {
        Self { gathered: Some(rows.into().erased()), ..self }
    }

    /// Stores the product's row i as row `rows[i]` of D, whose other rows stay as they are. An index
    /// that is no row of D is skipped, and a row that is named twice gets no particular contents.
    ///
    /// The epilogue's tensors have the product's rows. Only D's own [`previous`](crate::previous)
    /// value, which is also what a [`beta`](Self::beta) with no C scales, is read where the row goes.
    pub fn scatter<I>(self, rows: impl Into<View<'a, I>>) -> Self {
        Self { scattered: Some(rows.into().erased()), ..self }
    }

    /// Computes only one triangle of D, in about half the time, and leaves the rest as it is. That
    /// is BLAS's GEMMT, or with B as A's transpose SYRK, or with that conjugated HERK.
    ///
    /// ```
    /// use warptile::{Device, Gemm, Tensor, Triangle};
    ///
    /// let device = Device::open()?;
    /// let a = Tensor::from_slice(&device, [2, 1], &[2f32, 3.])?;
    /// let mut d = Tensor::<f32>::zeros(&device, [2, 2])?;
    ///
    /// Gemm::new(&a, a.t()).triangle(Triangle::Lower).run(&mut d)?;
    /// assert_eq!(d.to_vec()?, [4., 0., 6., 9.]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn triangle(self, triangle: Triangle) -> Self {
        Self { triangle: Some(triangle), ..self }
    }

    /// Computes one [triangle](Self::triangle), by default the lower, and fills the rest of a square
    /// D from it, so that D is exactly symmetric. If just one factor is conjugated, it is exactly
    /// Hermitian instead. That takes a workspace of D's size.
    pub fn mirrored(self) -> Self {
        Self { mirrored: true, triangle: self.triangle.or(Some(Triangle::Lower)), ..self }
    }

    /// The product's rows.
    pub(super) fn rows(&self) -> usize {
        let last = |indices: View<'_, _>| indices.extents()[COLUMN];
        self.gathered.map_or(self.a.extents()[ROW], last)
    }

    /// How many groups there are, if any.
    pub(super) fn group_count(&self) -> Option<usize> {
        self.ends.map(|ends| ends.extents()[COLUMN])
    }

    /// `plain` checks the product of stand-ins for A and D, which have its own rows and batch.
    pub(super) fn irregular(
        &self,
        [a, b, d]: [Operand; 3],
        mut terms: Terms,
        operand: impl Fn(Slot) -> Result<Operand>,
        plain: impl Fn([Operand; 3], Terms) -> Result<Problem>,
    ) -> Result<Problem> {
        let is_indexed = self.ends.or(self.gathered).or(self.scattered).is_some();
        let has_rest = self.ends.is_some() && self.scattered.is_none();
        ensure!(
            has_rest || !self.zeroes_rest,
            InvalidProblem,
            "only groups that are not scattered have a rest to zero"
        );
        if !is_indexed && self.triangle.is_none() {
            return plain([a, b, d], terms);
        }
        self.check_irregular([a, d])?;
        if let Some(groups) = self.group_count() {
            let matrices = b.layout.extents[BATCH];
            ensure!(
                matrices == groups || matrices == 1,
                InvalidProblem,
                "there are {groups} ends of groups, but B has {matrices} matrices"
            );
        }
        let (m, [.., rows, n]) = (self.rows(), d.layout.shape().extents);
        let rows = if self.scattered.is_some() { m } else { rows };
        let shape = match self.group_count() {
            Some(groups) => Shape::from([groups, rows, n]),
            None => d.layout.shape().with_matrix([rows, n]),
        };
        let packed = |x: Operand, shape| Operand { layout: Layout::row_major(shape), ..x };
        terms.grouped = self.ends.is_some();
        terms.operands_mut().filter(|x| x.slot == Slot::D).for_each(|x| *x = packed(d, shape));
        let of_a = a.layout.shape().with_matrix([m, a.layout.extents[COLUMN]]);
        let mut problem = plain([packed(a, of_a), b, packed(d, shape)], terms)?;

        // Each is the operand for all of the batch, and how its rows are found.
        let place = |x: Operand, slot, indices: Option<View<'_, _>>| -> Result<_> {
            let [_, rows, columns] = x.layout.extents;
            let table = x.broadcast(shape.with_matrix([rows, columns]))?;
            if indices.is_none() {
                return Ok((table, None));
            }
            let own = shape.with_matrix([m, columns]);
            let given = if self.ends.is_some() { [m, columns].into() } else { own };
            let indices = index_column(operand(slot)?, given)?.broadcast(own.with_columns(1))?;
            let first = x.window([0; 3], [usize::MAX, 1, columns]).layout;
            let first = if rows == 0 { Layout::row_major([1, columns]) } else { first };
            let stand_in = Operand { layout: first, ..x }.broadcast(own);
            Ok((stand_in?, Some(Indexing { table, indices })))
        };
        let cleared = self.zeroes_rest.then_some(d);
        let ((a, gather), (d, scatter)) =
            (place(a, Slot::Gathered, self.gathered)?, place(d, Slot::Scattered, self.scattered)?);
        let ends = self.ends.map(|_| operand(Slot::Ends)).transpose()?;
        let conjugates = a.ty.is_complex() && self.conjugates[0] != self.conjugates[1];
        let mirror = self.mirrored.then_some(conjugates && d.ty.is_complex());
        problem.irregular = Irregular {
            groups: ends.map(|ends| Groups { ends, first: [0; 2], cleared }),
            gather,
            scatter,
            half: self.triangle.map(|triangle| Half { triangle, diagonal: 0, mirror }),
        };
        Ok(Problem { a, ..problem.with_d(d) })
    }

    fn check_irregular(&self, [a, d]: [Operand; 2]) -> Result<()> {
        let ([a_shape, d_shape], [_, m, n]) = ([a, d].map(|x| x.layout.shape()), d.layout.extents);
        d.check_output("D")?;
        if let Some(ends) = self.ends {
            check_indices(ends.ty)?;
            let shape = ends.shape();
            ensure!(
                shape.count() == ends.extents()[COLUMN],
                InvalidProblem,
                "the ends must be a vector, not {shape}"
            );
            ensure!(
                [a, d].iter().all(|x| x.layout.extents[BATCH] == 1),
                InvalidProblem,
                "groups share one A and one D, but those are {a_shape} and {d_shape}"
            );
        }
        for (table, indices) in [(a, self.gathered), (d, self.scattered)] {
            ensure!(
                table.layout.interleave.is_none() || self.ends.or(indices).is_none(),
                NotSupported,
                "the rows of an interleaved {} cannot be grouped or indexed",
                table.slot
            );
            ensure!(
                table.layout.extents[ROW] <= MAX_EXTENT,
                NotSupported,
                "{} has over {MAX_EXTENT} rows",
                table.slot
            );
        }
        let is_reduced = self.reduction.is_some();
        ensure!(
            !is_reduced || self.scattered.is_none(),
            NotSupported,
            "a D that is reduced cannot be scattered"
        );
        ensure!(
            self.triangle.is_none()
                || (self.ends.or(self.scattered).is_none()
                    && !is_reduced
                    && !self.gated
                    && self.written().is_empty()),
            NotSupported,
            "a triangle takes no groups, scatter, gate, reduction or second output"
        );
        ensure!(
            !self.mirrored || m == n,
            InvalidProblem,
            "only a square D can be mirrored, not {d_shape}"
        );
        Ok(())
    }
}
