//! A page that searches text by meaning with MiniLM, and multiplies, checks and times, all on the
//! visitor's GPU. `scripts/web serve` builds and serves it.
//!
//! The Rust here is all that touches the GPU. The page around it is in `page/`.

#[cfg(target_family = "wasm")]
#[path = "../minilm/bert.rs"]
mod bert;
#[cfg(target_family = "wasm")]
mod gpu;
#[cfg(target_family = "wasm")]
mod search;
#[cfg(target_family = "wasm")]
mod trial;
#[cfg(target_family = "wasm")]
#[path = "../minilm/weights.rs"]
mod weights;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A panic would otherwise reach the page as a bare "unreachable".
#[cfg(target_family = "wasm")]
fn main() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
}

#[cfg(not(target_family = "wasm"))]
fn main() -> Result<()> {
    Err("this example runs in a browser: see `scripts/web serve`".into())
}
