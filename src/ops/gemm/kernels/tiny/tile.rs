//! The map of a block that works on many matrices of a batch at once.

use crate::{
    base::error::{Result, ensure},
    codegen::{index::Index, tile::Shapes},
};

/// A team of 1, 2 or 4 neighbouring threads, its layers, has a tile of as many rows by four columns.
/// They take runs of four along K in turn, and each then finishes one row.
///
/// Tiles are numbered along D's rows and on through the batch, so in a packed batch a warp covers one
/// unbroken stretch of each tensor, whatever the size of a matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TinyTile {
    pub layers: u32,
}

impl TinyTile {
    pub const THREADS: u32 = 128;

    pub fn new(Shapes { block, warp, stages, .. }: Shapes) -> Result<Self> {
        let layers = block[0];
        ensure!(
            matches!(layers, 1 | 2 | 4)
                && (block, warp, stages) == ([layers, 4, 4 * layers], [layers, 4, 4], 1),
            NotSupported,
            "its shapes are 1x4x4_1x4_1, 2x4x8_2x4x4_1 and 4x4x16_4x4x4_1"
        );
        Ok(Self { layers })
    }

    /// How many a block has.
    pub fn teams(self) -> u32 {
        Self::THREADS / self.layers
    }

    /// The tile of thread `t` of a `block`, and its layer.
    pub fn member(self) -> [Index; 2] {
        let [block, t] = ["block", "t"].map(Index::from);
        [block * self.teams() + t.clone() / self.layers, t % self.layers]
    }

    /// The matrix, row and column at which a `tile` starts, where a matrix has `tiles_m` × `tiles_n`.
    pub fn corner(self) -> [Index; 3] {
        let tile = Index::from("tile");
        let band = tile.clone() / "tiles_n";
        [band.clone() / "tiles_m", band % "tiles_m" * self.layers, tile % "tiles_n" * 4]
    }

    /// Where thread `t` leaves its run of sums for a `row`. A team reads different rows at once, which
    /// the padding puts in different banks.
    pub fn share_offset(self) -> Index {
        Index::from("row") * (Self::THREADS + 1) + "t"
    }

    /// The runs of sums in shared memory.
    pub fn shares(self) -> u32 {
        self.layers * (Self::THREADS + 1)
    }

    pub fn shared_bytes(self, sum_bytes: u32) -> u32 {
        self.shares() * 4 * sum_bytes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const TILES: [TinyTile; 3] =
        [TinyTile { layers: 1 }, TinyTile { layers: 2 }, TinyTile { layers: 4 }];

    #[test]
    fn threads_take_every_run_of_a_batch_once_and_matrices_in_order() {
        for (tile, [tiles_m, tiles_n]) in
            TILES.into_iter().flat_map(|tile| [[1, 1], [3, 1], [1, 2], [5, 3]].map(|x| (tile, x)))
        {
            let run = |thread: u32| {
                let at = [("block", thread / TinyTile::THREADS), ("t", thread % TinyTile::THREADS)];
                let [own, layer] = tile.member().map(|x| x.eval(&at));
                let at = [("tile", own), ("tiles_m", tiles_m), ("tiles_n", tiles_n)];
                let [matrix, row, column] = tile.corner().map(|x| x.eval(&at));
                [matrix, row + layer, column]
            };
            let (batch, rows) = (300, tiles_m * tile.layers);
            let mut runs: Vec<_> = (0..batch * rows * tiles_n).map(run).collect();
            assert!(runs.is_sorted_by_key(|run| run[0]));
            runs.sort();
            let place = |i: u32| [i / tiles_n / rows, i / tiles_n % rows, i % tiles_n * 4];
            assert!(runs.into_iter().eq((0..batch * rows * tiles_n).map(place)));
        }
    }

    #[test]
    fn shares_have_one_place_each_and_no_bank_conflicts() {
        for tile @ TinyTile { layers } in TILES {
            let offset = |t, row| tile.share_offset().eval(&[("t", t), ("row", row)]);
            let all = (0..TinyTile::THREADS).flat_map(|t| (0..layers).map(move |i| offset(t, i)));
            let places: HashSet<_> = all.filter(|&place| place < tile.shares()).collect();
            assert_eq!(places.len() as u32, TinyTile::THREADS * layers);
            // Eight lanes' runs of 16 bytes make one pass over the banks.
            let slots: HashSet<_> =
                (0..8).map(|t| offset(t - t % layers, t % layers) % 8).collect();
            assert_eq!(slots.len(), 8);
        }
    }
}
