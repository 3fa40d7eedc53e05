//! What the library parses, damaged at random. It is refused or usable, and nothing panics.

#[path = "../../src/bin/warptile/fuzz.rs"]
mod damage;

use damage::{damaged_text, seeded};
use proptest::{collection::vec, option, prelude::*, sample::select};
use warptile::{
    Device, E4M3, ErrorKind, Gemm, GgufType, Kernel, Quantized, Result, Tensor, f16,
    formats::{Checkpoint, Floats, GptqFormat, Groups, Offsets},
};

use crate::cpu;

/// Usually `right`, so that most draws get past the first check.
fn near(right: usize) -> impl Strategy<Value = usize> + Clone {
    let wrong = [0, 1, right.saturating_sub(1), right + 1, 2 * right, right / 2];
    prop_oneof![12 => Just(right), 1 => select(wrong.to_vec())]
}

fn extents() -> impl Strategy<Value = [usize; 2]> {
    let vast = select(&[1 << 31, 1 << 32, 1 << 61, usize::MAX][..]);
    [prop_oneof![20 => near(8), 1 => vast.clone()], prop_oneof![20 => near(256), 1 => vast]]
}

fn bytes(len: usize) -> impl Strategy<Value = Vec<u8>> {
    near(len).prop_flat_map(|len| vec(any::<u8>(), len))
}

fn floats(len: usize) -> impl Strategy<Value = Vec<f32>> {
    near(len).prop_flat_map(|len| vec(prop::num::f32::ANY, len))
}

fn assert_refused_or_decoded(weights: Result<Quantized>) {
    let decoded = weights.map(|weights| {
        let mut all = Tensor::<f32>::zeros(weights.device(), weights.extents())?;
        weights.dequantize().run(&mut all)
    });
    match decoded {
        Ok(outcome) => outcome.unwrap(),
        Err(why) => assert_ne!(why.kind(), ErrorKind::Internal, "{why}"),
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_kernel_s_name(
        text in damaged_text(
            &[
                "sm80_128x128x32_64x64_3_i16x8x16_b4",
                "sm90_128x256x64_64x256_4_c2x1_t",
                "cuda-skinny_1x8x1024_1x4x16_1",
                "wgsl-coop_64x64x32_32x32_1",
            ],
            &["_", "x", "1", "4096", "_c", "_t", "sm75", "-tiny"],
        ),
    ) {
        let Ok(kernel) = text.parse::<Kernel>() else { return Ok(()) };
        prop_assert_eq!(kernel.to_string().parse(), Ok(kernel));
        for card in ["h100", "nvidia-vulkan"] {
            let x = Tensor::<f16>::zeros(&Device::options().stand_in(card).open()?, [64, 64])?;
            let plan = Gemm::new(&x, x.t()).kernel(kernel).plan(&x);
            prop_assert!(plan.err().is_none_or(|why| why.kind() != ErrorKind::Internal));
        }
    }

    #[test]
    fn blocks_of_gguf(
        (ty, blocks) in select(GgufType::ALL)
            .prop_flat_map(|ty| (Just(ty), bytes(8 * 256 / ty.block_len() * ty.block_bytes()))),
        extents in extents(),
    ) {
        assert_refused_or_decoded(Quantized::from_gguf(&cpu(), ty, extents, &blocks));
    }

    #[test]
    fn a_layer_of_gptq_or_awq(
        (words, zeros, scales) in (near(256), near(8), floats(64)),
        g_idx in option::of(near(256).prop_map(|len| (0..len as i32).map(|at| at * 5 % 256 / 32))),
        stray in option::weighted(0.2, any::<i32>()),
        group_size in option::of(prop_oneof![near(32), Just(usize::MAX)]),
        extents in extents(),
    ) {
        let g_idx: Option<Vec<_>> =
            g_idx.map(|own| stray.into_iter().chain(own.skip(stray.iter().len())).collect());
        let (qweight, qzeros) = (&vec![-0x1234_5678; words], &vec![-1; zeros]);
        let (scales, g_idx) = (Floats::F32(&scales), g_idx.as_deref());
        let layer = Checkpoint { qweight, qzeros, scales, g_idx, group_size };
        assert_refused_or_decoded(Quantized::from_gptq(&cpu(), extents, layer, GptqFormat::V1));
        assert_refused_or_decoded(Quantized::from_awq(&cpu(), extents, layer));
    }

    #[test]
    fn groups_of_codes(
        (bits, codes, zeros) in select(&[0, 3, 4, 4, 5, 6, 8, 64][..])
            .prop_flat_map(|bits| (Just(bits as u32), bytes(256 * bits), bytes(8 * bits))),
        size in prop_oneof![9 => near(32), 1 => select(&[1 << 31, 1 << 32, usize::MAX][..])],
        (scales, others) in (floats(64), floats(64)),
        extents in extents(),
    ) {
        let (scales, others) = (Floats::F32(&scales), Floats::F32(&others));
        let packed = Offsets::PackedZeroPoints(&zeros);
        for offsets in [Offsets::None, packed, Offsets::ZeroPoints(others), Offsets::Biases(others)] {
            let groups = Groups { bits, size, codes: &codes, scales, offsets };
            assert_refused_or_decoded(Quantized::from_groups(&cpu(), extents, groups));
        }
        let values = Floats::F32(&[1.5; 8 * 256]);
        assert_refused_or_decoded(Quantized::from_floats(&cpu(), extents, values, bits, size));
    }

    #[test]
    fn blocks_of_fp8((codes, scales, extents) in (bytes(8 * 256), floats(2), extents())) {
        let codes: Vec<_> = codes.into_iter().map(E4M3::from_bits).collect();
        let weights = Quantized::from_block_fp8(&cpu(), extents, &codes, Floats::F32(&scales));
        assert_refused_or_decoded(weights);
    }
}
