//! A precompiled folder of format 1, with the mock NVRTC's labels for machine code.

use std::{fs, path::Path};

use warptile::{Activation, Device, Gemm, Kernel, Layout, Result, SplitK, Tensor, f16};

use crate::mock;

/// Each file after a line `=== PATH`. It is from `precompile --arch sm_75,sm_90a --bias --activation
/// gelu` for the shapes 4096³ and 1 × 4096 × 4096, less the PTX.
const FOLDER: &str = include_str!("folder.txt");

fn open(arch: u32) -> Result<Device> {
    for file in FOLDER.split("\n=== ").skip(1) {
        let (name, text) = file.split_once('\n').unwrap();
        fs::create_dir_all(Path::new(name).parent().unwrap()).unwrap();
        fs::write(name, text).unwrap();
    }
    mock::set("MOCK_ARCH", arch);
    mock::without_nvrtc(|| Device::options().precompiled("kernels").open())
}

/// Each launch of a layer: its kernel, grid, threads and shared memory.
fn launches(
    device: &Device,
    [a, b, d]: [Layout; 3],
    settle: impl Fn(Gemm) -> Gemm,
) -> Result<Vec<String>> {
    let zeros = || Tensor::<f16>::zeros(device, [1 << 25]);
    let (inputs, mut output) = (zeros()?, zeros()?);
    let bias = inputs.view_as(Layout::row_major([d.extents()[2]]))?;
    let gemm = Gemm::new(inputs.view_as(a)?, inputs.view_as(b)?).bias(bias);
    mock::journal();
    settle(gemm.activation(Activation::Gelu)).run(output.view_mut_as(d)?)?;
    let launch = |line: String| Some(line.strip_prefix("launch ")?.split_once(" on ")?.0.into());
    Ok(mock::journal().into_iter().filter_map(launch).collect())
}

fn packed([m, n, k]: [usize; 3]) -> [Layout; 3] {
    [[m, k], [k, n], [m, n]].map(Layout::row_major)
}

#[test]
fn its_kernels_are_launched_as_they_were() {
    let cases = [
        (75, "sm75_128x128x32_64x64_2", [1000, 512, 64], 1, "32 1 1 128 32768"),
        (75, "cuda-skinny_1x128x64_1x4x16_1", [1, 4096, 4096], 4, "32 1 4 128 2048"),
        (75, "cuda-simt_64x64x8_32x32_2", [100, 300, 99], 2, "10 1 2 128 8704"),
        (90, "sm80_256x128x32_64x64_3", [1000, 512, 63], 1, "16 1 1 256 73728"),
        (90, "sm90_256x128x64_128x128_4_c1x2", [1000, 512, 64], 1, "16 1 1 384 231752"),
    ];
    mock::run(|| {
        for (arch, name, sizes, slices, expected) in cases {
            let (kernel, split) = (name.parse::<Kernel>()?, SplitK::Parallel(slices));
            let found = launches(&open(arch)?, packed(sizes), |x| x.kernel(kernel).split_k(split))?;
            let is_expected = |line: &String| line.starts_with(name) && line.ends_with(expected);
            assert!(found.iter().any(is_expected), "{found:?}");
        }
        Ok(())
    });
}

#[test]
fn any_size_and_layout_runs_and_a_planned_one_keeps_its_family() {
    mock::run(|| {
        for (arch, family) in [(75, "sm75"), (90, "sm90")] {
            let device = open(arch)?;
            assert!(launches(&device, packed([4096; 3]), |gemm| gemm)?[0].starts_with(family));
            for [m, n, k] in [[1, 4096, 4096], [333, 777, 555], [32, 32, 1 << 16]] {
                let [a, b, d] = packed([m, n, k]);
                let turned = [Layout::column_major([m, k]), Layout::column_major([k, n]), d];
                let interleaved = [a, b, Layout::column_major_interleaved([m, n], 4)?];
                for layouts in [[a, b, d], turned, interleaved] {
                    assert!(!launches(&device, layouts, |gemm| gemm)?.is_empty());
                }
            }
            Tensor::<f16>::zeros(&device, [63, 63])?.view_mut().fill(1.0)?;
        }
        Ok(())
    });
}
