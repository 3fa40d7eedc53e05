//! Every operator on a CUDA device, with its kernel and its split named wherever it has a choice.

use warptile::{
    Activation, Attention, Combine, Conv, Device, Dynamic,
    ElementType::{self, *},
    Gather, Gemm, GgufType, Kernel, Map, Norm, Pool, Precision, Quantize, Quantized, Reduce,
    Reduction, Result, Route, Scatter, Shape, Softmax, SplitK, Tensor, TopK, Triangle, acc, column,
    formats::Floats,
    load, row,
};

/// Calls `done` after each, with its name. The card's capability is 75 or 90.
pub fn run_all(device: &Device, arch: u32, mut done: impl FnMut(&str)) -> Result<()> {
    let zeros = |ty: ElementType, shape: &[usize]| -> Result<Tensor<Dynamic>> {
        Tensor::zeros_of(device, ty, Shape::try_from(shape)?)
    };
    let kernel = |names: [&str; 2]| names[usize::from(arch == 90)].parse::<Kernel>();
    let tiled = kernel(["sm75_128x128x32_64x64_2", "sm90_128x256x64_64x256_4_c1x2"])?;
    let (x, w) = (zeros(F16, &[300, 512])?, zeros(F16, &[768, 512])?);
    let (mut y, mut saved) = (zeros(F16, &[300, 768])?, zeros(F32, &[300, 768])?);
    let (rows, ends, mut places) = (zeros(I32, &[300])?, zeros(I32, &[3])?, zeros(I32, &[300])?);
    macro_rules! each {
        ($($name:literal => $work:expr;)*) => {$($work?; done($name);)*};
    }

    let whole = |gemm| Gemm::kernel(gemm, tiled).split_k(SplitK::Parallel(1));
    let gemm = whole(Gemm::new(&x, w.t()));
    let (experts, heads) = (w.view().reshape([3, 256, 512])?, x.view().reshape([2, 150, 8, 64])?);
    let heads = heads.permute([0, 2, 1, 3])?;
    let (wide, narrow) = (zeros(F32, &[300, 512])?, zeros(BF16, &[300, 512])?);
    let (tall, mut square) = (zeros(F16, &[2304, 4096])?, zeros(F32, &[300, 300])?);
    let split = kernel(["sm75_128x128x32_64x32_2", "sm90_128x128x64_64x128_3_c2x1"])?;
    each! {
        "stream-K" => whole(Gemm::new(&tall, tall.t()))
            .split_k(SplitK::Stream)
            .run(&mut zeros(F16, &[2304, 2304])?);
        "split f32" => whole(Gemm::new(&wide, wide.t()))
            .kernel(split)
            .precision(Precision::SplitF32)
            .run(&mut square);
        "scaled bf16" => whole(Gemm::new(&narrow, narrow.t()))
            .precision(Precision::ScaledBf16)
            .run(&mut square);
        "batch-invariant" => gemm.clone().batch_invariant().run(&mut y);
        "batch and heads" => whole(Gemm::new(heads, heads.t()))
            .run(&mut zeros(F16, &[2, 8, 150, 150])?);
        "gated" => gemm.clone().gated(Activation::Silu).run(&mut zeros(F16, &[300, 384])?);
        "second output" => gemm.clone().epilogue(acc().save(&mut saved) + row()).run(&mut y);
        "reduced" => gemm
            .clone()
            .reduce_rows(Reduction::Min)
            .indices(&mut places)
            .run(&mut zeros(F32, &[300])?);
        "grouped" => whole(Gemm::new(&x, experts.t()))
            .groups(&ends)
            .gather(&rows)
            .scatter(&rows)
            .run(&mut zeros(F16, &[300, 256])?);
        "triangle" => whole(Gemm::new(&x, x.t()))
            .triangle(Triangle::Lower)
            .mirrored()
            .run(&mut square);
    }
    let mut other = zeros(F16, &[300, 768])?;
    let listed = gemm.clone().kernel("sm75_64x64x32_32x32_2".parse()?);
    each!("list" => Gemm::bind_list(device, [(&listed, &mut y), (&listed, &mut other)])?.run(););

    let q4_k = Quantized::from_gguf(device, GgufType::Q4K, [768, 512], &vec![0; 768 * 2 * 144])?;
    let values = vec![0.0; 768 * 512];
    let int4 = Quantized::from_floats(device, [768, 512], Floats::F32(&values), 4, 128)?;
    let codes = vec![Default::default(); 768 * 512];
    let fp8 = Quantized::from_block_fp8(device, [768, 512], &codes, Floats::F32(&[1.0; 24]))?;
    let (mut codes, mut scales) = (zeros(E4M3, &[300, 512])?, zeros(F32, &[300, 4])?);
    let decoding = kernel(["sm75_256x128x32_64x64_2", "sm90_256x128x64_256x64_4_c1x2"])?;
    let scaling = kernel(["cuda-simt_128x64x8_32x64_2", "sm90_128x128x128_64x128_5_c2x1"])?;
    each! {
        "by Q4_K" => whole(Gemm::quantized(&x, &q4_k)).kernel(decoding).run(&mut y);
        "one row by groups" => whole(Gemm::quantized(x.view().rows(..1)?, &int4))
            .kernel("cuda-skinny_8x16x512_8x16x128_1".parse()?)
            .run(y.view_mut().rows(..1)?);
        "quantize" => Quantize::new(&x).run(&mut codes, &mut scales);
        "by blocks of FP8" => whole(Gemm::quantized(&codes, &fp8))
            .kernel(scaling)
            .a_scales(&scales)
            .run(&mut y);
        "dequantize" => q4_k.dequantize().run(&mut zeros(F16, &[768, 512])?);
        "gather from Q4_K" => Gather::quantized(&q4_k, &rows).run(&mut zeros(F16, &[300, 512])?);
    }

    let (mut attended, mut sums) = (zeros(F16, &[2, 8, 150, 64])?, zeros(F32, &[2, 8, 1])?);
    let (pages, table) = (zeros(F16, &[40, 2, 16, 64])?, zeros(I32, &[2, 20])?);
    let (lengths, sinks) = (zeros(I32, &[2])?, zeros(F32, &[8])?);
    let packed = x.view().reshape([300, 8, 64])?.permute([1, 0, 2])?;
    let many = kernel(["sm75_128x64x64_16x64_1", "sm90_128x128x64_64x128_3"])?;
    let few = kernel(["sm75_64x32x64_16x32_1", "sm90_16x128x64_16x32_3"])?;
    let attention = Attention::new(heads, heads, heads).split_keys(1);
    each! {
        "causal attention" => attention.clone().kernel(many).causal().run(&mut attended);
        "masked attention" => attention
            .kernel(few)
            .mask(row().less(column()))
            .soft_cap(30.0)
            .run(&mut attended);
        "packed attention" => Attention::new(packed, packed, packed)
            .packed_queries(&ends)
            .packed_keys(&ends)
            .kernel(many)
            .split_keys(1)
            .run(&mut zeros(F16, &[8, 300, 64])?);
        "paged attention" => Attention::new(heads.rows(..1)?, &pages, &pages)
            .block_table(&table)
            .key_lengths(&lengths)
            .sinks(&sinks)
            .log_sum_exp(&mut sums)
            .kernel(few)
            .split_keys(2)
            .run(attended.view_mut().rows(..1)?);
    }

    let (image, filters) = (zeros(F16, &[2, 12, 12, 64])?, zeros(F16, &[64, 3, 3, 64])?);
    let (mut same, mut half) = (zeros(F16, &[2, 12, 12, 64])?, zeros(F16, &[2, 6, 6, 64])?);
    let sliding = kernel(["sm75_64x64x32_32x32_2", "sm90_64x64x64_64x64_12"])?;
    let conv = Conv::new(&image, &filters).padding(1).kernel(sliding).split_k(SplitK::Parallel(1));
    each! {
        "convolution" => conv.clone().activation(Activation::Relu).run(&mut same);
        "transposed convolution" => conv.transposed().run(&mut same);
        "depthwise convolution" => Conv::new(&image, &zeros(F16, &[64, 3, 3, 1])?)
            .groups(64)
            .padding(1)
            .run(&mut same);
        "max pooling" => Pool::max(&image, 2).run(&mut half);
        "average pooling" => Pool::average(&image, 2).run(&mut half);
    }

    let (mut like, mut residual) = (zeros(F16, &[300, 512])?, zeros(F16, &[300, 512])?);
    let (long, weight) = (zeros(F32, &[2, 100_000])?, zeros(F16, &[512])?);
    let (mut shares, mut choices) = (zeros(F32, &[300, 2])?, zeros(I32, &[300, 2])?);
    let (mut tokens, mut sorted) = (zeros(I32, &[600])?, zeros(I32, &[300, 2])?);
    each! {
        "map" => Map::new(load(&x).sin() * &wide + column()).run(&mut like);
        "softmax" => Softmax::new(&x).run(&mut like);
        "softmax of long rows" => Softmax::new(&long).run(&mut zeros(F32, &[2, 100_000])?);
        "RMS norm" => Norm::rms(&x).weight(&weight).residual(&mut residual).run(&mut like);
        "layer norm" => Norm::layer(&x).weight(&weight).bias(&weight).run(&mut like);
        "mean" => Reduce::mean(&x).run(&mut zeros(F32, &[300])?);
        "argmax of long rows" => Reduce::argmax(&long).run(&mut zeros(I32, &[2])?);
        "top-k" => TopK::new(&x, 2).run(&mut shares, &mut choices);
        "route" => Route::new(&choices).run(&mut zeros(I32, &[3])?, &mut tokens, &mut sorted);
        "combine" => Combine::new(&w, &sorted, &shares).run(&mut like);
        "gather" => Gather::new(&w, &rows).run(&mut like);
        "scatter" => Scatter::new(&x, &rows).epilogue(acc() + row()).run(&mut like);
    }
    Ok(())
}
