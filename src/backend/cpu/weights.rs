//! Decoding quantised weights, a chunk at a time.
//!
//! A chunk comes as two vectors: its even quads and its odd ones, which are the low and the high
//! nibbles of sixteen bytes. The first eight lanes of both are the chunk's first half.

use std::array;

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use half::{bf16, f16};

use super::{
    matrix::Matrix,
    simd::{
        Isa, LANES, Simd, Vector,
        convert::{Stored, widen},
        map, total, vectorized,
    },
};
use crate::{
    base::{
        numeric::{E4M3, E5M2, ElementType},
        quantized::{CHUNK, Code, Encoding, Offset, Packing, Plane, SUPER_BLOCK, Sections},
    },
    codegen::interface::Word,
    schedule::Words,
};

/// The chunks whose scales are decoded at once.
const STRETCH: usize = 64;
/// How many bytes ahead in a row it asks for.
const AHEAD: usize = 1024;

pub(super) type Chunk = [Vector<f32>; 2];

/// Some rows of weights, from a column on that starts a chunk.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    words: Matrix<'a>,
    packing: Packing,
}

/// For each chunk of a stretch, or each half of one. A weight is `(level − offset) · scale` if it
/// has a zero point of its own, and else `level · scale + offset`.
struct Scalings {
    scales: [f32; 2 * STRETCH],
    offsets: [f32; 2 * STRETCH],
}

/// From the order of a row to that of a chunk.
#[inline(always)]
pub(super) fn dealt<T: Copy>(row: [T; CHUNK]) -> [Vector<T>; 2] {
    map([0, 4], |odd| array::from_fn(|lane| row[lane / 4 * 8 + odd + lane % 4]))
}

impl<'a> Weights<'a> {
    pub fn new(encoding: Encoding, words: Matrix<'a>, given: &Words) -> Self {
        use Word::{FirstK, HighAt, OffsetsAt, ScalesAt};
        let [first, high, scales, offsets] = given.get([FirstK, HighAt, ScalesAt, OffsetsAt]);
        let sections = Sections { high, scales, offsets, pitch: 4 * words.extents()[1] };
        Self { words, packing: Packing { encoding, sections, first } }
    }

    /// So many `rows`, from `[batch, row, column]` on.
    pub fn window(self, [batch, row, column]: [usize; 3], rows: usize) -> Self {
        let words = self.words.window([batch, row, 0], [rows, usize::MAX]);
        Self { words, packing: self.packing.skipping(column) }
    }

    pub fn rows(self) -> usize {
        self.words.extents()[0]
    }

    /// Writes the first `chunks` of each row in order, into rows of `pitch` values.
    pub fn decode(self, simd: Simd, chunks: usize, to: &mut [f32], pitch: usize) {
        vectorized!(simd, |isa| self.each_row(
            #[inline(always)]
            |index, row, scalings| {
                let to = &mut to[index * pitch..].as_chunks_mut::<CHUNK>().0[..chunks];
                self.each_chunk(
                    isa,
                    row,
                    scalings,
                    to.iter_mut(),
                    #[inline(always)]
                    |to, chunk| {
                        *to = array::from_fn(|i| chunk[i / 4 % 2][i / 8 * 4 + i % 4]);
                    },
                );
            }
        ));
    }

    /// Adds to each sum the dot product of its row and `a`, which is [`dealt`].
    pub fn add_dots(self, simd: Simd, a: &[Chunk], sums: &mut [f32]) {
        vectorized!(simd, |isa| self.each_row(
            #[inline(always)]
            |index, row, scalings| {
                let mut dots = [[0.0; LANES]; 2];
                self.each_chunk(
                    isa,
                    row,
                    scalings,
                    a.iter(),
                    #[inline(always)]
                    |a, chunk| {
                        dots = [
                            isa.mul_add(a[0], chunk[0], dots[0]),
                            isa.mul_add(a[1], chunk[1], dots[1]),
                        ];
                    },
                );
                sums[index] += total(array::from_fn(|lane| dots[0][lane] + dots[1][lane]));
            }
        ));
    }

    #[inline(always)]
    fn each_row(self, mut take: impl FnMut(usize, &[u8], &mut Scalings)) {
        let Some(lines) = self.words.lines::<u32>() else { return };
        let mut scalings = Scalings { scales: [1.0; _], offsets: [-0.0; _] };
        for index in 0..lines.count {
            take(index, cast_slice(lines.get(index)), &mut scalings);
        }
    }

    /// Gives `take` each item, with the next chunk of `row`.
    #[inline(always)]
    fn each_chunk<I: Isa, T>(
        self,
        isa: I,
        row: &[u8],
        scalings: &mut Scalings,
        items: impl ExactSizeIterator<Item = T>,
        take: impl FnMut(T, Chunk),
    ) {
        let (code, high) = (self.packing.encoding.code, &row[self.packing.sections.high..]);
        macro_rules! with {
            (|$codes:ident: $bytes:literal, $at:pat_param| $levels:expr) => {
                self.scaled::<$bytes, T>(
                    isa,
                    row,
                    scalings,
                    items,
                    take,
                    #[inline(always)]
                    |$codes, $at| $levels,
                )
            };
        }
        let table = code.table().unwrap_or(array::from_fn(|code| code as i8)).map(f32::from);
        match code {
            Code::Unsigned(4) if !I::LOOKS_UP => with!(|codes: 16, _| joined::<0>(codes, high, 0)),
            Code::Unsigned(4) | Code::Nonlinear | Code::E2M1 => with!(|codes: 16, _| {
                let bytes = map(codes, u32::from);
                [isa.look_up(table, bytes), isa.look_up(table, map(bytes, |byte| byte >> 4))]
            }),
            Code::Unsigned(5) => with!(|codes: 16, at| joined::<1>(codes, high, at)),
            Code::Unsigned(6) => with!(|codes: 16, at| joined::<2>(codes, high, at)),
            Code::Unsigned(_) => with!(|codes: 32, _| map(dealt(codes), |x| map(x, f32::from))),
            Code::Byte(ElementType::E4M3) => with!(|codes: 32, _| widened::<E4M3>(isa, codes)),
            Code::Byte(ElementType::E5M2) => with!(|codes: 32, _| widened::<E5M2>(isa, codes)),
            Code::Byte(_) => {
                with!(|codes: 32, _| map(dealt(codes), |x| map(x, |x| (x as i8).into())))
            }
        }
    }

    /// `levels` is given the BYTES of a chunk's codes, and its number in the row.
    #[inline(always)]
    fn scaled<const BYTES: usize, T>(
        self,
        isa: impl Isa,
        row: &[u8],
        scalings: &mut Scalings,
        mut items: impl ExactSizeIterator<Item = T>,
        mut take: impl FnMut(T, Chunk),
        levels: impl Fn([u8; BYTES], usize) -> Chunk,
    ) {
        let (encoding, first) = (self.packing.encoding, self.packing.first / CHUNK);
        let has_halves = encoding.scales().is_some_and(|scales| scales.span < CHUNK);
        let subtracts = matches!(encoding.offset(), Offset::ZeroPoints(_));
        let codes = &row.as_chunks::<BYTES>().0[first..][..items.len()];
        for (first, codes) in (first..).step_by(STRETCH).zip(codes.chunks(STRETCH)) {
            scalings.load(isa, self.packing, row, first..first + codes.len());
            for (index, (codes, item)) in (0..STRETCH).zip(codes.iter().zip(&mut items)) {
                isa.prefetch(codes.as_ptr().wrapping_add(AHEAD));
                let spread = |values: &[f32; 2 * STRETCH]| match has_halves {
                    true => array::from_fn(|lane| values[2 * index + lane / 8]),
                    false => [values[index]; LANES],
                };
                let (scale, offset): (Vector<f32>, Vector<f32>) =
                    (spread(&scalings.scales), spread(&scalings.offsets));
                let [even, odd] = levels(*codes, first + index);
                take(
                    item,
                    match subtracts {
                        true => {
                            map([even, odd], |x| array::from_fn(|i| (x[i] - offset[i]) * scale[i]))
                        }
                        false => {
                            [isa.mul_add(even, scale, offset), isa.mul_add(odd, scale, offset)]
                        }
                    },
                );
            }
        }
    }
}

/// Nibbles, below HIGH bits each from chunk `at` of the section of those.
#[inline(always)]
fn joined<const HIGH: usize>(nibbles: [u8; 16], high: &[u8], at: usize) -> Chunk {
    let mut words = [0u32; 2];
    for word in 0..HIGH {
        words[word] = pod_read_unaligned(&high[4 * (HIGH * at + word)..][..4]);
    }
    let mut chunk = [[0.0; LANES]; 2];
    for odd in 0..2 {
        for lane in 0..LANES {
            let quad = lane / 4 * 2 + odd;
            let high =
                words[quad * HIGH / 8] >> (lane % 4 * 8 + quad * HIGH % 8) & ((1 << HIGH) - 1);
            chunk[odd][lane] =
                (u32::from(nibbles[lane]) >> (4 * odd) & 15 | high << 4) as i32 as f32;
        }
    }
    chunk
}

#[inline(always)]
fn widened<S: Stored<Wide = f32>>(isa: impl Isa, codes: [u8; CHUNK]) -> Chunk {
    let [even, odd] = dealt(codes);
    [S::widen(isa, cast(even)), S::widen(isa, cast(odd))]
}

impl Scalings {
    /// Those of some `chunks` of a row. What an encoding lacks is left as it is.
    #[inline(always)]
    fn load(
        &mut self,
        isa: impl Isa,
        packing: Packing,
        row: &[u8],
        chunks: std::ops::Range<usize>,
    ) {
        let Packing { encoding, sections, .. } = packing;
        let Some(plane) = encoding.scales() else { return };
        let [scales, offsets] = [sections.scales, sections.offsets].map(|start| &row[start..]);
        let per_chunk = CHUNK.div_ceil(plane.span);
        let (first, count) = (chunks.start * per_chunk, chunks.len() * per_chunk);
        if encoding.is_nested() {
            self.load_nested(isa, [scales, offsets], chunks, encoding.offset() == Offset::Biases);
        } else {
            load_plane(isa, plane, scales, first, &mut self.scales[..count]);
            if let Some(plane) = encoding.offsets() {
                load_plane(isa, plane, offsets, first, &mut self.offsets[..count]);
            }
        }
        // It is a power of two, so this is exact.
        let zero = encoding.zero_point() as f32;
        if zero > 0.0 {
            for (offset, scale) in self.offsets[..count].iter_mut().zip(self.scales) {
                *offset = -zero * scale;
            }
        }
    }

    /// The chunks are whole super-blocks.
    #[inline(always)]
    fn load_nested(
        &mut self,
        isa: impl Isa,
        [inner, outer]: [&[u8]; 2],
        chunks: std::ops::Range<usize>,
        has_minimums: bool,
    ) {
        const CHUNKS: usize = SUPER_BLOCK / CHUNK;
        let blocks = chunks.start / CHUNKS..chunks.end / CHUNKS;
        let mut factors = [0.0; 2 * STRETCH / CHUNKS];
        let outer: &[f16] = cast_slice(&outer[4 * blocks.start..4 * blocks.end]);
        widen(isa, outer, &mut factors[..outer.len()]);
        let inner = inner.as_chunks::<LANES>().0[blocks].iter().zip(factors.as_chunks().0);
        for (at, (&bytes, &[d, dmin])) in inner.enumerate() {
            if has_minimums {
                let pairs = map(cast::<_, [u16; CHUNKS]>(bytes), i32::from);
                self.scales.as_chunks_mut().0[at] = map(pairs, |pair| d * (pair & 255) as f32);
                self.offsets.as_chunks_mut().0[at] = map(pairs, |pair| -dmin * (pair >> 8) as f32);
            } else {
                self.scales.as_chunks_mut().0[at] = map(bytes, |byte| d * f32::from(byte as i8));
            }
        }
    }
}

/// Fills `to` with a value for each chunk, or each half, from the `first` on.
#[inline(always)]
fn load_plane(
    isa: impl Isa,
    Plane { ty, span }: Plane,
    bytes: &[u8],
    first: usize,
    to: &mut [f32],
) {
    let repeats = span.div_ceil(CHUNK);
    let groups = first / repeats..(first + to.len()).div_ceil(repeats);
    let (bytes, count) = (&bytes[ty.bytes(groups.start)..ty.bytes(groups.end)], groups.len());
    let mut values = [0.0; STRETCH];
    let own = if repeats == 1 { &mut *to } else { &mut values[..count] };
    match ty {
        ElementType::F16 => widen::<f16>(isa, cast_slice(bytes), own),
        ElementType::BF16 => widen::<bf16>(isa, cast_slice(bytes), own),
        ElementType::F32 => own.copy_from_slice(cast_slice(bytes)),
        _ => own.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = byte.into()),
    }
    if repeats > 1 {
        let (head, rest) = to.split_at_mut((repeats - first % repeats).min(to.len()));
        [head]
            .into_iter()
            .chain(rest.chunks_mut(repeats))
            .zip(values)
            .for_each(|(to, x)| to.fill(x));
    }
}
