//! Quantised models: GGUF files, and the layers of GPTQ, AWQ and FP8.

use bytemuck::cast_slice;
use safetensors::Dtype;
use warptile::f16;

use crate::Folder;

const PRODUCT: &str = "matmul a.npy m.gguf:w --trans-b -o d.npy";

/// A file with one key, and tensors of these names, types and extents, which all have `data`.
pub fn gguf(version: u32, tensors: &[(&str, u32, &[u64])], data: &[u8]) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let counts = [tensors.len() as u64, 1];
    let mut file = [b"GGUF", &version.to_le_bytes()[..], cast_slice(&counts)].concat();
    file.extend([text("general.alignment"), cast_slice(&[4u32, 64]).into()].concat());
    for &(name, ty, extents) in tensors {
        let rank = (extents.len() as u32).to_le_bytes();
        file.extend(
            [&text(name)[..], &rank, cast_slice(extents), &ty.to_le_bytes(), &[0; 8]].concat(),
        );
    }
    file.resize(file.len().next_multiple_of(64), 0);
    [&file, data].concat()
}

/// Two rows of Q8_0, whose weights are all 1.5 and all −2.
fn blocks() -> Vec<u8> {
    let half = f16::from_f32(0.5).to_le_bytes();
    [&half[..], &[3; 32], &half, &[-4i8 as u8; 32]].concat()
}

fn with_ones(k: usize) -> Folder {
    let folder = Folder::new();
    folder.floats("a.npy", &format!("(1, {k})"), &vec![1.0; k]);
    folder
}

#[test]
fn a_gguf_tensor_is_multiplied_as_it_is_or_dequantised() {
    let folder = with_ones(32);
    let tensors: [(_, _, &[_]); 3] = [("w", 8, &[32, 2]), ("v", 1, &[2]), ("k", 11, &[256, 1])];
    for version in [2, 3] {
        folder.write("m.gguf", gguf(version, &tensors, &blocks()));
        folder.succeeds(PRODUCT);
        assert_eq!(folder.d::<f32>(), (vec![1, 2], vec![48., -64.]));
    }
    folder.succeeds(&format!("{PRODUCT} --type f16 --out-type f32 --alpha 2"));
    assert_eq!(folder.d::<f32>().1, [96., -128.]);
    folder.succeeds("matmul m.gguf:w a.npy --trans-b -o d.npy");
    assert_eq!(folder.d::<f32>(), (vec![2, 1], vec![48., -64.]));
    folder.npy("a.npy", "<f8", "(32,)", &[1f64; 32]);
    folder.succeeds(PRODUCT);
    assert_eq!(folder.d::<f64>(), (vec![2], vec![48., -64.]));

    let listing = folder.succeeds("tensors m.gguf").out;
    assert_eq!(listing, "k  q3_k  (1, 256)\nv  f16   (2,)\nw  q8_0  (2, 32)\n");
    folder.fails("matmul a.npy m.gguf:w -o d.npy", "see --trans-b");
    folder.fails("matmul a.npy m.gguf:k -o d.npy", r#""k" is q3_k, which is not supported"#);
    folder.fails("matmul a.npy m.gguf:x -o d.npy", "none of its 3 tensors");
}

#[test]
fn a_damaged_gguf_file_is_refused_with_its_fault() {
    let (folder, blocks) = (with_ones(32), blocks());
    let one = |version, ty, extents: &[u64]| gguf(version, &[("w", ty, extents)], &blocks);
    let sound = one(3, 8, &[32, 2]);
    let with = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    for (file, text) in [
        (sound[..sound.len() - 1].into(), "it is truncated"),
        (sound[..10].into(), "truncated within its header"),
        (sound[..70].into(), "its header is damaged"),
        (with(8, &[0xff; 8]), "cannot hold 18446744073709551615 tensors"),
        (with(24, &[0xff; 7]), "its header is damaged"),
        (one(1, 8, &[32, 2]), "version 1"),
        (one(3 << 24, 8, &[32, 2]), "big-endian"),
        (one(3, 99, &[32, 2]), "type: 99"),
        (one(3, 8, &[33, 2]), "not divisible by 32"),
        (one(3, 8, &[32, 1 << 40]), "it is truncated"),
    ] {
        folder.write("m.gguf", file);
        folder.fails(PRODUCT, text);
    }
}

#[test]
fn a_layer_is_found_by_its_name() {
    let (folder, command) = (with_ones(8), "matmul a.npy m.safetensors:fc --trans-b -o d.npy");
    let scales: Vec<f32> = (1..=8).map(|x| x as f32).collect();
    let write = |shape: &[usize], word: u32, zeros: u32| {
        let (qweight, qzeros) = ([word; 8], [zeros]);
        folder.model(
            "m.safetensors",
            &[
                ("fc.qweight", Dtype::I32, shape, cast_slice(&qweight)),
                ("fc.qzeros", Dtype::I32, &[1, 1], cast_slice(&qzeros)),
                ("fc.scales", Dtype::F32, &[1, 8], cast_slice(&scales)),
            ],
        );
    };
    let sums = |each: f32| scales.iter().map(|scale| scale * each).collect::<Vec<_>>();
    // The codes of each output add up to 28.
    write(&[1, 8], 0x76543210, 0x22222222);
    folder.succeeds(command);
    assert_eq!(folder.d::<f32>().1, sums(28. - 8. * 3.));
    folder.write("config.json", r#"{"quantization_config": {"checkpoint_format": "gptq_v2"}}"#);
    folder.succeeds(command);
    assert_eq!(folder.d::<f32>().1, sums(28. - 8. * 2.));
    write(&[1, 8], 0x76543210, 0x77777777);
    assert!(folder.succeeds(command).err.contains("those of gptq,"));
    assert_eq!(folder.d::<f32>().1, sums(28. - 8. * 8.));

    write(&[8, 1], 0x75316420, 0);
    folder.succeeds(command);
    assert_eq!(folder.d::<f32>().1, [0., 16., 48., 96., 160., 240., 336., 448.]);
    write(&[4, 2], 0, 0);
    folder.fails(command, "neither GPTQ's nor AWQ's");

    let blocks: [(_, _, &[_], &[_]); 2] = [
        ("fc.weight", Dtype::F8_E4M3, &[129, 8], &[0x38; 129 * 8]),
        ("fc.weight_scale_inv", Dtype::F32, &[2, 1], cast_slice(&[2f32, 3.])),
    ];
    folder.model("m.safetensors", &blocks);
    folder.succeeds(command);
    assert_eq!(folder.d::<f32>().1[127..], [16., 24.]);
    folder.model("m.safetensors", &[("fc.weight", Dtype::U32, &[1, 1], &[0; 4])]);
    folder.fails(command, "is packed into u32");
}

#[test]
fn the_profiler_checks_and_times_each_format() {
    let (folder, command) =
        (Folder::new(), "profile --operation=quantized --m=1,20 --n=40 --k=256");
    let out = folder
        .succeeds(&format!("{command} --weights=q6_k,act-order-g32 --profiling-iterations=1"))
        .out;
    assert_eq!([out.matches("passed").count(), out.matches("x dense").count()], [4; 2], "{out}");
    let out =
        folder.succeeds(&format!("{command} --weights=block-fp8 --type=e4m3 --mode=trace")).out;
    assert!(out.contains("20x40x256 e4m3 by block-fp8"), "{out}");
    folder.fails(&format!("{command} --weights=int3-g32"), "as in int4-g128");
}

#[test]
fn a_quantised_product_s_kernel_can_be_emitted() {
    let folder = Folder::new();
    for (flags, text) in [
        ("--card t4 --m 1 --weights q4_k", "f16_u4-nested-biases"),
        ("--card webgpu --type f32 --weights act-order-g128", "f32_u4-g128-f32-zu8"),
        ("--card h100 --type e4m3 --weights block-fp8", "e4m3_e4m3-blocks"),
    ] {
        let out = folder.succeeds(&format!("emit {flags}")).out;
        assert!(out.contains(text), "{flags}: {}", &out[..400]);
    }
    folder.fails("emit --card t4 --k 100 --weights q4_k", "256");
}
