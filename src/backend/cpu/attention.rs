//! Attention. A task takes what a block would, and multiplies as a product of floats does.

use std::ops::Range;

use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    gemm::{COLUMN_UNIT, add_product},
    matrix::Matrix,
    memory::{Aligned, Locked, Scratch},
    rows::across_lanes,
    simd::{Simd, math, vectorized},
    threads::Threads,
};
use crate::{
    base::{error::Result, numeric::ElementType::F32},
    codegen::interface::{Named, Role, Word::*},
    ops::attention::{AttentionKernel, Features},
    schedule::Words,
};

/// The least multiply-adds that are worth more than one thread.
const PARALLEL: usize = 1 << 18;
/// Smaller weights count as zero: arithmetic on subnormal numbers is slow.
const LEAST_EXPONENT: f32 = -80.0;

/// A dispatch.
struct Job<'a> {
    simd: Simd,
    features: Features,
    locked: &'a Locked<'a>,
    words: &'a Words,
    epilogue: Epilogue<'a>,
    sinks: Epilogue<'a>,
}

/// A row's greatest score, and the sum of `exp(score − most)`.
#[derive(Clone, Copy)]
struct Statistics {
    most: f32,
    total: f32,
}

const NOTHING: Statistics = Statistics { most: f32::MIN, total: 0.0 };

/// One row of a tile: its matrix and its row in Q, and the keys that its position lets it see.
struct Row {
    place: [usize; 2],
    seen: Range<usize>,
    statistics: Statistics,
}

/// Where a sequence lies.
struct Sequence {
    number: usize,
    queries: Range<usize>,
    /// Among the rows of K, unless that is paged.
    keys: Range<usize>,
    /// The number of its first tile.
    tile: usize,
}

impl Cpu {
    pub(super) fn attend(&self, spec: &AttentionKernel, locked: &Locked) -> Result<()> {
        let (simd, interface, words) = (self.simd, &spec.interface, &locked.dispatch.params.words);
        let source = |name| Epilogue::named(simd, name, interface, locked);
        let (epilogue, sinks) = (Epilogue::new(simd, interface, locked), source(Named::Sinks));
        let job = Job { simd, features: spec.features, locked, words, epilogue, sinks };
        let [batch, heads, m, n, k, blocks] = words.get([Batches, Heads, M, N, K, Blocks]);
        let Some(kernel) = spec.kernel else {
            let stored = source(Named::Stored);
            let threads = if batch * heads * m * k < PARALLEL { 1 } else { self.threads.count };
            let merge = |row, scratch: &mut _| job.merge([row / m, row % m], &stored, scratch);
            return self.threads.run(batch * heads * m, threads, merge);
        };
        let [block_m, block_n, _] = kernel.block.map(|extent| extent as usize);
        let sequences = job.sequences(block_m, source)?;
        let (mask, pages) = (source(Named::Mask), source(Named::Pages));
        let work = [batch * heads, m, n, k].into_iter().fold(1, usize::saturating_mul);
        let threads = if work < PARALLEL { 1 } else { Threads::with_room(self.threads.count) };
        self.threads.run(blocks, threads, |block, scratch| {
            job.block(block, [block_m, block_n], &sequences, [&mask, &pages], scratch)
        })
    }
}

/// Some of a row of what a source gives.
fn read<'v, T: bytemuck::Pod>(
    source: &Epilogue,
    origin: [usize; 3],
    count: usize,
    [room, registers]: [&'v mut Aligned; 2],
) -> Result<&'v mut [T]> {
    // SAFETY: no source of attention saves anything.
    unsafe { source.evaluate(origin, [1, count], room, registers) }
}

fn within(value: impl TryInto<usize>, most: usize) -> usize {
    value.try_into().unwrap_or(0).min(most)
}

impl Job<'_> {
    /// Packed queries make two more, with no keys: those before the first, and after the last.
    fn sequences<'s>(
        &self,
        block_m: usize,
        source: impl Fn(Named) -> Epilogue<'s>,
    ) -> Result<Vec<Sequence>> {
        let [count, all, n, first, m, packing] =
            self.words.get([Sequences, AllRows, N, FirstRow, M, Packing]);
        let (Features { lengths, packed_queries, packed_keys, .. }, mut rooms) =
            (self.features, <[Aligned; 2]>::default());
        let mut list = |name, count, most| -> Result<Vec<usize>> {
            let values = read::<i32>(&source(name), [0; 3], count, rooms.each_mut())?;
            Ok(values.iter().map(|&value| within(value, most)).collect())
        };
        let (key_starts, given) =
            (list(Named::KeyStarts, count + 1, n)?, list(Named::Lengths, count, n)?);
        let keys = |number: usize| {
            let Some(&length) = given.get(number) else { return 0..0 };
            let [start, end] =
                if packed_keys { [key_starts[number], key_starts[number + 1]] } else { [0, n] };
            start..start + end.saturating_sub(start).min(if lengths { length } else { n })
        };
        if !packed_queries {
            let sequence =
                |number| Sequence { number, queries: 0..all, keys: keys(number), tile: 0 };
            return Ok((0..count).map(sequence).collect());
        }
        // Tasks must not share a row, so no sequence starts before the last.
        let mut starts = [vec![0], list(Named::QueryStarts, count + 1, all)?, vec![all]].concat();
        (1..starts.len()).for_each(|index| starts[index] = starts[index].max(starts[index - 1]));
        let sequence = |(index, pair): (usize, &[usize])| {
            let (number, own) = (index.wrapping_sub(1), pair[0].saturating_sub(first).min(m));
            let tile = own * packing / block_m + index;
            Sequence { number, queries: pair[0]..pair[1], keys: keys(number), tile }
        };
        Ok(starts.windows(2).enumerate().map(sequence).collect())
    }

    /// A tile's rows, for the heads from this one on.
    fn rows(
        &self,
        Sequence { queries, keys, .. }: &Sequence,
        head: usize,
        tile: Range<usize>,
    ) -> Vec<Row> {
        let [first, m, packing, left, right, aligns_ends] =
            self.words.get([FirstRow, M, Packing, Left, Right, AlignsEnds]);
        let own = queries.start.max(first)..queries.end.min(first + m);
        let shift = aligns_ends as i64 * (keys.len() as i64 - queries.len() as i64);
        let row = |row: usize| {
            let query = own.start + row / packing;
            let centre = (query - queries.start) as i64 + shift;
            let seen = within(centre - left as i64, keys.len())
                ..within(centre + right as i64 + 1, keys.len());
            Row { place: [head + row % packing, query - first], seen, statistics: NOTHING }
        };
        (tile.start..tile.end.min(own.len() * packing)).map(row).collect()
    }

    fn block(
        &self,
        block: usize,
        [block_m, block_n]: [usize; 2],
        sequences: &[Sequence],
        [mask, pages]: [&Epilogue; 2],
        Scratch { sums, panels, registers }: &mut Scratch,
    ) -> Result<()> {
        let (&Self { simd, features, words, .. }, [k, width]) =
            (self, self.words.get([K, ValueWidth]));
        let [first_block, heads, group, packing, tiles, slices] =
            words.get([FirstBlock, Heads, Group, Packing, Tiles, Slices]);
        let (block, [page_count, page_size]) = (first_block + block, words.get([Pages, PageSize]));
        // The longest of a causal head's tiles go first.
        let (head, tile) = (block / slices / tiles * packing, tiles - 1 - block / slices % tiles);
        let sequence = match features.packed_queries {
            true => &sequences[sequences.partition_point(|sequence| sequence.tile <= tile) - 1],
            false => &sequences[head / heads],
        };
        let first_row = (tile - sequence.tile) * block_m;
        let mut rows = self.rows(sequence, head, first_row..first_row + block_m);
        let (Some(top), Some(bottom)) = (rows.first(), rows.last()) else { return Ok(()) };
        let (all, common) = (top.seen.start..bottom.seen.end, bottom.seen.start..top.seen.end);
        let depth = all.len().div_ceil(slices);
        let mut key = all.start + block % slices * depth;
        let end = all.end.min(key + depth);

        let (count, pitch) = (rows.len(), width.next_multiple_of(COLUMN_UNIT));
        let room = sums.room::<f32>(count * (pitch + block_n + k) + block_n * width)?;
        let (sums, room) = room.split_at_mut(count * pitch);
        let (scores, room) = room.split_at_mut(count * block_n);
        let (queries, copy) = room.split_at_mut(count * k);
        sums.fill(0.0);
        for (Row { place: [matrix, row], .. }, to) in rows.iter().zip(queries.chunks_mut(k)) {
            self.locked.matrix(Role::Queries).window([*matrix, *row, 0], [1, k]).load(simd, to, k);
        }
        while key < end {
            let (mut keys, mut origin) =
                (key..end.min(key + block_n), [0, sequence.keys.start + key, 0]);
            if features.paged {
                let entry = [0, sequence.number, key / page_size];
                let page = read::<u32>(pages, entry, 1, [&mut panels[2], registers])?[0] as usize;
                (origin, keys.end) =
                    ([page, key % page_size, 0], keys.end.min((entry[2] + 1) * page_size));
            } else if !features.packed_keys {
                origin[0] = sequence.number;
            }
            key = keys.end;
            if origin[0] >= page_count {
                continue;
            }
            origin[0] = (origin[0] * heads + head % heads) / group;
            let [of_k, mut of_v] = [Role::Keys, Role::Values]
                .map(|role| self.locked.matrix(role).window(origin, [keys.len(), usize::MAX]));
            scores.fill(0.0);
            add_product(
                simd,
                [Matrix::of(queries, F32, [count, k], k), of_k],
                scores,
                block_n,
                panels,
            )?;
            for (row, scores) in rows.iter().zip(scores.chunks_mut(block_n)) {
                let entry = [row.place[0], row.place[1], keys.start];
                let added = if features.masks { keys.len() } else { 0 };
                let added = read::<f32>(mask, entry, added, [&mut panels[2], registers])?;
                self.adjust(&mut scores[..keys.len()], keys.start, &row.seen, added);
            }
            if features.masks || keys.start < common.start || keys.end > common.end {
                let values = &mut copy[..keys.len() * width];
                of_v.load(simd, values, width);
                scrub(values.chunks_mut(width), scores.chunks(block_n), sums, pitch);
                of_v = Matrix::of(values, F32, [keys.len(), width], width);
            }
            for ((row, scores), sums) in
                rows.iter_mut().zip(scores.chunks_mut(block_n)).zip(sums.chunks_mut(pitch))
            {
                row.statistics.weigh(simd, &mut scores[..keys.len()], sums);
            }
            let weights = Matrix::of(scores, F32, [count, keys.len()], block_n);
            add_product(simd, [weights, of_v.t()], sums, pitch, panels)?;
        }

        let runs = width.next_multiple_of(4);
        for (Row { place, statistics: own @ Statistics { most, total }, .. }, sums) in
            rows.into_iter().zip(sums.chunks_mut(pitch))
        {
            if features.partial {
                let column = block % slices * (runs + 4);
                self.store(place, column, &sums[..runs], registers)?;
                self.store(place, column + runs, &[most, total, 0.0, 0.0], registers)?;
            } else {
                self.end_row(place, own, &mut sums[..width], [&mut panels[2], registers])?;
            }
        }
        Ok(())
    }

    /// Scales, caps and masks a row's scores for the keys from `first` on.
    fn adjust(&self, scores: &mut [f32], first: usize, seen: &Range<usize>, mask: &[f32]) {
        let [scale, cap] = [Scale, Cap].map(|word| f32::from_bits(self.words[word]));
        vectorized!(self.simd, |isa| {
            scores.iter_mut().for_each(|score| *score *= scale);
            if self.features.caps {
                for score in scores.iter_mut() {
                    *score = cap * math::tanh(isa, *score);
                }
            }
            for (score, &added) in scores.iter_mut().zip(mask) {
                *score = if added == f32::NEG_INFINITY { added } else { *score + added };
            }
        });
        let [start, end] =
            [seen.start, seen.end].map(|key| key.saturating_sub(first).min(scores.len()));
        scores[..start].fill(f32::NEG_INFINITY);
        scores[end..].fill(f32::NEG_INFINITY);
    }

    fn merge(&self, place: [usize; 2], stored: &Epilogue, scratch: &mut Scratch) -> Result<()> {
        let (Scratch { sums, panels, registers }, [width, slices]) =
            (scratch, self.words.get([ValueWidth, Slices]));
        let runs = width.next_multiple_of(4);
        let all = read::<f32>(
            stored,
            [place[0], place[1], 0],
            slices * (runs + 4),
            [&mut panels[0], registers],
        )?;
        let most = all.chunks(runs + 4).map(|slice| slice[runs]).fold(NOTHING.most, f32::max);
        let (sums, mut total) = (sums.room::<f32>(width)?, 0.0);
        sums.fill(0.0);
        for slice in all.chunks(runs + 4) {
            let share = (slice[runs] - most).exp();
            total += slice[runs + 1] * share;
            sums.iter_mut().zip(slice).for_each(|(sum, own)| *sum += own * share);
        }
        self.end_row(place, Statistics { most, total }, sums, [&mut panels[0], registers])
    }

    fn end_row(
        &self,
        place @ [matrix, row]: [usize; 2],
        own: Statistics,
        sums: &mut [f32],
        [room, registers]: [&mut Aligned; 2],
    ) -> Result<()> {
        let sink = match self.features.sinks {
            true => read(&self.sinks, [matrix, row, 0], 1, [room, registers])?[0],
            false => f32::NEG_INFINITY,
        };
        let most = own.most.max(sink);
        let share = (own.most - most).exp();
        let total = own.total * share + (sink - most).exp();
        if self.features.log_sum_exp {
            let to = self.locked.matrix(Role::LogSumExp).window([matrix, row, 0], [1, 1]);
            // SAFETY: it is held for writing, and the row is this task's alone.
            unsafe { to.store(self.simd, &[most + total.ln()], 1) };
        }
        let factor = if total == 0.0 { 0.0 } else { share / total };
        sums.iter_mut().for_each(|sum| *sum *= factor);
        self.store(place, 0, sums, registers)
    }

    fn store(
        &self,
        [matrix, row]: [usize; 2],
        column: usize,
        run: &[f32],
        registers: &mut Aligned,
    ) -> Result<()> {
        let extents = [1, run.len()];
        let addends = Addends {
            matrix: Matrix::of(run, F32, extents, run.len()),
            origin: [0; 3],
            count: 1,
            below: 0,
        };
        // SAFETY: each row, or each slice of one, is one task's.
        unsafe { self.epilogue.finish(addends, [matrix, row, column], extents, registers) }
    }
}

impl Statistics {
    /// Turns more scores into weights, and rescales the `sums` so far to go with them.
    fn weigh(&mut self, simd: Simd, scores: &mut [f32], sums: &mut [f32]) {
        vectorized!(simd, |isa| {
            let most = across_lanes(scores, self.most, |x| x, |a, b| if b > a { b } else { a });
            for score in scores.iter_mut() {
                let exponent = *score - most;
                *score = if exponent < LEAST_EXPONENT { 0.0 } else { math::exp(isa, exponent) };
            }
            let factor = (self.most - most).exp();
            // What `scrub` has added must outlast a factor of zero.
            sums.iter_mut().for_each(|sum| *sum *= if sum.is_finite() { factor } else { 1.0 });
            let total = self.total * factor + across_lanes(scores, 0.0, |x| x, |a, b| a + b);
            *self = Self { most, total };
        });
    }
}

/// A hidden key has a weight of zero, but zero times a NaN or an infinity is NaN. So such values are
/// added at once to the rows that see them, and replaced by zeros.
fn scrub<'a>(
    values: impl Iterator<Item = &'a mut [f32]>,
    scores: impl Iterator<Item = &'a [f32]> + Clone,
    sums: &mut [f32],
    pitch: usize,
) {
    for (key, values) in values.enumerate() {
        if values.iter().fold(true, |all, value| all & value.is_finite()) {
            continue;
        }
        for (column, value) in values.iter_mut().enumerate().filter(|(_, value)| !value.is_finite())
        {
            let rows = scores.clone().zip(sums.chunks_mut(pitch));
            rows.filter(|(scores, _)| scores[key] != f32::NEG_INFINITY)
                .for_each(|(_, sums)| sums[column] += *value);
            *value = 0.0;
        }
    }
}
