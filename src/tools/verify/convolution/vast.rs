//! Images with more than 2³¹ elements in all, as results and as inputs.

use std::fmt;

use half::f16;

use crate::{
    api::{
        conv::{Conv, Pool},
        device::Device,
        tensor::Tensor,
    },
    base::{error::Result, numeric::ElementType},
    ops::gemm::Kernel,
    tools::verify::group::{Check, Running, Verdict},
};

const IMAGES: usize = 33;
const SIDE: usize = 1024;
const CHANNELS: usize = 64;

/// Every pixel of image n holds n + 1.
#[derive(Debug)]
pub(in crate::tools::verify) struct VastImages;

/// Whether the last row of each image holds so many times its number.
fn holds(images: &Tensor<f16>, times: usize, what: &str) -> Result<Verdict> {
    let side = images.view().shape()[1];
    for image in 0..IMAGES {
        let found = images.view().slice(0, image..=image)?.slice(1, side - 1..)?.to_f64_vec()?;
        if let Some(wrong) = found.into_iter().find(|&x| x != (times * (image + 1)) as f64) {
            return Ok(Err(format!("{what} gives {wrong} in image {image}")));
        }
    }
    Ok(Ok(()))
}

/// Unless it `runs`, it only plans.
fn check(device: &Device, runs: bool) -> Result<Verdict> {
    let zeros = |side, channels| Tensor::<f16>::zeros(device, [IMAGES, side, side, channels]);
    let (mut thin, mut vast, mut small) =
        (zeros(SIDE, 1)?, zeros(SIDE, CHANNELS)?, zeros(SIDE / 2, CHANNELS)?);
    let mut ones = Tensor::<f16>::zeros(device, [CHANNELS, 2, 2, CHANNELS])?;
    if runs {
        ones.view_mut().fill(1)?;
        (0..IMAGES).try_for_each(|n| thin.view_mut().slice(0, n..=n)?.fill(n as f32 + 1.0))?;
    }
    let filters = |height| ones.view().slice(1, ..height)?.rows(..1)?.columns(..1);
    macro_rules! judge {
        ($operator:expr => $output:ident, $times:expr, $what:literal) => {
            match runs {
                true => {
                    $operator.run(&mut $output).and_then(|()| holds(&$output, $times, $what))?
                }
                false => $operator.plan(&$output).map(|_| Ok(()))?,
            }
        };
    }
    let tall = Conv::new(&thin, filters(2)?).padding([1, 0]).padding_after(0);
    let verdicts = [
        judge!(Conv::new(&thin, filters(1)?) => vast, 1, "a 1x1 filter"),
        judge!(Conv::new(&vast, &ones).stride(2) => small, 4 * CHANNELS, "a 2x2 filter"),
        judge!(Pool::max(&vast, 2) => small, 1, "pooling"),
        judge!(tall => vast, 2, "a 2x1 filter"),
    ];
    Ok(verdicts.into_iter().collect())
}

impl Check for VastImages {
    fn name(&self) -> &'static str {
        "images past 2^31 elements"
    }

    fn types(&self) -> [ElementType; 2] {
        [ElementType::F16; 2]
    }

    fn largest_buffer(&self) -> usize {
        (2 * IMAGES * CHANNELS).saturating_mul(SIDE * SIDE)
    }

    fn compile(&self, device: &Device, _: Option<Kernel>) -> Result<()> {
        check(device, false).map(drop)
    }

    fn run<'a>(&'a self, device: &'a Device, _: Option<Kernel>) -> Running<'a> {
        Box::pin(async move { check(device, true) })
    }
}

impl fmt::Display for VastImages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{IMAGES} images of {SIDE}x{SIDE}x{CHANNELS} f16")
    }
}
