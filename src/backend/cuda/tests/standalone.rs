//! What `Plan::source` prints needs no other file.

use super::source;
use crate::{
    Device, Gemm, KernelSource, Result, SplitK, Tensor, acc,
    backend::cuda::{target::Target, toolchain::Toolchain},
    f16, load, testing,
};

#[test]
fn a_printed_plan_compiles() -> Result<()> {
    let toolchain = testing::need("nvrtc", "compiling a printed plan", Toolchain::for_arch(75));
    let Some(Toolchain { nvrtc, .. }) = toolchain else { return Ok(()) };
    let device = Device::options().stand_in("t4").open()?;
    // Odd rows are copied first, so there are three kinds of kernel.
    let (x, d) =
        (Tensor::<f16>::zeros(&device, [333, 3333])?, Tensor::<f16>::zeros(&device, [333, 333])?);
    let gemm = Gemm::new(&x, x.t()).epilogue(acc().silu() * load(&d));
    let texts = gemm.split_k(SplitK::Parallel(2)).plan(&d)?.source()?;
    assert!(texts.len() >= 3);
    for KernelSource { name, text } in texts {
        assert!(!text.contains("#include"), "{name}");
        assert!(nvrtc.compile(&source(&text), Target::Ptx(75))?.ptx.contains(".entry warptile"));
    }
    Ok(())
}
