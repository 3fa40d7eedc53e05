//! `cpu`: the backend cuts D into its own tasks, so this only orients a product and splits its K.

use crate::{
    base::{
        caps::{Api, Caps},
        error::{Result, ensure, error},
        operand::Operand,
    },
    codegen::{interface::Access, source::Source, tile::Major},
    ops::gemm::{
        Factors, Family, Kernel, Multiply, Problem,
        cost::Model,
        recipe::{Loading, Recipe},
    },
    schedule::im2col::Im2col,
};

/// Up to this many rows of A, the CPU streams B instead of packing it.
pub(crate) const FEW_CPU_ROWS: usize = 16;
/// About the least rows and columns of a task.
const TASK: f64 = 64.0;
/// Storing and adding a slice's sums takes as long as this many steps along K.
const SLICE_STEPS: f64 = 256.0;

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

    fn check_im2col(&self, _: Kernel, _: &Im2col) -> Result<()> {
        Ok(())
    }

    fn repacks(&self) -> bool {
        false
    }

    /// The few rows come first. A complex B is copied, so there a much smaller factor comes second.
    fn transposes(&self, problem: &Problem) -> bool {
        let [_, m, n, _] = problem.extents();
        if problem.a.ty.is_complex() { n / 16 > m } else { n <= FEW_CPU_ROWS && n < m }
    }

    fn time(&self, model: &Model, _: Kernel, _: f64, slices: f64) -> f64 {
        let [batch, m, n, k] = model.extents;
        let tasks = batch * (m / TASK).ceil() * (n / TASK).ceil() * slices;
        let work = batch * m * n * (k + SLICE_STEPS * slices);
        work / model.peak / tasks.clamp(1.0, model.processors)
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
