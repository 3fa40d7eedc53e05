//! A page that multiplies, checks and times on the visitor's GPU. `scripts/web serve` builds and
//! serves it. With `?verify` in its address it runs the quick conformance suite as well, and with
//! `?verify=2/8` the second of its eighths.

#[cfg(target_family = "wasm")]
mod page;
#[cfg(target_family = "wasm")]
mod trial;

#[cfg(target_family = "wasm")]
fn main() {
    page::start();
}

#[cfg(not(target_family = "wasm"))]
fn main() -> Result<(), &'static str> {
    Err("this example runs in a browser: see `scripts/web serve`")
}
