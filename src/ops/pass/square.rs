//! The square of shared memory through which a copy is transposed.

use crate::{
    base::error::Result,
    codegen::{index::Index, tile::ThreadMap},
};

/// Threads write runs along its lines, and read runs across them, one value at a time.
#[derive(Clone, Debug)]
pub(crate) struct Square {
    pub side: u32,
    /// `(thread, run) → (position, line)` for the writes, and the reverse for the reads.
    pub runs: ThreadMap,
    run: u32,
}

impl Square {
    pub fn new(side: u32, threads: u32, run: u32) -> Result<Self> {
        Ok(Self { side, runs: ThreadMap::strip_mined([side; 2], threads, run)?, run })
    }

    /// Where `position` of `line` lies. Either way a warp's lanes differ in the high bits of one
    /// coordinate and the low bits of the other, and each of those is given its own bit of the bank.
    pub fn offset(&self) -> Index {
        let [line, position] = ["line", "position"].map(Index::from);
        let halves = (line.clone() ^ position.clone()) / 32 * (self.run / 2);
        line.clone() * self.side + (position ^ (line % 32) ^ halves)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_value_has_a_place_and_no_access_has_a_conflict() {
        for run in [4, 8, 16] {
            let square = Square::new(64, 256, run).unwrap();
            let (offset, starts) = (square.offset(), square.runs.coordinate());
            for names in [["position", "line"], ["line", "position"]] {
                let (mut places, mut banks) = (HashSet::new(), HashSet::new());
                for (t, value) in (0..256).flat_map(|t| (0..16).map(move |value| (t, value))) {
                    let [along, across] =
                        starts.each_ref().map(|x| x.eval(&[("t", t), ("i", value / run)]));
                    let at = offset.eval(&[(names[0], along + value % run), (names[1], across)]);
                    assert!(at < 64 * 64 && places.insert(at));
                    assert!(banks.insert((t / 32, value, at % 32)));
                }
            }
        }
    }
}
