//! `warptile precompile`, with the real NVRTC. `tests/driver` goes on to use such folders.

use warptile::Device;

use crate::{Folder, testing};

const PRECOMPILE: &str = "precompile --backend cuda -o kernels";

#[test]
fn a_folder_gets_machine_code_and_ptx_for_each_kernel() {
    let folder = Folder::new();
    let nvrtc = Device::options().compile_only(75, folder.0.path().join("probe")).open();
    if testing::need("nvrtc", "precompiling", nvrtc).is_none() {
        return;
    }
    folder.write("shapes.csv", "m,n,k\n2048,2048,2048\n");
    let out = folder.succeeds(&format!("{PRECOMPILE} --arch sm_75 --shapes shapes.csv")).out;
    assert!(folder.read("kernels/manifest.txt").starts_with(b"warptile kernels, format 1\n"));

    let files = folder.0.path().join("kernels/sm_75").read_dir().unwrap();
    let names: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    let kernels: Vec<_> = names.iter().filter_map(|name| name.strip_suffix(".ptx")).collect();
    assert!(
        out.starts_with(&format!("kernels/sm_75: {} kernels, by NVRTC", kernels.len())),
        "{out}"
    );
    for kind in ["sm75_", "cuda-simt_", "copy_", "transpose_", "reduce_"] {
        assert!(kernels.iter().any(|name| name.starts_with(kind)), "no {kind} in {kernels:?}");
    }
    for name in kernels {
        let [ptx, cubin] =
            ["ptx", "cubin"].map(|x| folder.read(&format!("kernels/sm_75/{name}.{x}")));
        assert!(String::from_utf8(ptx).unwrap().contains(".target sm_75"));
        let code = cubin.splitn(3, |&byte| byte == b'\n').nth(2).unwrap();
        assert!(code.starts_with(b"\x7fELF"));
    }
}

#[test]
fn a_mistake_is_named_before_any_folder_is_made() {
    let folder = Folder::new();
    folder.write("shapes.csv", "m,n,k\n1,2,x\n");
    for (flags, expected) in [
        ("--arch volta", "expected a name like sm_70"),
        ("--arch sm_75,sm_9000", "sm_9000"),
        ("--arch sm_75 --shapes shapes.csv", "line 2"),
        ("--arch sm_75 --shapes nowhere.csv", "nowhere.csv"),
        ("--arch sm_75 --type f16,bf16", "A is f16 but B is bf16"),
        ("--arch sm_75 --type i8 --weights q4_k", "A cannot be i8"),
        ("--arch sm_75 --type i8,i8,i8", "one for A and one for B"),
        ("--arch sm_75 --family sm80", "sm80"),
    ] {
        folder.fails(&format!("{PRECOMPILE} {flags}"), expected);
        assert!(!folder.0.path().join("kernels").exists(), "{flags}");
    }
}
