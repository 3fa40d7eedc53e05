//! The pass that makes cuBLAS's product a layer, with the bias and the residual that it reads.

use std::{
    ptr::{from_ref, null_mut},
    sync::Arc,
};

use cudarc::driver::sys::{self, CUfunction, CUmodule, CUstream};

use super::{Call, Context, Memory};
use crate::{
    backend::cuda::{driver::check, toolchain::Toolchain},
    base::{
        error::{Result, ensure, error},
        numeric::ElementType::{self, BF16, F16, F32},
    },
};

const THREADS: u32 = 256;

pub(super) struct Layer {
    context: Arc<Context>,
    module: CUmodule,
    /// For a plain product, and for one that has had its bias and activation.
    functions: [CUfunction; 2],
    bias: Memory,
    residual: Memory,
    /// D's 16-byte runs. The last may reach into the padding before the next copy.
    runs: u32,
    /// Those of one row, if rows are whole runs.
    runs_per_row: Option<u32>,
}

impl Layer {
    pub fn new(context: &Arc<Context>, call: &Call, bias: &[u8], residual: &[u8]) -> Result<Self> {
        let [first, _, d] = call.matrices;
        // cuBLASLt's bias runs along its own rows, which are our columns only if A and B swapped.
        ensure!(
            first.operand == 1 && matches!(d.ty, F16 | BF16 | F32),
            NotSupported,
            "cuBLAS makes a layer only of a row-major D of f16, bf16 or f32"
        );
        let (row, width) = (d.rows as u32, d.ty.per_vector());
        let elements = d.batch_stride() as u64 * call.extents[0] as u64;
        let runs = u32::try_from(elements.div_ceil(width.into()))
            .map_err(|_| error!(NotSupported, "D is too large for the pass after cuBLAS"))?;
        let upload = |bytes: &[u8]| {
            Memory::zeroed(context, bytes.len()).and_then(|to| to.write(bytes).map(|()| to))
        };
        let mut layer = Self {
            context: context.clone(),
            module: null_mut(),
            functions: [null_mut(); 2],
            bias: upload(bias)?,
            residual: upload(residual)?,
            runs,
            runs_per_row: row.is_multiple_of(width).then_some(row / width),
        };

        let mut code = compile(&Toolchain::for_card(&context.card)?, d.ty)?;
        code.push(0);
        let (_current, action) = (context.enter()?, "load the pass after cuBLAS");
        // SAFETY: a CUBIN holds its own length, PTX ends at the zero just added, and the names are
        // C strings.
        unsafe {
            check(sys::cuModuleLoadData(&mut layer.module, code.as_ptr().cast()), action)?;
            let names = [c"whole_epilogue", c"add_residual"];
            for (function, name) in layer.functions.iter_mut().zip(names) {
                check(sys::cuModuleGetFunction(function, layer.module, name.as_ptr()), action)?;
            }
        }
        Ok(layer)
    }

    pub fn bias_address(&self) -> u64 {
        self.bias.address()
    }

    /// Enqueues the pass over `d`, which has had its bias and activation if it is `activated`.
    ///
    /// # Safety
    ///
    /// The context must be current, and `stream` one of its own. `d` must be a copy of D, and
    /// `offset` the byte at which a copy of the residual starts, both padded to 16 bytes.
    pub unsafe fn finish(
        &self,
        activated: bool,
        d: u64,
        offset: usize,
        stream: CUstream,
    ) -> Result<()> {
        let whole = activated || self.runs_per_row.is_some();
        ensure!(whole, NotSupported, "the bias is added only to rows of whole 16-byte vectors");
        let addresses = [d, self.residual.address() + offset as u64, self.bias.address()];
        let counts = [self.runs, self.runs_per_row.unwrap_or(1)];
        let mut arguments: Vec<_> = (addresses.iter().map(|x| from_ref(x).cast_mut().cast()))
            .chain(counts.iter().map(|x| from_ref(x).cast_mut().cast()))
            .collect();
        let (function, blocks) =
            (self.functions[usize::from(activated)], self.runs.div_ceil(THREADS));
        #[rustfmt::skip]
        // SAFETY: these are the kernel's five arguments, which the driver copies before it returns.
        let status = unsafe {
            sys::cuLaunchKernel(
                function, blocks, 1, 1, THREADS, 1, 1, 0, stream,
                arguments.as_mut_ptr(), null_mut(),
            )
        };
        check(status, "launch the pass after cuBLAS")
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        if !self.module.is_null() {
            _ = self.context.wait();
            // SAFETY: the module is ours alone, and none of its kernels is still running.
            _ = self
                .context
                .call("unload a kernel", || unsafe { sys::cuModuleUnload(self.module) });
        }
    }
}

fn compile(toolchain: &Toolchain, ty: ElementType) -> Result<Vec<u8>> {
    let (ty, body) = (ty.name().to_uppercase(), include_str!("layer.cu"));
    toolchain.code_of("layer", &format!("#include \"common/element.cuh\"\nusing T = {ty};\n{body}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn the_pass_moves_whole_vectors() {
        let found = Toolchain::for_arch(80);
        let Some(toolchain) = testing::need("nvrtc", "the pass after cuBLAS", found) else {
            return;
        };
        for ty in [F16, BF16, F32] {
            let ptx = String::from_utf8(compile(&toolchain, ty).unwrap()).unwrap();
            let accesses =
                ptx.lines().filter(|x| x.contains("ld.global") || x.contains("st.global"));
            assert_eq!(
                accesses.map(|x| x.contains(".v4.")).collect::<Vec<_>>(),
                [true; 7],
                "{ptx}"
            );
        }
    }
}
