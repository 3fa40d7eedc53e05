//! Attention, with its operands.

use warptile::{Attention, Dynamic, Expr, Kernel, ViewMut};

use crate::{Array, Expression};

/// The fields are as the methods of [`Attention`].
#[derive(Clone)]
#[expect(missing_docs, reason = "those methods document them")]
pub struct Attend {
    /// Q, K and V.
    pub inputs: [Array; 3],
    pub scale: Option<f64>,
    pub soft_cap: f64,
    pub causal: bool,
    pub top_left: bool,
    pub window: [Option<usize>; 2],
    /// With no terms there is none.
    pub mask: Expression,
    pub sinks: Option<Array>,
    pub log_sum_exp: Option<Array>,
    pub key_lengths: Option<Array>,
    pub query_starts: Option<Array>,
    pub key_starts: Option<Array>,
    pub block_table: Option<Array>,
    pub epilogue: Expression,
    pub kernel: Option<Kernel>,
    pub split_keys: Option<u32>,
}

impl Attend {
    /// All but the epilogue.
    pub(crate) fn attention<'a>(
        &'a self,
        mask: Option<Expr<'a>>,
        log_sum_exp: Option<ViewMut<'a, Dynamic>>,
    ) -> Attention<'a> {
        let [q, k, v] = self.inputs.each_ref().map(Array::view);
        let [left, right] = self.window.map(|side| side.unwrap_or(usize::MAX));
        let mut own = Attention::new(q, k, v).soft_cap(self.soft_cap);
        own = own.window(left, if self.causal { 0 } else { right });
        own = if self.top_left { own.top_left() } else { own };
        own = self.scale.into_iter().fold(own, Attention::scale);
        own = mask.into_iter().fold(own, Attention::mask);
        own = log_sum_exp.into_iter().fold(own, Attention::log_sum_exp);
        own = self.sinks.iter().map(Array::view).fold(own, Attention::sinks);
        own = self.key_lengths.iter().map(Array::view).fold(own, Attention::key_lengths);
        own = self.query_starts.iter().map(Array::view).fold(own, Attention::packed_queries);
        own = self.key_starts.iter().map(Array::view).fold(own, Attention::packed_keys);
        own = self.block_table.iter().map(Array::view).fold(own, Attention::block_table);
        own = self.kernel.into_iter().fold(own, Attention::kernel);
        self.split_keys.into_iter().fold(own, Attention::split_keys)
    }
}
