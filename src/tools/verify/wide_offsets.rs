//! Products whose offsets outgrow 32 bits, checked at every element with little host memory.
//!
//! A and D repeat along one axis. D's first period is compared with the reference, and every other
//! with the first. No power of two is a whole number of periods, so an offset that wraps shows.

use std::{fmt, sync::Mutex};

use super::{
    case::Case,
    data::Operands,
    group::{Check, Running, Verdict},
};
use crate::{
    api::{device::Device, gemm::Gemm, storage::Dynamic, tensor::Tensor},
    base::{
        error::Result,
        layout::{BATCH, Layout, ROW},
        numeric::ElementType,
        sync::lock,
    },
    ops::gemm::Kernel,
    tools::reference::{Matrix, Product},
};

/// Each takes gigabytes of the device's memory.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, Debug)]
pub(super) struct Vast {
    /// A plain product of packed matrices, with one B for the whole batch.
    period: Case,
    /// [`BATCH`] or [`ROW`].
    axis: usize,
    periods: usize,
}

impl Vast {
    /// `period`, repeated until A or D has a whole period beyond element `limit`.
    fn beyond(limit: u64, axis: usize, period: Case) -> Self {
        let longest = period.a.len().max(period.d.len()) as u64;
        let b = period.b.window([0; 3], [1, usize::MAX, usize::MAX]);
        Self { period: Case { b, ..period }, axis, periods: limit.div_ceil(longest) as usize + 1 }
    }

    /// A batch of square outer products, whose D passes `limit` and has the factors' type.
    pub fn batch(limit: u64, ty: ElementType, side: usize) -> Self {
        let name = "a batch whose D has too many elements to count in 32 bits";
        Self::beyond(limit, BATCH, Case { output: ty, ..Case::new(name, ty, [7, side, side, 1]) })
    }

    /// Single matrices that pass `limit`, with periods of about `side` squared.
    pub fn matrices(limit: u64, ty: ElementType, side: usize) -> [Self; 3] {
        let deep = |name| Case::new(name, ty, [1, side - 3, 16, side]);
        let tall = deep("an A that has too many elements to count in 32 bits");
        let turned = deep("a column-major A that has too many elements to count in 32 bits");
        let name = "a D that has too many elements to count in 32 bits";
        let cases = [
            tall,
            Case { a: Layout::column_major(turned.a.extents), ..turned },
            Case::new(name, ty, [1, side - 3, side, 16]),
        ];
        cases.map(|case| Self::beyond(limit, ROW, case))
    }

    /// The whole of a tensor that `period` is one period of.
    fn whole(&self, period: Layout) -> Layout {
        let mut extents = period.extents;
        // Whole vectors, which the fastest kernels read in place.
        extents[self.axis] *= self.periods.next_multiple_of(8);
        let turned = period.is_column_major() && period.extents[2] > 1;
        if turned { Layout::column_major(extents) } else { Layout::row_major(extents) }
    }

    /// Where each of its periods lies.
    fn parts(&self, period: Layout) -> impl Iterator<Item = Layout> {
        let (whole, axis) = (self.whole(period), self.axis);
        (0..whole.extents[axis]).step_by(period.extents[axis]).map(move |first| {
            let mut origin = [0; 3];
            origin[axis] = first;
            whole.window(origin, period.extents)
        })
    }

    /// Allocates A, B and D. They hold zeros, but for B.
    fn tensors(&self, device: &Device, host: &Operands) -> Result<[Tensor<Dynamic>; 3]> {
        let [a, d] = [&host.a, &host.d]
            .map(|x| Tensor::zeros_of(device, x.ty, self.whole(x.layout).extents));
        Ok([a?, host.b.upload(device)?, d?])
    }

    fn gemm<'a>(
        &self,
        [a, b]: [&'a Tensor<Dynamic>; 2],
        kernel: Option<Kernel>,
    ) -> Result<Gemm<'a>> {
        let gemm = Gemm::new(a.view_as(self.whole(self.period.a))?, b.view_as(self.period.b)?);
        Ok(kernel.into_iter().fold(gemm, Gemm::kernel))
    }

    fn check(&self, device: &Device, kernel: Option<Kernel>) -> Result<Verdict> {
        let (_turn, host) = (lock(&ONE_AT_A_TIME), Operands::new(&self.period)?);
        let ([mut a, b, mut d], period) = (self.tensors(device, &host)?, host.a.upload(device)?);
        for part in self.parts(self.period.a) {
            a.view_mut_as(part)?.copy_from(period.view_as(self.period.a)?)?;
        }
        let gemm = self.gemm([&a, &b], kernel)?;
        gemm.run(&mut d)?;

        let (mut first, product) = (None, Product::new(host.a.matrix(), host.b.matrix()));
        for part in self.parts(self.period.d) {
            let bytes = d.view_as(part)?.to_packed()?;
            if first.as_ref() == Some(&bytes) {
                continue;
            }
            if let Err(wrong) = product.check_all(Matrix { bytes: &bytes, ..host.d.matrix() }) {
                let (plan, at) = (gemm.plan(&d)?, part.offset);
                return Ok(Err(format!(
                    "plan: {plan}\n    in the period at element {at}, {wrong}"
                )));
            }
            first = Some(bytes);
        }
        Ok(Ok(()))
    }
}

impl Check for Vast {
    fn types(&self) -> [ElementType; 2] {
        self.period.types()
    }

    fn name(&self) -> &'static str {
        self.period.name
    }

    fn largest_buffer(&self) -> usize {
        let Case { factors, a, d, output, .. } = self.period;
        factors.a.bytes(self.whole(a).len()).max(output.bytes(self.whole(d).len()))
    }

    fn compile(&self, device: &Device, kernel: Option<Kernel>) -> Result<()> {
        let [a, b, d] = self.tensors(device, &Operands::new(&self.period)?)?;
        self.gemm([&a, &b], kernel)?.plan(&d).map(drop)
    }

    fn run<'a>(&'a self, device: &'a Device, kernel: Option<Kernel>) -> Running<'a> {
        Box::pin(async move { self.check(device, kernel) })
    }
}

impl fmt::Display for Vast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, d] = [self.period.a, self.period.d].map(|period| self.whole(period).shape());
        write!(f, "{}\n    that is one period of an A of {a} and a D of {d}", self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{
            altered::altered,
            group::{Group, Topic},
            run_groups,
        },
        *,
    };
    use crate::{
        backend::{BackendKind, Dispatch},
        base::numeric::ElementType::F16,
    };

    #[test]
    fn an_unwritten_last_row_or_matrix_is_caught() -> Result<()> {
        let (cpu, limit) = (Device::options().backend(BackendKind::Cpu).open()?, 1 << 14);
        let stop = move |dispatches: &mut Vec<Dispatch>| {
            for Dispatch { grid, tensors, params, .. } in dispatches {
                match &mut tensors[..] {
                    [_, _, _] if grid[1] > 1 => grid[1] -= 1,
                    [a, _, d] => {
                        params.words[crate::codegen::interface::Word::M] -= 1;
                        [a, d].into_iter().for_each(|x| x.layout.extents[ROW] -= 1);
                    }
                    _ => {}
                }
            }
            Ok(())
        };
        let spoiled = altered(&cpu, cpu.backend().caps().clone(), Box::new(stop));
        for vast in Vast::matrices(limit, F16, 32).into_iter().chain([Vast::batch(limit, F16, 8)]) {
            assert!(vast.largest_buffer() as u64 > 2 * limit, "{vast}");
            let groups = [Group::new(Topic::Large, None, [vast])];
            let [sound, spoiled] = [&cpu, &spoiled].map(|x| run_groups(x, &groups, 1, |_, _| ()));
            assert!(sound.passed(), "{sound}");
            assert!(spoiled.to_string().contains("in the period at element"), "{spoiled}");
        }
        Ok(())
    }
}
