//! The library inside another program: its wgpu device and buffers, and its host arrays.

mod buffers;
mod devices;
mod host;
#[cfg(feature = "ndarray")]
mod ndarray;
#[allow(dead_code, reason = "the library's own tests use the rest")]
#[path = "../../src/testing.rs"]
mod testing;

use warptile::{BackendKind, Device, Element, interop::wgpu as interop, pack, verify};
use wgpu::util::DeviceExt;

/// A program with a wgpu device of its own, which warptile has adopted.
struct Program {
    gpu: wgpu::Device,
    queue: wgpu::Queue,
    device: Device,
}

impl Program {
    fn new(what: &str) -> Option<Self> {
        let disabled = wgpu::ExperimentalFeatures::disabled();
        Self::with(what, |adapter| interop::descriptor(adapter, disabled), |_| ())
    }

    /// `prepare` sees the device before warptile does.
    fn with(
        what: &str,
        descriptor: impl FnOnce(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>,
        prepare: impl FnOnce(&wgpu::Device),
    ) -> Option<Self> {
        let adapter = adapter(what)?;
        let (gpu, queue) =
            pollster::block_on(adapter.request_device(&descriptor(&adapter))).unwrap();
        prepare(&gpu);
        let device = interop::adopt(&Device::options(), &adapter, &gpu, &queue).unwrap();
        Some(Self { gpu, queue, device })
    }

    /// A buffer that only shaders can reach, with no room to spare.
    fn buffer<T: Element>(&self, values: &[T]) -> wgpu::Buffer {
        self.gpu.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: &pack(values),
            usage: wgpu::BufferUsages::STORAGE,
        })
    }
}

fn adapter(what: &str) -> Option<wgpu::Adapter> {
    testing::need("lavapipe", what, Device::list(BackendKind::Wgpu))?;
    Some(
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default())).unwrap(),
    )
}

/// The CPU, and a wgpu device if there is one.
fn devices(what: &str) -> Vec<Device> {
    let open = |backend| Device::options().backend(backend).cooperative_matrices(false).open();
    let wgpu = testing::need("lavapipe", what, open(BackendKind::Wgpu));
    wgpu.into_iter().chain([open(BackendKind::Cpu).unwrap()]).collect()
}

/// Whole numbers from 0 to 3 that differ from place to place.
fn pattern<T: Element>(len: usize) -> Vec<T> {
    (0..len).map(|i| T::from_f64((i * i / 7 % 4) as f64)).collect()
}

/// The product of packed, row-major matrices.
fn product<T: Element>(a: &[T], b: &[T], [m, n, k]: [usize; 3]) -> Vec<T> {
    let term = |at: usize, i: usize| a[at / n * k + i].to_f64() * b[i * n + at % n].to_f64();
    (0..m * n).map(|at| T::from_f64((0..k).map(|i| term(at, i)).sum())).collect()
}
