//! `warptile emit`, for cards that are not here.

use naga::valid::{Capabilities, ValidationFlags, Validator};
use warptile::{Device, Gemm, Tensor, bf16};

use crate::Folder;

#[test]
fn cuda_is_printed_whole_for_the_kernel_asked_for() -> warptile::Result<()> {
    let folder = Folder::new();
    let flags = "emit --card a100 --kernel sm80_64x64x32_32x32_3 --A=bf16:column";
    let plain = folder.succeeds(flags);
    let device = Device::options().stand_in("a100").open()?;
    let x = Tensor::<bf16>::zeros(&device, [4096, 4096])?;
    let plan = Gemm::new(x.t(), x.t()).kernel("sm80_64x64x32_32x32_3".parse()?).plan(&x)?;
    let [source] = &plan.source()?[..] else { panic!("{plan}") };
    assert!(plain.out == format!("// ==== 1-{}.cu ====\n{}\n", source.name, source.text));

    assert!(folder.succeeds(&format!("{flags} --m=8")).out == plain.out);
    for more in
        ["--beta", "--bias", "--groups 8", "--activation silu", "--epilogue bias-gelu-residual"]
    {
        assert!(folder.succeeds(&format!("{flags} {more}")).out != plain.out, "{more}");
    }
    Ok(())
}

#[test]
fn each_request_brings_its_kernel() {
    let folder = Folder::new();
    for (flags, part) in [
        ("h100 --A=f32 --precision split-f32", "-sm90_"),
        ("t4 --A=f32 --precision split-f32", "-sm75_"),
        ("v100 --A=bf16 --precision scaled-bf16", "-sm70_"),
        ("h100 --A=i4", "-sm90_"),
        ("b200 --A=i4", "-sm80_"),
        ("rtx5090 --A=e4m3", "-sm89_"),
        ("h100 --A=f32 --m=1 --batch-invariant", "-cuda-simt_"),
        ("a100 --A=f16 --split-k-mode stream", "STREAM_K = true"),
    ] {
        let has = |flags: &str| folder.succeeds(&format!("emit --card {flags}")).out.contains(part);
        assert!(has(flags), "{flags}");
    }
    folder.fails("emit --card a100 --split-k-mode serial", "--split-k");
}

#[test]
fn a_stand_in_heeds_the_flags_that_weaken_a_device() {
    let validates = |flags: &str| {
        let text = Folder::new().succeeds(&format!("emit --card m2-metal {flags}")).out;
        let module = naga::front::wgsl::parse_str(&text).unwrap();
        Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module).is_ok()
    };
    assert_eq!(
        ["", "--no-cooperative-matrices", "--minimum-limits"].map(validates),
        [false, true, true]
    );
}

#[test]
fn each_step_gets_a_file_of_valid_wgsl() {
    let folder = Folder::new();
    folder.succeeds("emit --card webgpu --m=64 --n=64 --A=f32 --split-k 4 -o kernels");
    let files = folder.0.path().join("kernels").read_dir().unwrap();
    let mut names: Vec<_> = files.map(|x| x.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    assert!(names.len() == 2 && names[1].starts_with("2-reduce"), "{names:?}");
    for name in names {
        let text = String::from_utf8(folder.read(&format!("kernels/{name}"))).unwrap();
        let module = naga::front::wgsl::parse_str(&text).unwrap();
        Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module).unwrap();
    }
}

#[test]
fn what_cannot_be_printed_is_named() {
    let folder = Folder::new();
    for (flags, expected) in [
        ("", "name a GPU with --card"),
        ("--card h200x", "or one of v100"),
        ("--card t4 --kernel sm80_64x64x32_32x32_3", "sm80"),
        ("--card webgpu --A=f64", "f64"),
        ("--card t4 --A=f16 --B=bf16", "A is f16 but B is bf16"),
    ] {
        folder.fails(&format!("emit {flags}"), expected);
    }
}
