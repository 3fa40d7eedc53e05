//! The caller's CUDA stream and device pointers.
//!
//! A stream is a `CUstream` or `cudaStream_t` cast to `*mut c_void`, and a device pointer is a
//! `CUdeviceptr`, so any bindings will do. Every call leaves the thread's current context as it was.
//!
//! ```no_run
//! use warptile::{Device, Gemm, f16, interop::cuda};
//!
//! # let (stream, x, w, y) = (std::ptr::null_mut(), 0, 0, 0);
//! // SAFETY: the stream and the three allocations outlive what is made of them here.
//! let device = unsafe { cuda::adopt(&Device::options(), stream) }?;
//! let x = unsafe { cuda::wrap::<f16>(&device, x, [64, 768]) }?;
//! let w = unsafe { cuda::wrap::<f16>(&device, w, [3072, 768]) }?;
//! let mut y = unsafe { cuda::wrap::<f16>(&device, y, [64, 3072]) }?;
//!
//! let launch = Gemm::new(&x, w.t()).bind(&mut y)?;
//! launch.run()?; // after what is already on the stream, and before what comes next
//! # Ok::<(), warptile::Error>(())
//! ```
//!
//! # Graphs
//!
//! [`Launch::run`] only launches kernels, so it can be captured, also for a [`Graph`](crate::Graph).
//! [`record`] and [`run_on`] put them on any other stream.
//!
//! - Keep the [`Launch`] for as long as the graph may run. It holds the kernels, the
//!   workspace and any tensors that are not wrapped.
//! - Launches of one device share workspace. Replay on the device's stream, or in some other way
//!   never at the same time as the device's other work.
//! - Allocating, transferring and waiting are errors during a capture, and leave it valid.

use std::ffi::c_void;

use crate::{
    api::{
        device::{Device, DeviceOptions},
        launch::Launch,
        storage::Dynamic,
        tensor::Tensor,
    },
    backend::{
        BackendKind,
        cuda::{Cuda, event},
    },
    base::{
        error::{Result, ensure},
        layout::{Layout, Shape},
        numeric::{Element, ElementType},
    },
};

/// A device that puts all its work on `stream`, which must belong to a card's primary context, as
/// those of CUDA's runtime and of most frameworks do.
///
/// The card is the stream's. For the default stream, which is null, it is the one that
/// [`index`](DeviceOptions::index) names. The per-thread default stream is refused.
///
/// # Safety
///
/// `stream` must be a valid stream until the device, and every tensor, plan and launch of it, has
/// been dropped.
pub unsafe fn adopt(options: &DeviceOptions, stream: *mut c_void) -> Result<Device> {
    // SAFETY: the backend lives as long as what the caller has promised to outlive.
    options.adopting(|options| Ok(Box::new(unsafe { Cuda::adopt(options, stream) }?)))
}

/// The packed, row-major tensor at `pointer`, with nothing copied. For any other layout, wrap the
/// whole range as a vector and take a [view](Tensor::view_as) of it.
///
/// `pointer` need only be aligned to one element. Tensors may share memory, but a product whose D
/// overlaps A or B is refused. So is a range that the driver does not know as part of one allocation.
///
/// # Safety
///
/// The memory must stay allocated until the tensor and its launches have been dropped and their
/// work has run. Any other use of it must be ordered with that work, as it is on the device's stream.
pub unsafe fn wrap<T: Element>(
    device: &Device,
    pointer: u64,
    shape: impl Into<Shape>,
) -> Result<Tensor<T>> {
    // SAFETY: the promises are the same.
    unsafe { wrap_of(device, T::TYPE, pointer, shape) }?.into_typed()
}

/// [`wrap`], for a type that is known only at run time.
///
/// # Safety
///
/// As for [`wrap`].
pub unsafe fn wrap_of(
    device: &Device,
    ty: ElementType,
    pointer: u64,
    shape: impl Into<Shape>,
) -> Result<Tensor<Dynamic>> {
    let (cuda, shape, size) = (backend(device)?, shape.into(), ty.bytes(1));
    ensure!(
        pointer.is_multiple_of(size as u64),
        MisalignedOperand,
        "{pointer:#x} is not a multiple of {size} bytes, as the address of a {ty} must be"
    );
    let (before, len) = (pointer % 16, ty.bytes(Layout::row_major(shape).len()));
    let buffer = (cuda.wrap(pointer, len))
        .map_err(|why| why.context(format!("cannot wrap a {shape} {ty} tensor")))?;
    let start = 8 * before as usize / ty.bits() as usize;
    Tensor::foreign(device, (buffer, before + len as u64), ty, start, shape)
}

/// The device pointer of a tensor's first element. Unless the tensor was wrapped, it is a multiple
/// of 16 and valid while the tensor lives, for work that is ordered with the device's [`stream`].
pub fn pointer<T>(tensor: &Tensor<T>) -> Result<u64> {
    let storage = tensor.storage();
    let before = storage.ty.bytes(storage.foreign.unwrap_or(0));
    Ok(backend(&storage.device)?.address(&storage.buffer)? + before as u64)
}

/// The stream that the device's work goes on: the one that it adopted, or else its own, which is
/// valid while the device lives and must not be destroyed.
pub fn stream(device: &Device) -> Result<*mut c_void> {
    backend(device).map(Cuda::stream)
}

/// Puts the kernels of a launch or a [`Graph`](crate::Graph) on `stream`, which may be capturing.
///
/// # Safety
///
/// `stream` must be a valid stream of the device's context. The work must be ordered with the
/// device's own, as they share workspace, and `launch` must be kept until it has run.
pub unsafe fn record(launch: &Launch, stream: *mut c_void) -> Result<()> {
    // SAFETY: the promise is the same.
    unsafe { backend(&launch.device)?.record(&launch.commands, stream.cast()) }
}

/// Runs a launch or a [`Graph`](crate::Graph) on `stream`, which may be capturing. Unlike after
/// [`record`], `launch` may be dropped at once.
///
/// If its tensors and its [workspace](crate::Gemm::bind_allocating) are all wrapped, it only
/// launches. Memory of the device's own has each of the two streams wait for the other. In a capture
/// the host waits for the device instead, which then keeps that memory for good.
///
/// # Safety
///
/// `stream` must be a valid stream of the device's context. The device must outlive the work, and
/// any graph that captures it. Such a graph must not run beside other users of its memory.
pub unsafe fn run_on(launch: &Launch, stream: *mut c_void) -> Result<()> {
    // SAFETY: the promise is the same.
    unsafe { backend(&launch.device)?.run_on(&launch.commands, stream.cast()) }
}

/// A point in a stream's work, for handing memory from one stream to another. It is there for the
/// Python package, and is no part of the API.
#[doc(hidden)]
pub struct Event(event::Event);

impl Event {
    /// The end of what is on `stream` now.
    ///
    /// # Safety
    ///
    /// `stream` must be a valid stream of the device's context.
    pub unsafe fn after(device: &Device, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the promise is the same.
        unsafe { backend(device)?.event(stream.cast()) }.map(Self)
    }

    /// Has what is put on `stream` from now on wait for it. The host does not wait.
    ///
    /// # Safety
    ///
    /// `stream` must be a valid stream.
    pub unsafe fn delay(&self, stream: *mut c_void) -> Result<()> {
        self.0.delay(stream.cast())
    }

    /// Whether the work before it has run.
    pub fn has_passed(&self) -> Result<bool> {
        self.0.has_passed()
    }
}

fn backend(device: &Device) -> Result<&Cuda> {
    device.backend_as(BackendKind::Cuda)
}
