//! The memory that a tensor owns and its views borrow.

use super::device::Device;
use crate::{backend::Buffer, base::numeric::ElementType};

/// Stands in for the element of a [`Tensor`](crate::Tensor) whose type is known only at run time.
///
/// ```
/// use warptile::{Device, Dynamic, Tensor};
///
/// let x: Tensor<Dynamic> = Tensor::zeros_of(&Device::open()?, "i8".parse()?, [2])?;
/// assert_eq!(x.into_typed::<i8>()?.to_vec()?, [0, 0]);
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub enum Dynamic {}

/// A tensor's memory. Launches share the buffer, so dropping a tensor that is in use is safe.
#[derive(Clone)]
pub(crate) struct Storage {
    pub device: Device,
    pub buffer: Buffer,
    pub ty: ElementType,
    /// In elements.
    pub len: usize,
    /// In a caller's buffer, the element at which the tensor starts. What lies around it is not
    /// ours, and other tensors may reach the same memory.
    pub foreign: Option<usize>,
}
