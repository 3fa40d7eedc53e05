//! How a kernel's blocks share out the tiles of D. Each order has a twin in the kernels' `order/`.

use super::Kernel;
use crate::base::caps::Caps;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TileOrder {
    /// A block for each tile. The batch and the slices of K have an axis of the grid each.
    Grid,
    /// Blocks stay on their SMs, and their clusters take tiles in turn.
    Persistent,
    /// A block has several tiles, which are numbered on through the batch.
    Packed,
}

impl TileOrder {
    /// For matrices with so many bands of tiles, and N columns.
    pub fn grid(
        self,
        kernel: Kernel,
        [batch, bands, n]: [u32; 3],
        slices: u32,
        caps: &Caps,
    ) -> [u32; 3] {
        let tiles = bands * n.div_ceil(kernel.block[1] * kernel.cluster[1]);
        let cluster = kernel.cluster[0] * kernel.cluster[1];
        match self {
            Self::Grid => [tiles, batch, slices],
            Self::Persistent => {
                let resident = caps.processors.min(caps.grid[0]) / cluster;
                [(tiles * batch * slices).min(resident).max(1) * cluster, 1, 1]
            }
            Self::Packed => [(tiles * batch).div_ceil(kernel.tiles_per_block()), 1, slices],
        }
    }
}
