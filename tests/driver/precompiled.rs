//! Folders of kernels: filled with the mock NVRTC, and used with none.

use std::{fs, process::Command};

use fastrand::Rng;
use warptile::{
    Activation, Attention, Device, Dynamic,
    ElementType::{self, *},
    ErrorKind::*,
    Family, Gather, Gemm, Layout, Map, Norm, Plan, Precision, Quantize, Quantized, Reduce, Result,
    SplitK, Tensor, TopK, acc,
    formats::Floats,
    interop, load, previous,
};

use crate::{assert_refused, files, mock, multiply, operands};

const SIZES: [usize; 3] = [1024; 3];

fn compiling(arch: u32) -> Result<Device> {
    Device::options().compile_only(arch, "kernels").open()
}

/// The folder, on a card of capability `arch`.
fn open(arch: u32) -> Result<Device> {
    mock::set("MOCK_ARCH", arch);
    mock::journal();
    mock::without_nvrtc(|| Device::options().precompiled("kernels").open())
}

/// The form and architecture of the code that a product loads on such a card.
fn code_on(arch: u32) -> Result<String> {
    multiply(&open(arch)?, SIZES)?;
    let load = mock::journal().into_iter().find(|line| line.starts_with("load")).unwrap();
    Ok(load.split(' ').skip(1).take(2).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_planned_size_gets_its_own_kernel_and_others_the_best_that_is_there() {
    mock::run(|| {
        let planned = [SIZES, [1, 4096, 4096]].map(|sizes| multiply(&compiling(90)?, sizes));
        let device = open(90)?;
        for (sizes, planned) in [SIZES, [1, 4096, 4096]].into_iter().zip(planned) {
            assert_eq!(multiply(&device, sizes)?.to_string(), planned?.to_string());
        }
        for sizes in [[333, 777, 555], [64, 64, 1 << 16]] {
            let plan = multiply(&device, sizes)?.to_string();
            assert!(plan.starts_with("sm") && plan.contains("precompiled kernels"), "{plan}");
        }
        let [x, w, y] = operands(&device, SIZES)?;
        assert!(Gemm::new(x.t(), &w).plan(&y)?.to_string().starts_with("sm80"));
        let interleaved = y.view_as(Layout::column_major_interleaved([1024, 1024], 4)?)?;
        let plan = Gemm::new(&x, &w).plan(interleaved)?.to_string();
        assert!(plan.starts_with("cuda-simt") && plan.contains("the general kernel"), "{plan}");
        assert!(!mock::verbs().contains(&"compile".into()));
        Ok(())
    });
}

/// A layout of one of the kinds that scheduling tells apart.
fn any_layout(random: &mut Rng, shape @ [_, rows, columns]: [usize; 3]) -> Result<Layout> {
    let (gap, step) = (random.usize(..3), random.usize(1..3));
    let pitch = step * columns + gap;
    let layout = match random.u8(..6) {
        0 | 1 => Layout::row_major(shape),
        2 | 3 => Layout::column_major(shape),
        4 => Layout::strided(shape, [rows * pitch, pitch, step]),
        _ => return Layout::column_major_interleaved(shape, 4),
    };
    Ok(layout.with_offset(if random.u8(..4) == 0 { 1 } else { 0 }))
}

type Epilogue = for<'a> fn(Gemm<'a>, warptile::View<'a, Dynamic>) -> Gemm<'a>;

/// Runs a product whose A, B, D and epilogue's tensor have these layouts.
fn product(
    device: &Device,
    ([a, b, d], epilogue): ([ElementType; 3], Epilogue),
    [in_a, in_b, in_d, in_extra]: [Layout; 4],
) -> Result<Plan> {
    let [a, b, d, extra] = [a, b, d, d].map(|ty| Tensor::zeros_of(device, ty, [1 << 28]));
    let (a, b, mut d, extra) = (a?, b?, d?, extra?);
    let gemm = epilogue(Gemm::new(a.view_as(in_a)?, b.view_as(in_b)?), extra.view_as(in_extra)?);
    gemm.run(d.view_mut_as(in_d)?)?;
    d.view_mut_as(in_d)?.fill(0.0)?;
    d.view_mut_as(in_d)?.copy_from(extra.view_as(in_extra)?)?;
    gemm.plan(d.view_as(in_d)?)
}

#[test]
fn one_plan_lets_its_types_and_epilogue_run_in_any_size_and_layout() {
    let kinds: [(u32, ([ElementType; 3], Epilogue)); 8] = [
        (70, ([F16, F16, F16], |gemm, _| gemm)),
        (75, ([U8, I8, I32], |gemm, c| gemm.c(c))),
        (75, ([I4, U4, I8], |gemm, bias| gemm.bias(bias).activation(Activation::Relu))),
        (80, ([CF32, CF32, CF32], |gemm, _| gemm.conjugate_a().beta(1.0))),
        (80, ([F64, F64, F64], |gemm, _| gemm.beta(2.0))),
        (86, ([B1, B1, I32], |gemm, _| gemm)),
        (90, ([BF16, BF16, F32], |gemm, x| gemm.epilogue(acc().silu() * load(x) + previous()))),
        (90, ([E4M3, E5M2, BF16], |gemm, bias| gemm.bias(bias))),
    ];
    mock::run(|| {
        let mut random = Rng::with_seed(0);
        for (arch, kind) in kinds {
            product(&compiling(arch)?, kind, [Layout::row_major([256, 256]); 4])?;
            let device = open(arch)?;
            for _ in 0..40 {
                let mut size = || random.choice([0, 1, 2, 7, 16, 64, 129, 1024, 4099]).unwrap();
                let ([m, n, k], batch) = ([size(), size(), size()], random.usize(1..3));
                let extra = [1, if random.bool() { m } else { 1 }, n];
                let [a, b, d, extra] = [[batch, m, k], [batch, k, n], [batch, m, n], extra]
                    .map(|shape| any_layout(&mut random, shape));
                let layouts = [a?, b?, d?, extra?];
                let outcome = product(&device, kind, layouts);
                assert!(outcome.is_ok(), "{:?} as {layouts:?}: {outcome:?}", kind.0);
            }
        }
        Ok(())
    });
}

#[test]
fn a_wrapped_tensor_can_be_read_and_written() {
    mock::run(|| {
        multiply(&compiling(75)?, SIZES)?;
        let device = open(75)?;
        let [own, ..] = operands(&device, [8; 3])?;
        // SAFETY: `own` outlives it, and is not used meanwhile.
        let mut x =
            unsafe { interop::cuda::wrap(&device, interop::cuda::pointer(&own)? + 2, [7]) }?;
        x.write(&[warptile::f16::ONE; 7])?;
        assert_eq!(x.to_vec()?.len(), 7);
        assert_eq!(mock::verbs().iter().filter(|&verb| verb == "run").count(), 2);
        Ok(())
    });
}

#[test]
fn a_missing_type_or_epilogue_is_named() {
    mock::run(|| {
        multiply(&compiling(75)?, SIZES)?;
        let device = open(75)?;
        let [x, w, mut y] = operands(&device, [64, 64, 512])?;
        let mut wide = Tensor::<f32>::zeros(&device, [64, 64])?;
        let (gemm, other) = (Gemm::new(&x, w.t()), Tensor::<f32>::zeros(&device, [64, 64])?);
        let lacks = |outcome, what| assert_refused(outcome, Unavailable, what);
        lacks(Gemm::new(&other, &other).run(&mut y), "has no kernel for f32 into f16 with");
        lacks(gemm.run(&mut wide), "f16 into f32 with the epilogue mul(scalar, A·B): precompile");
        lacks(gemm.clone().bias(&other).run(&mut y), "add(mul(scalar, A·B), the bias: f32)");
        lacks(gemm.clone().epilogue(acc().silu()).run(&mut y), "the epilogue silu(A·B)");
        lacks(gemm.clone().split_k(SplitK::Serial(2)).run(&mut y), "in serial slices");
        lacks(wide.view_mut().copy_from(&y), "converting f16 to f32");
        // The folder can grow, and the device is none the worse.
        gemm.run(&mut y)?;
        let [x, w, y] = operands(&compiling(75)?, SIZES)?;
        Gemm::new(&x, w.t()).epilogue(acc().silu()).plan(&y)?;
        let [x, w, mut y] = operands(&open(75)?, [5; 3])?;
        Gemm::new(&x, &w).epilogue(acc().silu()).run(&mut y)
    });
}

#[test]
fn a_card_takes_the_newest_code_that_it_can_run() {
    mock::run(|| {
        for arch in [75, 80, 90] {
            multiply(&compiling(arch)?, SIZES)?;
        }
        let expected = [(75, "cubin 75"), (86, "cubin 80"), (90, "cubin 90"), (120, "ptx 80")];
        for (arch, code) in expected {
            assert_eq!(code_on(arch)?, code);
        }
        mock::set("MOCK_CUBINS", 0);
        assert_eq!(code_on(75)?, "ptx 75");
        assert_refused(open(70), Unavailable, "for sm_75, sm_80, sm_90, but the card is sm_70");
        Ok(())
    });
}

#[test]
fn a_card_with_less_shared_memory_keeps_its_tensor_cores() {
    mock::run(|| {
        let kinds = [(F16, Precision::Full), (I8, Precision::Full), (F32, Precision::Tf32)];
        for (ty, precision) in kinds {
            let plan = |device: Device| {
                let x = Tensor::zeros_of(&device, ty, [4096, 4096])?;
                Gemm::new(&x, &x).precision(precision).plan(&x)
            };
            plan(compiling(80)?)?;
            assert_eq!(plan(open(86)?)?.kernel().family(), Family::Sm80, "{ty}");
        }
        Ok(())
    });
}

#[test]
fn a_damaged_folder_is_refused_and_precompiling_mends_it() {
    mock::run(|| {
        assert_refused(open(75), Unavailable, "manifest.txt is missing");
        multiply(&compiling(75)?, SIZES)?;
        for file in files("kernels/sm_75") {
            let bytes = fs::read(&file).unwrap();
            fs::write(file, &bytes[..bytes.len() - 1]).unwrap();
        }
        assert_refused(code_on(75), Unavailable, "its checksum is wrong; copy or precompile it");
        assert!(!mock::verbs().contains(&"load".into()));
        multiply(&compiling(75)?, SIZES)?;
        assert_eq!(code_on(75)?, "cubin 75");

        fs::write("kernels/manifest.txt", "warptile kernels, format 2\n").unwrap();
        assert_refused(open(75), Unavailable, "is of format \"2\"");
        assert_refused(compiling(75), Unavailable, "precompile into a new folder");
        Ok(())
    });
}

#[test]
fn one_planned_product_by_weights_serves_every_size_of_their_format() {
    let plan = |device: &Device, ty, [m, n, k]: [usize; 3]| {
        let codes = vec![warptile::E4M3::default(); n * k];
        let w = match ty {
            E4M3 => {
                let scales = vec![1.0; n.div_ceil(128) * k.div_ceil(128)];
                Quantized::from_block_fp8(device, [n, k], &codes, Floats::F32(&scales))
            }
            _ => Quantized::from_floats(device, [n, k], Floats::F32(&vec![1.0; n * k]), 4, 32),
        }?;
        let (x, y) = (Tensor::zeros_of(device, ty, [m, k])?, Tensor::<f32>::zeros(device, [m, n])?);
        let scales = Tensor::<f32>::zeros(device, [m, k.div_ceil(128)])?;
        w.dequantize().plan(&Tensor::<f32>::zeros(device, [n, k])?)?;
        if ty != E4M3 {
            return Gemm::quantized(&x, &w).plan(&y);
        }
        Quantize::new(&Tensor::<f32>::zeros(device, [m, k])?).plan(&x, &scales)?;
        Gemm::quantized(&x, &w).a_scales(&scales).plan(&y)
    };
    mock::run(|| {
        for (arch, ty) in [(75, F16), (90, BF16), (80, E4M3), (90, E4M3)] {
            plan(&compiling(arch)?, ty, [512; 3])?;
            let device = open(arch)?;
            for sizes in [[1, 300, 1024], [33, 7, 200], [700, 640, 384]] {
                plan(&device, ty, sizes)?;
            }
            assert!(!mock::verbs().contains(&"compile".into()));
        }
        Ok(())
    });
}

#[test]
fn one_planned_attention_serves_every_length_and_layout() {
    let plan = |device: &Device, [batch, queries, keys]: [usize; 3], gap: usize| {
        let zeros = |heads, length| Tensor::zeros_of(device, F16, [batch, heads, length, 64 + gap]);
        let (q, k, lengths) =
            (zeros(8, queries)?, zeros(2, keys)?, Tensor::<i32>::zeros(device, [batch])?);
        let [q, k] = [&q, &k].map(|x| x.view().columns(..64));
        Attention::new(q.clone()?, k.clone()?, k?).causal().key_lengths(&lengths).plan(q?)
    };
    mock::run(|| {
        for arch in [70, 90] {
            plan(&compiling(arch)?, [2, 512, 512], 0)?;
            let device = open(arch)?;
            for (sizes, gap) in [([1, 1, 9000], 0), ([40, 1, 30], 0), ([3, 700, 700], 3)] {
                plan(&device, sizes, gap)?;
            }
            assert!(!mock::verbs().contains(&"compile".into()));
        }
        Ok(())
    });
}

#[test]
fn the_command_line_precompiles_what_matmul_asks_for_by_the_same_flags() {
    let warptile = |words: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_warptile")).args(words.split(' ')).output();
        let output = output.unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    mock::run(|| {
        let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 3)}\n";
        let start = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()];
        fs::write("x.npy", [start.concat(), vec![0; 36]].concat()).unwrap();
        fs::write("shapes.csv", "m,n,k\n512,512,512\n").unwrap();
        let product = "--type bf16 --out-type f32 --alpha 2 --beta -1 --activation gelu";
        let precompile = "precompile --arch sm_70,sm_75,sm_90a --shapes shapes.csv -o kernels";
        assert_eq!(warptile(&format!("{precompile} {product} --c --bias")), (true, String::new()));

        let matmul =
            format!("matmul x.npy x.npy -o d.npy --precompiled kernels {product} --c x.npy");
        mock::without_nvrtc(|| {
            for arch in [70, 75, 90] {
                mock::set("MOCK_ARCH", arch);
                let (passed, notes) = warptile(&format!("{matmul} --bias x.npy"));
                assert!(passed && notes.contains("on Mock"), "{notes}");
            }
            let (passed, notes) = warptile(&matmul);
            assert!(!passed && notes.contains("bf16 into f32 with the epilogue gelu("), "{notes}");
        });
        Ok(())
    });
}

#[test]
fn rows_of_any_length_and_layout_run_from_a_folder() {
    let work = |device: &Device, length: usize, across: bool| -> Result<()> {
        let zeros = |ty, columns| Tensor::zeros_of(device, ty, [40, columns]);
        let (x, mut y) = (zeros(F16, length)?, zeros(F16, length)?);
        let (mut best, mut places) = (zeros(F16, 3)?, zeros(I32, 3)?);
        let x = if across { x.view_as(Layout::column_major([40, length]))? } else { x.view() };
        Norm::layer(x).weight(x.rows(..1)?).run(&mut y)?;
        TopK::new(x, 3).run(&mut best, &mut places)?;
        Reduce::sum(x).run(best.view_mut().columns(..1)?)?;
        Map::new(load(x).gelu() * 2.0).run(&mut y)?;
        Gather::new(x, places.view().columns(..1)?).run(&mut y)
    };
    mock::run(|| {
        work(&compiling(90)?, 64, false)?;
        let device = open(90)?;
        for length in [3, 64, 1001, 5000, 20_000, 100_003] {
            [false, true].into_iter().try_for_each(|across| work(&device, length, across))?;
        }
        assert!(!mock::verbs().contains(&"compile".into()));
        Ok(())
    });
}
