//! ResNet-18, with each batch norm folded into the convolution before it.

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};
use warptile::{
    Conv, Device, Element, Expr, Gemm, Graph, Launch, Map, Pool, Shape, Tensor, acc, f16, load,
    previous,
};

pub const SIDE: usize = 224;
/// The mean and the deviation of ImageNet's red, green and blue.
const COLORS: [[f32; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
const EPSILON: f32 = 1e-5;

/// The graph, and the tensors at its two ends. Its launches keep all the others alive.
pub struct ResNet {
    graph: Graph,
    pixels: Tensor<u8>,
    logits: Tensor<f32>,
}

struct Builder<'a> {
    device: &'a Device,
    file: &'a SafeTensors<'a>,
    launches: Vec<Launch>,
}

impl ResNet {
    pub fn new(device: &Device, file: &SafeTensors) -> Result<Self> {
        let mut net = Builder { device, file, launches: vec![] };
        let pixels = Tensor::zeros(device, [1, SIDE, SIDE, 3])?;
        let [mean, deviation] = COLORS.map(|each| Tensor::from_slice(device, [3], &each));
        let mut x = Tensor::<f16>::zeros(device, pixels.shape())?;
        net.launches.push(Map::new((load(&pixels) / 255.0 - &mean?) / &deviation?).bind(&mut x)?);

        x = net.layer(["conv1", "bn1"], &x, 2, acc().relu())?;
        x = net.pool(Pool::max(&x, 3).stride(2).padding(1))?;
        for (stage, block) in (1..=4).flat_map(|stage| [(stage, 0), (stage, 1)]) {
            let [conv1, bn1, conv2, bn2, down, down_bn] =
                ["conv1", "bn1", "conv2", "bn2", "downsample.0", "downsample.1"]
                    .map(|part| format!("layer{stage}.{block}.{part}"));
            let stride = if stage > 1 && block == 0 { 2 } else { 1 };
            let inner = net.layer([&conv1, &bn1], &x, stride, acc().relu())?;
            if stride > 1 {
                x = net.layer([&down, &down_bn], &x, stride, acc())?;
            }
            x = net.layer([&conv2, &bn2], &inner, 1, (acc() + &x).relu())?;
        }
        x = net.pool(Pool::average(&x, &x.shape()[1..3]))?;

        let (weight, bias) =
            (net.stored("fc.weight")?.view().to_tensor::<f16>()?, net.stored("fc.bias")?);
        let mut logits = Tensor::zeros(device, bias.shape())?;
        net.launches.push(Gemm::new(&x, weight.t()).bias(&bias).bind(&mut logits)?);
        Ok(Self { graph: Graph::new(device, net.launches)?, pixels, logits })
    }

    /// The logits for rows of red, green and blue bytes.
    pub fn classify(&mut self, pixels: &[u8]) -> Result<Vec<f32>> {
        self.pixels.write(pixels)?;
        self.graph.run()?;
        Ok(self.logits.to_vec()?)
    }
}

impl Builder<'_> {
    fn stored(&self, name: &str) -> Result<Tensor<f32>> {
        let stored = self.file.tensor(name).with_context(|| format!("the model has no {name}"))?;
        ensure!(stored.dtype() == Dtype::F32, "{name} holds {}, not f32", stored.dtype());
        let shape = Shape::try_from(stored.shape())?;
        Ok(Tensor::from_packed_of(self.device, f32::TYPE, shape, stored.data())?.into_typed()?)
    }

    /// `then(norm(convolution(x)))` as one launch.
    fn layer(
        &mut self,
        [conv, norm]: [&str; 2],
        x: &Tensor<f16>,
        stride: usize,
        then: Expr,
    ) -> Result<Tensor<f16>> {
        let part = |name| self.stored(&format!("{norm}.{name}"));
        let (mut scale, mut bias) = (part("weight")?, part("bias")?);
        Map::new(previous() * (load(&part("running_var")?) + EPSILON).rsqrt()).run(&mut scale)?;
        Map::new(previous() - load(&scale) * &part("running_mean")?).run(&mut bias)?;

        // The file has the channels before the taps.
        let stored = self.stored(&format!("{conv}.weight"))?;
        let stored = stored.view().permute([0, 2, 3, 1])?;
        let (shape, mut filters) =
            (stored.shape(), Tensor::<f16>::zeros(self.device, stored.shape())?);
        Map::new(load(stored) * scale.view().reshape([shape[0], 1, 1, 1])?).run(&mut filters)?;

        let conv = Conv::new(x, &filters).stride(stride).padding(shape[1] / 2).bias(&bias);
        let mut y = Tensor::zeros(self.device, conv.output_shape()?)?;
        self.launches.push(conv.epilogue(then).bind(&mut y)?);
        Ok(y)
    }

    fn pool(&mut self, pool: Pool) -> Result<Tensor<f16>> {
        let mut y = Tensor::zeros(self.device, pool.output_shape()?)?;
        self.launches.push(pool.bind(&mut y)?);
        Ok(y)
    }
}
