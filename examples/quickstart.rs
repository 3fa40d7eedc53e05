//! One layer of a network, `y = relu(x·wᵀ + bias)`, on the best device that this machine has.

use warptile::{Activation, Device, Gemm, Tensor, f16};

fn main() -> warptile::Result<()> {
    let device = Device::open()?;
    println!("{}", device.info());

    // Two inputs of three features, and a row of weights for each of two outputs.
    let x = Tensor::from_slice(&device, [2, 3], &[1., 2., 3., 4., 5., 6.].map(f16::from_f32))?;
    let w = Tensor::from_slice(&device, [2, 3], &[1., 0., 1., 1., -1., 0.].map(f16::from_f32))?;
    let bias = Tensor::from_slice(&device, [2], &[0.5f32, 0.5])?;
    let mut y = Tensor::<f32>::zeros(&device, [2, 2])?;

    // The transpose is a view, and the bias and the activation run in the product's own kernel.
    let layer = Gemm::new(&x, w.t()).bias(&bias).activation(Activation::Relu);
    println!("{}", layer.plan(&y)?);
    layer.run(&mut y)?;

    // `run` only enqueues the work: this waits for it.
    let y = y.to_vec()?;
    println!("y = {y:?}");
    assert_eq!(y, [4.5, 0., 10.5, 0.]);
    Ok(())
}
