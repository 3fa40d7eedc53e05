//! A view that owns a share of its tensor.

use std::sync::Arc;

use warptile::{Device, Dynamic, ElementType, Layout, Result, Shape, Tensor, View, ViewMut};

use crate::ensure;

/// Elements on a device, in any layout. Clones have the same memory.
#[derive(Clone)]
pub struct Array {
    tensor: Arc<Tensor<Dynamic>>,
    /// Lies within the tensor.
    layout: Layout,
}

impl From<Tensor<Dynamic>> for Array {
    fn from(tensor: Tensor<Dynamic>) -> Self {
        Self { layout: tensor.view().layout(), tensor: tensor.into() }
    }
}

impl Array {
    /// A new, packed one.
    pub fn zeros(device: &Device, ty: ElementType, shape: &[usize]) -> Result<Self> {
        Tensor::zeros_of(device, ty, Shape::try_from(shape)?).map(Self::from)
    }

    /// All of the memory that it is a part of.
    pub fn tensor(&self) -> &Tensor<Dynamic> {
        &self.tensor
    }

    /// Its elements.
    pub fn view(&self) -> View<'_, Dynamic> {
        self.tensor.view_as(self.layout).expect("the layout was checked")
    }

    /// Where they lie in the [tensor](Self::tensor).
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The extent of every axis.
    pub fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// The same memory as `layout`, which must lie within it.
    pub fn with_layout(&self, layout: Layout) -> Result<Self> {
        Ok(Self { layout: self.tensor.view_as(layout)?.layout(), tensor: self.tensor.clone() })
    }

    /// [`View::reshape`].
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.with_layout(self.view().reshape(Shape::try_from(shape)?)?.layout())
    }

    /// With a new axis of extent 1, which has `behind` axes after it.
    pub(crate) fn unsqueeze(&self, behind: usize) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        shape.insert(shape.len().saturating_sub(behind), 1);
        self.reshape(&shape)
    }

    /// A packed copy on `device`, by way of the host.
    pub fn to(&self, device: &Device) -> Result<Self> {
        let (ty, bytes) = (self.tensor.element_type(), self.view().to_packed()?);
        Tensor::from_packed_of(device, ty, self.shape(), &bytes).map(Self::from)
    }

    pub(crate) fn to_write(&self) -> Written {
        Written { tensor: self.tensor.share(), layout: self.layout }
    }

    /// Fails unless it has at least `rank` axes. An error calls it `name`.
    pub(crate) fn check_rank(&self, name: &str, rank: usize) -> Result<()> {
        let own = self.shape().len();
        ensure!(own >= rank, InvalidProblem, "{name} has {own} axes, and needs at least {rank}");
        Ok(())
    }
}

/// An array's own handle on its memory, which binding checks against the other operands.
pub(crate) struct Written {
    tensor: Tensor<Dynamic>,
    layout: Layout,
}

impl Written {
    pub fn view_mut(&mut self) -> ViewMut<'_, Dynamic> {
        self.tensor.view_mut_as(self.layout).expect("the layout was checked")
    }
}
