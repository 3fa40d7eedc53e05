//! The manual: its links, its excerpts and its command lines. Its Rust examples are doctests, and
//! `bindings/python/tests` runs those in Python.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use safetensors::Dtype;

use crate::{Folder, quantized::gguf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Page {
    /// From the root, with slashes.
    path: String,
    /// All that is outside code blocks.
    prose: String,
    /// Each code block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn new(path: String, text: &str) -> Self {
        let (mut prose, mut blocks) = (String::new(), vec![]);
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            match line.trim_start().strip_prefix("```") {
                Some(language) => {
                    let code = lines.by_ref().take_while(|line| line.trim() != "```");
                    blocks.push((language.into(), code.collect::<Vec<_>>().join("\n")));
                }
                None => prose.extend([line, "\n"]),
            }
        }
        Self { path, prose, blocks }
    }

    fn read(path: &Path) -> Self {
        let name = path.strip_prefix(ROOT).unwrap().to_string_lossy().replace('\\', "/");
        Self::new(name, &fs::read_to_string(path).unwrap())
    }

    /// As GitHub makes them from headings.
    fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|&x| x.is_alphanumeric() || "-_".contains(x)).collect()
        })
    }

    /// The file and the anchor of each link that stays within the repository.
    fn links(&self) -> impl Iterator<Item = (PathBuf, &str)> {
        let targets = self.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        targets.filter(|target| !target.starts_with("https://")).map(|target| {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let own = Path::new(ROOT).join(&self.path);
            (if file.is_empty() { own } else { own.with_file_name(file) }, anchor)
        })
    }

    fn broken_links(&self) -> Vec<String> {
        let is_sound = |(file, anchor): &(PathBuf, &str)| {
            file.exists() && (anchor.is_empty() || Self::read(file).anchors().any(|x| x == *anchor))
        };
        let broken = self.links().filter(|link| !is_sound(link));
        broken.map(|(file, anchor)| format!("{}: {}#{anchor}", self.path, file.display())).collect()
    }

    /// The lines of its shell blocks, without their comments.
    fn commands(&self) -> impl Iterator<Item = &str> {
        let blocks = self.blocks.iter().filter(|(language, _)| language == "sh");
        blocks.flat_map(|(_, code)| code.lines()).filter_map(|line| line.split(" # ").next())
    }
}

/// The README comes first.
fn pages() -> Vec<Page> {
    let (mut pages, mut paths) = (vec![], ["docs", "README.md"].map(in_root).to_vec());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(Page::read(&path));
        }
    }
    pages
}

fn in_root(path: &str) -> PathBuf {
    Path::new(ROOT).join(path)
}

/// Whether `source` has the lines of `excerpt` in order, however they are indented. `// …` is a gap.
fn has_excerpt(source: &str, excerpt: &str) -> bool {
    let flattened = |text: &str| text.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let source = flattened(source);
    let mut parts = excerpt.split("// …").map(flattened);
    parts.try_fold(&source[..], |rest, part| Some(rest.split_once(&part)?.1)).is_some()
}

/// A folder with the files that the manual's commands read.
fn with_inputs() -> Folder {
    let (folder, ones) = (Folder::new(), [1f32; 32 * 32]);
    folder.floats("x.npy", "(32, 32)", &ones);
    folder.floats("w.npy", "(32, 32)", &ones);
    folder.floats("bias.npy", "(32,)", &ones[..32]);
    let bytes = bytemuck::cast_slice(&ones);
    let names = ["transformer.wte.weight", "model.layers.0.mlp.up_proj.weight"];
    folder.model("model.safetensors", &names.map(|name| (name, Dtype::F32, &[32, 32][..], bytes)));
    folder.write("model.gguf", gguf(3, &[("blk.0.ffn_up.weight", 0, &[32, 32])], bytes));
    for name in ["benches", "docs/pictures"] {
        fs::create_dir_all(folder.0.path().join(name)).unwrap();
    }
    for name in ["benches/h100-cuda.csv", "benches/h100-vulkan.csv"] {
        folder.write(name, fs::read(in_root(name)).unwrap());
    }
    folder
}

#[test]
fn links_lead_somewhere() {
    let broken: Vec<_> = pages().iter().flat_map(Page::broken_links).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = pages();
    let linked: Vec<_> = pages[0].links().map(|(file, _)| file).collect();
    for Page { path, .. } in &pages[1..] {
        assert!(linked.contains(&in_root(path)), "{path}");
    }
}

#[test]
fn code_is_run_or_is_a_true_excerpt() {
    let (folder, library) = (Folder::new(), include_str!("../../src/lib.rs"));
    for Page { path, blocks, .. } in pages() {
        for (language, code) in blocks {
            let excerpt = code.strip_prefix("// From ").and_then(|rest| rest.split_once('\n'));
            if let Some((origin, excerpt)) = excerpt {
                let source = match origin.strip_prefix("warptile ") {
                    Some(words) => folder.succeeds(words).out,
                    None => fs::read_to_string(in_root(origin)).unwrap(),
                };
                assert!(has_excerpt(&source, excerpt), "{path}: {origin} lacks\n{excerpt}");
            } else if language == "rust" {
                assert!(library.contains(&format!("\"../{path}\"")), "list {path} in src/lib.rs");
            } else {
                let is_known = ["python", "sh", "text"].contains(&&language[..]);
                assert!(is_known, "{path}: nothing checks a block of {language:?}");
            }
        }
    }
}

#[test]
fn commands_run_or_are_parsed() {
    let (pages, folder) = (pages(), with_inputs());
    let commands = pages.iter().flat_map(Page::commands).filter_map(|line| {
        ["warptile ", "cargo run --release -- "].iter().find_map(|start| line.strip_prefix(start))
    });
    for words in commands.map(str::trim).collect::<BTreeSet<_>>() {
        let is_slow = ["profile ", "tune", "verify"].iter().any(|start| words.starts_with(start));
        let needs_gpu = words.contains("precompile") || words.contains("--backend");
        if (is_slow && !words.contains("--from")) || needs_gpu {
            // With no such device or compiler, it fails once it is parsed. A malformed line gives 2.
            let mut command = folder.command(&format!("{words} --device=999"));
            let output = command.env("WARPTILE_NVRTC", "absent").output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1), "{words}: {message}");
        } else {
            folder.succeeds(words);
        }
    }
}

#[test]
fn commands_name_files_that_exist() {
    for page in pages() {
        for line in page.commands() {
            let words: Vec<_> = line.split_whitespace().collect();
            let is_ours =
                |word: &&&str| ["benches/", "scripts/"].iter().any(|x| word.starts_with(x));
            let files = words.iter().filter(is_ours).map(|word| in_root(word));
            let examples = words.windows(2).filter(|pair| pair[0] == "--example");
            for path in files.chain(examples.map(|pair| in_root("examples").join(pair[1]))) {
                let exists = path.exists() || path.with_extension("rs").exists();
                assert!(exists, "{}: {line}", page.path);
            }
        }
    }
}

#[test]
fn faults_are_noticed() {
    let text =
        "[a](numerics.md#contracts) [b](numerics.md#absent) [c](absent.md)\n```\n[d](e)\n```";
    assert_eq!(Page::new("docs/new.md".into(), text).broken_links().len(), 2);
    assert!(has_excerpt("a\n  b\nc\nd", "a\nb\n// …\nd"));
    assert!(!has_excerpt("a\nb\nc", "a\nc") && !has_excerpt("a\nb", "b\n// …\na"));
}
