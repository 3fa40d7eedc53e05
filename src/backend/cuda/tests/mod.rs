//! What NVRTC can check with no GPU.

mod compiles;
mod released;
mod resources;
mod standalone;

use super::{target::Target, toolchain::Toolchain};
use crate::{
    ErrorKind,
    codegen::source::{Needs, Source},
    testing,
};

pub(super) fn source(text: &str) -> Source {
    Source { name: "test".into(), text: text.into(), needs: Needs::new(32, 0), instruction: None }
}

#[test]
fn nvrtc_makes_ptx_and_machine_code_and_reports_mistakes() {
    let Some(Toolchain { nvrtc, .. }) =
        testing::need("nvrtc", "NVRTC's bindings", Toolchain::for_arch(75))
    else {
        return;
    };
    assert_eq!(nvrtc.build.split('.').count(), 3, "{} lacks a patch level", nvrtc.build);
    let good = source(r#"extern "C" __global__ void warptile(float* x) { *x = expf(*x); }"#);
    let ptx = nvrtc.compile(&good, Target::Ptx(75)).unwrap().ptx;
    assert!(ptx.contains(".target sm_75") && ptx.contains(".entry warptile"), "{ptx}");
    assert!(nvrtc.compile(&good, Target::Cubin(80)).unwrap().cubin.starts_with(b"\x7fELF"));

    let why = nvrtc.compile(&source("int x = misspelt;"), Target::Ptx(75)).err().unwrap();
    assert_eq!(why.kind(), ErrorKind::Internal);
    assert!(why.to_string().contains("misspelt"), "{why}");
}
