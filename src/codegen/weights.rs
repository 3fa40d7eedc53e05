//! What `load/weights` is told of an encoding, in either language.

use super::{
    cuda::element,
    header::Header,
    interface::Role,
    wgsl::{Shader, shader},
};
use crate::base::{
    numeric::ElementType::{self, BF16, E4M3, F32, I8, I32, U8},
    quantized::{CHUNK, Code, Encoding, Offset, Plane},
};

/// How a kernel takes its weights.
#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    pub encoding: Encoding,
    /// How many adjacent ones a thread fetches at once: a power of two, from 4 to a chunk.
    pub run: u32,
    /// What they become.
    pub ty: ElementType,
}

impl Decoding {
    /// What stands for a plane that is absent.
    const NO_PLANE: Plane = Plane { ty: F32, span: CHUNK };

    /// The words in a run's codes, its high bits, its scales and its offsets.
    pub fn words(self) -> [u32; 4] {
        let [low, high] = self.encoding.code.split().map(|bits| bits as u32 * self.run);
        let fields = |plane: Option<Plane>| {
            plane.map_or(0, |Plane { ty, span }| ty.bits() * self.run.div_ceil(span as u32))
        };
        [low, high, fields(self.encoding.scales()), fields(self.encoding.offsets())]
            .map(|bits| bits.div_ceil(32))
    }

    /// The types of a code, a scale and an offset. Codes that are not bytes become `u8`.
    fn types(self) -> [ElementType; 3] {
        let planes = [self.encoding.scales(), self.encoding.offsets()];
        let [scale, offset] = planes.map(|plane| plane.unwrap_or(Self::NO_PLANE).ty);
        [if let Code::Byte(ty) = self.encoding.code { ty } else { U8 }, scale, offset]
    }

    fn describe(self, header: &mut Header) {
        let Self { encoding: encoding @ Encoding { code, .. }, run, .. } = self;
        // Signed levels are raised, so that every whole level is an unsigned byte less a zero point.
        let raise = match code {
            Code::E2M1 => 16,
            Code::Nonlinear | Code::Byte(I8) => 128,
            _ => 0,
        };
        header.constant("RUN", run);
        header.constant("ZERO_POINT", encoding.zero_point() + u32::from(raise));
        header.constant("FLIPPED", if code == Code::Byte(I8) { 0x80808080 } else { 0 });
        let table = code.table().unwrap_or_default().map(|level| (level as u8).wrapping_add(raise));
        for (index, word) in bytemuck::cast::<_, [u32; 4]>(table).into_iter().enumerate() {
            header.constant(&format!("TABLE{index}"), word);
        }
        for (name, bits) in ["LOW_BITS", "HIGH_BITS"].into_iter().zip(code.split()) {
            header.constant(name, bits as u32);
        }
        for (name, plane) in [("SCALE", encoding.scales()), ("OFFSET", encoding.offsets())] {
            header.constant(&format!("{name}_BITS"), plane.map_or(0, |plane| plane.ty.bits()));
            header.constant(&format!("{name}_SPAN"), plane.unwrap_or(Self::NO_PLANE).span as u32);
        }
        for (name, words) in ["CODE", "HIGH", "SCALE", "OFFSET"].into_iter().zip(self.words()) {
            header.constant(&format!("{name}_WORDS"), words);
        }
        header.flag("LOOKS_UP", code.table().is_some());
        header.flag("FLOAT_CODES", code.is_float());
        header.flag("NESTED", encoding.is_nested());
        header.flag("BIASES", encoding.offset() == Offset::Biases);
        header.flag("WHOLE_ZEROS", encoding.offset() == Offset::ZeroPoints(U8));
        header.flag("FLOAT_ZEROS", matches!(encoding.offset(), Offset::ZeroPoints(ty) if ty != U8));
    }

    pub fn describe_in_cuda(self, header: &mut Header) {
        header.scoped("w", |header| {
            self.describe(header);
            header.flag("IN_PAIRS", self.encoding.decodes_in(self.ty));
            header.flag("IS_BF16", self.ty == BF16);
            let [code, scale, offset] = self.types();
            header.flag("IS_E4M3", code == E4M3);
            for (name, ty) in [("Element", self.ty), ("Scale", scale), ("Offset", offset)] {
                header.alias(name, element(ty));
            }
        });
    }

    /// Binds the weights as tensor `role`, and includes their decoding and a `loader` that uses it.
    pub fn include(self, shader: &mut Shader, role: Role, loader: &str) {
        shader.bind(role, "vec4<u32>");
        let header = &mut shader.header;
        header.line(format!(
            "fn {role}_word(i: u32) -> u32 {{ return {role}_data[i / 4u][i % 4u]; }}"
        ));
        header.scoped("w", |header| self.describe(header));
        for (name, ty) in ["code", "scale", "offset"].into_iter().zip(self.types()) {
            header.line(format!(
                "fn w_{name}(bits: vec4<u32>) -> vec4<f32> {{ return vec4<f32>(decode_{ty}(bits)); }}"
            ));
        }
        shader.include_for(&role.to_string(), I32, &[shader!("load/weights"), loader]);
    }
}
