//! A list of unrelated products, as one launch.

use std::{borrow::Borrow, cmp::Reverse};

use super::Gemm;
use crate::{
    api::{
        device::Device,
        graph::Graph,
        launch::{Arguments, Launch},
        view::ViewMut,
    },
    backend::Dispatch,
    base::{
        error::{Error, Result, ensure},
        operand::Slot,
    },
    codegen::interface::Word,
    ops::{
        Spec,
        gemm::{self, Constraints},
    },
};

impl<'a> Gemm<'a> {
    /// Binds products of any sizes, each with its own D, as one launch. They run in no particular
    /// order, so none may use what another writes.
    ///
    /// On CUDA, small ones with the same types, layouts and epilogue are one kernel, as in CUTLASS's
    /// grouped GEMM. On wgpu they are one pass. An error says which product it is about.
    ///
    /// ```
    /// use warptile::{Device, Gemm, Tensor};
    ///
    /// let device = Device::open()?;
    /// let row = Tensor::from_slice(&device, [1, 2], &[1f32, 2.])?;
    /// let mut inner = Tensor::<f32>::zeros(&device, [1, 1])?;
    /// let mut outer = Tensor::<f32>::zeros(&device, [2, 2])?;
    ///
    /// let products = [(Gemm::new(&row, row.t()), &mut inner), (Gemm::new(row.t(), &row), &mut outer)];
    /// Gemm::bind_list(&device, products)?.run()?;
    /// assert_eq!((inner.to_vec()?, outer.to_vec()?), (vec![5.], vec![1., 2., 2., 4.]));
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn bind_list<'d, T>(
        device: &Device,
        products: impl IntoIterator<Item = (impl Borrow<Self>, impl Into<ViewMut<'d, T>>)>,
    ) -> Result<Launch> {
        let products: Vec<_> =
            products.into_iter().map(|(x, d)| (x, d.into().0.erased())).collect();
        let of = |index| move |why: Error| why.context(format!("product {index}"));
        let mut problems = vec![];
        for (index, (gemm, d)) in products.iter().enumerate() {
            ensure!(
                d.storage.device.is(device),
                InvalidProblem,
                "product {index} is on another Device"
            );
            let problem = gemm.borrow().problem(*d).map_err(of(index))?;
            problems.push(
                Some(problem).filter(|_| gemm.borrow().constraints == Constraints::default()),
            );
        }
        let (runtime, problems) =
            (&device.runtime, problems.iter().map(Option::as_ref).collect::<Vec<_>>());
        let candidates = |family, factors| runtime.candidates(family, factors);
        let schedules = gemm::listed(&problems, device.backend().caps(), candidates);

        let (mut lists, mut launches) = (Vec::<(Spec, Vec<Dispatch>)>::new(), vec![]);
        for (index, ((gemm, d), schedule)) in products.iter().zip(schedules).enumerate() {
            let (gemm, d) = (gemm.borrow(), *d);
            // With no such kernel, as from a precompiled folder, it runs by itself.
            let compiled = schedule.and_then(|x| Some((runtime.programs(&x).ok()?, x)));
            let Some((programs, mut schedule)) = compiled else {
                launches.push(gemm.bind(ViewMut(d)).map_err(of(index))?);
                continue;
            };
            let (scales, view) = (gemm.scales(), |slot| gemm.view(slot, d));
            if scales.alpha == 0.0.into() {
                schedule = schedule.without_factors();
            }
            let (name, written) = (Slot::name, gemm.written());
            let arguments = Arguments { view, name, written, scales, workspace: None };
            let own = arguments.dispatches(device, &schedule, &programs).map_err(of(index))?;
            match lists.iter_mut().find(|list| list.0 == schedule.specs[0]) {
                Some(list) => list.1.extend(own),
                None => lists.push((schedule.specs.remove(0), own)),
            }
        }
        let most = device.backend().caps().grid[0];
        let dispatches = lists.into_iter().flat_map(|(_, mut members)| {
            // The longest blocks start first, so that the last wave is short.
            members.sort_by_key(|member| Reverse(member.params.words[Word::K]));
            Dispatch::lists(members, most)
        });
        let commands = device.backend().bind(dispatches.collect())?;
        launches.push(Launch { device: device.clone(), commands });
        Graph::new(device, launches).map(Launch::from)
    }
}
