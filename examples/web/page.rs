//! The page's buttons and tables.

use warptile::{BackendKind, Device, ElementType, verify::Suite};
use wasm_bindgen::{JsCast, closure::Closure};
use wasm_bindgen_futures::spawn_local;
use web_sys::{Document, HtmlElement, Window, console};

use crate::trial::{self, Trial};

const SIZES: [usize; 5] = [256, 512, 1024, 2048, 4096];
/// The next size would take eight times as long as this.
const SLOW_MS: f64 = 150.0;

type Outcome = Result<(), Box<dyn std::error::Error>>;

pub fn start() {
    std::panic::set_hook(Box::new(|panic| finish(Err(panic.to_string().into()))));
    spawn_local(async {
        let device = match Device::options().backend(BackendKind::Wgpu).open_async().await {
            Ok(device) => device,
            Err(why) => return finish(Err(format!("this page needs WebGPU: {why}").into())),
        };
        show("device", &device.info().to_string());
        console::log_1(&device.info().to_string().into());
        on_click("multiply", &device, multiply);
        on_click("verify", &device, async |device| verify(device, Suite::quick()).await);
        let mut outcome = multiply(&device).await;
        if let (Ok(()), Some(suite)) = (&outcome, suite_in_address()) {
            outcome = verify(&device, suite).await;
        }
        finish(outcome);
        enable_buttons(true);
    });
}

/// `?verify` asks for the quick suite, and `?verify=2/8` for the second of its eighths.
fn suite_in_address() -> Option<Suite> {
    let query = window().location().search().ok()?;
    let (index, count) = match query.strip_prefix("?verify")? {
        "" => ("1", "1"),
        part => part.strip_prefix('=')?.split_once('/')?,
    };
    Some(Suite::quick().shard(index.parse().ok()?, count.parse().ok()?))
}

async fn multiply(device: &Device) -> Outcome {
    show("rows", "");
    let mut best = 0f64;
    for ty in [ElementType::F32, ElementType::F16] {
        for n in SIZES {
            show("status", &format!("Multiplying {n}³ in {ty}…"));
            let Trial { kernel, milliseconds, is_right } = trial::run(device, ty, n, now).await?;
            let rate = 2.0 * (n as f64).powi(3) / milliseconds / 1e6;
            add_row([
                ty.to_string(),
                format!("{n}³"),
                kernel.to_string(),
                format!("{milliseconds:.2}"),
                format!("{rate:.2}"),
                if is_right { "exact" } else { "wrong" }.into(),
            ]);
            if !is_right {
                return Err(format!("{kernel} gave a wrong result").into());
            }
            best = best.max(rate);
            show("best", &format!("{best:.2} GFLOP/s"));
            if milliseconds > SLOW_MS {
                break;
            }
        }
    }
    show("status", "Every result is exact.");
    Ok(())
}

async fn verify(device: &Device, suite: Suite) -> Outcome {
    let progress = |done, total| show("status", &format!("Checked {done} of {total} kernels…"));
    let report = suite.run_async(device, progress).await?;
    show("report", &report.to_string());
    console::log_1(&report.to_string().into());
    if !report.passed() {
        return Err("some cases of the conformance suite are wrong".into());
    }
    show("status", "The conformance suite passes.");
    Ok(())
}

/// `scripts/web` waits for one of these lines on the console.
fn finish(outcome: Outcome) {
    match outcome {
        Ok(()) => console::log_1(&"warptile passed".into()),
        Err(why) => {
            show("status", &format!("Failed: {why}"));
            console::error_1(&format!("warptile failed: {why}").into());
        }
    }
}

fn on_click(id: &str, device: &Device, job: impl AsyncFn(&Device) -> Outcome + Copy + 'static) {
    let device = device.clone();
    let handler = Closure::<dyn Fn()>::new(move || {
        let device = device.clone();
        enable_buttons(false);
        spawn_local(async move {
            finish(job(&device).await);
            enable_buttons(true);
        });
    });
    element(id).set_onclick(Some(handler.into_js_value().unchecked_ref()));
}

fn enable_buttons(enabled: bool) {
    for id in ["multiply", "verify"] {
        element(id).toggle_attribute_with_force("disabled", !enabled).expect("a valid name");
    }
}

fn add_row(cells: [String; 6]) {
    console::log_1(&cells.join("  ").into());
    let child = |parent: &web_sys::Node, tag| {
        let child = document().create_element(tag).expect("a valid tag");
        parent.append_child(&child).expect("a valid child")
    };
    let row = child(&element("rows"), "tr");
    cells.iter().for_each(|text| child(&row, "td").set_text_content(Some(text)));
}

fn show(id: &str, text: &str) {
    element(id).set_text_content(Some(text));
}

fn element(id: &str) -> HtmlElement {
    document().get_element_by_id(id).expect("an element of index.html").unchecked_into()
}

fn now() -> f64 {
    window().performance().expect("a clock").now()
}

fn document() -> Document {
    window().document().expect("a document")
}

fn window() -> Window {
    web_sys::window().expect("a window")
}
