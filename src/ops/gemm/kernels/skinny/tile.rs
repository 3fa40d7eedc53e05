//! The map of a block that streams B straight into registers.

use crate::{
    base::error::{Result, ensure},
    codegen::{
        index::Index,
        tile::{Major, Shapes, ThreadMap, mode},
    },
};

/// A thread takes patches of 4 × 4 elements of B, and multiplies each by every row of A. Threads
/// that share their columns are layers, whose sums are added at the end.
#[derive(Clone, Debug)]
pub(crate) struct SkinnyTile {
    /// `(thread, patch) → (n, k)`. Neighbouring threads follow B's contiguous axis.
    pub patches: ThreadMap,
    pub layers: u32,
    /// The thread that has this `layer` of this `group` of four columns.
    pub thread: Index,
    /// How many rows' sums pass through shared memory at a time.
    pub rows_at_once: u32,
    pub shared_bytes: u32,
}

impl SkinnyTile {
    /// A thread that `decodes` has adjacent patches, which share their scales.
    pub fn new(
        Shapes { block, warp, stages, majors }: Shapes,
        sum_bytes: u32,
        decodes: bool,
    ) -> Result<Self> {
        let ([m, n, k], [_, _, depth]) = (block, warp);
        ensure!(
            block.iter().chain(&warp).all(|extent| extent.is_power_of_two()) && stages == 1,
            NotSupported,
            "its extents are powers of two, and it has one stage"
        );
        ensure!(
            m <= 16 && n >= 4 && warp[..2] == [m, 4] && (4..=k.min(32)).contains(&depth),
            NotSupported,
            "a thread has all of the block's M, at most 16, by 4 columns, and 4 to 32 of its K"
        );
        let (groups, layers) = (n / 4, k / depth);
        ensure!(groups * layers >= 32, NotSupported, "a block needs 32 threads");
        let (along_n, along_k) = (mode(groups, [4, 0]), mode(layers, [0, 4]));
        let [group, layer] = ["group", "layer"].map(Index::from);
        let (modes, thread) = match majors[1] {
            // Their runs of A lie far apart, so a warp has only a few.
            _ if decodes => {
                let near = layers.min(4);
                let modes =
                    vec![mode(near, [0, depth]), along_n, mode(layers / near, [0, near * depth])];
                (modes, layer.clone() % near + group * near + layer / near * (near * groups))
            }
            Major::K => (vec![along_k, along_n], layer + group * layers),
            Major::Mn => (vec![along_n, along_k], group + layer * groups),
        };
        let step = if decodes { 4 } else { 4 * layers };
        let patches = ThreadMap { thread: modes, value: vec![mode(depth / 4, [0, step])] };
        let rows_at_once = m.min(16 / sum_bytes);
        let shared_bytes = rows_at_once * groups * layers * 4 * sum_bytes;
        Ok(Self { patches, layers, thread, rows_at_once, shared_bytes })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_patch_has_one_owner_and_its_layer_is_found() {
        for (major, decodes) in [(Major::K, false), (Major::Mn, false), (Major::K, true)] {
            let shapes =
                Shapes { block: [2, 32, 128], warp: [2, 4, 8], stages: 1, majors: [major; 2] };
            let tile = SkinnyTile::new(shapes, 4, decodes).unwrap();
            let at = |t, i| tile.patches.coordinate().map(|x| x.eval(&[("t", t), ("i", i)]));
            let owned: HashSet<_> = (0..128).flat_map(|t| [at(t, 0), at(t, 1)]).collect();
            assert_eq!(owned, (0..8).flat_map(|n| (0..32).map(move |k| [4 * n, 4 * k])).collect());
            for t in 0..128 {
                let (group, layer) = (at(t, 0)[0] / 4, at(t, 0)[1] / if decodes { 8 } else { 4 });
                assert_eq!(tile.thread.eval(&[("group", group), ("layer", layer)]), t);
            }
        }
    }
}
