//! The cases that every compiled kernel is put through. They vary what is a launch argument, and
//! keep to the variant's layouts and alignment so that nothing more is compiled.

use fastrand::Rng;

use super::{
    case::{Addend, Case},
    data::Data,
    forms::{C, Form},
    group::{Group, Topic},
    variants::Variant,
};
use crate::{
    base::{
        layout::{BATCH, Layout},
        numeric::{
            ElementType::{F16, I32},
            Rounding,
        },
    },
    codegen::formula::Activation,
    ops::gemm::Precision,
};

/// So many tiles, and so many elements more. Where vectors must be whole, it is vectors more.
#[derive(Clone, Copy)]
pub(super) struct Size(pub usize, pub isize);

/// A corner of one block, over two tiles of K.
const SMALL: [Size; 3] = [Size(0, 5), Size(0, 3), Size(1, 3)];

/// How a case's matrices lie in their buffers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    /// With no gaps, and nothing after them.
    Packed,
    Padded,
    /// With gaps between elements too, in those operands that need not be aligned.
    Scattered,
    /// A batch of three.
    Batched,
    /// A batch of three whose rows alternate, as attention heads do.
    Interleaved,
    /// A packed batch of so many.
    Many(usize),
}

pub(super) fn group(topic: Topic, variant: &Variant) -> Group {
    use Storage::*;
    let mut sweep = Sweep::new(variant);
    let stages = variant.kernel.stages as usize;

    sweep.add("one whole tile", [Size(1, 0); 3], Packed, Data::Whole);
    sweep.add("the smallest product", [Size(0, 1); 3], Padded, Data::Whole);
    sweep.add("just short of a tile", [Size(1, -1); 3], Padded, Data::Whole);
    sweep.add("just over a tile", [Size(1, 1); 3], Packed, Data::Whole);
    sweep.add("several blocks", [Size(2, 1), Size(2, -1), Size(2, 0)], Padded, Data::Whole);
    sweep.add("ten block rows", [Size(9, 1), Size(1, 1), Size(0, 2)], Packed, Data::Whole);
    sweep.add("ten block columns", [Size(0, 2), Size(9, 1), Size(0, 3)], Packed, Data::Whole);
    for tiles in (3..=stages + 3).chain([13]) {
        let k = Size(tiles, if tiles % 2 == 0 { -1 } else { 0 });
        sweep.add("many tiles of K", [SMALL[0], SMALL[1], k], Padded, Data::Whole);
    }
    let deep = [Size(1, 0), Size(1, 0), Size(stages + 1, 1)];
    sweep.add("random data, twice", deep, Packed, Data::Random).runs = 2;
    // The bound grows with K, so only a short sum shows a factor that was rounded.
    sweep.add("random data, short K", [Size(0, 7), Size(0, 9), Size(0, 2)], Padded, Data::Random);
    if variant.aligned != [Some(true); 3] {
        sweep.add("no unit stride", [Size(1, 1), SMALL[1], SMALL[2]], Scattered, Data::Whole);
    }

    sweep.add("a batch", [Size(1, 1), SMALL[1], SMALL[2]], Batched, Data::Whole);
    sweep.add("an interleaved batch", SMALL, Interleaved, Data::Whole);
    sweep.add("one A for a batch", SMALL, Batched, Data::Whole).a.strides[BATCH] = 0;
    sweep.add("one B for a batch", SMALL, Batched, Data::Whole).b.strides[BATCH] = 0;

    if variant.kernel.tiles_per_block() > 1 {
        // Blocks then end within a matrix, and the last has teams to spare.
        for (name, batch, sizes) in [
            ("a batch of 3x3 transforms", 131, [3, 3, 3]),
            ("a batch of 4x4 transforms", 64, [4, 4, 4]),
            ("a batch of 4x6x5", 77, [4, 6, 5]),
            ("a batch of 8x8x64", 19, [8, 8, 64]),
            ("a batch of 15x13x18", 7, [15, 13, 18]),
            ("a batch of dot products", 257, [1, 1, 7]),
        ] {
            sweep.add(name, sizes.map(|x| Size(0, x)), Many(batch), Data::Whole);
        }
        sweep.add("one A for many blocks", SMALL, Many(70), Data::Whole).a.strides[BATCH] = 0;
        sweep.add("one B for many blocks", SMALL, Many(70), Data::Random).b.strides[BATCH] = 0;
    }

    sweep.add("alpha = 0 over poison", SMALL, Padded, Data::Whole).alpha = 0.0;
    if variant.form.c != C::Absent {
        sweep.add("beta = 0 over poison", SMALL, Padded, Data::Whole).beta = 0.0;
    }
    sweep.add("no rows", [Size(0, 0), SMALL[1], SMALL[2]], Padded, Data::Whole);
    // An empty factor has no layout or alignment, so other variants would compile again for it.
    if variant.k_major == [true; 2] && !variant.aligned[..2].contains(&Some(true)) {
        sweep.add("K = 0", [Size(1, 1), SMALL[1], Size(0, 0)], Padded, Data::Whole);
    }

    if variant.factors.a.bits() >= 8 && variant.factors.precision != Precision::F16Accumulation {
        let k = Size(1200usize.div_ceil(variant.kernel.block[2] as usize), 0);
        sweep.add(
            "sums too wide for a narrow accumulator",
            [SMALL[0], SMALL[1], k],
            Packed,
            Data::Large,
        );
    }
    // These reach f16's subnormals, ties in every type, each type's limits, and the places where
    // an activation's exponential or cube overflows.
    for exponent in [-26, -8, -1, 0, 12, 100] {
        let sizes = [Size(0, 31), Size(0, 33), Size(0, 2)];
        let case = sweep.add("ties, limits and extremes", sizes, Packed, Data::Outer);
        (case.alpha, case.term_size) = (2f64.powi(exponent), 0.0);
    }
    Group::new(topic, Some(variant.kernel), sweep.finish())
}

pub(super) struct Sweep<'a> {
    variant: &'a Variant,
    random: Rng,
    cases: Vec<Case>,
}

impl<'a> Sweep<'a> {
    pub fn new(variant: &'a Variant) -> Self {
        Self { variant, random: Rng::with_seed(variant.seed), cases: vec![] }
    }

    /// The cases, with every third one asked for as its transpose.
    pub fn finish(mut self) -> Vec<Case> {
        // Where N is 1 a transposed D would still count as row-major, and need the mirrored kernel.
        for case in self.cases.iter_mut().skip(self.variant.seed as usize % 3).step_by(3) {
            if case.d.t().is_column_major() {
                *case = case.transposed();
            }
        }
        self.cases
    }

    pub fn add(
        &mut self,
        name: &'static str,
        sizes: [Size; 3],
        storage: Storage,
        data: Data,
    ) -> &mut Case {
        let Variant { factors, k_major, form, .. } = *self.variant;
        let free = storage != Storage::Scattered && self.random.bool();
        let aligned = self.variant.aligned.map(|fixed| fixed.unwrap_or(free));
        let [m, n, k] = self.extents(sizes, aligned);
        let batch = match storage {
            Storage::Batched | Storage::Interleaved => 3,
            Storage::Many(count) => count,
            _ => 1,
        };

        let mut place = |ty, [rows, columns]: [usize; 2], row_major: bool, class: usize| {
            let extents = if row_major { [batch, rows, columns] } else { [batch, columns, rows] };
            let vector = self.variant.vector(class, ty);
            let layout = place(extents, storage, vector, aligned[class], &mut self.random);
            if row_major { layout } else { layout.t() }
        };
        let a = place(factors.a, [m, k], k_major[0], 0);
        let b = place(factors.b, [n, k], k_major[1], 1).t();
        let d = place(form.output, [m, n], true, 2);
        // Aligned terms must run along D's rows. Others also run down its columns.
        let along_rows = aligned[2] || self.cases.len().is_multiple_of(2);
        let c = match form.c {
            C::Absent => None,
            C::InPlace => Some(Addend::InPlace),
            C::Separate(ty) => Some(Addend::Separate(ty, place(ty, [m, n], along_rows, 2))),
        };
        let vector = if along_rows { [1, n] } else { [m, 1] };
        let bias = form.bias.map(|ty| (ty, place(ty, vector, along_rows, 2)));

        let Form { output, activation, .. } = form;
        let (margin, seed) =
            (!matches!(storage, Storage::Packed | Storage::Many(_)), self.random.u64(..));
        let plain = Case::new(name, factors.a, [batch, m, n, k]);
        let case =
            Case { factors, a, b, d, output, c, bias, activation, data, margin, seed, ..plain };
        let mut case = scaled(case, &mut self.random);
        let index = self.cases.len();
        // A fourth of the kernels, in step with no cycle of layouts or forms.
        if self.variant.seed % 17 % 4 == 3 {
            case.rounding = Rounding::TowardZero;
        }
        if output.is_complex() {
            case.conjugates = [index % 2 == 1, index % 4 >= 2];
            case.turns = [(); 2].map(|()| [0.0, 0.5, -2.0][self.random.usize(..3)]);
        }
        self.cases.push(case);
        &mut self.cases[index]
    }

    /// M, N and K as near to `sizes` as the variant allows.
    fn extents(&self, sizes: [Size; 3], aligned: [bool; 3]) -> [usize; 3] {
        let Variant { kernel, factors, k_major, form, .. } = *self.variant;
        let (mut steps, mut least) = ([1; 3], [1; 3]);
        for factor in 0..2 {
            let axis = if k_major[factor] { 2 } else { factor };
            if aligned[factor] {
                steps[axis] = self.variant.vector(factor, factors.a);
            }
            // A single row counts as contiguous along K.
            least[factor] = if k_major[factor] { 1 } else { 2 };
        }
        if aligned[2] {
            let c = if let C::Separate(ty) = form.c { Some(ty) } else { None };
            let types = [Some(form.output), c, form.bias].into_iter().flatten();
            steps[1] = types.map(|ty| self.variant.vector(2, ty)).fold(steps[1], usize::max);
        }
        let mut block = kernel.block;
        if kernel.transposed {
            block.swap(0, 1);
        }
        std::array::from_fn(|axis| {
            let (Size(tiles, more), step) = (sizes[axis], steps[axis]);
            let whole = tiles * block[axis] as usize;
            match whole.saturating_add_signed(more) {
                0 => 0,
                size if more < 0 => (size / step * step).max(step).max(least[axis]),
                size => size.max(least[axis]).next_multiple_of(step),
            }
        })
    }
}

/// A row-major layout that has whole, aligned vectors if `aligned`, and otherwise surely has not.
fn place(
    extents @ [batch, rows, columns]: [usize; 3],
    storage: Storage,
    vector: usize,
    aligned: bool,
    random: &mut Rng,
) -> Layout {
    let mut gap = |most: usize| match storage {
        Storage::Packed | Storage::Many(_) => 0,
        _ if aligned || random.bool() => random.usize(1..=most) * vector,
        _ => random.usize(1..=most * vector),
    };
    let step = if storage == Storage::Scattered && !aligned { 3 } else { 1 };
    let line = columns * step + gap(2);
    let strides = match storage {
        Storage::Interleaved => [line, batch * line, step],
        _ => [rows * line + gap(2), line, step],
    };
    // Often past 256 bytes, the alignment of a wgpu binding.
    let layout = Layout::strided(extents, strides).with_offset(gap(40));
    let accidental = !aligned && layout.has_vector_rows(vector);
    layout.with_offset(layout.offset + if accidental { random.usize(1..vector.max(2)) } else { 0 })
}

/// Chooses scales that keep results where the output and the activation still tell them apart.
fn scaled(case: Case, random: &mut Rng) -> Case {
    let typical = case.data.typical_sum(case.factors, case.a.extents[2]);
    let curved = case.activation.is_some_and(|activation| activation != Activation::Relu);
    let room = match case.output {
        _ if curved => 2.0,
        F16 => 1024.0,
        ty if ty.bits() <= 8 => ty.integer_range().1 as f64 / 2.0,
        _ => f64::INFINITY,
    };
    let too_fine = !case.output.is_float() && typical < 16.0;
    let fitted =
        match (room.min(if too_fine { 64.0 } else { typical }) / typical).log2().round().exp2() {
            1.0 if room.is_infinite() && random.bool() => 3.0,
            alpha => alpha,
        };
    let both_signs =
        case.data != Data::Large && (case.factors.a.is_signed() || case.factors.b.is_signed());
    let sign = if both_signs && random.bool() { -1.0 } else { 1.0 };
    // Inexact scales show whether each step of the epilogue rounds as it should.
    let (alpha, beta) = match case.data {
        Data::Random => (0.9137 * fitted, -0.713),
        Data::Large => (fitted, 1.0),
        _ => (fitted, [1.0, -2.0, 0.5][random.usize(0..3)]),
    };
    // Terms that f32 cannot hold show whether whole scales stay in integers.
    let exact = case.output == I32 && !case.factors.a.is_float() && beta == 1.0;
    let term_size = if exact { 1e8 } else { (typical * fitted / 2.0).min(1e4) };
    Case { alpha: sign * alpha, beta, term_size, ..case }
}
