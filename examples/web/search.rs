//! Semantic search: MiniLM's vector for a query, its cosine with each passage's, and the best few.
//! Every launch is bound at the start, so no text compiles a kernel.

use futures_util::future::try_join;
use js_sys::{Float32Array, Uint32Array};
use warptile::{Gemm, Graph, Tensor, TopK, column};
use wasm_bindgen::prelude::*;

use crate::{
    bert::{Bert, Room},
    gpu::Gpu,
    weights::Weights,
};

/// Enough for nearly every query, at an eighth of the work of the other.
const SMALL: Room = Room { sentences: 4, tokens: 32 };
/// The longest text that the model's authors give it.
const LARGE: Room = Room { sentences: 32, tokens: 256 };
const PASSAGES: usize = 1000;
const RANKS: usize = 8;

#[wasm_bindgen]
pub struct Search {
    small: Lane,
    large: Lane,
    index: Index,
    /// How many tokens the weights have rows for.
    #[wasm_bindgen(readonly)]
    pub vocabulary: usize,
}

/// The most that one run takes, and the most passages.
#[wasm_bindgen]
pub struct Limits {
    pub sentences: usize,
    pub tokens: usize,
    pub passages: usize,
}

#[wasm_bindgen]
pub struct Match {
    pub passage: usize,
    pub score: f32,
}

/// An encoder, and the ranking of the passages by its first vector.
struct Lane {
    encoder: Bert,
    rank: Graph,
}

struct Index {
    /// A row for each passage, of which `count` are in use.
    vectors: Tensor<f32>,
    count: Tensor<i32>,
    best_scores: Tensor<f32>,
    best_rows: Tensor<i32>,
}

#[wasm_bindgen]
impl Search {
    /// Uploads a safetensors file. The browser then compiles, until the first result is awaited.
    #[wasm_bindgen(constructor)]
    pub fn new(gpu: &Gpu, file: &[u8]) -> Result<Search, JsError> {
        Weights::load(&gpu.0, file).and_then(|weights| Self::bind(&weights)).map_err(to_js)
    }

    pub fn limits() -> Limits {
        Limits { sentences: LARGE.sentences, tokens: LARGE.tokens, passages: PASSAGES }
    }

    /// The vectors of as many of the first sentences as one run has room for.
    pub async fn embed(
        &mut self,
        sentences: Vec<Uint32Array>,
    ) -> Result<Vec<Float32Array>, JsError> {
        let sentences: Vec<_> = sentences.iter().map(Uint32Array::to_vec).collect();
        let Lane { encoder, .. } = self.lane(&sentences);
        let count = encoder.run(&sentences).map_err(to_js)?;
        let vectors = encoder.vectors.view().rows(..count)?.to_vec_async().await?;
        if !vectors.iter().all(|x| x.is_finite()) {
            return Err(JsError::new("the weights give results that are not numbers"));
        }
        Ok(vectors.chunks(vectors.len() / count).map(Float32Array::from).collect())
    }

    /// Replaces the passages.
    pub fn index(&mut self, vectors: Vec<Float32Array>) -> Result<(), JsError> {
        let mut rows: Vec<_> = vectors.iter().flat_map(Float32Array::to_vec).collect();
        rows.resize(PASSAGES * self.index.vectors.extents()[2], 0.0);
        self.index.vectors.write(&rows)?;
        Ok(self.index.count.write(&[vectors.len() as i32])?)
    }

    /// The passages that are most like the query, best first.
    pub async fn find(&mut self, query: Vec<u32>) -> Result<Vec<Match>, JsError> {
        let query = [query];
        let Lane { encoder, rank } = self.lane(&query);
        encoder.run(&query).map_err(to_js)?;
        rank.run()?;
        let Index { best_scores, best_rows, .. } = &self.index;
        let (scores, rows) = try_join(best_scores.to_vec_async(), best_rows.to_vec_async()).await?;
        let in_use = scores.into_iter().zip(rows).filter(|&(score, _)| score > f32::NEG_INFINITY);
        Ok(in_use.map(|(score, row)| Match { passage: row as usize, score }).collect())
    }
}

impl Search {
    /// In `f32`, as the file has them, which no device lacks.
    fn bind(weights: &Weights<f32>) -> crate::Result<Self> {
        let (device, [_, vocabulary, width]) = (weights.words.device(), weights.words.extents());
        let mut index = Index {
            vectors: Tensor::zeros(device, [PASSAGES, width])?,
            count: Tensor::zeros(device, [1])?,
            best_scores: Tensor::zeros(device, [RANKS])?,
            best_rows: Tensor::zeros(device, [RANKS])?,
        };
        let mut lane = |room| -> crate::Result<Lane> {
            let encoder = Bert::new(weights, room)?;
            let query = encoder.vectors.view().rows(..1)?;
            let mut scores = Tensor::<f32>::zeros(device, [PASSAGES])?;
            // The product of two unit vectors is their cosine.
            let compare = Gemm::new(query, index.vectors.t()).bind(&mut scores)?;
            let in_use = column().less(&index.count).select(&scores, f32::NEG_INFINITY);
            let choose =
                TopK::new(in_use, RANKS).bind(&mut index.best_scores, &mut index.best_rows)?;
            Ok(Lane { encoder, rank: Graph::new(device, [compare, choose])? })
        };
        Ok(Self { small: lane(SMALL)?, large: lane(LARGE)?, index, vocabulary })
    }

    fn lane(&mut self, sentences: &[Vec<u32>]) -> &mut Lane {
        let tokens: usize = sentences.iter().map(Vec::len).sum();
        let is_small = sentences.len() <= SMALL.sentences && tokens <= SMALL.tokens;
        if is_small { &mut self.small } else { &mut self.large }
    }
}

fn to_js(error: Box<dyn std::error::Error>) -> JsError {
    JsError::new(&error.to_string())
}
