//! A dispatch's parameters, beside its tensors.

use crate::{base::numeric::ElementType, codegen::interface::Word};

use std::ops::{Index, IndexMut};

/// A value for each of a kernel's words.
#[derive(Clone, Debug)]
pub(crate) struct Words(Vec<(Word, u32)>);

#[derive(Clone, Debug)]
pub(crate) struct Params {
    pub words: Words,
    pub scalars: Vec<(ElementType, f64)>,
}

impl Words {
    /// The words of `list`, which is the kernel's. Those that are given no value are 0.
    pub fn new(list: &[Word], values: impl IntoIterator<Item = (Word, u32)>) -> Self {
        let mut words = Self(list.iter().map(|&word| (word, 0)).collect());
        values.into_iter().for_each(|(word, value)| words[word] = value);
        words
    }

    pub fn get<const N: usize>(&self, words: [Word; N]) -> [usize; N] {
        words.map(|word| self[word] as usize)
    }

    /// In the order of the list.
    #[cfg(any(feature = "wgpu", feature = "cuda-unpinned"))]
    pub(super) fn values(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|&(_, value)| value)
    }

    fn position(&self, word: Word) -> usize {
        let position = self.0.iter().position(|(own, _)| *own == word);
        position.unwrap_or_else(|| panic!("the kernel has no word {word}"))
    }
}

impl Index<Word> for Words {
    type Output = u32;

    fn index(&self, word: Word) -> &u32 {
        &self.0[self.position(word)].1
    }
}

impl IndexMut<Word> for Words {
    fn index_mut(&mut self, word: Word) -> &mut u32 {
        let position = self.position(word);
        &mut self.0[position].1
    }
}
