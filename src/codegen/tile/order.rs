//! Which tile of D a block computes.

use crate::codegen::index::Index;

/// The tile `(m, n)` of block number `block`, in a grid of `tiles_m` × `tiles_n` tiles.
///
/// Blocks sweep bands of `band` tile rows column by column, so those that run at the same time
/// cover a near-square patch and share their operands in L2. The last band may be thinner.
pub(crate) fn block_order(band: u32) -> [Index; 2] {
    let block = Index::from("block");
    let first_row = block.clone() / "tiles_n" / band * band;
    let within = block - first_row.clone() * "tiles_n";
    let height = (Index::from("tiles_m") - first_row.clone()).min(band);
    [first_row + within.clone() % height.clone(), within / height]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_tile_has_one_block() {
        for (band, tiles_m) in [1, 8, 16].into_iter().flat_map(|b| (1..35).map(move |m| (b, m))) {
            for tiles_n in 1..7 {
                let order = block_order(band);
                let tile = |block| {
                    let grid = [("block", block), ("tiles_m", tiles_m), ("tiles_n", tiles_n)];
                    order[0].eval(&grid) * tiles_n + order[1].eval(&grid)
                };
                let mut tiles: Vec<u32> = (0..tiles_m * tiles_n).map(tile).collect();
                tiles.sort_unstable();
                assert!(
                    tiles.into_iter().eq(0..tiles_m * tiles_n),
                    "{tiles_m}x{tiles_n} by {band}"
                );
            }
        }
    }
}
