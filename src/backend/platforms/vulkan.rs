//! Drivers assume that SPIR-V is valid, and some let pass what others crash on.

use std::{env, fs, process::Command, thread};

use super::{
    Shader, assert_all_pass, assert_refused, cards, compiled, compiled_for, product, shaders,
};
use crate::{
    BackendKind, Device,
    ElementType::F32,
    Gemm, Tensor,
    backend::external::{Tool, finish, kept_text},
    base::{caps::ShaderCompiler, error::Result},
    f16,
    testing::{self, need},
    tools::verify::Suite,
};

/// Set in the process whose driver writes out each shader that it is given.
const DUMP: &str = "MESA_SPIRV_DUMP_PATH";

/// One instruction's words, or what should stand in their place.
type Mend = fn(&[u32]) -> Vec<u32>;

/// The rules that naga breaks whatever the shader, by the names that `spirv-val` has for them. It
/// stops at the first, so they are mended and not just overlooked.
const NAGA_S_FAULTS: [(&str, Mend); 2] = [
    // Types outside buffers have an `ArrayStride` or an `Offset`.
    ("VUID-StandaloneSpirv-None-10684", |words| match (words[0] as u16, &words[1..]) {
        (71, [_, 6, _]) | (72, [_, _, 35, _]) => vec![],
        _ => words.into(),
    }),
    // Beside cooperative matrices, atomics need this capability as well as `VulkanMemoryModel`.
    ("VulkanMemoryModelDeviceScope", |words| match (words[0] as u16, &words[1..]) {
        (17, [5345]) => [words, &[words[0], 5346]].concat(),
        _ => words.into(),
    }),
];

fn validator(what: &str) -> Option<Tool> {
    need("spirv-val", what, Tool::find("spirv-val"))
}

fn validate(validator: &Tool, spirv: &[u8]) -> Result<String> {
    validate_allowing(&NAGA_S_FAULTS, validator, spirv)
}

fn validate_allowing(faults: &[(&str, Mend)], validator: &Tool, spirv: &[u8]) -> Result<String> {
    let words =
        faults.iter().fold(bytemuck::pod_collect_to_vec(spirv), |words: Vec<u32>, fault| {
            let (mut mended, mut rest) = (words[..5].to_vec(), &words[5..]);
            while let Some(&first) = rest.first() {
                mended.extend(fault.1(rest.split_off(..first as usize >> 16).unwrap()));
            }
            mended
        });
    let spirv = bytemuck::cast_slice(&words);
    kept_text(&[validator.version.as_bytes(), spirv], |work| {
        fs::write(work.join("shader.spv"), spirv).unwrap();
        let flags = ["--target-env", "vulkan1.3", "--skip-block-layout", "shader.spv"];
        finish(validator.command().current_dir(work).args(flags))
    })
}

#[test]
fn every_shader_is_valid() {
    let Some(validator) = validator("validating SPIR-V") else { return };
    let check = |shader: &Shader| validate(&validator, &shader.parse()?.spirv()?);
    assert_all_pass(&validator.version, shaders(cards(ShaderCompiler::Vulkan), 8), check);
}

#[test]
fn a_second_type_for_the_results_is_refused() {
    let Some(validator) = validator("the check of SPIR-V") else { return };
    let sound = product("nvidia-vulkan", [F32; 2], 64);
    let check = |shader: &Shader| validate(&validator, &shader.parse()?.spirv()?);
    check(&sound).unwrap();
    assert_refused(check(&sound.with("return Results(", "return array(")), "OpReturnValue");
}

#[test]
fn each_allowance_is_still_needed() {
    let Some(validator) = validator("the check of naga's faults") else { return };
    let odd_rows = |device: &Device| {
        let x = Tensor::<f16>::zeros(device, [999, 999]).unwrap();
        Gemm::new(&x, &x).plan(&x).unwrap();
    };
    let mut shaders = compiled("nvidia-vulkan", odd_rows).into_iter();
    let shader = shaders.find(|shader| shader.source.name.starts_with("wgsl-coop")).unwrap();
    let spirv = shader.parse().unwrap().spirv().unwrap();
    for (index, (name, _)) in NAGA_S_FAULTS.iter().enumerate() {
        assert_refused(validate_allowing(&[NAGA_S_FAULTS[1 - index]], &validator, &spirv), name);
    }
}

/// The other tests can then stand for wgpu, on cards that are not here.
#[test]
fn wgpu_hands_the_driver_just_what_is_checked() {
    let what = "validating what lavapipe is given";
    let device = Device::options().backend(BackendKind::Wgpu).open().ok();
    let device = device.filter(|device| device.info().driver.starts_with("vulkan, llvmpipe"));
    let device = need("coop", what, device.ok_or("it is not the first adapter"));
    let (Some(validator), Some(device)) = (validator(what), device) else { return };
    let compile = |device: &Device| {
        testing::part(Suite::quick(), 24).compile(device, |_, _| ()).unwrap();
    };
    if env::var_os(DUMP).is_some() {
        return compile(&device);
    }
    let (folder, mut again) =
        (tempfile::tempdir().unwrap(), Command::new(env::current_exe().unwrap()));
    finish(again.args(["--exact", thread::current().name().unwrap()]).env(DUMP, folder.path()))
        .unwrap();
    let files = folder.path().read_dir().unwrap();
    let given: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    given.iter().for_each(|spirv| drop(validate(&validator, spirv).unwrap()));
    let ours = compiled_for("lavapipe", device.backend().caps().clone(), compile);
    assert!(ours.len() >= 8, "only {} shaders", ours.len());
    for shader in ours {
        assert!(
            given.contains(&shader.parse().unwrap().spirv().unwrap()),
            "{}",
            shader.source.name
        );
    }
}
