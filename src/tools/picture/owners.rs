//! Pictures of thread maps: who copies each vector, and who holds each element of a fragment.

use std::collections::BTreeMap;

use super::{
    Axis, Subject,
    svg::{Cell, Colour, Grid, Page},
};
use crate::{
    base::error::Result,
    codegen::tile::{BlockTile, Instruction, OperandTile, ThreadMap},
    ops::gemm::{Family, Maps, Precision, SkinnyTile, WarpgroupTile},
};

/// The rows of a `wgmma`'s sums, and the columns of the narrowest.
const WGMMA_DRAWN: [u32; 2] = [64, 16];

impl Subject {
    /// Which thread loads each part of a tile of operand `x`.
    pub fn copies(&self, x: usize) -> Result<String> {
        match &self.maps {
            Maps::Block(tile) => Ok(self.vectors(x, &tile.operands[x])),
            Maps::Skinny(tile) if x == 1 => Ok(self.patches(tile)),
            _ => Err(self.lacks(&format!("map of copies for {}", ["A", "B"][x]))),
        }
    }

    /// Which lane holds each element of one instruction.
    pub fn fragments(&self) -> Result<String> {
        match &self.maps {
            Maps::Block(tile) if self.spec.kernel.family != Family::WgslCoop => {
                Ok(self.operands_and_sums(&self.instruction(tile)))
            }
            Maps::Warpgroup(tile) => Ok(self.sums(tile)),
            _ => Err(self.lacks("fragment map")),
        }
    }

    /// Laid out as they are in global memory.
    fn vectors(&self, x: usize, operand: &OperandTile) -> String {
        let [along, across] = operand.major.orient(self.axes(x));
        let mut grid = Grid::new("", across.ticks(1), along.ticks(operand.vector));
        for (place, (threads, copy)) in owners(&operand.copies) {
            let [column, row] = operand.major.orient(place);
            grid.set([row, column / operand.vector], by_warp(&threads, copy));
        }
        let mut page = Page::new(
            format!("Global to shared: {}", self.describe(x)),
            format!(
                "A cell is a vector of {} along {}. T5:1 is thread 5's copy 1. \
                 Each warp has a hue, and each eight lanes a shade.",
                operand.vector * along.scale,
                along.name
            ),
        );
        page.flow(grid.strips(32));
        page.to_string()
    }

    /// With K down the page in either layout, as a tile may be very deep.
    fn patches(&self, tile: &SkinnyTile) -> String {
        let [n, k] = self.axes(1);
        let mut grid = Grid::new("", k.ticks(4), n.ticks(4));
        for ([n, k], (threads, patch)) in owners(&tile.patches) {
            grid.set([k / 4, n / 4], by_warp(&threads, patch));
        }
        let mut page = Page::new(
            format!("Global to registers: {}", self.describe(1)),
            "A cell is a patch of 4 by 4. T5:1 is thread 5's patch 1. \
             Each warp has a hue, and each eight lanes a shade."
                .into(),
        );
        page.flow(grid.strips(32));
        page.to_string()
    }

    /// A `wgmma` reads its factors from shared memory, so only its sums are in fragments.
    fn sums(&self, tile: &WarpgroupTile) -> String {
        let ([rows, columns], width) = (WGMMA_DRAWN, tile.shapes.warp[1]);
        let ticks = |name, extent| Axis { name, extent, scale: 1 }.ticks(1);
        let mut grid = Grid::new("Accumulators", ticks("m", rows), ticks("n", columns));
        for ([m, n], (threads, value)) in owners(&tile.accumulators) {
            if m < rows && n < columns {
                grid.set([m, n], by_quad(&threads, value));
            }
        }
        let (factors, family) = (self.factors(), self.spec.kernel.family);
        let mut page = Page::new(
            format!("Fragments: wgmma.m{rows}n{width} ({factors}) in {family}"),
            format!(
                "The first {columns} of {width} columns. T5:1 is thread 5's value 1. \
                 Each quad has a hue, and each of its lanes a shade."
            ),
        );
        page.flow(grid.strips(32));
        page.to_string()
    }

    /// With B above the sums, and A beside them.
    fn operands_and_sums(&self, instruction: &Instruction) -> String {
        let axis = |name, i: usize| Axis { name, extent: instruction.shape[i], scale: 1 };
        let (m, n, k) = (axis("m", 0), axis("n", 1), axis("k", 2));
        // Narrow integers get a cell for each register, or a row would be 128 cells long.
        let packed = if self.is_simt() { 1 } else { 32 / self.spec.factors.a.bits() };
        let run = if packed > 2 { packed } else { 1 };

        let draw = |heading, map, axes: [(Axis, u32); 2], transposed| {
            let [rows, columns] = axes.map(|(axis, step)| axis.ticks(step));
            let mut grid = Grid::new(heading, rows, columns);
            for ([i, j], (lanes, value)) in owners(map) {
                let [i, j] = if transposed { [j, i] } else { [i, j] };
                if i % axes[0].1 == 0 && j % axes[1].1 == 0 {
                    grid.set([i / axes[0].1, j / axes[1].1], by_quad(&lanes, value));
                }
            }
            grid
        };
        let a = draw("A", &instruction.operands[0], [(m, 1), (k, run)], false);
        let b = draw("B", &instruction.operands[1], [(k, run), (n, 1)], true);
        let sums = draw("Accumulators", &instruction.accumulators, [(m, 1), (n, 1)], false);

        let what = match (self.is_simt(), instruction.volta) {
            (true, _) => format!("a {}x{} outer product", m.extent, n.extent),
            (_, true) => {
                format!("eight mma.sync.m8n8k4 as one {}x{}x{} step", m.extent, n.extent, k.extent)
            }
            _ => format!("mma.sync.m{}n{}k{}", m.extent, n.extent, k.extent),
        };
        let runs =
            if run > 1 { format!(" A cell of A or B is {run} along k.") } else { String::new() };
        let mut page = Page::new(
            format!("Fragments: {what} ({}) in {}", self.factors(), self.spec.kernel.family),
            format!(
                "T5:1 is lane 5's value 1. Each quad has a hue, and each of its lanes a shade.{runs}"
            ),
        );
        page.corner(a, b, sums);
        page.to_string()
    }

    fn instruction(&self, tile: &BlockTile) -> Instruction {
        let factors = self.spec.factors;
        if self.is_simt() {
            Instruction::simt(tile.output.deposit_width)
        } else if self.spec.kernel.family == Family::Sm70 {
            Instruction::volta(tile.shapes.majors, factors.precision == Precision::F16Accumulation)
        } else {
            Instruction::mma(tile.instruction, factors.a.bits())
        }
    }
}

fn by_warp(threads: &[u32], value: u32) -> Cell {
    Cell::new(label(threads, value), Colour { hue: threads[0] / 32, shade: threads[0] / 8 })
}

fn by_quad(threads: &[u32], value: u32) -> Cell {
    Cell::new(label(threads, value), Colour { hue: threads[0] / 4, shade: threads[0] })
}

/// For each place that `map` reaches: the threads that reach it, and with which of their values.
fn owners(map: &ThreadMap) -> BTreeMap<[u32; 2], (Vec<u32>, u32)> {
    let (coordinate, mut owners) = (map.coordinate(), BTreeMap::new());
    for t in 0..map.threads() {
        for i in 0..map.values() {
            let place = coordinate.each_ref().map(|axis| axis.eval(&[("t", t), ("i", i)]));
            owners.entry(place).or_insert((vec![], i)).0.push(t);
        }
    }
    owners
}

/// Threads that share an element are evenly spaced, so two and the last name them all.
fn label(threads: &[u32], value: u32) -> String {
    let threads = match threads {
        [first, second, _, .., last] if second - first == 1 => format!("{first}-{last}"),
        [first, second, _, .., last] => format!("{first},{second}..{last}"),
        few => few.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
    };
    format!("T{threads}:{value}")
}
