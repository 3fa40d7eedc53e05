//! Copying, converting and filling on the device.

use num_complex::Complex;

use super::{
    launch::{Arguments, Launch},
    storage::Dynamic,
    tensor::Tensor,
    view::{View, ViewMut},
};
use crate::{
    base::{
        error::Result,
        numeric::{Element, Rounding, Scalar},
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
        bind(Some(source.into().erased()), self.0.erased(), rounding, 0.0.into())?.run()
    }

    /// Enqueues setting every element to `value`, converted as a copy would.
    pub fn fill(&mut self, value: impl Into<Scalar>) -> Result<()> {
        let (Complex { re, im }, ty) = (value.into().0, self.0.storage.ty);
        bind(
            None,
            self.0.erased(),
            Rounding::NearestEven,
            Complex::new(ty.round(re), ty.round(im)),
        )?
        .run()
    }
}

impl<T> View<'_, T> {
    /// A new, packed tensor of type `U`, [copied](ViewMut::copy_from) on the device.
    pub fn to_tensor<U: Element>(&self) -> Result<Tensor<U>> {
        let mut tensor = Tensor::zeros(&self.storage.device, self.layout.extents)?;
        tensor.view_mut().copy_from(*self)?;
        Ok(tensor)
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
            layout: operand.layout.broadcast("the source", to.layout.extents)?,
            ..operand
        })
    };
    let input = source.map(broadcast).transpose()?;
    let schedule = Schedule::copy(input, output, rounding, device.backend().caps())?;
    let arguments = Arguments {
        view: |slot| match slot {
            Slot::A => source,
            Slot::D => Some(to),
            _ => None,
        },
        scales: Scales { alpha: 1.0.into(), beta: 1.0.into(), literals: vec![value] },
        workspace: None,
    };
    Launch::new(device, &schedule, &device.runtime.programs(&schedule)?, arguments)
}
