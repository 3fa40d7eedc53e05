//! Microsoft's two compilers themselves, through `tests/platforms/direct3d.cpp`.

use std::{fs, time::Instant};

use naga::back::hlsl::ShaderModel;

use super::{Shader, assert_all_pass, assert_refused, cards, compiled, product, shaders};
use crate::{
    Device,
    ElementType::F32,
    Gemm, Tensor,
    backend::external::{Tool, finish, kept_text},
    base::{
        caps::ShaderCompiler::{self, Dxc, Fxc},
        error::Result,
    },
    testing::need,
};

fn launcher(what: &str) -> Option<Tool> {
    need("direct3d", what, Tool::find("direct3d"))
}

fn compile(launcher: &Tool, shader: &Shader) -> Result<String> {
    let (model, arguments): (_, &[&str]) = match shader.caps.wgsl().map(|wgsl| wgsl.compiler) {
        Some(Fxc) => (ShaderModel::V5_1, &["d3dcompiler_47.dll", "cs_5_1", "shader.hlsl"]),
        _ => {
            (ShaderModel::V6_6, &["dxcompiler.dll", "cs_6_6", "shader.hlsl", "-enable-16bit-types"])
        }
    };
    let hlsl = shader.parse()?.hlsl(model)?;
    kept_text(&[&launcher.version, &arguments.join(" "), &hlsl].map(|x| x.as_bytes()), |work| {
        fs::write(work.join("shader.hlsl"), &hlsl).unwrap();
        finish(launcher.command().current_dir(work).args(arguments))
    })
}

fn all_compile(compiler: ShaderCompiler, parts: usize) {
    let Some(launcher) = launcher(&format!("compiling HLSL with {compiler:?}")) else { return };
    let shaders = shaders(cards(compiler), parts);
    assert_all_pass(&launcher.version, shaders, |shader| compile(&launcher, shader));
}

#[test]
fn every_shader_compiles_with_fxc() {
    all_compile(Fxc, 12);
}

#[test]
fn every_shader_compiles_with_dxc() {
    all_compile(Dxc, 6);
}

#[test]
fn a_helper_that_is_defined_twice_is_refused() {
    let Some(launcher) = launcher("the check of HLSL") else { return };
    for card in cards(Fxc).chain(cards(Dxc)) {
        let unaligned = product(card, [F32; 2], 3);
        let twice = unaligned.with("cell: A_Word", "cell = A_Word()");
        let twice = twice.with("cell: B_Word", "cell = B_Word()");
        assert_refused(compile(&launcher, &twice), "redefinition");
        compile(&launcher, &unaligned).unwrap();
    }
}

#[test]
#[ignore = "prints the times in docs/platforms.md"]
fn times() {
    let launcher = Tool::find("direct3d").unwrap();
    for card in cards(Fxc).chain(cards(Dxc)) {
        for tile in ["128x128x8_32x128", "128x64x8_32x64", "64x64x8_32x32", "32x32x8_16x32"] {
            let plan = |device: &Device| {
                let x = Tensor::<f32>::zeros(device, [256; 2]).unwrap();
                let kernel = format!("wgsl-simt_{tile}_2").parse().unwrap();
                Gemm::new(&x, &x).kernel(kernel).plan(&x).unwrap();
            };
            let (shader, start) = (compiled(card, plan).remove(0), Instant::now());
            // No earlier verdict has this version.
            let fresh = Tool { version: format!("{start:?}"), ..launcher.clone() };
            compile(&fresh, &shader).unwrap();
            println!("{card} {tile}: {:.1?}", start.elapsed());
        }
    }
}
