//! `cpu`: blocks of D as work for threads. `matrixmultiply` tiles within them.

use crate::{
    base::{
        caps::{Api, Caps},
        error::{Result, ensure, error},
        operand::Operand,
    },
    codegen::{interface::Access, source::Source, tile::Major},
    ops::gemm::{
        Factors, Family, Kernel, Multiply,
        recipe::{Loading, Recipe},
    },
};

pub(crate) struct Cpu;

impl Recipe for Cpu {
    fn instructions(&self, _: Factors, caps: &Caps) -> Result<Vec<[u32; 3]>> {
        ensure!(caps.api == Api::Cpu, NotSupported, "it runs on the cpu backend");
        Ok(vec![[1; 3]])
    }

    fn peak(&self, _: Factors, _: &Caps) -> f64 {
        16.0
    }

    fn shipped(&self, _: Factors, _: &Caps) -> Vec<Kernel> {
        vec![Family::Cpu.kernel(([256, 256, 256], [256, 256], 1))]
    }

    fn loading(&self, _: Operand, _: &Caps) -> Loading {
        Loading { major: Major::K, access: Access::Strided, repack: false }
    }

    fn repacks(&self) -> bool {
        false
    }

    fn check(&self, kernel: Kernel, factors: Factors, caps: &Caps) -> Result<()> {
        self.instructions(factors, caps)
            .map_err(|why| why.context(format!("cannot use {kernel}")))?;
        let only = self.shipped(factors, caps)[0];
        ensure!(kernel == only, NotSupported, "cannot use {kernel}: the CPU has only {only}");
        Ok(())
    }

    fn source(&self, _: &Multiply, _: &Caps) -> Result<Source> {
        Err(error!(NotSupported, "the CPU has no kernel source"))
    }
}
