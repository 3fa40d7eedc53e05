//! What the kernels that load their factors straight into registers share.

use crate::{
    base::{caps::Caps, error::Result},
    codegen::{
        cuda::{assemble, element},
        header::Header,
        interface::Role,
        language::Language,
        source::{Needs, Source},
        weights::Decoding,
        wgsl::{Shader, shader},
    },
    ops::gemm::{Multiply, order::TileOrder},
};

/// A main loop, as WGSL texts and as the names of CUDA files.
type Files<'a> = (&'a [&'a str], &'a [&'a str]);

/// `header` and a main loop, which may decode B.
pub(super) fn source(
    mut header: Header,
    spec @ Multiply { interface, .. }: &Multiply,
    (decoding, (wgsl, cuda)): (Option<Decoding>, Files),
    needs: Needs,
    caps: &Caps,
) -> Result<Source> {
    let is_grid = spec.kernel.family.recipe().order(spec.factors) == TileOrder::Grid;
    let text = match Language::of(caps) {
        Language::Wgsl => {
            let mut shader = Shader::new(header, interface, caps)?;
            shader.bind_runs(Role::A);
            match decoding {
                Some(own) => own.include(&mut shader, Role::B, shader!("load/weight_patches")),
                None => shader.bind_runs(Role::B),
            }
            match is_grid {
                true => spec.irregular.include(&mut shader),
                false => shader.include(&[shader!("order/regular")]),
            }
            shader.include(wgsl);
            shader.text()?
        }
        Language::Cuda => {
            header.alias("FactorA", element(interface.tensor(Role::A).ty));
            header.alias("FactorB", element(interface.tensor(Role::B).ty));
            decoding.iter().for_each(|decoding| decoding.describe_in_cuda(&mut header));
            assemble(header, interface, &[&spec.irregular.cuda_files(), cuda].concat())
        }
    };
    Ok(Source { name: spec.name(), text, needs, instruction: None })
}
