//! One square product, checked and timed. A browser cannot block, so every wait is awaited.

use warptile::{Device, ElementType, Gemm, Launch, Result, Tensor};
use wasm_bindgen::prelude::*;

/// Long enough that a coarse clock and the trip to the GPU matter little.
const ROUND_MS: f64 = 200.0;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

#[wasm_bindgen(getter_with_clone)]
#[derive(Clone)]
pub struct Trial {
    #[wasm_bindgen(js_name = "type")]
    pub ty: String,
    pub size: usize,
    pub kernel: String,
    pub milliseconds: f64,
    pub gigaflops: f64,
    pub exact: bool,
}

pub async fn run(device: &Device, ty: ElementType, n: usize) -> Result<Trial> {
    // Small whole numbers have exact sums, in whatever order they are added.
    let mut random = fastrand::Rng::with_seed(n as u64);
    let mut draw = |len| (0..len).map(|_| f32::from(random.i8(-4..=4))).collect::<Vec<_>>();
    let (xs, ws) = (draw(n * n), draw(n * n));
    let upload =
        |x: &[f32]| Tensor::from_values_of(device, ty, [n, n], x.iter().map(|&x| x.into()));
    let (x, w) = (upload(&xs)?, upload(&ws)?);
    let mut y = Tensor::<f32>::zeros(device, [n, n])?;

    let gemm = Gemm::new(&x, &w);
    let plan = gemm.plan(&y)?;
    let launch = plan.bind(&gemm, &mut y)?;
    launch.run()?;
    let ys = y.to_vec_async().await?;

    // Freivalds' test: Y·v = X·(W·v) takes only n² steps.
    let v: Vec<f64> = (0..n).map(|_| random.u16(1..).into()).collect();
    let exact = times(&ys, &v) == times(&xs, &times(&ws, &v));
    let milliseconds = time(device, &launch).await?;
    let gigaflops = 2.0 * (n as f64).powi(3) / milliseconds / 1e6;
    let (ty, kernel) = (ty.to_string(), plan.kernel().to_string());
    Ok(Trial { ty, size: n, kernel, milliseconds, gigaflops, exact })
}

fn times(matrix: &[f32], v: &[f64]) -> Vec<f64> {
    let dot = |row: &[f32]| row.iter().zip(v).map(|(&x, y)| f64::from(x) * y).sum();
    matrix.chunks(v.len()).map(dot).collect()
}

/// One launch's time, from the first round that is long enough.
async fn time(device: &Device, launch: &Launch) -> Result<f64> {
    let mut launches = 1;
    loop {
        let start = now();
        (0..launches).try_for_each(|_| launch.run())?;
        device.wait_async().await?;
        let elapsed = now() - start;
        if elapsed >= ROUND_MS {
            return Ok(elapsed / f64::from(launches));
        }
        launches *= 2;
    }
}
