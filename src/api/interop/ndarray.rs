//! Conversions from and to the arrays of `ndarray` 0.17, with any strides.
//!
//! ```
//! use ndarray::{Array2, array, s};
//! use warptile::{Device, Gemm, Tensor, interop::ndarray::{to_array, to_tensor}};
//!
//! let device = Device::open()?;
//! let x = array![[1f32, 2., 3.], [4., 5., 6.]];
//! let a = to_tensor(&device, &x.slice(s![..;-1, ..]))?;
//! let b = to_tensor(&device, &x.t())?;
//! let mut d = Tensor::<f32>::zeros(&device, [2, 2])?;
//! Gemm::new(&a, &b).run(&mut d)?;
//! let d: Array2<f32> = to_array(&d)?;
//! assert_eq!(d, array![[32., 77.], [14., 32.]]);
//! # Ok::<(), warptile::Error>(())
//! ```

use ndarray::{Array, ArrayRef, Dimension};

use crate::{
    api::{device::Device, readback::DEVICE_GATHER_BYTES, tensor::Tensor, view::View},
    base::{
        error::{Result, ensure, error, try_vec},
        layout::{AXES, Layout, Shape},
        numeric::Element,
    },
};

/// A copy of `array`, which has at most five axes.
pub fn to_tensor<T: Element, D: Dimension>(
    device: &Device,
    array: &ArrayRef<T, D>,
) -> Result<Tensor<T>> {
    let extents = Shape::try_from(array.shape())?;
    if let Some(values) = array.as_slice() {
        return Tensor::from_slice(device, extents, values);
    }
    // Where only the order of the axes differs, as in Fortran's, the device turns it faster.
    if let (Some(values), Some(layout)) = (array.as_slice_memory_order(), forward_layout(array))
        && size_of_val(values) >= DEVICE_GATHER_BYTES
    {
        let turned = Tensor::from_slice(device, [values.len()], values)
            .and_then(|flat| flat.view_as(layout)?.to_tensor());
        if turned.is_ok() {
            return turned;
        }
    }
    let mut values = try_vec(array.len())?;
    values.iter_mut().zip(array).for_each(|(to, from)| *to = *from);
    Tensor::from_slice(device, extents, &values)
}

/// Waits for the device and copies `view` into a new array. Axes that `D` lacks are the leading
/// ones, and must have extent 1. An `ArrayD` gets the view's axes, and at least three.
pub fn to_array<'a, T: Element, D: Dimension>(view: impl Into<View<'a, T>>) -> Result<Array<T, D>> {
    let view = view.into();
    let shape @ Shape { extents, .. } = view.shape();
    let rank = D::NDIM.unwrap_or(shape.len().max(3));
    let fits = rank <= AXES && extents[..AXES - rank].iter().all(|&extent| extent == 1);
    ensure!(fits, InvalidLayout, "a {shape} view is no array of {rank} axes");
    let mut axes = D::zeros(rank);
    (0..rank).for_each(|axis| axes[axis] = extents[AXES - rank + axis]);
    Array::from_shape_vec(axes, view.to_vec()?)
        .map_err(|why| error!(InvalidLayout, "a {shape} view is no array: {why}"))
}

/// Waits for the device and copies `view` into `array`, which has its shape.
pub fn read_into<'a, T: Element, D: Dimension>(
    view: impl Into<View<'a, T>>,
    array: &mut ArrayRef<T, D>,
) -> Result<()> {
    let (view, axes) = (view.into(), array.shape());
    ensure!(
        Shape::try_from(axes)? == view.shape(),
        InvalidLayout,
        "the view is {}, but the array's shape is {axes:?}",
        view.layout.shape()
    );
    if let Some(values) = array.as_slice_mut() {
        return view.read_into(values);
    }
    array.iter_mut().zip(view.to_vec()?).for_each(|(to, from)| *to = from);
    Ok(())
}

/// Where the array's elements lie, if none of its strides is negative.
fn forward_layout<T, D: Dimension>(array: &ArrayRef<T, D>) -> Option<Layout> {
    let strides: Option<Vec<_>> = array.strides().iter().map(|&x| x.try_into().ok()).collect();
    Layout::from_strides(array.shape(), &strides?).ok()
}
