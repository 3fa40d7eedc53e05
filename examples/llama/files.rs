//! A model's settings and tensors, from either format, under GGUF's names.

use std::{collections::HashMap, f64::consts::TAU, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use gguf_rs_lib::reader::file_reader::open_gguf_file;
use safetensors::SafeTensors;
use serde_json::Value;

pub struct Config {
    pub layers: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub vocabulary: usize,
    pub context: usize,
    pub epsilon: f64,
    /// How far each pair of a head's columns turns from one position to the next, in radians.
    pub frequencies: Vec<f64>,
    /// Whether a pair is two adjacent columns, and not one from each half.
    pub adjacent_pairs: bool,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
}

/// A matrix of a type such as `bf16` or `q4_k`. A vector is one row.
pub struct Stored {
    pub ty: String,
    pub extents: [usize; 2],
    pub bytes: Vec<u8>,
}

pub struct Checkpoint {
    pub config: Config,
    pub tensors: HashMap<String, Stored>,
}

const NAMES: [(&str, &str); 13] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let own = if path.is_dir() { Self::from_folder(path) } else { Self::from_gguf(path) };
        let own = own.with_context(|| format!("cannot read the model {}", path.display()))?;
        let bias = own.tensors.keys().find(|name| name.ends_with(".bias"));
        bias.map_or(Ok(()), |name| bail!("it has {name}, and a Llama has no biases"))?;
        Ok(own)
    }

    fn from_gguf(path: &Path) -> Result<Self> {
        let (mut file, mut tensors) = (open_gguf_file(path)?, HashMap::new());
        for info in file.tensor_infos().to_vec() {
            let data = file.load_tensor_data(info.name())?.context("a tensor has no data")?;
            let shape = info.shape().dims().iter().rev().map(|&extent| extent as usize);
            tensors.insert(
                info.name().into(),
                Stored::new(info.tensor_type().name(), shape, data.as_slice()),
            );
        }
        let get = |key: &str| file.metadata().get(key).with_context(|| format!("it has no {key}"));
        let count = |key: &str| {
            Ok::<_, anyhow::Error>(get(key)?.as_u64().context(key.to_owned())? as usize)
        };
        let number = |key: &str| get(key)?.as_f64().context(key.to_owned());
        let text = |key: &str| get(key).ok().and_then(|value| value.as_str());
        let kind = text("general.architecture").unwrap_or_default();
        ensure!(kind == "llama", "its architecture is {kind:?}, and not llama");
        let scaling = text("llama.rope.scaling.type").unwrap_or("none");
        ensure!(scaling == "none", "its rotary scaling, {scaling:?}, is not supported");

        let heads = count("llama.attention.head_count")?;
        let mut frequencies =
            frequencies(&tensors, heads, number("llama.rope.freq_base").unwrap_or(1e4))?;
        let factors = tensors.get("rope_freqs.weight").map_or(&[][..], |x| x.bytes.as_chunks().0);
        frequencies
            .iter_mut()
            .zip(factors)
            .for_each(|(x, &by)| *x /= f64::from(f32::from_le_bytes(by)));
        let ends = ["eos", "eot"].map(|name| count(&format!("tokenizer.ggml.{name}_token_id")));
        let config = Config {
            layers: count("llama.block_count")?,
            heads,
            key_heads: count("llama.attention.head_count_kv").unwrap_or(heads),
            vocabulary: rows(&tensors, "token_embd.weight")?,
            context: count("llama.context_length")?,
            epsilon: number("llama.attention.layer_norm_rms_epsilon")?,
            frequencies,
            adjacent_pairs: true,
            ends: ends.into_iter().flatten().map(|token| token as u32).collect(),
        };
        Ok(Self { config, tensors })
    }

    fn from_folder(folder: &Path) -> Result<Self> {
        let json = fs::read(folder.join("config.json")).context("config.json")?;
        let (json, mut tensors): (Value, _) =
            (serde_json::from_slice(&json).context("config.json")?, HashMap::new());
        ensure!(json["model_type"] == "llama", "its type is {}, and not llama", json["model_type"]);
        for entry in folder.read_dir()? {
            let path = entry?.path();
            if path.extension().is_some_and(|end| end == "safetensors") {
                let bytes = fs::read(&path)?;
                let file = SafeTensors::deserialize(&bytes).context(path.display().to_string())?;
                for (name, view) in file.iter() {
                    let name = NAMES
                        .iter()
                        .fold(name.to_owned(), |name, (old, new)| name.replace(old, new));
                    let shape = view.shape().iter().copied();
                    tensors
                        .insert(name, Stored::new(&view.dtype().to_string(), shape, view.data()));
                }
            }
        }
        let count = |key: &str| {
            json[key].as_u64().map(|x| x as usize).with_context(|| format!("it has no {key}"))
        };
        let rope = json.get("rope_parameters").unwrap_or(&json["rope_scaling"]);
        let base = rope["rope_theta"].as_f64().or(json["rope_theta"].as_f64()).unwrap_or(1e4);
        let heads = count("num_attention_heads")?;
        let plain = frequencies(&tensors, heads, base)?.into_iter();
        let ends =
            json["eos_token_id"].as_array().cloned().unwrap_or(vec![json["eos_token_id"].clone()]);
        let config = Config {
            layers: count("num_hidden_layers")?,
            heads,
            key_heads: count("num_key_value_heads").unwrap_or(heads),
            vocabulary: rows(&tensors, "token_embd.weight")?,
            context: count("max_position_embeddings")?,
            epsilon: json["rms_norm_eps"].as_f64().context("it has no rms_norm_eps")?,
            frequencies: plain.map(|frequency| scaled(frequency, rope)).collect::<Result<_>>()?,
            adjacent_pairs: false,
            ends: ends.iter().filter_map(|token| Some(token.as_u64()? as u32)).collect(),
        };
        Ok(Self { config, tensors })
    }
}

impl Stored {
    fn new(ty: &str, shape: impl DoubleEndedIterator<Item = usize>, bytes: &[u8]) -> Self {
        let mut shape = shape.rev();
        let columns = shape.next().unwrap_or(1);
        Self { ty: ty.to_lowercase(), extents: [shape.product(), columns], bytes: bytes.into() }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.chunks((self.bytes.len() / self.extents[0].max(1)).max(1))
    }
}

fn rows(tensors: &HashMap<String, Stored>, name: &str) -> Result<usize> {
    let rows = tensors.get(name).map(|tensor| tensor.extents[0]).filter(|&rows| rows > 0);
    rows.with_context(|| format!("it has no tensor that is GGUF's {name}"))
}

fn frequencies(tensors: &HashMap<String, Stored>, heads: usize, base: f64) -> Result<Vec<f64>> {
    let pairs =
        rows(tensors, "blk.0.attn_q.weight")?.checked_div(2 * heads).filter(|&pairs| pairs > 0);
    let pairs = pairs.with_context(|| format!("it cannot have {heads} heads"))?;
    Ok((0..pairs).map(|pair| base.powf(-(pair as f64) / pairs as f64)).collect())
}

/// Llama 3.1 slows the pairs that turn only a few times within the context that it was first trained on.
fn scaled(frequency: f64, rope: &Value) -> Result<f64> {
    let number =
        |key: &str| rope[key].as_f64().with_context(|| format!("its rotary scaling has no {key}"));
    match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => Ok(frequency),
        Some("llama3") => {
            let turns = number("original_max_position_embeddings")? * frequency / TAU;
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            Ok(frequency * (kept + (1.0 - kept) / number("factor")?))
        }
        Some(other) => bail!("its rotary scaling, {other:?}, is not supported"),
    }
}
