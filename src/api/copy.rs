//! Copying, converting and filling on the device.

use num_complex::Complex;

use super::{
    job::name_of,
    launch::{Arguments, Launch},
    storage::Dynamic,
    tensor::Tensor,
    view::{View, ViewMut},
};
use crate::{
    base::{
        error::{Result, ensure},
        layout::Shape,
        numeric::{Element, ElementType, Rounding, Scalar},
        operand::{Operand, Slot},
    },
    codegen::epilogue::Scales,
    ops::Schedule,
};

impl<T> ViewMut<'_, T> {
    /// Enqueues a copy of `source`, which may have any type and layout, and is broadcast.
    ///
    /// Within one type every bit is kept. Otherwise values are [rounded](crate::ElementType::round)
    /// once, and a real type takes a complex number's real part.
    ///
    /// ```
    /// use warptile::{Device, Tensor};
    ///
    /// let device = Device::open()?;
    /// let x = Tensor::from_slice(&device, [2, 2], &[0.5f32, 1.5, -2.5, 300.])?;
    /// let mut y = Tensor::<i8>::zeros(&device, [2, 2])?;
    /// y.view_mut().copy_from(x.t())?;
    /// assert_eq!(y.to_vec()?, [0, -2, 2, 127]);
    /// # Ok::<(), warptile::Error>(())
    /// ```
    pub fn copy_from<'s, S>(&mut self, source: impl Into<View<'s, S>>) -> Result<()> {
        self.copy_rounded(source, Rounding::NearestEven)
    }

    /// [`copy_from`](Self::copy_from), with a choice of rounding.
    pub fn copy_rounded<'s, S>(
        &mut self,
        source: impl Into<View<'s, S>>,
        rounding: Rounding,
    ) -> Result<()> {
        self.bind_copy_rounded(source, rounding)?.run()
    }

    /// Enqueues setting every element to `value`, converted as a copy would.
    pub fn fill(&mut self, value: impl Into<Scalar>) -> Result<()> {
        self.bind_fill(value)?.run()
    }

    /// [`copy_from`](Self::copy_from), to run later or in a [`Graph`](crate::Graph).
    pub fn bind_copy<'s, S>(&mut self, source: impl Into<View<'s, S>>) -> Result<Launch> {
        self.bind_copy_rounded(source, Rounding::NearestEven)
    }

    /// [`copy_rounded`](Self::copy_rounded), to run later.
    pub fn bind_copy_rounded<'s, S>(
        &mut self,
        source: impl Into<View<'s, S>>,
        rounding: Rounding,
    ) -> Result<Launch> {
        bind(Some(source.into().erased()), self.0.erased(), rounding, 0.0.into())
    }

    /// [`fill`](Self::fill), to run later.
    pub fn bind_fill(&mut self, value: impl Into<Scalar>) -> Result<Launch> {
        let (Complex { re, im }, ty) = (value.into().0, self.0.ty);
        bind(None, self.0.erased(), Rounding::NearestEven, Complex::new(ty.round(re), ty.round(im)))
    }
}

impl<T: Element> ViewMut<'_, T> {
    /// Replaces its elements by `values`, in row-major order, after the work enqueued so far.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        let staged = Tensor::from_slice(&self.0.storage.device, self.0.shape(), values)?;
        self.copy_from(&staged)
    }
}

impl<T> View<'_, T> {
    /// A new, packed tensor of type `U`, [copied](ViewMut::copy_from) on the device.
    pub fn to_tensor<U: Element>(&self) -> Result<Tensor<U>> {
        self.copied_as(U::TYPE)
    }

    pub(crate) fn copied_as<U>(&self, ty: ElementType) -> Result<Tensor<U>> {
        let mut tensor = Tensor::allocate(&self.storage.device, ty, self.shape())?;
        tensor.view_mut().copy_from(*self)?;
        Ok(tensor)
    }
}

impl<T: Element> Tensor<T> {
    /// The rows of two views of one shape in turn, as a [gated](crate::Gemm::gated) product takes
    /// its weights. For its bias, give two columns.
    pub fn alternating_rows<'s, A, B>(
        even: impl Into<View<'s, A>>,
        odd: impl Into<View<'s, B>>,
    ) -> Result<Self> {
        let halves = [even.into().erased(), odd.into().erased()];
        let [shape @ Shape { extents: [.., rows, columns], .. }, other] = halves.map(|x| x.shape());
        ensure!(
            shape == other,
            InvalidProblem,
            "the rows of a {shape} and a {other} view cannot alternate"
        );
        let mut all = Self::zeros(
            &halves[0].storage.device,
            shape.with_matrix([rows.saturating_mul(2), columns]),
        )?;
        for (first, half) in halves.into_iter().enumerate() {
            let own = all.view().t().layout.alternate_columns(first).t();
            all.view_mut_as(own)?.copy_from(half)?;
        }
        Ok(all)
    }
}

impl<T> Tensor<T> {
    /// A copy in new memory on the same device.
    pub fn try_clone(&self) -> Result<Self> {
        self.view().copied_as(self.element_type())
    }
}

/// A copy of `source` into `to`, or without one a fill with `value`.
pub(crate) fn bind(
    source: Option<View<'_, Dynamic>>,
    to: View<'_, Dynamic>,
    rounding: Rounding,
    value: Complex<f64>,
) -> Result<Launch> {
    let (device, output) = (&to.storage.device, to.operand(Slot::D, to)?);
    output.check_output("the destination")?;
    let broadcast = |view: View<'_, Dynamic>| -> Result<_> {
        let operand = view.operand(Slot::A, to)?;
        Ok(Operand {
            layout: operand.layout.broadcast("the source", to.shape())?.flattened(),
            ..operand
        })
    };
    let input = source.map(broadcast).transpose()?;
    let schedule = Schedule::copy(input, output.flattened(), rounding, device.backend().caps())?;
    let arguments = Arguments {
        name: name_of,
        view: |slot| match slot {
            Slot::A => source,
            Slot::D => Some(to),
            _ => None,
        },
        written: vec![],
        scales: Scales { alpha: 1.0.into(), beta: 1.0.into(), literals: vec![value] },
        workspace: None,
    };
    Launch::new(device, &schedule, &device.runtime.programs(&schedule)?, arguments)
}
