//! The maps of a Hopper block. TMA and `wgmma` address shared memory themselves, so
//! threads have a map only for their sums.

use crate::{
    base::error::{Result, ensure},
    codegen::tile::{Instruction, Major, Shapes, SharedTile, ThreadMap, mode},
};

/// The rows of one `wgmma`, and of one warp's share of it.
const ROWS: u32 = 64;
const WARP_ROWS: u32 = 16;
const CONSUMER_WARPS: u32 = 8;
/// A swizzle repeats after this many bytes, so tiles start at multiples of it.
const SWIZZLE_PERIOD: u32 = 1024;

/// An input of the epilogue that can be copied to shared memory ahead of its use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stream {
    pub bits: u32,
    /// Whether all its rows are the same, as a bias's are.
    pub one_row: bool,
}

impl Stream {
    pub fn rows(self) -> u32 {
        if self.one_row { 1 } else { WARP_ROWS }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct WarpgroupTile {
    /// Its `warp` is a warpgroup's share.
    pub shapes: Shapes,
    /// One stage of A and of B.
    pub operands: [SharedTile; 2],
    /// Whether B is decoded in registers, and so has no place in a stage.
    pub decodes: bool,
    /// 1 if the two consumers share each tile, and 2 if they take alternate tiles.
    pub teams: u32,
    /// Whether two that share each tile take turns to multiply it.
    pub is_staggered: bool,
    /// `(thread of a team, accumulator) → (m, n)`.
    pub accumulators: ThreadMap,
    /// One chunk of a warp's results, on their way to D.
    pub buffer: SharedTile,
    /// How many of those each warp has. With none, results go straight from its registers.
    pub buffers: u32,
    /// Where one chunk of each of the epilogue's inputs lies in an inbox, if it is streamed.
    pub inbox: Vec<Option<u32>>,
    /// Each warp has so many inboxes of this size, and streams as many chunks ahead.
    pub inboxes: u32,
    pub inbox_bytes: u32,
    /// For the weights that wait to be decoded, or for each stage's scales.
    pub feeding_bytes: u32,
}

impl WarpgroupTile {
    pub const THREADS: u32 = 32 * (4 + CONSUMER_WARPS);

    /// For `bits`-wide factors and `output_bits`-wide results, with no buffers yet.
    pub fn new(shapes: Shapes, [bits, output_bits]: [u32; 2], decodes: bool) -> Result<Self> {
        let Shapes { block: block @ [m, n, k], warp: warp @ [warp_m, warp_n, _], stages, majors } =
            shapes;
        let rows = if decodes { WARP_ROWS } else { ROWS };
        let shares = [[m, n, k], [m / 2, n, k], [m, n / 2, k]];
        ensure!(
            shares.contains(&warp) && m.is_multiple_of(warp_m) && n.is_multiple_of(warp_n),
            NotSupported,
            "a warpgroup takes the whole block, or half of its M or N"
        );
        ensure!(
            warp_m.is_multiple_of(rows) && warp_n.is_multiple_of(16) && m.max(n) <= 256,
            NotSupported,
            "a warpgroup's M is a multiple of {rows} and its N of 16, in a block of up to 256x256"
        );
        let least = 512 / bits;
        ensure!(
            k.is_power_of_two() && (least..=256).contains(&k),
            NotSupported,
            "the block's K must be a power of two from {least} to 256"
        );
        ensure!((2..=32).contains(&stages), NotSupported, "it has 2 to 32 stages");

        let operands = [0, 1].map(|x| {
            let whole = majors[x].orient([warp[x], k])[0];
            SharedTile::boxed(majors[x], [block[x], k], bits, whole)
        });
        let warps =
            [mode(4, [WARP_ROWS, 0]), mode(m / warp_m, [warp_m, 0]), mode(n / warp_n, [0, warp_n])];
        let repeats = [mode(warp_n / 8, [0, 8]), mode(warp_m / ROWS, [ROWS, 0])];
        let (accumulators, width) = if decodes {
            // A warp has all the rows of 16 columns.
            let thread = vec![mode(4, [2, 0]), mode(8, [0, 2]), mode(n / 16, [0, 16])];
            let value = vec![mode(2, [0, 1]), mode(2, [1, 0]), mode(m / 8, [8, 0])];
            (ThreadMap { thread, value }, 16)
        } else {
            let own = Instruction::mma([WARP_ROWS, 8, 256 / bits], bits).accumulators;
            (own.repeated(&warps, &repeats), warp_n)
        };

        // A chunk is one box: at most a line wide, and few enough sums to copy within registers.
        let chunk = (1 << width.trailing_zeros()).min(1024 / output_bits).min(64);
        let buffer = SharedTile::boxed(Major::K, [WARP_ROWS, chunk], output_bits, chunk);
        let teams = if warp == block { 2 } else { 1 };
        let (buffers, inbox, inbox_bytes, feeding_bytes) = (0, vec![], 0, 0);
        Ok(Self {
            shapes,
            operands,
            decodes,
            teams,
            is_staggered: false,
            accumulators,
            buffer,
            buffers,
            inbox,
            inboxes: 2,
            inbox_bytes,
            feeding_bytes,
        })
    }

    /// Spends the rest of `room` on the epilogue. An inbox is worth more than the stages beyond the
    /// third.
    pub fn add_buffers(&mut self, streams: &[Option<Stream>], room: u32) {
        let chunk = self.chunk();
        for &stream in streams {
            let Some(stream) = stream else {
                self.inbox.push(None);
                continue;
            };
            // Sixteen bytes more to a row spread the rows over the banks.
            let inbox_bytes = self.inbox_bytes + stream.rows() * (chunk * stream.bits / 8 + 16);
            let fits = |&stages: &u32| {
                let shapes = Shapes { stages, ..self.shapes };
                Self {
                    shapes,
                    inbox_bytes,
                    buffers: if stream.one_row { 1 } else { 2 },
                    ..self.clone()
                }
                .shared_bytes()
                    <= room
            };
            let stages = (self.shapes.stages.min(3)..=self.shapes.stages).rev().find(fits);
            self.inbox.push(stages.map(|_| self.inbox_bytes));
            if let Some(stages) = stages {
                (self.shapes.stages, self.inbox_bytes) = (stages, inbox_bytes);
            }
        }
        let fitting =
            room.saturating_sub(self.shared_bytes()) / (CONSUMER_WARPS * self.buffer.size());
        self.buffers = fitting.clamp(1, self.chunks().max(2));
    }

    /// Spends the buffers' room on inboxes. A reduction has no results to buffer, and is through a
    /// chunk long before the next one's inputs could come.
    pub fn trade_buffers(&mut self, room: u32) {
        self.buffers = 0;
        let all = Self { inboxes: self.chunks().max(2), ..self.clone() };
        if all.shared_bytes() <= room {
            *self = all;
        }
    }

    /// Lays a chunk out by columns, for a D whose columns are contiguous. It may then have any number.
    pub fn turn_buffer(&mut self) {
        let width = self.shapes.warp[1];
        let chunk = [64, 48, 32].into_iter().find(|&x| width.is_multiple_of(x)).unwrap_or(16);
        self.buffer = SharedTile::boxed(Major::Mn, [WARP_ROWS, chunk], 16, WARP_ROWS);
    }

    /// The columns of a chunk.
    pub fn chunk(&self) -> u32 {
        self.buffer.major.orient(self.buffer.panel())[1]
    }

    /// Those of a warp.
    pub fn chunks(&self) -> u32 {
        2 * self.accumulators.values() / self.chunk()
    }

    /// How many warpgroups take turns at the tensor cores.
    pub fn turns(&self) -> u32 {
        if self.decodes || self.is_staggered { 2 } else { self.teams }
    }

    pub fn team_warps(&self) -> u32 {
        CONSUMER_WARPS / self.teams
    }

    pub fn stage_size(&self) -> u32 {
        self.operands[0].size() + if self.decodes { 0 } else { self.operands[1].size() }
    }

    /// Shared memory holds the stages, the buffers, the inboxes, what is fed and the barriers.
    pub fn buffers_base(&self) -> u32 {
        (self.shapes.stages * self.stage_size()).next_multiple_of(SWIZZLE_PERIOD)
    }

    pub fn inboxes_base(&self) -> u32 {
        self.buffers_base() + CONSUMER_WARPS * self.buffers * self.buffer.size()
    }

    pub fn feeding_base(&self) -> u32 {
        self.inboxes_base() + CONSUMER_WARPS * self.inboxes * self.inbox_bytes
    }

    pub fn barriers_base(&self) -> u32 {
        self.feeding_base() + self.feeding_bytes
    }

    pub fn shared_bytes(&self) -> u32 {
        self.barriers_base() + 8 * (2 * self.shapes.stages + self.turns())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::codegen::index::Index;

    fn tiles() -> impl Iterator<Item = WarpgroupTile> {
        let shapes =
            [([128, 224, 64], [64, 224]), ([64, 96, 128], [64, 48]), ([192, 128, 32], [192, 128])];
        shapes.into_iter().flat_map(|(block, [m, n])| {
            [Major::K, Major::Mn].map(|major| {
                let shapes =
                    Shapes { block, warp: [m, n, block[2]], stages: 4, majors: [major; 2] };
                WarpgroupTile::new(shapes, [16; 2], false).unwrap()
            })
        })
    }

    #[test]
    fn every_sum_has_one_owner() {
        let by_weights =
            Shapes { block: [48, 128, 64], warp: [48, 64, 64], stages: 4, majors: [Major::K; 2] };
        for tile in tiles().chain([WarpgroupTile::new(by_weights, [16; 2], true).unwrap()]) {
            let ([m, n, _], map) = (tile.shapes.block, &tile.accumulators);
            let (coordinate, values) = (map.coordinate(), map.values());
            let at = |(t, i)| coordinate.each_ref().map(|axis| axis.eval(&[("t", t), ("i", i)]));
            let all = (0..32 * tile.team_warps()).flat_map(|t| (0..values).map(move |i| (t, i)));
            let owned: HashSet<_> = all.clone().map(at).filter(|x| x[0] < m && x[1] < n).collect();
            assert_eq!([owned.len(), all.count()], [(m * n) as usize; 2]);
        }
    }

    /// By the PTX manual, the hardware adds strides to an instruction's start, and then XORs the
    /// number of a 128-byte line into that of the 16-byte vector.
    #[test]
    fn descriptors_find_what_the_boxes_left() {
        for (tile, x) in tiles().flat_map(|tile| [(tile.clone(), 0), (tile, 1)]) {
            let (shared, Shapes { block, warp, .. }) = (&tile.operands[x], tile.shapes);
            let offset = |mn, k| shared.offset([mn, k].map(Index::from)).eval(&[]);
            let ([panel, lines], line) = (shared.panel(), shared.pitch());
            let rows = if x == 0 { ROWS } else { warp[1] };
            for (mn, k) in (0..block[x]).flat_map(|mn| (0..block[2]).map(move |k| (mn, k))) {
                let [along, across] = shared.major.orient([mn % rows, k % 16]);
                let start = offset(mn - mn % rows, k - k % 16);
                let plain =
                    start + along / panel * lines * line + across * line + along % panel * 2;
                assert_eq!(plain ^ (plain / 128 % (line / 16) * 16), offset(mn, k));
            }
        }
    }

    #[test]
    fn an_inbox_takes_stages_down_to_the_third() {
        let shapes =
            Shapes { block: [128, 256, 64], warp: [64, 256, 64], stages: 4, majors: [Major::K; 2] };
        let mut tile = WarpgroupTile::new(shapes, [16; 2], false).unwrap();
        let streams = [true, false, false].map(|one_row| Some(Stream { bits: 16, one_row }));
        tile.add_buffers(&streams, 227 << 10);
        assert_eq!((tile.shapes.stages, &tile.inbox[..]), (3, &[Some(0), Some(144), None][..]));
        assert!(tile.shared_bytes() <= 227 << 10 && tile.buffers >= 2);
    }
}
