//! A feed-forward layer with 4-bit weights: a gated product, and a product back to the stream.

use warptile::{Activation, Device, Gemm, Graph, Quantized, Tensor, formats::Floats};

const WIDTH: usize = 128;
const HIDDEN: usize = 256;

fn main() -> warptile::Result<()> {
    let device = Device::open()?;
    let noise = |len: usize, step: usize| -> Vec<f32> {
        (0..len).map(|i| (i * step % 1009) as f32 / 5040.0 - 0.1).collect()
    };
    // A model's file gives blocks for `Quantized::from_gguf`, or a layer for `from_gptq` or `from_awq`.
    let weights = |[n, k]: [usize; 2], step| {
        Quantized::from_floats(&device, [n, k], Floats::F32(&noise(n * k, step)), 4, 32)
    };
    let gate_and_up = Quantized::alternating_rows(
        &weights([HIDDEN, WIDTH], 37)?,
        &weights([HIDDEN, WIDTH], 101)?,
    )?;
    let down = weights([WIDTH, HIDDEN], 53)?;
    let x = Tensor::from_slice(&device, [1, WIDTH], &noise(WIDTH, 7))?;
    let mut hidden = Tensor::<f32>::zeros(&device, [1, HIDDEN])?;
    let mut y = Tensor::<f32>::zeros(&device, [1, WIDTH])?;

    let first = Gemm::quantized(&x, &gate_and_up).gated(Activation::Silu).bind(&mut hidden)?;
    let second = Gemm::quantized(&hidden, &down).c(&x).bind(&mut y)?;
    Graph::new(&device, [first, second])?.run()?;

    let mut dense = Tensor::<f32>::zeros(&device, down.extents())?;
    let mut expected = Tensor::<f32>::zeros(&device, [1, WIDTH])?;
    down.dequantize().run(&mut dense)?;
    Gemm::new(&hidden, dense.t()).c(&x).run(&mut expected)?;
    assert!(
        y.to_vec()?.iter().zip(expected.to_vec()?).all(|(y, expected)| (y - expected).abs() < 1e-6)
    );
    println!("{down:?} takes {} bytes on {}", down.bytes(), device.info().name);
    Ok(())
}
