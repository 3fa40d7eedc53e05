//! Where to multiply. NumPy saves `f64` by default, and many GPUs have none.

use anyhow::{Result, bail};
use warptile::{BackendKind, Device, ElementType, ErrorKind, Gemm, Tensor};

use super::types::is_double;
use crate::{DeviceFlags, product_flags::ProductFlags};

/// Those of a product's operands on the device.
#[derive(Clone, Copy)]
pub struct Types {
    pub factors: [ElementType; 2],
    /// C and the bias.
    pub terms: [Option<ElementType>; 2],
    pub output: ElementType,
}

/// Fails if no device multiplies these.
pub fn check_factors(factors: [ElementType; 2], flags: &ProductFlags) -> Result<()> {
    let device = cpu()?;
    let [a, b] = factors.map(|ty| Tensor::zeros_of(&device, ty, [0, 0]));
    Ok(flags.apply(Gemm::new(&a?, &b?)).candidates().map(drop)?)
}

/// The device that the flags ask for, or if they ask for none, the best that has these types.
pub fn open(flags: &DeviceFlags, types: Types) -> Result<Device> {
    or_the_cpu(flags.open()?, flags.backend().is_some() || flags.index.is_some(), types)
}

fn or_the_cpu(device: Device, named: bool, types: Types) -> Result<Device> {
    let lacks = |why: &warptile::Error| {
        why.kind() == ErrorKind::NotSupported && device.info().backend != BackendKind::Cpu
    };
    let Some(why) = types.plan(&device).err().filter(lacks) else { return Ok(device) };
    let after_the_sum = !types.factors.into_iter().any(is_double)
        && types.terms.into_iter().flatten().chain([types.output]).any(is_double);
    let advice = match after_the_sum {
        true => "--out-type f32 narrows C, the bias and D",
        false => "--type converts the factors",
    };
    if named {
        bail!("{why} ({advice}, and --backend cpu runs every type)");
    }
    note!("using the CPU, and not {}: {why} ({advice})", device.info().name);
    Ok(cpu()?)
}

fn cpu() -> warptile::Result<Device> {
    Device::options().backend(BackendKind::Cpu).open()
}

impl Types {
    /// An empty product, which compiles nothing.
    fn plan(self, device: &Device) -> warptile::Result<()> {
        let empty = |ty| Tensor::zeros_of(device, ty, [0, 0]);
        let ([a, b], [c, bias]) =
            (self.factors.map(empty), self.terms.map(|x| x.map(empty).transpose()));
        let (a, b, c, bias) = (a?, b?, c?, bias?);
        let gemm = bias.iter().fold(c.iter().fold(Gemm::new(&a, &b), Gemm::c), Gemm::bias);
        gemm.plan(&empty(self.output)?).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use warptile::ElementType::{CF64, F32, F64, I8, I32};

    use super::*;

    #[test]
    fn only_types_that_a_gpu_lacks_go_to_the_cpu() -> Result<()> {
        for (card, [factor, bias, output], complaint) in [
            ("m2-metal", [F32; 3], None),
            ("m2-metal", [F64; 3], Some(["A: f64", "--type converts"])),
            ("m2-metal", [F32, F32, CF64], Some(["D: cf64", "--out-type"])),
            ("m2-metal", [I8, F64, I32], Some(["the bias: f64", "--out-type f32"])),
            ("nvidia-vulkan", [F64; 3], None),
        ] {
            let types = Types { factors: [factor; 2], terms: [None, Some(bias)], output };
            let open = |named| or_the_cpu(Device::options().stand_in(card).open()?, named, types);
            assert_eq!(open(false)?.info().backend == BackendKind::Cpu, complaint.is_some());
            let why = open(true).err().map(|why| why.to_string()).unwrap_or_default();
            assert!(complaint.iter().flatten().all(|text| why.contains(text)), "{why}");
        }
        Ok(())
    }
}
