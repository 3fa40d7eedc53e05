//! Choosing, compiling and tuning the products within a convolution.

use super::{Runtime, tune};
use crate::{
    base::{
        error::{ErrorKind, Result},
        operand::{Operand, Slot},
    },
    codegen::epilogue::Scales,
    ops::{
        Schedule,
        conv::Convolving,
        gemm::{self, Constraints, Family, Kernel, Problem},
    },
};

impl Runtime {
    pub fn convolve(&self, conv: &Convolving, constraints: Constraints) -> Result<Schedule> {
        let mut multiply = |product| Ok(self.compile((product, constraints))?.schedule.clone());
        self.in_best_form(conv, |conv| {
            Schedule::convolve(conv, &mut multiply, self.backend().caps())
        })
    }

    /// Does `work` with padded taps, or without if no kernel then takes it.
    fn in_best_form<T>(
        &self,
        conv: &Convolving,
        mut work: impl FnMut(&Convolving) -> Result<T>,
    ) -> Result<T> {
        match conv.with_padded_taps(self.backend().caps()).map(|padded| work(&padded)) {
            Some(Err(why)) if why.kind() == ErrorKind::NotSupported => work(conv),
            Some(outcome) => outcome,
            None => work(conv),
        }
    }

    fn products_of(&self, conv: &Convolving) -> Result<Vec<Problem>> {
        let mut products = vec![];
        let mut note = |product| {
            products.push(product);
            Ok(Schedule::default())
        };
        Schedule::convolve(conv, &mut note, self.backend().caps())?;
        Ok(products)
    }

    /// The kernels that suit all of its products.
    pub fn convolution_candidates(&self, conv: &Convolving) -> Result<Vec<Kernel>> {
        let of = |product: &Problem| -> Vec<Kernel> {
            let own =
                |family| gemm::suited(family, self.candidates(family, product.factors())?, product);
            Family::ALL.into_iter().flat_map(own).flatten().collect()
        };
        let common = |mut kernels: Vec<_>, others: Vec<_>| {
            kernels.retain(|kernel| others.contains(kernel));
            kernels
        };
        let mut kernels = vec![];
        for form in conv.with_padded_taps(self.backend().caps()).iter().chain([conv]) {
            let own = self.products_of(form)?.iter().map(of).reduce(common).unwrap_or_default();
            kernels.retain(|kernel| !own.contains(kernel));
            kernels.extend(own);
        }
        Ok(kernels)
    }

    pub fn tune_convolution(
        &self,
        conv: &Convolving,
        constraints: Constraints,
        scales: Scales,
    ) -> Result<()> {
        let mut tuned = vec![];
        self.in_best_form(conv, |conv| {
            for product in self.products_of(conv)? {
                let product = without_workspaces(product);
                let class = self.class(&product, constraints);
                if !tuned.contains(&class) {
                    tune::afresh(self, &(product, constraints), scales.clone())?;
                    tuned.push(class);
                }
            }
            Ok(())
        })
    }
}

/// Tuning makes scratch operands only for what is the caller's.
fn without_workspaces(mut product: Problem) -> Problem {
    let table = product.im2col.as_mut().map(|im2col| (&mut im2col.table, Slot::A));
    let own = [(&mut product.a, Slot::A), (&mut product.b, Slot::B), (&mut product.d, Slot::D)];
    for (Operand { slot, .. }, callers) in own.into_iter().chain(table) {
        *slot = callers;
    }
    product
}
