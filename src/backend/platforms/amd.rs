//! RADV, Mesa's driver for AMD, through `tests/platforms/pipeline_statistics.cpp`.

use std::fs;

use super::{Shader, assert_all_pass, assert_refused, product, shaders};
use crate::{
    ElementType::F32,
    backend::external::{Tool, finish, kept_text},
    base::error::{Result, ensure},
    testing::need,
};

/// Each stand-in for a Radeon, and RADV's name for its chip.
const CHIPS: [(&str, &str); 2] = [("rdna3-vulkan", "navi31"), ("rx580-vulkan", "polaris10")];

fn radv(what: &str) -> Option<Tool> {
    need("radv", what, Tool::find("radv"))
}

/// Fails if the shader does not compile, or keeps values in memory for lack of registers.
fn compile(radv: &Tool, chip: &str, shader: &Shader) -> Result<String> {
    let spirv = shader.parse()?.spirv()?;
    let statistics = kept_text(&[radv.version.as_bytes(), chip.as_bytes(), &spirv], |work| {
        fs::write(work.join("shader.spv"), &spirv).unwrap();
        finish(radv.command().current_dir(work).env("RADV_FORCE_FAMILY", chip).arg("shader.spv"))
    })?;
    let fits =
        ["Spilled VGPRs: 0", "Scratch size: 0"].iter().all(|&x| statistics.lines().any(|y| x == y));
    ensure!(fits, Internal, "it spills:\n{statistics}");
    Ok(statistics)
}

#[test]
fn no_shader_spills() {
    let Some(radv) = radv("compiling for AMD") else { return };
    for (card, chip) in CHIPS {
        let shaders = shaders([card].into_iter(), 8);
        assert_all_pass(&radv.version, shaders, |shader| compile(&radv, chip, shader));
    }
}

#[test]
fn sums_that_land_in_memory_are_noticed() {
    let Some(radv) = radv("the check of spills") else { return };
    let sound = product("rdna3-vulkan", [F32; 2], 64);
    compile(&radv, "navi31", &sound).unwrap();
    let indexed = sound.with("sums[at][j]", "sums[at + params.zero][j]");
    assert_refused(compile(&radv, "navi31", &indexed), "it spills");
}
