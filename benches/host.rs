//! What a repeated product costs the host, and a chain of them in a graph:
//! `cargo bench --bench host [-- --backend cuda|wgpu|cpu]`.

use std::{
    env,
    time::{Duration, Instant},
};

use warptile::{Device, Gemm, Graph, Result, Tensor, acc, f16, load};

/// Few enough that the driver's queue does not fill, which would time the device instead.
const CALLS: u32 = 200;
const ROUNDS: usize = 21;

fn main() -> Result<()> {
    let backend = env::args().skip_while(|flag| flag != "--backend").nth(1);
    let backend = backend.map(|name| name.parse()).transpose()?;
    let device = backend.into_iter().fold(Device::options(), |x, kind| x.backend(kind)).open()?;
    let x = Tensor::<f16>::zeros(&device, [128, 128])?;
    let bias = Tensor::<f16>::zeros(&device, [128])?;
    let mut y = Tensor::<f16>::zeros(&device, [128, 128])?;
    let launch = Gemm::new(&x, x.t()).bind(&mut y)?;

    println!("{}", device.info());
    time(&device, "Launch::run", || launch.run())?;
    time(&device, "Gemm::run", || Gemm::new(&x, x.t()).run(&mut y))?;
    time(&device, "Gemm::run, with bias, GELU and a residual", || {
        Gemm::new(&x, x.t()).epilogue((acc() + load(&bias)).gelu() + load(&x)).run(&mut y)
    })?;
    chain(&device)
}

/// Prints the median time of one product, from a graph's launch until the device has finished it.
/// Each takes the last one's result, and has weights of its own.
fn chain(device: &Device) -> Result<()> {
    const WIDTH: usize = 768;
    // This size keeps the values' own.
    let size = (12.0 / WIDTH as f32).sqrt();
    let noise = |rows| {
        let values = (0..rows * WIDTH).map(|_| f16::from_f32(size * (fastrand::f32() - 0.5)));
        Tensor::from_slice(device, [rows, WIDTH], &values.collect::<Vec<_>>())
    };
    let (mut x, mut launches) = (noise(1)?, vec![]);
    for _ in 0..CALLS {
        let mut y = Tensor::<f16>::zeros(device, [1, WIDTH])?;
        launches.push(Gemm::new(&x, noise(WIDTH)?.t()).bind(&mut y)?);
        x = y;
    }
    launches.iter().try_for_each(|launch| launch.run())?;
    let (expected, graph) = (x.to_vec()?, Graph::new(device, launches)?);
    x.view_mut().fill(0)?;

    let round = || -> Result<Duration> {
        let start = Instant::now();
        graph.run().and_then(|()| device.wait()).map(|()| start.elapsed() / CALLS)
    };
    // The first half wakes the device's clock.
    let mut times =
        (0..20 * ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?.split_off(10 * ROUNDS);
    times.sort_unstable();
    assert_eq!(x.to_vec()?, expected, "the graph gives other results than its launches");
    println!("1x{WIDTH}x{WIDTH} in a graph of {CALLS}: {:.2?}", times[times.len() / 2]);
    Ok(())
}

/// Prints the median round's time for one call.
fn time(device: &Device, name: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let mut round = || -> Result<Duration> {
        device.wait()?;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        Ok(start.elapsed() / CALLS)
    };
    let mut times = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    println!("{name}: {:.2?}", times[ROUNDS / 2]);
    Ok(())
}
