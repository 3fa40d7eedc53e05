//! What the kernels that load their factors straight into registers share.

use crate::{
    base::{caps::Caps, error::Result},
    codegen::{
        cuda::{assemble, element},
        header::Header,
        interface::Role,
        language::Language,
        source::{Needs, Source},
        wgsl::Shader,
    },
    ops::gemm::Multiply,
};

/// `header` and a main loop, which is given as WGSL texts and as the name of a CUDA file.
pub(super) fn source(
    mut header: Header,
    spec @ Multiply { interface, .. }: &Multiply,
    (wgsl, cuda): (&[&str], &str),
    needs: Needs,
    caps: &Caps,
) -> Result<Source> {
    let text = match Language::of(caps) {
        Language::Wgsl => {
            let mut shader = Shader::new(header, interface, caps)?;
            shader.bind_runs(Role::A);
            shader.bind_runs(Role::B);
            shader.include(wgsl);
            shader.text()?
        }
        Language::Cuda => {
            header.alias("FactorA", element(interface.tensor(Role::A).ty));
            header.alias("FactorB", element(interface.tensor(Role::B).ty));
            assemble(header, interface, &[cuda])
        }
    };
    Ok(Source { name: spec.name(), text, needs, instruction: None })
}
