//! Maps from a thread and one of its values to a place in a tile.

use super::Major;
use crate::{
    base::error::{Result, ensure},
    codegen::index::Index,
};

/// One digit of a mixed-radix index: it has `extent` values, each `step` further into the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode {
    pub extent: u32,
    pub step: [u32; 2],
}

pub(crate) const fn mode(extent: u32, step: [u32; 2]) -> Mode {
    Mode { extent, step }
}

/// How many values an index with these digits has.
pub(super) fn count(modes: &[Mode]) -> u32 {
    modes.iter().map(|mode| mode.extent).product()
}

/// Where `index` leads, its fastest digit being the first mode.
pub(super) fn locate(modes: &[Mode], index: &Index) -> [Index; 2] {
    let total = count(modes);
    [0, 1].map(|axis| {
        let mut place = 1;
        let terms = modes.iter().filter(|mode| mode.extent > 1).map(|mode| {
            let digit = index.clone() / place;
            place *= mode.extent;
            (if place < total { digit % mode.extent } else { digit }) * mode.step[axis]
        });
        terms.sum()
    })
}

/// The digits that count the first `low` values of an index, and the rest. Those are powers of 2.
pub(super) fn split(modes: &[Mode], low: u32) -> (Vec<Mode>, Vec<Mode>) {
    let (mut first, mut rest, mut wanted) = (vec![], vec![], low);
    for &Mode { extent, step } in modes {
        let taken = extent.min(wanted);
        wanted /= taken;
        first.extend((taken > 1).then_some(mode(taken, step)));
        rest.extend((extent > taken).then_some(mode(extent / taken, step.map(|s| s * taken))));
    }
    (first, rest)
}

/// The same index in binary digits, and one more for each extent's odd part.
pub(super) fn binary(modes: &[Mode]) -> Vec<Mode> {
    let digits = |&Mode { extent, step }: &Mode| {
        let twos = extent.trailing_zeros();
        let extents = (0..twos).map(|_| 2).chain([extent >> twos]);
        extents.zip(0..).map(move |(extent, bit)| mode(extent, step.map(|s| s << bit)))
    };
    modes.iter().flat_map(digits).filter(|digit| digit.extent > 1).collect()
}

/// `(thread, value) → coordinate`, as the sum of a part for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ThreadMap {
    pub thread: Vec<Mode>,
    pub value: Vec<Mode>,
}

impl ThreadMap {
    /// Threads take adjacent vectors of a `(contiguous, strided)` tile, and repeat down it.
    pub fn strip_mined(
        extents @ [_, strided]: [u32; 2],
        threads: u32,
        vector: u32,
    ) -> Result<Self> {
        let vectors = vectors_per_line(extents, threads, vector)?;
        let wide = threads.min(1 << vectors.trailing_zeros());
        let tall = threads / wide;
        Ok(Self {
            thread: vec![mode(wide, [vector, 0]), mode(tall, [0, 1])],
            value: vec![mode(vectors / wide, [wide * vector, 0]), mode(strided / tall, [0, tall])],
        })
    }

    /// Each warp rakes one solid rectangle of a `(contiguous, strided)` tile, with its lanes as a
    /// patch at most `lanes_wide` vectors wide.
    pub fn warp_raked(
        extents: [u32; 2],
        threads: u32,
        vector: u32,
        lanes_wide: u32,
    ) -> Result<Self> {
        let vectors = vectors_per_line(extents, threads, vector)?;
        let wide = lanes_wide.min(vectors).max(32 / extents[1]);
        let tall = 32 / wide;
        let patches = [vectors / wide, extents[1] / tall];
        let warps_down = (threads / 32).min(patches[1]);
        let warps_across = threads / 32 / warps_down;
        let repeats = [patches[0] / warps_across, patches[1] / warps_down];
        Ok(Self {
            thread: vec![
                mode(wide, [vector, 0]),
                mode(tall, [0, 1]),
                mode(warps_across, [repeats[0] * wide * vector, 0]),
                mode(warps_down, [0, repeats[1] * tall]),
            ],
            value: vec![mode(repeats[0], [wide * vector, 0]), mode(repeats[1], [0, tall])],
        })
    }

    /// Reorders a strip-mined map so that, of each eight lines, a line's neighbours in thread order
    /// are four lines on.
    pub fn interleaved(mut self) -> Self {
        let (eight, rest) = split(&self.thread[1..], 8);
        if count(&eight) == 8 {
            self.thread = [&[self.thread[0], mode(2, [0, 4]), mode(4, [0, 1])], &rest[..]].concat();
        }
        self
    }

    /// Turns a `(contiguous, strided)` map into an `(mn, k)` one.
    pub fn oriented(mut self, major: Major) -> Self {
        for mode in self.thread.iter_mut().chain(&mut self.value) {
            mode.step = major.orient(mode.step);
        }
        self
    }

    /// This map with slower digits added.
    pub fn repeated(mut self, thread: &[Mode], value: &[Mode]) -> Self {
        self.thread.extend(thread);
        self.value.extend(value);
        self
    }

    pub fn threads(&self) -> u32 {
        count(&self.thread)
    }

    pub fn values(&self) -> u32 {
        count(&self.value)
    }

    /// The coordinate of value `i` of thread `t`.
    pub fn coordinate(&self) -> [Index; 2] {
        let [[t0, t1], [i0, i1]] = self.parts();
        [t0 + i0, t1 + i1]
    }

    /// What `t` and what `i` add to the coordinate.
    pub(super) fn parts(&self) -> [[Index; 2]; 2] {
        [locate(&self.thread, &"t".into()), locate(&self.value, &"i".into())]
    }
}

fn vectors_per_line([contiguous, strided]: [u32; 2], threads: u32, vector: u32) -> Result<u32> {
    let vectors = contiguous / vector;
    ensure!(
        vectors * strided >= threads,
        NotSupported,
        "a {contiguous}x{strided} tile has too few vectors of {vector} for {threads} threads"
    );
    ensure!(
        (vectors * strided).is_multiple_of(threads),
        NotSupported,
        "{threads} threads cannot share a {contiguous}x{strided} tile equally, in vectors of {vector}"
    );
    Ok(vectors)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(map: &ThreadMap, t: u32) -> Vec<[u32; 2]> {
        let at = |i| map.coordinate().map(|axis| axis.eval(&[("t", t), ("i", i)]));
        (0..map.values()).map(at).collect()
    }

    #[test]
    fn maps_match_those_of_cutlass() {
        let strips = ThreadMap::strip_mined([64, 8], 32, 4).unwrap();
        assert_eq!(starts(&strips, 21), [[20, 1], [20, 3], [20, 5], [20, 7]]);
        let raked = ThreadMap::warp_raked([128, 32], 128, 8, 8).unwrap();
        assert_eq!(starts(&raked, 77), [[40, 17], [104, 17], [40, 21], [104, 21]]);
    }
}
