//! Vector instructions, chosen at run time.
//!
//! Code is written once, on arrays of [`LANES`] values, and [`vectorized`] compiles it for each
//! instruction set. The compiler turns plain loops into vectors itself, so an [`Isa`] has only the
//! operations that it would not find.

#[cfg(target_arch = "aarch64")]
mod arm;
pub(super) mod convert;
pub(super) mod math;
mod portable;
#[cfg(target_arch = "wasm32")]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::array;

use bytemuck::cast;

pub(super) const LANES: usize = 16;
/// The bytes of a cache line.
pub(super) const LINE: usize = 64;

pub(super) type Vector<T> = [T; LANES];

/// An instruction set. A value of one proves that the processor has it.
pub(super) trait Isa: Copy {
    /// How many [`Vector`]s of 32-bit values its registers hold.
    const REGISTERS: usize;
    /// Whether it has a multiply-add that rounds once.
    const FUSES: bool = true;
    /// Whether the first operand of [`dot`](Self::dot) is unsigned. The second is always signed.
    const UNSIGNED_DOT: bool = false;

    /// Whether it multiplies bytes only as 16-bit numbers, so that those which are used many times
    /// are best [`spread`] once.
    const SPREADS_BYTES: bool = false;

    /// Whether [`look_up`](Self::look_up) is one instruction.
    const LOOKS_UP: bool = false;

    /// Whether [`dot_codes`](Self::dot_codes) is quicker than making floats of them.
    const DOTS_CODES: bool = false;

    /// Calls `work`, which is compiled for these instructions as far as it is inlined.
    fn run<R>(self, work: impl FnOnce() -> R) -> R;

    fn mul_add(self, a: Vector<f32>, b: Vector<f32>, c: Vector<f32>) -> Vector<f32>;

    /// Adds to each sum the four products of its lane's bytes, wrapping.
    #[inline(always)]
    fn dot(self, a: Vector<u32>, b: Vector<u32>, sums: Vector<i32>) -> Vector<i32> {
        let [a, b] = [spread(a), spread(b)];
        self.dot_pairs(a[1], b[1], self.dot_pairs(a[0], b[0], sums))
    }

    /// The same of two signed 16-bit numbers to a lane.
    #[inline(always)]
    fn dot_pairs(self, a: Vector<u32>, b: Vector<u32>, mut sums: Vector<i32>) -> Vector<i32> {
        let [a, b]: [Vector<[i16; 2]>; 2] = [cast(a), cast(b)];
        for lane in 0..LANES {
            let product = |half: usize| i32::from(a[lane][half]) * i32::from(b[lane][half]);
            sums[lane] = sums[lane].wrapping_add(product(0)).wrapping_add(product(1));
        }
        sums
    }

    /// The sum of each lane's eight `codes`, of at most six bits, times as many numbers. Those are
    /// in three signed `digits` of a byte, from the highest down.
    #[inline(always)]
    fn dot_codes(self, codes: [Vector<u32>; 2], digits: &[[Vector<u32>; 2]; 3]) -> Vector<i32> {
        let mut sums = [0; LANES];
        for [low, high] in digits {
            sums = self.dot(codes[0], *low, self.dot(codes[1], *high, map(sums, |sum| sum << 8)));
        }
        sums
    }

    /// `c − a·b`, wrapping.
    #[inline(always)]
    fn mul_sub_whole(self, a: Vector<i32>, b: Vector<i32>, c: Vector<i32>) -> Vector<i32> {
        array::from_fn(|lane| c[lane].wrapping_sub(a[lane].wrapping_mul(b[lane])))
    }

    /// [`pick`](Self::pick) of four or eight values, where each fills as many adjacent lanes.
    #[inline(always)]
    fn repeat<const N: usize>(self, values: &[f32; N], places: Vector<u32>) -> Vector<f32> {
        self.pick(padded(values), places)
    }

    /// Within each four lanes, alternates the first two of `a` and `b`, and then the last two.
    #[inline(always)]
    fn zip(self, a: Vector<u32>, b: Vector<u32>) -> [Vector<u32>; 2] {
        let pick = |lane: usize, first| [&a, &b][lane % 2][lane / 4 * 4 + first + lane % 4 / 2];
        [array::from_fn(|lane| pick(lane, 0)), array::from_fn(|lane| pick(lane, 2))]
    }

    /// The entries of `table` that the low four bits of each index name.
    #[inline(always)]
    fn look_up(self, table: Vector<f32>, indices: Vector<u32>) -> Vector<f32> {
        map(indices, |index| table[index as usize % LANES])
    }

    /// The same of eight entries, by indices below eight.
    #[inline(always)]
    fn pick(self, table: [f32; 8], indices: Vector<u32>) -> Vector<f32> {
        self.look_up(cast([table; 2]), indices)
    }

    /// To the right.
    #[inline(always)]
    fn shift(self, words: Vector<u32>, bits: Vector<u32>) -> Vector<u32> {
        array::from_fn(|lane| words[lane] >> bits[lane])
    }

    #[inline(always)]
    fn join_nibbles(self, low: Vector<u32>, high: Vector<u32>) -> Vector<u32> {
        array::from_fn(|lane| low[lane] | high[lane] << 4)
    }

    #[inline(always)]
    fn mask(self, words: Vector<u32>, mask: u32) -> Vector<u32> {
        array::from_fn(|lane| words[lane] & mask)
    }

    #[inline(always)]
    fn to_floats(self, whole: Vector<i32>) -> Vector<f32> {
        array::from_fn(|lane| whole[lane] as f32)
    }

    /// Starts bringing what is there into the cache. The address need not be valid.
    #[inline(always)]
    fn prefetch<T>(self, _address: *const T) {}

    /// The same for what comes well after this, in a long run that is read once.
    #[inline(always)]
    fn stream<T>(self, address: *const T) {
        self.prefetch(address.wrapping_byte_add(1024));
    }

    /// From the bits of `f16`.
    #[inline(always)]
    fn widen_halves(self, halves: Vector<u16>) -> Vector<f32> {
        map(halves, convert::widen_half)
    }

    /// To the bits of the nearest `f16`.
    #[inline(always)]
    fn narrow_to_halves(self, values: Vector<f32>) -> Vector<u16> {
        map(values, convert::narrow_to_half)
    }
}

/// `array::map`, which the compiler does not always inline.
#[inline(always)]
pub(super) fn map<T: Copy, U: Copy, const N: usize>(x: [T; N], f: impl Fn(T) -> U) -> [U; N] {
    let mut y = [f(x[0]); N];
    for index in 1..N {
        y[index] = f(x[index]);
    }
    y
}

/// The even signed bytes, and the odd ones, as 16-bit numbers.
#[inline(always)]
pub(super) fn spread(bytes: Vector<u32>) -> [Vector<u32>; 2] {
    let pairs: [i16; 2 * LANES] = cast(bytes);
    [cast(map(pairs, |pair| pair << 8 >> 8)), cast(map(pairs, |pair| pair >> 8))]
}

/// The start of a vector, with zeros after it.
#[inline(always)]
pub(super) fn padded<T: bytemuck::Pod, const N: usize>(start: &[T]) -> [T; N] {
    let mut whole = [T::zeroed(); N];
    whole[..start.len()].copy_from_slice(start);
    whole
}

/// Turns `from`, which has these extents, into `to`. Each has its own distance between rows.
#[inline(always)]
pub(super) fn transpose(
    isa: impl Isa,
    (from, from_pitch): (&[u32], usize),
    (to, to_pitch): (&mut [u32], usize),
    [rows, columns]: [usize; 2],
) {
    let whole = [rows / 4 * 4, columns / LANES * LANES];
    for column in (0..whole[1]).step_by(LANES) {
        for row in (0..whole[0]).step_by(4) {
            let line = |line: usize| padded(&from[(row + line) * from_pitch + column..][..LANES]);
            let ([a, b], [c, d]) = (isa.zip(line(0), line(2)), isa.zip(line(1), line(3)));
            let turned = [isa.zip(a, c), isa.zip(b, d)];
            for lane in 0..LANES {
                let quad = &turned.as_flattened()[lane % 4][lane / 4 * 4..][..4];
                to[(column + lane) * to_pitch + row..][..4].copy_from_slice(quad);
            }
        }
    }
    for row in 0..rows {
        for column in if row < whole[0] { whole[1] } else { 0 }..columns {
            to[column * to_pitch + row] = from[row * from_pitch + column];
        }
    }
}

/// The sum of the lanes, in a fixed order.
#[inline(always)]
pub(super) fn total(x: Vector<f32>) -> f32 {
    let half: [f32; 8] = array::from_fn(|i| x[i] + x[i + 8]);
    let quad: [f32; 4] = array::from_fn(|i| half[i] + half[i + 4]);
    (quad[0] + quad[2]) + (quad[1] + quad[3])
}

/// `by_register!(N, |a, b| body)` applies `body` to each of the N registers that make the vectors.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "wasm32"))]
macro_rules! by_register {
    ($count:literal, |$($x:ident),+| $body:expr) => {{
        $(let $x: [_; $count] = bytemuck::cast($x);)+
        let mut results: [_; $count] = bytemuck::Zeroable::zeroed();
        for (index, result) in results.iter_mut().enumerate() {
            $(let $x = $x[index];)+
            *result = $body;
        }
        bytemuck::cast(results)
    }};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "wasm32"))]
use by_register;

/// One of the instruction sets that this processor has.
#[derive(Clone, Copy, Debug)]
pub(super) enum Simd {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(arm::Neon),
    #[cfg(target_arch = "wasm32")]
    Wasm(wasm::Simd128),
    Portable(portable::Portable),
}

impl Simd {
    /// Best first.
    pub fn all() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            arm::Neon::detect().map(Self::Neon),
            #[cfg(target_arch = "wasm32")]
            Some(Self::Wasm(wasm::Simd128)),
            Some(Self::Portable(portable::Portable)),
        ];
        sets.into_iter().flatten().collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "NEON",
            #[cfg(target_arch = "wasm32")]
            Self::Wasm(_) => "SIMD128",
            Self::Portable(_) => "baseline instructions",
        }
    }
}

/// `vectorized!(simd, |isa| body)` compiles `body` for each [`Isa`], and runs that of `simd`. What it
/// calls in its loops must be `#[inline(always)]`.
macro_rules! vectorized {
    ($simd:expr, |$isa:ident| $body:expr) => {{
        use $crate::backend::cpu::simd::{Isa, Simd};
        match $simd {
            #[cfg(target_arch = "x86_64")]
            Simd::Avx512($isa) => Isa::run(
                $isa,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Simd::Avx2($isa) => Isa::run(
                $isa,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            Simd::Neon($isa) => Isa::run(
                $isa,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "wasm32")]
            Simd::Wasm($isa) => Isa::run(
                $isa,
                #[inline(always)]
                || $body,
            ),
            Simd::Portable($isa) => Isa::run(
                $isa,
                #[inline(always)]
                || $body,
            ),
        }
    }};
}
pub(super) use vectorized;
