//! The way from accumulators to D.
//!
//! Accumulators are scattered over lanes, but stores must be wide and coalesced. So in each of a
//! few steps, every thread deposits some accumulators in a slab of shared memory, and then drains
//! runs of adjacent columns from it. Warps that slice K have a layer of the slab each, and a run is
//! the sum over the layers.

use super::{
    Major,
    thread_map::{Mode, ThreadMap, binary, count, locate, mode, split},
};
use crate::{
    base::error::{Result, ensure},
    codegen::index::Index,
};

#[derive(Clone, Debug)]
pub(crate) struct OutputMap {
    /// How many consecutive accumulators one deposit moves.
    pub deposit_width: u32,
    /// `(thread, deposit) → (row, column)` in the slab.
    pub deposits: ThreadMap,
    /// How many adjacent columns a thread drains at once.
    pub run: u32,
    /// `(thread, run) → (row, column)` in the slab.
    pub runs: ThreadMap,
    /// The elements from one row of the slab to the next.
    pub pitch: u32,
    pub layers: u32,
    /// A slab row's and a slab column's digits, as steps in the block's tile.
    slab: [Vec<Mode>; 2],
    /// A step's digits, as steps in the block's tile.
    steps: Vec<Mode>,
    /// A step's and a deposit's digits, as steps along a thread's accumulators.
    accumulator: [Vec<Mode>; 2],
}

/// How a family wants its slab.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slab {
    pub deposit_width: u32,
    pub run: u32,
    pub pad: u32,
    /// The slab grows while it fits in this many elements, as fewer steps need fewer barriers.
    pub budget: u32,
}

impl OutputMap {
    pub(super) fn new(accumulators: &ThreadMap, threads: u32, slab: Slab) -> Result<Self> {
        let axis = |mode: &Mode| usize::from(mode.step[1] != 0);
        let (layers, own): (Vec<Mode>, Vec<Mode>) =
            accumulators.thread.iter().partition(|mode| mode.step == [0, 0]);
        let layers = count(&layers);
        let (together, rest) = split(&accumulators.value, slab.deposit_width);

        // Each remaining digit of the accumulator index either picks a deposit or picks a step.
        let digits = binary(&rest);
        let mut inside: Vec<Mode> = [&own[..], &together].concat();
        inside.retain(|mode| mode.extent > 1);
        let extents = |modes: &[Mode]| {
            [0, 1].map(|a| modes.iter().filter(|m| axis(m) == a).map(|m| m.extent).product::<u32>())
        };
        let mut nearest_columns_first = digits.clone();
        nearest_columns_first.sort_by_key(|mode| mode.step);
        for digit in nearest_columns_first {
            inside.push(digit);
            let [rows, columns] = extents(&inside);
            let every_thread_had_a_run = rows * columns / digit.extent >= threads * slab.run;
            if layers * rows * (columns + slab.pad) > slab.budget && every_thread_had_a_run {
                inside.pop();
                break;
            }
        }
        inside.sort_by_key(|mode| mode.step);

        // The slab is the block's tile with the gaps that other steps fill squeezed out.
        let squeeze = |own: &Mode| {
            let nearer = inside.iter().filter(|m| axis(m) == axis(own) && m.step < own.step);
            let step: u32 = nearer.map(|mode| mode.extent).product();
            mode(own.extent, own.step.map(|s| if s == 0 { 0 } else { step }))
        };
        let digits_where = |deposited: bool| {
            let own = (0..digits.len()).filter(|&n| inside.contains(&digits[n]) == deposited);
            let place = |n: usize| slab.deposit_width * count(&digits[..n]);
            own.map(|n| (digits[n], mode(digits[n].extent, [place(n), 0]))).unzip()
        };
        let (steps, step_index): (Vec<_>, Vec<_>) = digits_where(false);
        let (deposited, deposit_index): (Vec<_>, Vec<_>) = digits_where(true);
        let [rows, columns] = extents(&inside);
        Ok(Self {
            deposit_width: slab.deposit_width,
            deposits: ThreadMap {
                thread: own.iter().map(squeeze).chain([mode(layers, [rows, 0])]).collect(),
                value: deposited.iter().map(squeeze).collect(),
            },
            run: slab.run,
            runs: ThreadMap::strip_mined([columns, rows], threads, slab.run)?.oriented(Major::K),
            pitch: columns + slab.pad,
            layers,
            slab: [0, 1].map(|a| merged(inside.iter().filter(|mode| axis(mode) == a))),
            steps,
            accumulator: [step_index, deposit_index],
        })
    }

    /// Gives all of a thread's runs one row, which it shares with a [team](Self::team) in its warp.
    /// The slab must hold whole rows of the tile, which are `columns` long.
    pub fn drain_by_rows(&mut self, columns: u32, threads: u32) -> Result<()> {
        let (rows, run) = (count(&self.slab[0]), self.run);
        let team = threads / rows;
        ensure!(
            count(&self.slab[1]) == columns
                && team * rows == threads
                && team.is_power_of_two()
                && team <= 32
                && columns.is_multiple_of(team * run),
            NotSupported,
            "its threads cannot share out the rows of a tile"
        );
        self.runs = ThreadMap {
            thread: vec![mode(team, [0, run]), mode(rows, [1, 0])],
            value: vec![mode(columns / (team * run), [0, team * run])],
        };
        Ok(())
    }

    /// How many adjacent threads drain one row.
    pub fn team(&self) -> u32 {
        self.runs.thread[0].extent
    }

    pub fn steps(&self) -> u32 {
        count(&self.steps)
    }

    /// The slab's size in elements.
    pub fn size(&self) -> u32 {
        self.layers * self.layer_size()
    }

    pub fn layer_size(&self) -> u32 {
        count(&self.slab[0]) * self.pitch
    }

    /// The first accumulator of deposit `i` in `step`.
    pub fn accumulator(&self) -> Index {
        let [[step, _], [deposit, _]] =
            [(0, "step"), (1, "i")].map(|(n, name)| locate(&self.accumulator[n], &name.into()));
        step + deposit
    }

    /// Where in the slab value `i` of thread `t` starts, for the deposits or the runs.
    pub fn address(&self, map: &ThreadMap) -> Index {
        map.parts().into_iter().map(|[row, column]| row * self.pitch + column).sum()
    }

    /// Where in the block's tile run `i` of thread `t` starts in `step`.
    pub fn coordinate(&self) -> [Index; 2] {
        let (in_slab, step) = (self.runs.coordinate(), locate(&self.steps, &"step".into()));
        [0, 1].map(|a| locate(&self.slab[a], &in_slab[a])[a].clone() + step[a].clone())
    }
}

/// Joins digits that continue each other, for shorter expressions.
fn merged<'a>(modes: impl Iterator<Item = &'a Mode>) -> Vec<Mode> {
    let mut merged: Vec<Mode> = vec![];
    for &mode in modes {
        match merged.last_mut() {
            Some(last) if last.step.map(|s| s * last.extent) == mode.step => {
                last.extent *= mode.extent;
            }
            _ => merged.push(mode),
        }
    }
    merged
}
