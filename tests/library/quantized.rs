//! Quantised weights: what they take, what they refuse, and faults that other libraries have had.

use warptile::{
    Device, E4M3, Element,
    ErrorKind::*,
    Gather, Gemm, GgufType, Graph, Quantize, Quantized, Result, SplitK, Tensor, bf16, f16,
    formats::{Checkpoint, Floats, GptqFormat, Groups, Offsets},
    row,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

fn noise(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i * 7919 % 1009) as f32 / 500.0 - 1.0).collect()
}

fn product<T: Element>(w: &Quantized, m: usize, x: f64) -> Result<Vec<f64>> {
    let (device, [n, k]) = (w.device(), w.extents());
    let mut y = Tensor::<f32>::zeros(device, [m, n])?;
    Gemm::quantized(&tensor::<T>(device, [m, k], &vec![x; m * k]), w).run(&mut y)?;
    Ok(values(&y))
}

fn dequantized(w: &Quantized) -> Result<Vec<f64>> {
    let mut all = Tensor::<f32>::zeros(w.device(), w.extents())?;
    w.dequantize().run(&mut all).map(|()| values(&all))
}

#[test]
fn every_format_stays_within_a_tenth_of_its_file() -> Result<()> {
    let (device, n) = (cpu(), 8);
    for k in [1024, 2816, 4096] {
        let check =
            |w: Quantized, file: usize| assert!(10 * w.bytes() <= 11 * file, "{w:?} of {file}");
        for &ty in GgufType::ALL {
            let blocks = vec![0; n * k / ty.block_len() * ty.block_bytes()];
            check(Quantized::from_gguf(&device, ty, [n, k], &blocks)?, blocks.len());
        }
        for size in [16, 32, 128] {
            let (codes, zeros) = (vec![0; n * k / 2], vec![0x21; n * k / size / 2]);
            let scales = vec![f16::ONE; n * k / size];
            let (scales, offsets) = (Floats::F16(&scales), Offsets::PackedZeroPoints(&zeros));
            let groups = Groups { bits: 4, size, codes: &codes, scales, offsets };
            check(Quantized::from_groups(&device, [n, k], groups)?, codes.len() + 5 * zeros.len());
        }
    }
    Ok(())
}

#[test]
fn floats_are_rounded_to_the_nearest_level_of_their_group() -> Result<()> {
    let mut floats = noise(4 * 100);
    floats[..64].fill(0.0);
    floats[100..200].iter_mut().for_each(|x| *x = x.abs() * 1e-6 + 1e-6);
    let halves: Vec<_> = floats.iter().copied().map(bf16::from_f32).collect();
    for (bits, size, given) in [(4, 32, Floats::F32(&floats)), (8, 64, Floats::BF16(&halves))] {
        let found = dequantized(&Quantized::from_floats(&cpu(), [4, 100], given, bits, size)?)?;
        let own = |at: usize| if bits == 4 { floats[at] } else { halves[at].to_f32() };
        let wanted: Vec<f64> = (0..400).map(|at| own(at).into()).collect();
        let groups = |all: &[f64]| {
            all.chunks(100).flat_map(|row| row.chunks(size)).map(Vec::from).collect::<Vec<_>>()
        };
        for (found, wanted) in groups(&found).into_iter().zip(groups(&wanted)) {
            let [least, most] =
                [f64::min, f64::max].map(|end| wanted.iter().copied().fold(0.0, end));
            let half_step = 0.505 * (most - least) / f64::from((1 << bits) - 1);
            assert!(
                found.iter().zip(&wanted).all(|(x, y)| (x - y).abs() <= half_step),
                "{found:?}"
            );
        }
    }
    Ok(())
}

#[test]
fn large_activations_do_not_overflow_a_block_s_sum() {
    let scales = [[1; 8].as_slice(), &[0x11; 4]].concat();
    let d = f16::from_f32(1.0 / 64.0).to_le_bytes();
    let block = [&d[..], &d, &scales, &[0x22; 128]].concat();
    on_each_device(|device| {
        let w = Quantized::from_gguf(device, GgufType::Q4K, [8, 256], &block.repeat(8))?;
        for m in [1, 64] {
            assert_eq!(product::<f16>(&w, m, 4096.0)?, vec![16384.0; 8 * m]);
        }
        Ok(())
    });
}

#[test]
fn a_block_s_scale_follows_its_greatest_magnitude_or_its_nan() {
    on_each_device(|device| {
        let mut all = vec![1.0; 4 * 128];
        (all[5], all[128 + 127], all[256]) = (-896.0, f64::NEG_INFINITY, -f64::NAN);
        let x = tensor::<f32>(device, [4, 128], &all);
        let mut codes = Tensor::<E4M3>::zeros(device, [4, 128])?;
        let mut scales = Tensor::<f32>::zeros(device, [4, 1])?;
        Quantize::new(&x).run(&mut codes, &mut scales)?;
        let [negative, infinite, nan, next] = values(&scales)[..] else { panic!() };
        assert!((negative - 2.0).abs() < 1e-6 && (448.0 * next - 1.0).abs() < 1e-6);
        assert!(infinite == f64::INFINITY && nan.is_nan(), "{infinite}, {nan}");
        Ok(())
    });
}

#[test]
fn the_least_power_of_two_is_not_zero_and_the_greatest_is_nan() {
    let blocks = [0, 255].map(|exponent| [&[exponent][..], &[0x22; 16]].concat()).concat();
    on_each_device(|device| {
        let w = Quantized::from_gguf(device, GgufType::Mxfp4, [2, 32], &blocks)?;
        let y = product::<f32>(&w, 1, 2f64.powi(100))?;
        // WGSL may flush a subnormal weight.
        let flushes = device.info().backend == warptile::BackendKind::Wgpu;
        assert!((y[0] == 2f64.powi(-22) || (flushes && y[0] == 0.0)) && y[1].is_nan(), "{y:?}");
        Ok(())
    });
}

#[test]
fn each_block_of_fp8_gets_its_own_scale() {
    on_each_device(|device| {
        for (k, scales, slices, expected) in [
            (192, &[1.0, 4.0][..], 1, 384.0),
            (512, &[1.0, 2.0, 4.0, 8.0], 1, 1920.0),
            (512, &[1.0, 2.0, 4.0, 8.0], 2, 1920.0),
            (512, &[1.0, 2.0, 4.0, 8.0], 4, 1920.0),
        ] {
            let (ones, of_b) = (vec![E4M3::from_f64(1.0); k], vec![1.0; scales.len()]);
            let w = Quantized::from_block_fp8(device, [1, k], &ones, Floats::F32(&of_b))?;
            let (a, scales) = (
                Tensor::from_slice(device, [1, k], &ones)?,
                tensor::<f32>(device, [1, scales.len()], scales),
            );
            let mut y = Tensor::<f32>::zeros(device, [1, 1])?;
            Gemm::quantized(&a, &w)
                .a_scales(&scales)
                .split_k(SplitK::Parallel(slices))
                .run(&mut y)?;
            assert_eq!(values(&y), [expected]);
        }
        Ok(())
    });
}

#[test]
fn every_number_of_rows_fits_the_least_device() -> Result<()> {
    let device = Device::options().stand_in("webgpu").open()?;
    let w = Quantized::from_gguf(&device, GgufType::Q4_0, [1024; 2], &vec![0; 1024 * 32 * 18])?;
    for m in [1, 2, 9, 17, 500] {
        let [x, y] = [(); 2].map(|()| Tensor::<f16>::zeros(&device, [m, 1024]));
        let plan = Gemm::quantized(&x?, &w).plan(&y?)?;
        assert!(plan.source()?[0].name.contains("u4-g32-f16"), "{plan}");
    }
    Ok(())
}

#[test]
fn selection_streams_a_few_rows_and_never_widens_weights() -> Result<()> {
    let ([n, k], blocks) = ([4096, 4096], vec![0; 4096 * 16 * 144]);
    for (card, few, many) in [
        ("h100", "cuda-skinny", "sm90"),
        ("a100", "cuda-skinny", "sm80"),
        ("t4", "cuda-skinny", "sm75"),
        ("v100", "cuda-skinny", "sm70"),
        ("nvidia-vulkan", "wgsl-skinny", "wgsl-coop"),
    ] {
        let device = Device::options().stand_in(card).open()?;
        let w = Quantized::from_gguf(&device, GgufType::Q4K, [n, k], &blocks)?;
        let bytes = Tensor::<i8>::zeros(&device, [n, k])?;
        for (m, family) in [(1, few), (512, many)] {
            let (x, y) =
                (Tensor::<f16>::zeros(&device, [m, k])?, Tensor::<f16>::zeros(&device, [m, n])?);
            for plan in [Gemm::quantized(&x, &w).plan(&y)?, Gemm::new(&x, bytes.t()).plan(&y)?] {
                assert_eq!(plan.kernel().family().to_string(), family, "{plan}");
                assert!(plan.workspace_bytes() < n * k * 2, "{plan}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_product_can_be_planned_tuned_and_put_in_a_graph() {
    on_each_device(|device| {
        let load = |scale: f32| {
            let floats: Vec<_> = [0.0, 15.0 * scale].repeat(8 * 32);
            Quantized::from_floats(device, [8, 64], Floats::F32(&floats), 4, 32)
        };
        let (first, second) = (load(1.0)?, load(2.0)?);
        let x = tensor::<f32>(device, [2, 1, 64], &[1.0; 128]);
        let [mut y, mut z] = [(); 2].map(|()| Tensor::<f32>::zeros(device, [2, 1, 8]).unwrap());
        let gemm = Gemm::quantized(&x, &first);
        let is_quick = device.info().backend == warptile::BackendKind::Cpu;
        let plan = if is_quick { gemm.tune(&y) } else { gemm.plan(&y) }?;
        let by_rows = Gemm::quantized(&x, &first).epilogue(warptile::acc() + row());
        Graph::new(
            device,
            [plan.bind(Gemm::quantized(&x, &second), &mut y)?, by_rows.bind(&mut z)?],
        )?
        .run()?;
        assert_eq!((values(&y), values(&z)), (vec![960.0; 16], vec![480.0; 16]));

        let other = Quantized::from_gguf(device, GgufType::Q4_0, [8, 64], &[0; 8 * 36])?;
        assert_refused(plan.bind(Gemm::quantized(&x, &other), &mut y), InvalidProblem, "a new one");
        Gemm::quantized(&x, &first).alpha(0).run(&mut y)?;
        assert_eq!(values(&y), [0.0; 16]);
        Ok(())
    });
}

#[test]
fn empty_weights_give_empty_sums() {
    on_each_device(|device| {
        for [n, k] in [[3, 0], [0, 32]] {
            let w = Quantized::from_gguf(device, GgufType::Q8_0, [n, k], &[])?;
            assert_eq!((product::<f32>(&w, 2, 1.0)?, dequantized(&w)?), (vec![0.0; 2 * n], vec![]));
        }
        Ok(())
    });
}

#[test]
fn arrays_that_do_not_fit_are_refused() {
    let device = &cpu();
    let gguf = |extents, len| Quantized::from_gguf(device, GgufType::Q4K, extents, &vec![0; len]);
    assert_refused(gguf([2, 256], 287), InvalidLayout, "takes 288 bytes, but 287 were given");
    assert_refused(gguf([2, 128], 144), InvalidLayout, "K cannot be 128");
    assert_refused(gguf([usize::MAX, 256], 0), NotSupported, "too large");
    assert_refused("q3_k".parse::<GgufType>(), NotSupported, "the types are q4_0");

    let floats = |values: &[f32], bits, size| {
        Quantized::from_floats(device, [1, 64], Floats::F32(values), bits, size)
    };
    assert_refused(floats(&[1.0; 64], 3, 32), NotSupported, "not 3");
    assert_refused(floats(&[1.0; 64], 4, 24), NotSupported, "not 24");
    assert_refused(floats(&[1.0; 64], 4, 0), NotSupported, "not 0");
    assert_refused(floats(&[f32::NAN; 64], 4, 32), InvalidProblem, "row 0 has NaN in column 0");

    let scales = Floats::F32(&[1.0; 16]);
    let layer =
        Checkpoint { qweight: &[0; 64], qzeros: &[0; 2], scales, g_idx: None, group_size: None };
    let gptq = |layer| Quantized::from_gptq(device, [8, 64], layer, GptqFormat::V1);
    assert!(gptq(layer).is_ok());
    assert_refused(
        gptq(Checkpoint { qweight: &[0; 48], ..layer }),
        NotSupported,
        "codes of 3 bits",
    );
    assert_refused(gptq(Checkpoint { qzeros: &[0], ..layer }), InvalidLayout, "2 words of qzeros");
    assert_refused(
        gptq(Checkpoint { group_size: Some(16), ..layer }),
        InvalidLayout,
        "4 rows of scales",
    );
    let stray = [[0; 32], [-7; 32]].concat();
    assert_refused(gptq(Checkpoint { g_idx: Some(&stray), ..layer }), NotSupported, "in group -7");
}

#[test]
fn operands_that_do_not_fit_are_refused() -> Result<()> {
    let device = &cpu();
    let w = Quantized::from_gguf(device, GgufType::Q8_0, [2, 32], &[0; 68])?;
    let fp8 =
        Quantized::from_block_fp8(device, [2, 32], &[E4M3::default(); 64], Floats::F32(&[1.0]))?;
    let (x, mut y) =
        (Tensor::<f32>::zeros(device, [3, 32])?, Tensor::<f32>::zeros(device, [3, 2])?);
    let (mut codes, scales) = (Tensor::<E4M3>::zeros(device, [3, 32])?, x.view().columns(..1)?);
    for (gemm, text) in [
        (Gemm::quantized(x.t(), &w), "the weights are 2x32"),
        (Gemm::quantized(&codes, &fp8), "of e4m3 with its scales"),
        (Gemm::quantized(&codes, &w).a_scales(scales), "by weights in blocks of FP8"),
        (Gemm::quantized(&codes, &fp8).a_scales(&x), "its scales must be 3x1"),
        (Gemm::new(&x, x.view().rows(..2)?.t()).a_scales(scales), "only by quantised weights"),
    ] {
        assert_refused(gemm.run(&mut y), InvalidProblem, text);
    }
    let elsewhere = Quantized::from_gguf(&cpu(), GgufType::Q8_0, [2, 32], &[0; 68])?;
    assert_refused(
        Gemm::quantized(&x, &elsewhere).run(&mut y),
        InvalidProblem,
        "separately opened",
    );
    assert_refused(Quantized::alternating_rows(&w, &fp8), InvalidProblem, "cannot alternate");
    assert_refused(w.dequantize().run(&mut x.try_clone()?), InvalidProblem, "the weights are 2x32");
    let indices = Tensor::<i32>::zeros(device, [3])?;
    assert_refused(Gather::quantized(&w, &indices).run(&mut y), InvalidProblem, "equally long");
    assert_refused(Quantize::new(&x).run(&mut codes, &mut y), InvalidProblem, "must be 3x1 f32");
    Ok(())
}
