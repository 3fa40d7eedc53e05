//! The visitor's GPU, with the benchmark and the conformance suite.

use js_sys::Function;
use warptile::{BackendKind, Device, ElementType, verify::Suite};
use wasm_bindgen::prelude::*;

use crate::trial;

const SIZES: [usize; 5] = [256, 512, 1024, 2048, 4096];
/// The next size would take eight times as long as this.
const SLOW_MS: f64 = 150.0;

#[wasm_bindgen]
pub struct Gpu(pub(crate) Device);

#[wasm_bindgen(getter_with_clone)]
pub struct Report {
    pub text: String,
    pub passed: bool,
}

#[wasm_bindgen]
impl Gpu {
    pub async fn open() -> Result<Gpu, JsError> {
        Ok(Self(Device::options().backend(BackendKind::Wgpu).open_async().await?))
    }

    #[wasm_bindgen(getter)]
    pub fn name(&self) -> String {
        self.0.info().to_string()
    }

    /// Fails if the GPU is lost, or has refused any work so far.
    pub async fn wait(&self) -> Result<(), JsError> {
        Ok(self.0.wait_async().await?)
    }

    /// Multiplies squares of growing size, and calls `show` with each trial.
    pub async fn multiply(&self, show: &Function) -> Result<(), JsValue> {
        for ty in [ElementType::F32, ElementType::F16] {
            for n in SIZES {
                let trial = trial::run(&self.0, ty, n).await.map_err(JsError::from)?;
                show.call1(&JsValue::NULL, &trial.clone().into())?;
                if !trial.exact {
                    return Err(
                        JsError::new(&format!("{} gave a wrong result", trial.kernel)).into()
                    );
                }
                if trial.milliseconds > SLOW_MS {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Runs the quick suite, and calls `progress(done, total)`. A `part` such as `2/8` is the second
    /// of its eighths, and any other is the kernels with that in their names.
    pub async fn verify(&self, part: &str, progress: &Function) -> Result<Report, JsError> {
        let suite = match shard(part) {
            Some([index, count]) => Suite::quick().shard(index, count),
            None => Suite::quick().kernels(part),
        };
        let progress = |done: usize, total: usize| {
            progress.call2(&JsValue::NULL, &done.into(), &total.into()).unwrap_throw();
        };
        let report = suite.run_async(&self.0, progress).await?;
        Ok(Report { text: report.to_string(), passed: report.passed() })
    }
}

fn shard(part: &str) -> Option<[usize; 2]> {
    let (index, count) = part.split_once('/')?;
    Some([index.parse().ok()?, count.parse().ok()?])
}
