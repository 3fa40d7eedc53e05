//! Every shader that a platform can select, through that platform's own compiler.
//!
//! The shaders are those that the conformance suite compiles on the platform's stand-ins, so whatever
//! the suite covers is covered here.

mod amd;
mod direct3d;
mod metal;
mod translate;
mod vulkan;

use std::{
    collections::HashSet,
    fmt::Display,
    sync::{Arc, LazyLock, Mutex},
};

pub(super) use self::translate::Parsed;
use super::{
    Absent,
    external::{digest_of, kept_text},
};
use crate::{
    ElementType, Gemm, Tensor,
    api::device::Device,
    base::{
        caps::{Caps, ShaderCompiler},
        error::Result,
        parallel::parallel_map,
    },
    codegen::source::Source,
    ops::Spec,
    testing,
    tools::verify::Suite,
};

#[derive(Clone)]
struct Shader {
    card: &'static str,
    caps: Caps,
    source: Source,
}

impl Shader {
    fn parse(&self) -> Result<Parsed> {
        Parsed::new(&self.source, &self.caps)
    }

    /// With a mistake put in, or taken back in.
    fn with(&self, right: &str, wrong: &str) -> Self {
        let text = self.source.text.replace(right, wrong);
        assert!(text != self.source.text, "{} has no {right:?}", self.source.name);
        Self { source: Source { text, ..self.source.clone() }, ..self.clone() }
    }
}

/// What `work` has the stand-in for `card` compile.
fn compiled(card: &'static str, work: impl FnOnce(&Device)) -> Vec<Shader> {
    compiled_for(card, Caps::named(card).unwrap(), work)
}

fn compiled_for(card: &'static str, caps: Caps, work: impl FnOnce(&Device)) -> Vec<Shader> {
    let shaders = Arc::new(Mutex::new(vec![]));
    let (own, seen) = (caps.clone(), shaders.clone());
    let sink = move |_: &Spec, source: &Source| {
        seen.lock().unwrap().push(Shader { card, caps: own.clone(), source: source.clone() });
        Ok(())
    };
    let backend = Absent::new(card.into(), "none".into(), caps, Box::new(sink));
    work(&Device::new(Box::new(backend), None));
    shaders.lock().unwrap().clone()
}

/// The kernel that multiplies two matrices of these types and extents on `card`.
fn product(card: &'static str, types: [ElementType; 2], side: usize) -> Shader {
    let plan = |device: &Device| {
        let [a, b] = types.map(|ty| Tensor::zeros_of(device, ty, [side; 2]).unwrap());
        let d = Tensor::zeros_of(device, types[0].default_output(), [side; 2]).unwrap();
        let gemm = Gemm::new(&a, &b);
        gemm.clone().kernel(gemm.candidates().unwrap()[0]).plan(&d).unwrap();
    };
    compiled(card, plan).remove(0)
}

/// The stand-ins whose shaders go to `compiler`.
fn cards(compiler: ShaderCompiler) -> impl Iterator<Item = &'static str> {
    let has_it = move |caps: &Caps| caps.wgsl().is_some_and(|wgsl| wgsl.compiler == compiler);
    Caps::wgpu_cards().into_iter().filter(move |(_, caps)| has_it(caps)).map(|(name, _)| name)
}

/// The shaders of one of so many `parts` of the quick suite. `WARPTILE_SHADERS` may ask for all of
/// the `quick` or the `full` one instead.
fn shaders(cards: impl Iterator<Item = &'static str>, parts: usize) -> Vec<Shader> {
    let suite = match std::env::var("WARPTILE_SHADERS").as_deref() {
        Ok("full") => Suite::full(),
        Ok("quick") => Suite::quick(),
        Ok(other) => panic!("WARPTILE_SHADERS is {other:?}, not quick or full"),
        Err(_) => testing::part(Suite::quick(), parts),
    };
    let of = |card| compiled(card, |device| suite.compile(device, |_, _| ()).unwrap());
    cards.flat_map(of).collect()
}

/// Puts each shader through `check`, unless it has passed before with the same `tool`.
fn assert_all_pass(
    tool: impl Display,
    mut shaders: Vec<Shader>,
    check: impl Fn(&Shader) -> Result<String> + Sync,
) {
    static CHECKS: LazyLock<String> =
        LazyLock::new(|| digest_of(&["Cargo.lock", "src/backend/platforms"]));
    let (tool, mut seen) = (tool.to_string(), HashSet::new());
    shaders.retain(|shader| seen.insert(shader.source.text.clone()));
    let faults = parallel_map(shaders.iter(), |shader @ Shader { card, source, .. }| {
        let inputs = [tool.as_str(), CHECKS.as_str(), card, &source.text].map(str::as_bytes);
        let why = kept_text(&inputs, |_| check(shader)).err()?;
        Some(format!("{} on {card}: {why}", source.name))
    });
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    println!("{} shaders", shaders.len());
    assert!(faults.is_empty(), "{} of them failed:\n{}", faults.len(), faults.join("\n"));
    assert!(!shaders.is_empty());
}

#[track_caller]
fn assert_refused(verdict: Result<String>, symptom: &str) {
    let why = verdict.expect_err(symptom).to_string();
    assert!(why.contains(symptom), "{why}");
}

/// A browser has its own compiler, which `scripts/web` runs.
#[test]
fn a_browser_s_shaders_keep_within_its_minimum() {
    let shaders = shaders(cards(ShaderCompiler::Browser), 8);
    assert_all_pass("naga", shaders, |shader| shader.parse().map(|_| String::new()));
}
