//! The contents of a case's buffers: values inside each view, and poison or sentinels around it.

use fastrand::Rng;

use super::case::{Addend, Case};
use crate::{
    api::{device::Device, storage::Dynamic, tensor::Tensor},
    base::{
        error::{Result, try_vec},
        layout::Layout,
        numeric::ElementType::{self, B1, BF16},
    },
    ops::gemm::{Factors, Precision},
    tools::reference::Matrix,
};

/// Packed operands larger than this repeat their values. It is prime, so no two rows are alike.
const PERIOD: usize = 1_000_003;

/// What A and B hold. Integer factors have no fractions, so for them `Random` is `Whole`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Data {
    /// Whole numbers whose sums are exact: −3 to 3 for floats, and the whole range for integers.
    Whole,
    /// −1, 0 and 1, whose sums are exact even in `f16`.
    Unit,
    /// Fractions between −1 and 1 that use every bit of their type.
    Random,
    /// Large, positive whole numbers, whose sums outgrow any accumulator narrower than promised.
    Large,
    /// Zero beyond the first step of K, so that each sum is one exact product, of any magnitude.
    Outer,
}

impl Data {
    /// Roughly how large sums of `k` products are.
    pub fn typical_sum(self, Factors { a, b, .. }: Factors, k: usize) -> f64 {
        let k = k.max(1) as f64;
        let most = |ty: ElementType| if ty.is_float() { 45.0 } else { ty.integer_range().1 as f64 };
        match self {
            Self::Large | Self::Outer => most(a) * most(b) * k,
            Self::Unit => k.sqrt(),
            Self::Whole if a.is_float() => 4.0 * k.sqrt(),
            Self::Random if a.is_float() => k.sqrt() / 3.0,
            _ if a == B1 => k / 2.0,
            _ if a.is_signed() || b.is_signed() => most(a) * most(b) * k.sqrt() / 3.0,
            _ => most(a) * most(b) * k / 8.0,
        }
    }

    /// An element at step `k` of a line. Unsigned sums would all be near their mean, and look
    /// alike in a narrow output, so each line has a `level` of its own, from 0 to 1.
    fn value(
        self,
        ty: ElementType,
        precision: Precision,
        k: usize,
        level: f64,
        random: &mut Rng,
    ) -> f64 {
        let (least, most) = ty.integer_range();
        let sign = if ty.is_signed() && random.bool() { -1.0 } else { 1.0 };
        match self {
            Self::Outer if k > 0 => 0.0,
            Self::Outer => {
                let bits = match (ty, precision) {
                    (BF16, _) => 8,
                    (_, Precision::F16Accumulation) => 5,
                    _ => ty.bits().min(11),
                };
                let bits = random.u32(1..=bits);
                sign * f64::from(random.u32(0..1 << bits))
            }
            Self::Unit => random.i32(-1..=1).into(),
            Self::Large if ty.is_float() => random.i32(40..=45).into(),
            Self::Large => random.i64(most - most / 16..=most) as f64,
            Self::Whole if ty.is_float() => random.i32(-3..=3).into(),
            // Never subnormal, as WGSL may flush those.
            Self::Random if ty.is_float() => sign * (0.001 + 0.999 * random.f64()),
            _ if ty == B1 => f64::from(random.f64() < level),
            _ if ty.is_signed() => random.i64(least..=most) as f64,
            _ => random.f64() * (most + 1) as f64 * (0.25 + level).min(1.0),
        }
    }
}

/// A whole buffer of `len` elements, and the view of it that the product is given.
pub(super) struct Host {
    pub bytes: Vec<u8>,
    pub len: usize,
    pub ty: ElementType,
    pub layout: Layout,
}

pub(super) struct Operands {
    pub a: Host,
    pub b: Host,
    pub c: Option<Host>,
    pub bias: Option<Host>,
    /// As it is before the product.
    pub d: Host,
}

/// How many elements the buffer around a view has.
pub(super) fn storage(ty: ElementType, layout: Layout, margin: bool) -> usize {
    layout.end() + if margin { 64 * ty.per_vector() as usize } else { 0 }
}

pub(super) fn describe(ty: ElementType, layout: Layout) -> String {
    let Layout { offset, interleave, nest, .. } = layout;
    let extents = if nest.is_some() { layout.shape().to_vec() } else { layout.extents.into() };
    let strides = layout.named_strides();
    let groups =
        interleave.map(|x| format!(", in groups of {:?} from {}", layout.interleave(), x.phase()));
    format!("{ty} {extents:?}, strides {strides:?}, offset {offset}{}", groups.unwrap_or_default())
}

/// NaN in every float type. Integers have none, and get a value that is far from zero.
fn poison(ty: ElementType) -> u8 {
    if ty.is_float() { 0xff } else { 0x77 }
}

impl Operands {
    pub fn new(case: &Case) -> Result<Self> {
        let mut random = Rng::with_seed(case.seed);
        let mut factor = |ty, layout, lines: fn(Layout) -> Layout| {
            let mut host = Host::poisoned(ty, layout, case.margin)?;
            let mut level = 0.0;
            if case.alpha != 0.0 {
                host.fill(lines(layout), |k| {
                    level = if k == 0 { random.f64() } else { level };
                    case.data.value(ty, case.factors.precision, k, level, &mut random)
                });
            }
            Result::<_>::Ok(host)
        };
        let a = factor(case.factors.a, case.a, |a| a)?;
        let b = factor(case.factors.b, case.b, Layout::t)?;

        let mut term = |(ty, layout), used: bool| {
            let mut host = Host::poisoned(ty, layout, case.margin)?;
            if used {
                host.fill(layout, |_| {
                    let size = case.term_size * (0.01 + 0.99 * random.f64());
                    if random.bool() && ElementType::is_signed(ty) { -size } else { size }
                });
            }
            Result::<_>::Ok(host)
        };
        let c = case.separate_c().map(|c| term(c, case.beta != 0.0)).transpose()?;
        let bias = case.bias.map(|bias| term(bias, true)).transpose()?;

        let mut d = Host::sentinels(case.output, case.d, case.margin, !case.seed)?;
        if let Some(Addend::InPlace) = case.c {
            d.bytes = d.with_view_of(&term((d.ty, d.layout), case.beta != 0.0)?.bytes);
        }
        Ok(Self { a, b, c, bias, d })
    }
}

impl Host {
    pub fn poisoned(ty: ElementType, layout: Layout, margin: bool) -> Result<Self> {
        let len = storage(ty, layout, margin);
        let mut bytes = try_vec(ty.bytes(len))?;
        bytes.fill(poison(ty));
        Ok(Self { bytes, len, ty, layout })
    }

    /// They differ from place to place, so that moving one shows too.
    pub fn sentinels(ty: ElementType, layout: Layout, margin: bool, seed: u64) -> Result<Self> {
        let mut host = Self::poisoned(ty, layout, margin)?;
        Rng::with_seed(seed).fill(&mut host.bytes);
        Ok(host)
    }

    /// Stores `value(column)` in each part of each element of `view`.
    pub fn fill(&mut self, view: Layout, mut value: impl FnMut(usize) -> f64) {
        let (ty, columns) = (self.ty, view.extents[2]);
        if view.len() > PERIOD && view.len() == view.span() && (8..=32).contains(&ty.bits()) {
            let bytes = &mut self.bytes[ty.bytes(view.offset)..ty.bytes(view.end())];
            let (first, rest) = bytes.split_at_mut(ty.bytes(PERIOD));
            (0..PERIOD).for_each(|at| ty.store(first, at, value(at % columns)));
            rest.chunks_mut(first.len())
                .for_each(|copy| copy.copy_from_slice(&first[..copy.len()]));
        } else {
            for (index, at) in places(ty, view).enumerate() {
                ty.real().store(&mut self.bytes, at, value(index / ty.parts() % columns));
            }
        }
    }

    pub fn upload(&self, device: &Device) -> Result<Tensor<Dynamic>> {
        Tensor::from_packed_of(device, self.ty, [self.len], &self.bytes)
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix { bytes: &self.bytes, ty: self.ty, layout: self.layout }
    }

    /// What is wrong with `result`, a later version of this buffer: within the view as `judge` sees
    /// it, and outside.
    pub fn faults(
        &self,
        result: &[u8],
        judge: impl FnOnce(Matrix<'_>) -> Option<String>,
    ) -> Option<String> {
        let outside = self.differences(&self.with_view_of(result), result).map(|(count, first)| {
            format!("{count} elements outside D were changed, from {first} of its buffer")
        });
        let faults = [judge(Matrix { bytes: result, ..self.matrix() }), outside];
        faults.into_iter().flatten().reduce(|first, second| format!("{first}\n    {second}"))
    }

    /// This buffer, with the view's elements taken from another version of it.
    fn with_view_of(&self, other: &[u8]) -> Vec<u8> {
        let (mut bytes, ty) = (self.bytes.clone(), self.ty.real());
        for at in places(self.ty, self.layout) {
            ty.store_raw(&mut bytes, at, ty.load_raw(other, at));
        }
        bytes
    }

    /// In how many elements two versions of this buffer differ, and the first, if they do.
    pub fn differences(&self, x: &[u8], y: &[u8]) -> Option<(usize, usize)> {
        if x == y {
            return None;
        }
        let (ty, parts) = (self.ty.real(), self.ty.parts());
        let differs = |at| ty.load_raw(x, at) != ty.load_raw(y, at);
        let mut places = (0..self.len).filter(|at| (at * parts..(at + 1) * parts).any(differs));
        let first = places.next()?;
        Some((1 + places.count(), first))
    }
}

/// Where each part of each element lies, counted in parts.
pub(super) fn places(ty: ElementType, layout: Layout) -> impl Iterator<Item = usize> {
    layout.indices().flat_map(move |at| at * ty.parts()..(at + 1) * ty.parts())
}
