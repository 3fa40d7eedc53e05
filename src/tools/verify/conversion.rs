//! One copy or fill: run on a device, and compared bit for bit.

use std::fmt;

use fastrand::Rng;
use num_complex::Complex;

use super::{
    data::{Host, describe, places},
    group::{Check, Running},
};
use crate::{
    api::{device::Device, storage::Dynamic, tensor::Tensor},
    backend::BackendKind,
    base::{
        error::{ErrorKind, Result},
        layout::Layout,
        numeric::{
            ElementType::{self, F64},
            Rounding,
        },
    },
    ops::gemm::Kernel,
    tools::reference::{
        Matrix,
        format::{rounded, value_of},
    },
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Conversion {
    pub name: &'static str,
    pub source: Origin,
    pub to: (ElementType, Layout),
    pub rounding: Rounding,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Tensor(ElementType, Layout, Values),
    Fill(Complex<f64>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Values {
    /// Every pattern of bits in turn.
    Counting,
    /// Each value of the destination's type in turn, and the tie above it with its two neighbours.
    Ties,
    /// Any bits, NaNs of all kinds among them, and numbers that matter to some type.
    Mixed,
}

/// The limits of the integer types and of the narrow floats, and a number that `f32` must round.
const EDGES: [f64; 13] = [
    0.,
    1.,
    7.,
    15.,
    127.,
    255.,
    448.,
    32767.,
    57344.,
    65504.,
    16777217.,
    2147483647.,
    f64::INFINITY,
];

impl Values {
    /// The bits of the `index`-th real number of a source of type `from`.
    fn bits(self, index: usize, [from, to]: [ElementType; 2], random: &mut Rng) -> u64 {
        let mask = u64::MAX >> (64 - from.bits());
        let sign = if random.bool() && from.is_signed() { -1.0 } else { 1.0 };
        match (self, random.u32(..4)) {
            (Self::Counting, _) => index as u64 & mask,
            (Self::Ties, _) => {
                let own =
                    |step: usize| value_of(to, ((index / 4 + step) % (1 << to.bits())) as u64);
                // Past the greatest value, the gap is the one before it.
                let gap = [own(1) - own(0), own(0) - own((1 << to.bits()) - 1)];
                let gap = if gap[0].is_finite() { gap[0] } else { gap[1] };
                let tie = from.encode(own(0) + gap / 2.0);
                [from.encode(own(0)), tie.wrapping_sub(1), tie, tie.wrapping_add(1)][index % 4]
                    & mask
            }
            (_, 0) => random.u64(..) & mask,
            (_, 1) => from.encode(sign * random.f64() * 2f64.powi(random.i32(-28..34))),
            (_, 2) if index.is_multiple_of(7) => from.encode(f64::NAN),
            _ => {
                let edge = EDGES[random.usize(..EDGES.len())];
                from.encode(sign * (edge + f64::from(random.i32(-4..=6)) / 4.0))
            }
        }
    }
}

impl Conversion {
    /// The source, and the destination as it is before.
    fn hosts(&self, device: &Device) -> Result<(Option<Host>, Host)> {
        let (to, mut random) = (self.to.0.real(), Rng::with_seed(self.seed));
        let destination = Host::sentinels(self.to.0, self.to.1, true, !self.seed)?;
        let Origin::Tensor(ty, layout, values) = self.source else {
            return Ok((None, destination));
        };
        let (mut source, from) = (Host::poisoned(ty, layout, true)?, ty.real());
        // WGSL reaches `f64` only through a conversion that may flush `f32`'s subnormals.
        let flushes = device.info().backend == BackendKind::Wgpu && (from == F64) != (to == F64);
        for (index, at) in places(ty, layout).enumerate() {
            let bits = values.bits(index, [from, to], &mut random);
            let flushed = flushes && value_of(from, bits).abs() < f32::MIN_POSITIVE.into();
            from.store_raw(&mut source.bytes, at, if flushed { 0 } else { bits });
        }
        Ok((Some(source), destination))
    }

    fn enqueue(&self, device: &Device, from: &Option<Host>, to: &Host) -> Result<Tensor<Dynamic>> {
        let mut tensor = to.upload(device)?;
        let mut view = tensor.view_mut_as(to.layout)?;
        if let Some(from) = from {
            view.copy_rounded(from.upload(device)?.view_as(from.layout)?, self.rounding)?;
        } else if let Origin::Fill(value) = self.source {
            view.fill(value)?;
        }
        Ok(tensor)
    }

    fn judge(&self, from: Option<Matrix<'_>>, to: Matrix<'_>) -> Option<String> {
        let bits = |x: Matrix<'_>, at, part| {
            let x = x.part(part);
            x.ty.load_raw(x.bytes, x.layout.index(at))
        };
        let fault = |(at, part): ([usize; 3], usize)| {
            let (ty, found) = (to.ty.real(), bits(to, at, part));
            let given = match (from, self.source) {
                (Some(from), _) if part < from.ty.parts() => bits(from, at, part),
                (_, Origin::Fill(value)) => [value.re, value.im][part].to_bits(),
                _ => 0,
            };
            let value = value_of(from.map_or(F64, |from| from.ty.real()), given);
            let [wanted, got] = [rounded(ty, value, self.rounding), value_of(ty, found)];
            let is_right = match from {
                Some(from) if from.ty == to.ty => found == given,
                _ => wanted.to_bits() == got.to_bits() || (wanted.is_nan() && got.is_nan()),
            };
            (!is_right).then(|| {
                format!(
                    "{value:?} ({given:#x}) at {at:?} became {got:?} ({found:#x}), not {wanted:?}"
                )
            })
        };
        let [batch, m, n] = to.layout.extents;
        let places = (0..batch * m * n).map(|i| [i / (m * n), i / n % m, i % n]);
        let parts = places.flat_map(|at| (0..to.ty.parts()).map(move |part| (at, part)));
        let faults: Vec<_> = parts.filter_map(fault).collect();
        let listed = faults[..faults.len().min(4)].join("; ");
        (!faults.is_empty()).then(|| format!("{} elements are wrong: {listed}", faults.len()))
    }
}

impl Check for Conversion {
    fn types(&self) -> [ElementType; 2] {
        [if let Origin::Tensor(from, ..) = self.source { from } else { self.to.0 }, self.to.0]
    }

    fn name(&self) -> &'static str {
        self.name
    }

    /// A copy has no plan. A stand-in compiles it, and then refuses to run it.
    fn compile(&self, device: &Device, _: Option<Kernel>) -> Result<()> {
        let (from, to) = self.hosts(device)?;
        match self.enqueue(device, &from, &to) {
            Err(why) if why.kind() == ErrorKind::Unavailable && device.info().software => Ok(()),
            other => other.map(drop),
        }
    }

    fn run<'a>(&'a self, device: &'a Device, _: Option<Kernel>) -> Running<'a> {
        Box::pin(async move {
            let (from, to) = self.hosts(device)?;
            let result = self.enqueue(device, &from, &to)?.view().to_packed_async().await?;
            let fault = to.faults(&result, |d| self.judge(from.as_ref().map(Host::matrix), d));
            Ok(fault.map_or(Ok(()), Err))
        })
    }
}

impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, source, to: (to, layout), rounding, .. } = *self;
        match source {
            Origin::Tensor(ty, layout, _) => {
                write!(
                    f,
                    "{ty} to {to}, {name}, {rounding:?}\n    from: {}",
                    describe(ty, layout)
                )?;
            }
            Origin::Fill(value) => write!(f, "{value} to {to}, {name}")?,
        }
        write!(f, "\n    to: {}", describe(to, layout))
    }
}
