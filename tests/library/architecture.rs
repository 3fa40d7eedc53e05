//! The tree keeps to its layers: the folders of `src/`, in the order that `lib.rs` declares them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// A file's code, with no comments or tests.
struct File {
    /// Its module's path, from its layer on.
    module: Vec<String>,
    code: String,
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The modules that a file declares outside tests, in order.
fn declared(text: &str) -> Vec<&str> {
    let lines = [""].into_iter().chain(text.lines()).zip(text.lines());
    let lines =
        lines.filter(|(above, _)| !(above.starts_with("#[cfg(") && above.contains("(test")));
    let items = lines.map(|(_, line)| line.strip_suffix(';').unwrap_or("").rsplit(' '));
    items.filter_map(|mut words| words.next().filter(|_| words.next() == Some("mod"))).collect()
}

fn layers() -> Vec<&'static str> {
    declared(include_str!("../../src/lib.rs"))
}

fn files() -> Vec<File> {
    let mut modules: Vec<_> = layers().into_iter().map(|layer| vec![layer.to_owned()]).collect();
    let mut files = vec![];
    while let Some(module) = modules.pop() {
        let path = source().join(module.join("/"));
        let path = if path.is_dir() { path.join("mod.rs") } else { path.with_extension("rs") };
        let text = fs::read_to_string(path).unwrap();
        modules.extend(declared(&text).into_iter().map(|x| [&module[..], &[x.into()]].concat()));
        let code = text.lines().take_while(|&line| line != "mod tests {");
        let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        files.push(File { module, code: code.join("\n") });
    }
    files
}

/// Adds the paths that `text` starts with to `found`, each after `path`, and returns the rest.
fn expand<'a>(text: &'a str, mut path: Vec<String>, found: &mut Vec<Vec<String>>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = expand(rest, path.clone(), found);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let end = text.find(|x: char| !x.is_alphanumeric() && x != '_').unwrap_or(text.len());
    match &text[..end] {
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" | "" => {}
        name => path.push(name.into()),
    }
    match text[end..].strip_prefix("::") {
        Some(rest) => expand(rest, path, found),
        None => {
            found.push(path);
            &text[end..]
        }
    }
}

impl File {
    /// Each path that it names through `crate` or `super`, from the layer on.
    fn imports(&self) -> Vec<Vec<String>> {
        let (mut rest, mut found) = (&self.code[..], vec![]);
        while let Some(at) = ["crate::", "super::"].iter().filter_map(|x| rest.find(x)).min() {
            rest = expand(&rest[at..], self.module.clone(), &mut found);
        }
        found
    }

    fn is_in(&self, folder: &str) -> bool {
        Path::new(&self.module.join("/")).starts_with(folder)
    }
}

/// The modules that are on a circle of imports, or lead to one.
fn entangled(files: &[File]) -> Vec<String> {
    let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
    for file in files.iter().filter(|file| file.module.len() > 1) {
        let own = file.module[..2].join("/");
        let others = file.imports().into_iter().filter_map(|x| Some(x.get(..2)?.join("/")));
        edges.entry(own.clone()).or_default().extend(others.filter(|other| *other != own));
    }
    let is_leaf = |to: &BTreeSet<_>, all: &BTreeMap<_, _>| to.iter().all(|x| !all.contains_key(x));
    while let Some(leaf) = edges.iter().find(|(_, to)| is_leaf(to, &edges)).map(|x| x.0.clone()) {
        edges.remove(&leaf);
    }
    edges.into_keys().collect()
}

fn file(module: &str, code: &str) -> File {
    File { module: module.split('/').map(Into::into).collect(), code: code.into() }
}

#[test]
fn imports_are_found_in_groups_and_in_paths() {
    let code =
        "use crate::{\n a::{self, x::*, y as z},\n b,\n};\nfn f(_: super::super::T, d: u8) {}";
    let imports = file("c/d/e", code).imports().into_iter().map(|path| path.join("/"));
    assert_eq!(imports.collect::<Vec<_>>(), ["a", "a/x", "a/y", "b", "c/T"]);
}

#[test]
fn every_folder_is_a_layer() {
    let names = fs::read_dir(source()).unwrap().map(|entry| entry.unwrap().file_name());
    let others = ["bin", "lib.rs", "testing.rs"];
    let expected = layers().into_iter().chain(others).map(Into::into);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(expected));
}

#[test]
fn imports_point_down() {
    let (layers, mut faults) = (layers(), vec![]);
    let height = |path: &[String]| layers.iter().position(|&layer| layer == path[0]);
    for file @ File { module, .. } in &files() {
        // What `lib.rs` re-exports is of no layer, and would hide where it comes from.
        let is_above = |path: &Vec<String>| height(path).is_none_or(|x| Some(x) > height(module));
        let above = file.imports().into_iter().filter(is_above);
        faults
            .extend(above.map(|path| format!("{} imports {}", module.join("/"), path.join("::"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_layer_s_modules_make_no_circle() {
    assert_eq!(entangled(&files()), [""; 0]);
    let circle = [("a/x", "super::y::Y"), ("a/y/z", "crate::a::x"), ("a/w", "super::W")];
    assert_eq!(entangled(&circle.map(|(module, code)| file(module, code))), ["a/x", "a/y"]);
}

#[test]
fn gpu_crates_and_effects_stay_in_their_layers() {
    let (layers, mut faults) = (layers(), vec![]);
    let pure = layers.split(|&layer| layer == "backend").next().unwrap();
    for file in files() {
        let mut forbidden = vec![];
        if !["backend", "api/interop", "tools/cublas"].iter().any(|folder| file.is_in(folder)) {
            forbidden.extend(["wgpu::", "cudarc::", "libloading::", "unsafe "]);
        }
        if pure.iter().any(|layer| file.is_in(layer)) {
            forbidden.extend(["fs::", "env::", "io::", "process::", "Instant", "println!"]);
        }
        let found = forbidden.iter().filter(|&word| file.code.contains(word));
        faults.extend(found.map(|word| format!("{} has {word}", file.module.join("/"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
