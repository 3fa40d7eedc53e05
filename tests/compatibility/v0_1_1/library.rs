//! Programs that keep a model on the device.

use warptile::{
    Activation, Attention, BackendKind, Combine, Conv, Device, E4M3, Gather, Gemm, GgufType, Graph,
    Map, Norm, Pool, Quantize, Quantized, Reduce, Reduction, Result, Route, Scatter, Softmax,
    Tensor, TopK, acc, column, f16,
    formats::{Checkpoint, Floats, GptqFormat, Groups, Offsets},
    load, previous,
};

fn cpu() -> Result<Device> {
    Device::options().backend(BackendKind::Cpu).threads(1).open()
}

#[test]
fn a_step_of_a_decoder_in_a_graph() -> Result<()> {
    let device = cpu()?;
    let table = Tensor::from_slice(&device, [2, 2], &[3f32, -3., 0., 0.])?;
    let (token, place) =
        (Tensor::from_slice(&device, [1], &[0])?, Tensor::from_slice(&device, [1], &[1])?);
    let [mut x, mut y] = [Tensor::<f32>::zeros(&device, [1, 2])?, Tensor::zeros(&device, [1, 2])?];
    let (mut cache, mut next) = (Tensor::<f32>::zeros(&device, [2, 2])?, token.try_clone()?);

    let launches = [
        Gather::new(&table, &token).bind(&mut x)?,
        Norm::rms(previous()).epsilon(0.0).bind(&mut x)?,
        Scatter::new(&x, &place).bind(&mut cache)?,
        Attention::new(&x, &cache, &cache).scale(0.0).causal().bind(&mut y)?,
        Map::new(load(&y) * 2 + 3 * column()).bind(&mut x)?,
        Softmax::new(&x).bind(&mut y)?,
        Reduce::argmax(&y).bind(&mut next)?,
    ];
    Graph::new(&device, [Graph::new(&device, launches)?])?.run()?;
    assert_eq!((x.to_vec()?, next.to_vec()?), (vec![1., 2.], vec![1]));
    Ok(())
}

#[test]
fn a_mixture_of_experts() -> Result<()> {
    let device = cpu()?;
    let x = Tensor::from_slice(&device, [2, 1], &[1f32, 2.])?;
    let logits = Tensor::from_slice(&device, [2, 2], &[1f32, 5., 7., 2.])?;
    let experts = Tensor::from_slice(&device, [2, 1, 1], &[10f32, 100.])?;
    let floats = || Tensor::<f32>::zeros(&device, [2, 1]);
    let (mut shares, mut made, mut y) = (floats()?, floats()?, floats()?);
    let (mut choices, mut rows) =
        (Tensor::<i32>::zeros(&device, [2, 1])?, Tensor::<i32>::zeros(&device, [2, 1])?);
    let (mut ends, mut tokens) =
        (Tensor::<i32>::zeros(&device, [2])?, Tensor::<i32>::zeros(&device, [2])?);

    TopK::new(&logits, 1).run(&mut shares, &mut choices)?;
    Route::new(&choices).run(&mut ends, &mut tokens, &mut rows)?;
    Gemm::new(&x, &experts).groups(&ends).gather(&tokens).zero_rest().run(&mut made)?;
    Combine::new(&made, &rows, &shares).run(&mut y)?;
    assert_eq!(y.to_vec()?, [500., 140.]);
    Ok(())
}

#[test]
fn views_and_further_outputs() -> Result<()> {
    let device = cpu()?;
    let x = Tensor::from_slice(&device, [4], &[1f32, 2., 3., 4.])?;
    let matrix = x.view().reshape([2, 2])?.permute([1, 0])?;
    let (mut all, mut places) =
        (Tensor::<f32>::zeros(&device, [2, 3])?, Tensor::<i32>::zeros(&device, [2])?);
    let (whole, least) = all.view_mut().split_columns(2)?;

    let gemm = Gemm::new(matrix, matrix).epilogue(-acc().save(whole));
    gemm.reduce_rows(Reduction::Min).indices(&mut places).run(least)?;
    assert_eq!(
        (all.to_vec()?, places.to_vec()?),
        (vec![7., 15., -15., 10., 22., -22.], vec![1, 1])
    );

    let gated = Gemm::new(matrix, matrix).gated(Activation::Relu).batch_invariant();
    let workspace = |bytes| Tensor::zeros(&device, [bytes]);
    gated.bind_allocating(all.view_mut().slice(1, ..1)?, workspace)?.run()?;
    assert_eq!(all.view().columns(..1)?.to_vec()?, [105., 220.]);
    Ok(())
}

#[test]
fn a_convolution_and_its_pooling() -> Result<()> {
    let device = cpu()?;
    let signal = Tensor::from_slice(&device, [1, 4, 1], &[1f32, 2., 3., 4.])?;
    let filter = Tensor::from_slice(&device, [1, 2, 1], &[1f32, 10.])?;
    let conv = Conv::new(&signal, &filter).stride(1).padding([1]).padding_after(0).groups(1);
    let mut y = Tensor::<f32>::zeros(&device, conv.output_shape()?)?;
    let mut pooled = Tensor::<f32>::zeros(&device, [1, 2, 1])?;

    assert!(conv.plan(&y)?.to_string().contains("conv1d"));
    conv.run(&mut y)?;
    Pool::average(&y, 2).run(&mut pooled)?;
    assert_eq!(pooled.to_vec()?, [15.5, 37.5]);
    Ok(())
}

#[test]
fn weights_of_each_format() -> Result<()> {
    let (device, extents, scales) = (cpu()?, [8, 32], Floats::F32(&[0.5; 8]));
    let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[2; 32]].concat();
    let (qweight, qzeros) = (&[0x2222_2222; 32], &[0]);
    let layer = Checkpoint { qweight, qzeros, scales, g_idx: None, group_size: None };
    let groups = Groups { bits: 4, size: 32, codes: &[0xaa; 128], scales, offsets: Offsets::None };
    let codes = [E4M3::from_bits(0x40); 256];
    let fp8 = Quantized::from_block_fp8(&device, extents, &codes, Floats::F32(&[0.5]))?;
    let x = Tensor::from_slice(&device, [1, 32], &[14f32; 32])?;
    let mut y = Tensor::<i32>::zeros(&device, [1, 8])?;

    for w in [
        Quantized::from_gguf(&device, GgufType::Q8_0, extents, &block.repeat(8))?,
        Quantized::from_gptq(&device, extents, layer, GptqFormat::V2)?,
        Quantized::from_awq(&device, extents, layer)?,
        Quantized::from_groups(&device, extents, groups)?,
        Quantized::from_floats(&device, extents, Floats::F32(&[1.0; 256]), 8, 32)?,
    ] {
        Gemm::quantized(&x, &w).run(&mut y)?;
        assert_eq!(y.to_vec()?, [448; 8], "{w:?}");
    }
    let (mut codes, mut scales) =
        (Tensor::<E4M3>::zeros(&device, [1, 32])?, Tensor::<f32>::zeros(&device, [1, 1])?);
    Quantize::new(&x).run(&mut codes, &mut scales)?;
    Gemm::quantized(&codes, &fp8).a_scales(&scales).alpha(2).run(&mut y)?;
    assert_eq!(y.to_vec()?, [896; 8]);
    Ok(())
}
