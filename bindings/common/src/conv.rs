//! Convolution and pooling, with their operands.

use warptile::{Activation, Conv, Kernel, Pool, Precision, Result, SplitK};

use crate::{Array, Expression, named};

/// A sliding window's numbers for each spatial axis.
#[derive(Clone)]
#[expect(missing_docs, reason = "the methods of Conv document them")]
pub struct Sliding {
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    /// Before the image, and after it.
    pub padding: [Vec<usize>; 2],
}

/// The fields are as the methods of [`Conv`].
#[derive(Clone)]
#[expect(missing_docs, reason = "those methods document them")]
pub struct Convolve {
    pub image: Array,
    pub filters: Array,
    pub sliding: Sliding,
    pub groups: usize,
    pub transposed: bool,
    pub bias: Option<Array>,
    pub activation: Option<Activation>,
    pub epilogue: Expression,
    pub precision: Precision,
    pub kernel: Option<Kernel>,
    pub split_k: Option<u32>,
}

/// The fields are as the methods of [`Pool`].
#[derive(Clone)]
#[expect(missing_docs, reason = "those methods document them")]
pub struct Pooled {
    /// `"max"`, `"average"`, or `"inner_average"` for one that ignores the padding.
    pub name: String,
    pub image: Array,
    pub size: Vec<usize>,
    pub sliding: Sliding,
    pub epilogue: Expression,
}

macro_rules! slid {
    ($operator:expr, $sliding:expr) => {{
        let Sliding { stride, dilation, padding: [before, after] } = $sliding;
        $operator.stride(&**stride).dilation(&**dilation).padding(&**before).padding_after(&**after)
    }};
}

impl Convolve {
    /// All but the epilogue.
    pub fn conv(&self) -> Conv<'_> {
        let mut own = slid!(Conv::new(self.image.view(), self.filters.view()), &self.sliding);
        own = if self.transposed { own.transposed() } else { own };
        own = self.bias.iter().map(Array::view).fold(own, Conv::bias);
        own = self.activation.into_iter().fold(own, Conv::activation);
        own = self.kernel.into_iter().fold(own, Conv::kernel);
        own = self.split_k.map(SplitK::Parallel).into_iter().fold(own, Conv::split_k);
        own.groups(self.groups).precision(self.precision)
    }
}

impl Pooled {
    /// All but the epilogue.
    pub fn pool(&self) -> Result<Pool<'_>> {
        let (image, size) = (self.image.view(), &*self.size);
        let kinds = [("max", None), ("average", Some(true)), ("inner_average", Some(false))];
        let own = match named("pooling", &self.name, &kinds)? {
            None => Pool::max(image, size),
            Some(true) => Pool::average(image, size),
            Some(false) => Pool::average(image, size).ignore_padding(),
        };
        Ok(slid!(own, &self.sliding))
    }
}
