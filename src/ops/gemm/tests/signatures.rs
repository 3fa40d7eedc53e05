//! Precompiled kernels are found by their signatures, among the shipped tiles.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, Mutex},
};

use crate::{
    api::device::Device,
    backend::Absent,
    base::caps::Caps,
    codegen::source::Source,
    ops::{
        Spec,
        gemm::{Factors, Family, candidates},
    },
    tools::verify::Suite,
};

/// Those of each kernel in Hopper's quick suite, and in its full suite's copies and expressions.
fn signatures() -> Vec<String> {
    let all = Arc::new(Mutex::new(vec![]));
    let seen = all.clone();
    let sink = move |spec: &Spec, _: &Source| {
        seen.lock().unwrap().push(spec.signature());
        Ok(())
    };
    let card = Absent::new("h100".into(), "none".into(), Caps::typical_cuda(90), Box::new(sink));
    let device = Device::new(Box::new(card), None);
    let topics = ["copies", "expressions"].map(|topic| Suite::full().kernels(topic));
    for suite in topics.into_iter().chain([Suite::quick()]) {
        suite.compile(&device, |_, _| ()).unwrap();
    }
    all.lock().unwrap().clone()
}

/// The name of each kernel that is shipped for a CUDA card.
fn shipped() -> impl Iterator<Item = String> {
    let of_card = |caps: Caps| {
        let pairs = Factors::all().flat_map(|factors| Family::ALL.map(|family| (family, factors)));
        pairs.flat_map(move |(family, factors)| {
            candidates(family, factors, &caps).unwrap_or_default()
        })
    };
    [70, 75, 80, 86, 90]
        .map(Caps::typical_cuda)
        .into_iter()
        .flat_map(of_card)
        .map(|x| x.to_string())
}

#[test]
fn signatures_differ_and_keep_the_words_of_each_release() {
    let signatures = signatures();
    // A device compiles each kernel once.
    assert_eq!(signatures.iter().collect::<HashSet<_>>().len(), signatures.len());

    let lines = signatures.iter().flat_map(|signature| signature.lines().skip(1));
    let words = lines.flat_map(|line| line.split(|x: char| !x.is_alphanumeric() && x != '_'));
    let is_name = |word: &&str| word.trim_start_matches('v').starts_with(char::is_alphabetic);
    let words: BTreeSet<String> = words.filter(is_name).map(Into::into).chain(shipped()).collect();
    let released = include_str!("../../../../tests/compatibility/v0_1/kernel_words.txt");
    let lost: Vec<_> = released.split_whitespace().filter(|&word| !words.contains(word)).collect();
    assert!(lost.is_empty(), "precompiled folders need {lost:?}");
}
