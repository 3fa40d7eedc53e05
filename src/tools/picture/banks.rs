//! The picture of a shared tile: which banks its swizzle or padding puts each vector in.

use std::collections::BTreeMap;

use super::{
    Axis, Subject,
    svg::{Cell, Colour, Grid, Page, Ticks},
};
use crate::{
    base::error::Result,
    codegen::{index::Index, tile::Read},
    ops::gemm::Maps,
};

const BANK_BYTES: u32 = 4;
const VECTOR_BYTES: u32 = 16;
/// One pass over all 32 banks.
const PASS_BYTES: u32 = 128;
/// Every swizzle and padding has repeated by then.
const LINES_DRAWN: u32 = 16;

impl Subject {
    /// The start of one stage of operand `x`: once by coordinate, and once by address.
    pub fn shared(&self, x: usize) -> Result<String> {
        let shared = match &self.maps {
            Maps::Block(tile) => &tile.operands[x].shared,
            Maps::Warpgroup(tile) => &tile.operands[x],
            Maps::Skinny(_) | Maps::Implicit => return Err(self.lacks("shared tiles")),
        };
        let [along, all] = shared.major.orient(self.axes(x));
        let across = Axis { extent: all.extent.min(LINES_DRAWN), ..all };
        let (element_bits, unit_bytes) = self.shared_units(x);
        let vector = VECTOR_BYTES * 8 / element_bits;

        let mut by_coordinate =
            Grid::new("By coordinate: each vector's banks", across.ticks(1), along.ticks(vector));
        let mut passes: BTreeMap<u32, Vec<(u32, Cell)>> = BTreeMap::new();
        for line in 0..across.extent {
            for start in (0..along.extent).step_by(vector as usize) {
                let place = shared.major.orient([start, line]);
                let byte = shared.offset(place.map(Index::from)).eval(&[]) * unit_bytes;
                let (bank, slot) =
                    (byte % PASS_BYTES / BANK_BYTES, byte % PASS_BYTES / VECTOR_BYTES);
                let colour = Colour { hue: slot, shade: 2 };
                let banks = Cell::new(format!("{bank}-{}", bank + 3), colour);
                by_coordinate.set([line, start / vector], banks);
                let name = format!("{},{}", line * across.scale, start * along.scale);
                let pass = passes.entry(byte - byte % PASS_BYTES).or_default();
                pass.push((slot, Cell::new(name, colour)));
            }
        }

        let mut by_address = Grid::new(
            &format!("By address: each vector's {},{}", across.name, along.name),
            Ticks { name: "byte", labels: passes.keys().copied().collect() },
            Ticks { name: "bank", labels: (0..32).step_by(4).collect() },
        );
        for (row, pass) in (0..).zip(passes.into_values()) {
            pass.into_iter().for_each(|(slot, cell)| by_address.set([row, slot], cell));
        }
        let mut page = Page::new(
            format!("Shared memory: {}", self.describe(x)),
            format!(
                "The first {} of {} lines. A cell is 16 bytes, coloured by its four banks; \
                 a grey one holds nothing.",
                across.extent, all.extent
            ),
        );
        page.flow(vec![by_coordinate]);
        page.flow(by_address.strips(LINES_DRAWN as usize));
        Ok(page.to_string())
    }

    /// The bits that an element takes in shared memory, and the bytes that an offset counts.
    fn shared_units(&self, x: usize) -> (u32, u32) {
        let factors = self.spec.factors;
        let bits = if self.is_simt() { factors.accumulator() } else { factors.a }.bits();
        let counts_elements = self.is_simt()
            || matches!(&self.maps, Maps::Block(tile) if tile.operands[x].read == Read::Cooperative);
        (bits, if counts_elements { bits / 8 } else { 1 })
    }
}
