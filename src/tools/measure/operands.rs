//! Operands, in enough copies that launches find none of them in the cache.

use std::sync::Mutex;

use super::{Case, Check, Method, complex, distribution::Copies, layer};
use crate::{
    api::{device::Device, storage::Dynamic, tensor::Tensor},
    base::{
        error::{Error, Result, ensure, try_vec},
        layout::Layout,
    },
    runtime::timing::rotation,
    tools::reference::{Matrix, Product},
};

pub(super) struct Operands {
    pub case: Case,
    pub checks: bool,
    may_overflow: bool,
    pub copies: usize,
    /// The bytes from one copy of A, B and D to the next.
    pub pitches: [usize; 3],
    /// All copies of A, of B and, unless beta is 0, of what D holds at first.
    pub host: [Vec<u8>; 3],
    pub a: Tensor<Dynamic>,
    pub b: Tensor<Dynamic>,
    pub d: Tensor<Dynamic>,
    /// A layer's bias and all copies of its residual, on the host and on the device.
    pub layer: Option<[(Vec<u8>, Tensor<Dynamic>); 2]>,
    /// Kernels are compiled and checked side by side, but take turns to write D.
    pub turn: Mutex<()>,
}

impl Operands {
    pub fn new(device: &Device, case: &Case, method: &Method, cache_bytes: usize) -> Result<Self> {
        case.factors()?;
        ensure!(!case.extents.contains(&0), InvalidProblem, "an empty product cannot be timed");
        if case.layer {
            layer::check_types(case)?;
        }
        let (pitches, copies) = rotation(device.backend().caps(), case.bytes(), cache_bytes);

        // The device comes first, so that a case too large for it fails before any work is done.
        let allocate = |i: usize| {
            let ty = case.formats[i].ty;
            let len = (copies * pitches[i] / 16).saturating_mul(ty.per_vector() as usize);
            Tensor::zeros_of(device, ty, [len]).map_err(|why| {
                let (name, shape) = (["A", "B", "D"][i], case.layouts()[i].shape());
                Error::new(why.kind(), format!("no room for {name}, which is {shape}: {why}"))
            })
        };
        let (a, b, d) = (allocate(0)?, allocate(1)?, allocate(2)?);
        let mut seeds = fastrand::Rng::with_seed(method.seed);
        let mut fill = |i: usize, tensor: &Tensor<Dynamic>| -> Result<_> {
            let (ty, layout) = (case.formats[i].ty, case.layouts()[i]);
            let copies = Copies { ty, layout, pitch: pitches[i], count: copies };
            let bytes = copies.fill(method.distribution, seeds.u64(..))?;
            device.backend().write(&tensor.view().storage.buffer, &bytes)?;
            Ok(bytes)
        };
        let host =
            [fill(0, &a)?, fill(1, &b)?, if case.scales[1] == 0.0 { vec![] } else { fill(2, &d)? }];
        let layer = case.layer.then(|| -> Result<_> {
            let residual = allocate(2)?;
            let residual = (fill(2, &residual)?, residual);
            let (ty, n) = (case.formats[2].ty, case.extents[2]);
            let pitch = ty.bytes(n).next_multiple_of(16);
            let bias = Copies { ty, layout: Layout::row_major([n]), pitch, count: 1 };
            let bias = bias.fill(method.distribution, !method.seed)?;
            let tensor = Tensor::from_packed_of(device, ty, [n], &bias[..ty.bytes(n)])?;
            Ok([(bias, tensor), residual])
        });
        let layer = layer.transpose()?;
        let (checks, turn) = (method.checks, Mutex::new(()));
        let may_overflow = case.may_overflow(method.distribution).is_some();
        Ok(Self { case: *case, checks, may_overflow, copies, pitches, host, a, b, d, layer, turn })
    }

    /// Where one copy of A, B and D lies.
    pub fn layouts(&self, copy: usize) -> [Layout; 3] {
        std::array::from_fn(|i| {
            let per_vector = self.case.formats[i].ty.per_vector() as usize;
            self.case.layouts()[i].with_offset(copy * self.pitches[i] / 16 * per_vector)
        })
    }

    /// What the first D holds before a check: C, or else poison, so that an earlier result cannot
    /// pass for a new one.
    pub fn first_d(&self) -> Result<Vec<u8>> {
        let mut bytes = try_vec(self.pitches[2])?;
        match self.host[2].get(..self.pitches[2]) {
            Some(c) => bytes.copy_from_slice(c),
            None => bytes.fill(0xff),
        }
        Ok(bytes)
    }

    /// Whether `d` is the result for the first copies.
    pub fn check(&self, d: &[u8]) -> Check {
        if !self.checks {
            return Check::Skipped;
        }
        let (Case { formats, precision, scales: [alpha, beta], .. }, layouts) =
            (self.case, self.layouts(0));
        let matrix = |i: usize, bytes| Matrix { bytes, ty: formats[i].ty, layout: layouts[i] };
        let [a, b, c] = [0, 1, 2].map(|i| matrix(i, &self.host[i]));
        let c = (beta != 0.0).then_some(c);
        let (alpha, beta) = (alpha.into(), beta.into());
        let product = Product { c, alpha, beta, precision, short_sums: true, ..Product::new(a, b) };
        let d = matrix(2, d);
        let verdict = match &self.layer {
            Some([(bias, _), (residual, _)]) => layer::check(&product, bias, residual, d),
            None if a.ty.is_complex() || d.ty.is_complex() => complex::check(&product, d),
            None => product.check(d).map_err(|mismatch| mismatch.to_string()),
        };
        let parts = || (0..d.ty.parts() * d.layout.len()).map(|at| d.ty.real().load(d.bytes, at));
        match verdict {
            Ok(()) => Check::Passed,
            Err(_) if self.may_overflow && parts().any(|x| !x.is_finite()) => Check::Skipped,
            Err(mismatch) => Check::Wrong(mismatch),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        BackendKind, ElementType, Precision,
        tools::measure::{Format, own},
    };

    fn operands(scales: [f64; 2]) -> Operands {
        let device = Device::options().backend(BackendKind::Cpu).open().unwrap();
        let formats =
            [false, true, true].map(|column_major| Format { ty: ElementType::F16, column_major });
        let case = Case { scales, ..Case::new([2, 9, 10, 11], formats, Precision::Full) };
        Operands::new(&device, &case, &Method::default(), 10_000).unwrap()
    }

    #[test]
    fn copies_exceed_the_cache() {
        let operands = operands([1.0, 0.0]);
        assert_eq!((operands.pitches, operands.copies), ([512; 3], 14));
        assert_eq!(operands.layouts(13).map(|layout| layout.offset()), [13 * 256; 3]);
    }

    #[test]
    fn one_wrong_part_of_a_complex_result_or_one_wrong_row_of_a_layer_is_noticed() {
        use ElementType::*;
        let device = Device::options().backend(BackendKind::Cpu).open().unwrap();
        for (ty, layer, wrong) in [(CF32, false, 7..8), (CF64, false, 6..7), (E4M3, true, 20..30)] {
            let output = ty.default_output();
            let formats = [(ty, true), (ty, false), (output, false)]
                .map(|(ty, column_major)| Format { ty, column_major });
            let case = Case::new([2, 9, 10, 11], formats, Precision::Full);
            let case = Case { scales: [0.5, 2.0], layer, ..case };
            let operands = Operands::new(&device, &case, &Method::default(), 0).unwrap();
            let entry = own::enter(&operands, &[None]).remove(0);
            assert_eq!(entry.checked.unwrap().1, Check::Passed, "{ty}");
            let (mut d, real) = (operands.d.view().to_packed().unwrap(), output.real());
            for at in wrong {
                let value = real.load(&d, at);
                real.store(&mut d, at, value + 0.25);
            }
            assert!(matches!(operands.check(&d), Check::Wrong(_)), "{ty}");
        }
    }

    #[test]
    fn an_unwritten_result_or_a_forgotten_scale_is_noticed() {
        for scales in [[1.0, 0.0], [0.5, -2.0]] {
            let mut operands = operands(scales);
            assert!(matches!(operands.check(&operands.first_d().unwrap()), Check::Wrong(_)));
            assert!(matches!(operands.check(&[0; 512]), Check::Wrong(_)));
            // Each starts from the same C.
            for entry in own::enter(&operands, &[None, None]) {
                assert_eq!(entry.checked.unwrap().1, Check::Passed);
            }
            let d = operands.d.view().to_packed().unwrap();
            operands.case.scales = [1.0, 0.0];
            assert_eq!(operands.check(&d) == Check::Passed, scales == [1.0, 0.0]);
        }
    }
}
