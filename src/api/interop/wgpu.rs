//! The caller's wgpu device, buffers and command encoder.
//!
//! ```no_run
//! use warptile::{Device, Gemm, interop::wgpu as interop};
//!
//! # async fn f(adapter: wgpu::Adapter, arena: wgpu::Buffer) -> Result<(), Box<dyn std::error::Error>> {
//! let wanted = interop::descriptor(&adapter, wgpu::ExperimentalFeatures::disabled());
//! let (gpu, queue) = adapter.request_device(&wanted).await?;
//! let device = interop::adopt(&Device::options(), &adapter, &gpu, &queue)?;
//!
//! let x = interop::wrap::<f32>(&device, &arena, 0, [64, 32])?;
//! let mut y = interop::wrap::<f32>(&device, &arena, 64 * 32, [64, 64])?;
//! let launch = Gemm::new(&x, x.t()).bind(&mut y)?;
//!
//! let mut encoder = gpu.create_command_encoder(&Default::default());
//! interop::record(&launch, &mut encoder)?;
//! queue.submit([encoder.finish()]);
//! # Ok(()) }
//! ```
//!
//! The types here are those of wgpu 31.

use crate::{
    api::{
        device::{Device, DeviceOptions},
        launch::Launch,
        storage::Dynamic,
        tensor::Tensor,
    },
    backend::{BackendKind, Options, wgpu::Wgpu},
    base::{
        error::{Result, ensure},
        layout::Shape,
        numeric::{Element, ElementType},
    },
};

/// The features and limits that the fastest kernels on `adapter` need. Add your own to them.
///
/// Tensor cores are reached through cooperative matrices, which are asked for only if `experimental`
/// is enabled. With less than this, down to wgpu's downlevel limits, slower kernels run.
pub fn descriptor(
    adapter: &wgpu::Adapter,
    experimental: wgpu::ExperimentalFeatures,
) -> wgpu::DeviceDescriptor<'static> {
    Wgpu::descriptor(adapter, &Options::default(), experimental)
}

/// A device that works on `device` and `queue`, which were requested from `adapter`. Their error
/// handler and device-lost callback stay as they are.
///
/// Outside a browser, it may run a few small tests on `queue` and wait for them. Like any wait, that
/// runs the device's pending callbacks on this thread.
pub fn adopt(
    options: &DeviceOptions,
    adapter: &wgpu::Adapter,
    device: &wgpu::Device,
    queue: &wgpu::Queue,
) -> Result<Device> {
    options.adopting(|options| Ok(Box::new(Wgpu::adopt(options, adapter, device, queue)?)))
}

/// The packed, row-major tensor that starts `offset` elements into `buffer`, with nothing copied.
/// For any other layout, wrap the whole range as a vector and take a [view](Tensor::view_as) of it.
///
/// The buffer needs the `STORAGE` usage. Shaders reach only its whole 4-byte words.
///
/// Tensors may share a buffer, but a product whose D overlaps A or B is refused. The first
/// [binding](crate::Plan::bind) of an input in D's buffer compiles a second form of the kernel.
/// Browsers cannot bind such an input if it lies within 256 bytes of D or of another such input:
/// there each launch copies it first, for which the buffer needs `COPY_SRC`.
pub fn wrap<T: Element>(
    device: &Device,
    buffer: &wgpu::Buffer,
    offset: usize,
    shape: impl Into<Shape>,
) -> Result<Tensor<T>> {
    wrap_of(device, T::TYPE, buffer, offset, shape)?.into_typed()
}

/// [`wrap`], for a type that is known only at run time.
pub fn wrap_of(
    device: &Device,
    ty: ElementType,
    buffer: &wgpu::Buffer,
    offset: usize,
    shape: impl Into<Shape>,
) -> Result<Tensor<Dynamic>> {
    ensure!(
        buffer.usage().contains(wgpu::BufferUsages::STORAGE),
        InvalidProblem,
        "a tensor's buffer needs the STORAGE usage, and this one has {:?}",
        buffer.usage()
    );
    let words = (backend(device)?.wrap(buffer)?, buffer.size() / 4 * 4);
    Tensor::foreign(device, words, ty, offset, shape.into())
}

/// A tensor's buffer, and the element of it at which the tensor starts. Unless the tensor was
/// wrapped, that is 0, and the usages are `STORAGE`, `COPY_SRC` and `COPY_DST`.
pub fn buffer<T>(tensor: &Tensor<T>) -> Result<(wgpu::Buffer, usize)> {
    let storage = tensor.storage();
    let buffer = backend(&storage.device)?.buffer(&storage.buffer)?;
    Ok((buffer.clone(), storage.foreign.unwrap_or(0)))
}

/// The wgpu device and queue that `device` works on, whether it adopted or opened them.
pub fn device(device: &Device) -> Result<(wgpu::Device, wgpu::Queue)> {
    backend(device).map(Wgpu::device_and_queue)
}

/// Adds a launch or a [`Graph`](crate::Graph) to `encoder` as one pass, and submits nothing. It may
/// be dropped at once.
///
/// [`Launch::run`] cuts a long product into submissions that are short enough for the system's
/// watchdog; here that is up to you. Launches of one device share workspace, so do not submit the
/// encoder while another thread is in the middle of running one.
pub fn record(launch: &Launch, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
    backend(&launch.device)?.record(&launch.commands, encoder)
}

fn backend(device: &Device) -> Result<&Wgpu> {
    device.backend_as(BackendKind::Wgpu)
}
