//! Cutting a batch of matrices into windows, one for each task.

pub(super) struct Tiling {
    /// `[batch, rows, columns]`.
    whole: [usize; 3],
    tile: [usize; 2],
    /// The tiles along a matrix's rows and columns.
    counts: [usize; 2],
}

impl Tiling {
    pub fn new(whole: [usize; 3], tile: [usize; 2]) -> Self {
        Self { whole, tile, counts: [0, 1].map(|axis| whole[1 + axis].div_ceil(tile[axis])) }
    }

    pub fn len(&self) -> usize {
        self.whole[0] * self.counts[0] * self.counts[1]
    }

    /// A window's `[batch, row, column]`, and its extents.
    pub fn nth(&self, index: usize) -> ([usize; 3], [usize; 2]) {
        let ([_, m, n], [rows, columns], [down, across]) = (self.whole, self.tile, self.counts);
        let (row, column) = (index / across % down * rows, index % across * columns);
        ([index / across / down, row, column], [rows.min(m - row), columns.min(n - column)])
    }
}
