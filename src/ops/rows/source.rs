//! The header of an operator on rows, and the files that follow it.

use super::{Block, Fold, Normalization, Phase, RowKernel, RowKind};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        numeric::ElementType::{self, F64},
    },
    codegen::{
        cuda,
        header::Header,
        interface::Role,
        language::Language,
        source::{Needs, Source},
        wgsl::{Shader, shader},
    },
};

impl RowKernel {
    pub fn source(&self, caps: &Caps) -> Result<Source> {
        let (Block { threads, run, runs }, interface) = (self.block, &self.interface);
        let (language, ty) = (Language::of(caps), interface.sum);
        let mut header = Header::new(language);
        header.interface(interface, false);
        header.constant("THREADS", threads);
        header.constant("RUN", run);
        header.constant("RUNS", runs);
        match self.kind {
            RowKind::Fold(fold) => fold.describe(ty, &mut header),
            RowKind::Normalize(_, Phase { merges, applies }) => {
                header.alias("Value", ty);
                header.flag("MERGES", merges);
                header.flag("APPLIES", applies);
                let lowest = if ty == F64 { f64::MIN } else { f32::MIN.into() };
                header.define("Value", "LOWEST", &format!("Value({lowest:e})"));
            }
        }
        // In CUDA each warp shares a state, and in WGSL each thread.
        let (text, states) = match language {
            Language::Cuda => {
                let own = match self.kind {
                    RowKind::Fold(fold) => [fold.cuda_file().into(), "rows/reduce.cuh".into()],
                    RowKind::Normalize(normalization, _) => {
                        [normalization.name(), "normalize"].map(|name| format!("rows/{name}.cuh"))
                    }
                };
                (cuda::assemble(header, interface, &[&own[0], &own[1]]), threads / 32)
            }
            Language::Wgsl => (self.wgsl(header, caps)?, threads),
        };
        let fields = match self.kind {
            RowKind::Fold(fold) => fold.state_fields(),
            RowKind::Normalize(Normalization::Layer, _) => 3,
            RowKind::Normalize(..) => 2,
        };
        let needs = Needs::new(threads, states * fields * ty.bits() / 8);
        Ok(Source { name: self.name(), text, needs, instruction: None })
    }

    fn wgsl(&self, header: Header, caps: &Caps) -> Result<String> {
        let (mut shader, ty) = (Shader::new(header, &self.interface, caps)?, self.interface.sum);
        let kernel = match self.kind {
            RowKind::Fold(fold) => {
                fold.include(ty, &mut shader);
                shader!("rows/reduce")
            }
            RowKind::Normalize(normalization, _) => {
                let own = match normalization {
                    Normalization::Softmax => shader!("rows/softmax"),
                    Normalization::Rms => shader!("rows/rms_norm"),
                    Normalization::Layer => shader!("rows/layer_norm"),
                };
                shader.include_typed(ty, &[own, shader!("rows/team")]);
                shader!("rows/normalize")
            }
        };
        shader.include_typed(ty, &[shader!("rows/segment"), kernel]);
        shader.text()
    }
}

/// A product that reduces its rows takes these too.
impl Fold {
    /// For values of type `ty`.
    pub fn describe(self, ty: ElementType, header: &mut Header) {
        header.alias("Value", ty);
        if let Self::Best { largest, nan_wins } = self {
            header.flag("LARGEST", largest);
            header.flag("NAN_WINS", nan_wins);
        }
    }

    /// Those of its `State`, each as wide as a value.
    pub fn state_fields(self) -> u32 {
        1 + u32::from(self.has_indices())
    }

    pub fn cuda_file(self) -> &'static str {
        match self {
            Self::Sum => "rows/sum.cuh",
            Self::Amax => "rows/amax.cuh",
            Self::Best { .. } => "rows/best.cuh",
        }
    }

    pub fn include(self, ty: ElementType, shader: &mut Shader) {
        if self.has_indices() {
            shader.bind_runs(Role::Indices);
        }
        let own = match self {
            Self::Sum => shader!("rows/sum"),
            Self::Amax => shader!("rows/amax"),
            Self::Best { .. } => shader!("rows/best"),
        };
        shader.include_typed(ty, &[own, shader!("rows/team")]);
    }
}
