//! Quantised weights as their model stores them: GGUF's blocks, and the layers of safetensors.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{Pod, pod_collect_to_vec};
use serde_json::Value;
use warptile::{
    BackendKind, Device, GgufType, Quantized, Tensor, bf16, f16,
    formats::{Checkpoint, Floats, GptqFormat},
};

use super::{Array, Model, Reading, Stored, Tuple, count, packed_strides, scale};

/// The files beside a model that say how it was quantised.
const CONFIGURATIONS: [&str; 3] = ["quantize_config.json", "quant_config.json", "config.json"];

/// They are as many rows of K as their array has.
pub enum Weights {
    Gguf(GgufType, Vec<u8>),
    /// It is GPTQ's if it has a `format`, and else AWQ's.
    Checkpoint {
        tensors: Box<[Array; 3]>,
        g_idx: Option<Array>,
        group_size: Option<usize>,
        format: Option<GptqFormat>,
    },
    BlockFp8 {
        codes: Array,
        scales: Array,
    },
}

impl Weights {
    /// An array of `shape` that stands for them.
    pub(super) fn into_array(self, name: &'static str, shape: Vec<usize>) -> Array {
        let (strides, weights) = (packed_strides(&shape), Some(self.into()));
        Array { name, stored: Stored::F32, shape, strides, bytes: vec![], weights }
    }

    pub fn load(&self, device: &Device, extents: [usize; 2]) -> Result<Quantized> {
        Ok(match self {
            Self::Gguf(ty, blocks) => Quantized::from_gguf(device, *ty, extents, blocks),
            Self::BlockFp8 { codes, scales } => with_floats(scales, |scales| {
                Quantized::from_block_fp8(
                    device,
                    extents,
                    bytemuck::cast_slice(&codes.bytes),
                    scales,
                )
            })?,
            Self::Checkpoint { tensors, g_idx, group_size, format } => {
                let [qweight, qzeros, scales] = &**tensors;
                let (g_idx, [qweight, qzeros]) =
                    (g_idx.as_ref().map(values), [qweight, qzeros].map(values));
                with_floats(scales, |scales| {
                    let (g_idx, group_size) = (g_idx.as_deref(), *group_size);
                    let layer = Checkpoint {
                        qweight: &qweight,
                        qzeros: &qzeros,
                        scales,
                        g_idx,
                        group_size,
                    };
                    match *format {
                        Some(format) => Quantized::from_gptq(device, extents, layer, format),
                        None => Quantized::from_awq(device, extents, layer),
                    }
                })?
            }
        }?)
    }
}

impl Array {
    /// With its values as `f32`, if it stood for quantised weights. It must not be transposed yet.
    pub fn dequantized(mut self) -> Result<Self> {
        let Some(weights) = self.weights.take() else { return Ok(self) };
        let (&k, rows) = self.shape.split_last().unwrap_or((&1, &[]));
        let (cpu, extents) =
            (Device::options().backend(BackendKind::Cpu).open()?, [count(rows), k]);
        let values = weights.load(&cpu, extents).and_then(|weights| {
            let mut values = Tensor::<f32>::zeros(&cpu, extents)?;
            weights.dequantize().run(&mut values)?;
            Ok(values.view().to_packed()?)
        });
        self.bytes = values.with_context(|| format!("cannot dequantise {}", self.name))?;
        Ok(self)
    }
}

fn values<T: Pod>(array: &Array) -> Vec<T> {
    pod_collect_to_vec(&array.bytes)
}

fn with_floats<T>(scales: &Array, work: impl FnOnce(Floats<'_>) -> T) -> Result<T> {
    Ok(match scales.stored {
        Stored::F16 => work(Floats::F16(&values::<f16>(scales))),
        Stored::BF16 => work(Floats::BF16(&values::<bf16>(scales))),
        Stored::F32 => work(Floats::F32(&values(scales))),
        other => bail!("its scales are {other}, and must be f16, bf16 or f32"),
    })
}

/// The N × K weight of the layer with this name, if there is one, and what it is yet to be multiplied by.
pub(super) fn layer(
    model: &mut Model,
    path: &Path,
    layer: &str,
    how: Reading<'_>,
) -> Result<Option<(Array, Option<f64>)>> {
    let [packed, weight, blocks] =
        ["qweight", "weight", "weight_scale_inv"].map(|x| format!("{layer}.{x}"));
    if model.has(&packed) {
        return Ok(Some((checkpoint(model, path, layer, how.name)?, None)));
    } else if !model.has(&weight) {
        return Ok(None);
    }
    let codes = model.read(how.name, &weight)?;
    ensure!(
        codes.stored.is_float() || codes.stored == Stored::Integer { signed: true, bytes: 1 },
        "{weight:?} is packed into {}, and the layers that can be read are GPTQ's, AWQ's and those of 8 bits",
        codes.stored
    );
    if codes.stored == Stored::E4M3 && codes.shape.len() == 2 && model.has(&blocks) {
        let (scales, shape) = (model.read("the scale", &blocks)?, codes.shape.clone());
        if scales.shape.iter().copied().eq(shape.iter().map(|x| x.div_ceil(scale::USUAL_BLOCK))) {
            return Ok(Some((
                Weights::BlockFp8 { codes, scales }.into_array(how.name, shape),
                None,
            )));
        }
    }
    scale::apply(codes, model, &weight, Reading { dequantize: true, ..how }).map(Some)
}

fn checkpoint(model: &mut Model, path: &Path, layer: &str, name: &'static str) -> Result<Array> {
    let mut read = |part: &str| {
        let tensor = format!("{layer}.{part}");
        let array = model.has(&tensor).then(|| model.read(name, &tensor)).transpose()?;
        if let Some(Array { stored, .. }) = array.as_ref().filter(|_| part != "scales") {
            let is_words = matches!(stored, Stored::Integer { bytes: 4, .. });
            ensure!(is_words, "{tensor:?} is {stored}, and must be i32");
        }
        Ok(array)
    };
    let [qweight, qzeros, scales] = ["qweight", "qzeros", "scales"]
        .map(|part| read(part)?.with_context(|| format!("the layer {layer:?} has no {part}")));
    let (tensors, g_idx) = (Box::new([qweight?, qzeros?, scales?]), read("g_idx")?);
    let (extents, is_gptq) = match tensors.each_ref().map(|x| &x.shape[..]) {
        [&[rows, columns], &[_, words], &[_, n]] if columns == n && words > 0 => {
            ([n, rows.saturating_mul(n) / words], true)
        }
        [&[k, words], &[_, _], &[_, n]] if words.checked_mul(8) == Some(n) => ([n, k], false),
        [a, b, c] => bail!(
            "the layer {layer:?} is neither GPTQ's nor AWQ's: its qweight is {}, its qzeros {} and its scales {}",
            Tuple(a),
            Tuple(b),
            Tuple(c)
        ),
    };
    let settings = configuration(path)?;
    let setting = |keys: [&str; 2]| keys.into_iter().find_map(|key| settings.get(key));
    let group_size = setting(["group_size", "q_group_size"]).and_then(Value::as_u64);
    // A model may quantise some layers otherwise than the rest.
    let fits = |&size: &usize| size > 0 && extents[1].div_ceil(size) == tensors[2].shape[0];
    let group_size =
        group_size.and_then(|size| size.try_into().ok()).filter(fits).filter(|_| g_idx.is_none());
    let is_second =
        setting(["checkpoint_format", "format"]).is_some_and(|format| format == "gptq_v2");
    let format = is_gptq.then(|| gptq_format(&tensors[1], is_second));
    Ok(Weights::Checkpoint { tensors, g_idx, group_size, format }.into_array(name, extents.into()))
}

/// A symmetric layer's zero points show which it is, and some configurations are wrong.
fn gptq_format(qzeros: &Array, is_said_second: bool) -> GptqFormat {
    let all_are =
        |bytes: [u8; 2]| bytes.iter().any(|&x| qzeros.bytes.iter().all(|&byte| byte == x));
    let is_second = all_are([0x88, 0x80]) || (is_said_second && !all_are([0x77, 0x7f]));
    if is_second != is_said_second {
        let format = if is_second { "gptq_v2" } else { "gptq" };
        note!(
            "{}'s zero points are those of {format}, which no configuration beside it says",
            qzeros.name
        );
    }
    if is_second { GptqFormat::V2 } else { GptqFormat::V1 }
}

/// How the model at `path` was quantised, or null.
fn configuration(path: &Path) -> Result<Value> {
    let mut files = CONFIGURATIONS.iter().map(|name| path.with_file_name(name));
    let Some(file) = files.find(|file| file.is_file()) else { return Ok(Value::Null) };
    let read = || Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(&file)?).0)?);
    let all: Result<Value> = read();
    let all =
        all.with_context(|| format!("cannot read {}, which lies beside it", file.display()))?;
    Ok(all.get("quantization_config").unwrap_or(&all).clone())
}
