//! `cargo bench --bench transfer [-- cuda|wgpu]`: large uploads and downloads, beside the backend's
//! own calls on the same ordinary memory.

use std::{
    env,
    error::Error,
    time::{Duration, Instant},
};

use cudarc::driver::CudaContext;
use warptile::{BackendKind, Device, Tensor, interop};
use wgpu::BufferUsages;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MEBIBYTES: [usize; 3] = [16, 128, 512];
const ROUNDS: usize = 9;
const WARM_UP: Duration = Duration::from_secs(1);

fn main() -> Result<()> {
    let device = match env::args().skip(1).find(|x| x != "--bench") {
        Some(name) => Device::options().backend(name.parse()?).open()?,
        None => Device::open()?,
    };
    // An idle card's clocks and link take a while to rise, which would slow whatever came first.
    let (mut tensor, start) = (Tensor::<u8>::zeros(&device, [16 << 20])?, Instant::now());
    while start.elapsed() < WARM_UP {
        tensor.write(&tensor.to_vec()?)?;
    }
    println!("{}\n  MiB   up, GB/s  x raw   down, GB/s  x raw", device.info());
    for mebibytes in MEBIBYTES {
        let mut host = vec![1u8; mebibytes << 20];
        let mut tensor = Tensor::<u8>::zeros(&device, [host.len()])?;
        let up = rate(&mut host, |host| Ok(tensor.write(host).and_then(|()| device.wait())?))?;
        let down = rate(&mut host, |host| Ok(tensor.view().read_into(host)?))?;
        let [raw_up, raw_down] = match device.info().backend {
            BackendKind::Cuda => raw_cuda(&device, &mut host)?,
            _ => raw_wgpu(&tensor, &mut host)?,
        };
        let (up_ratio, down_ratio) = (up / raw_up, down / raw_down);
        println!("{mebibytes:>5} {up:>10.2} {up_ratio:>6.2} {down:>12.2} {down_ratio:>6.2}");
    }
    Ok(())
}

fn raw_cuda(device: &Device, host: &mut [u8]) -> Result<[f64; 2]> {
    let stream = CudaContext::new(device.info().index)?.new_stream()?;
    let mut memory = stream.alloc_zeros::<u8>(host.len())?;
    let wait = || stream.synchronize();
    let up = rate(host, |host| Ok(stream.memcpy_htod(host, &mut memory).and(wait())?))?;
    let down = rate(host, |host| Ok(stream.memcpy_dtoh(&memory, host).and(wait())?))?;
    Ok([up, down])
}

/// The download keeps its staging buffer from round to round.
fn raw_wgpu(tensor: &Tensor<u8>, host: &mut [u8]) -> Result<[f64; 2]> {
    let (gpu, queue) = interop::wgpu::device(tensor.device())?;
    let (buffer, _) = interop::wgpu::buffer(tensor)?;
    let wait = || gpu.poll(wgpu::PollType::wait_indefinitely()).map(drop);
    let up = rate(host, |host| {
        queue.write_buffer(&buffer, 0, host);
        queue.submit([]);
        Ok(wait()?)
    })?;
    let staging = gpu.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: buffer.size(),
        usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    });
    let down = rate(host, |host| {
        let mut encoder = gpu.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&buffer, 0, &staging, 0, None);
        queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., drop);
        wait()?;
        host.copy_from_slice(&staging.get_mapped_range(..)?);
        staging.unmap();
        Ok(())
    })?;
    Ok([up, down])
}

/// The median round, in GB/s.
fn rate(host: &mut [u8], mut transfer: impl FnMut(&mut [u8]) -> Result<()>) -> Result<f64> {
    let mut times = vec![];
    for _ in 0..ROUNDS {
        let start = Instant::now();
        transfer(host)?;
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Ok(host.len() as f64 / times[ROUNDS / 2].as_secs_f64() / 1e9)
}
