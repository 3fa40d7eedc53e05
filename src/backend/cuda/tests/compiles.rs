//! Every kernel must compile for the cards that it is offered on, into code that suits them.

use std::{
    collections::{BTreeMap, HashSet},
    env,
    sync::{Arc, Mutex},
};

use super::{
    resources::{Resources, T4, V100},
    source,
};
use crate::{
    Activation, Device, ElementType, Family, Kernel, Layout, Precision, SplitK,
    backend::{
        Absent,
        cuda::{nvrtc::Nvrtc, target::Target, toolchain::Toolchain},
        external::{digest_of, kept_text},
    },
    base::{
        caps::Caps,
        error::error,
        operand::{Operand, Slot},
        parallel::parallel_map,
    },
    codegen::{
        epilogue::Terms,
        formula::Operator,
        source::{Needs, Source},
    },
    ops::{
        Schedule, Spec,
        gemm::{self, Factors, Problem},
    },
    testing,
    tools::verify::Suite,
};

/// Whether A and B are each contiguous along K.
const LAYOUTS: [[bool; 2]; 4] = [[true, true], [true, false], [false, true], [false, false]];

/// How many kernels of each kind are compiled by default.
const SAMPLE: usize = 1;

fn nvrtc(arch: u32, what: &str) -> Option<Nvrtc> {
    let what = format!("{what} for sm_{arch}");
    testing::need("nvrtc", &what, Toolchain::for_arch(arch)).map(|toolchain| toolchain.nvrtc)
}

/// Every shipped kernel, with the factors that it is for.
fn shipped(caps: &Caps) -> impl Iterator<Item = (Kernel, Factors)> {
    let pairs = Family::ALL.into_iter().flat_map(|family| Factors::all().map(move |f| (family, f)));
    pairs.flat_map(|(family, factors)| {
        let kernels = gemm::candidates(family, factors, caps).unwrap_or_default();
        kernels.into_iter().map(move |kernel| (kernel, factors))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// With C, a bias and GELU.
    Fused,
    Split(SplitK),
}

/// What `kernel` needs compiled, with its passes.
fn specs(
    caps: &Caps,
    (kernel, factors): (Kernel, Factors),
    k_major: [bool; 2],
    aligned: bool,
    form: Form,
) -> Vec<Spec> {
    let (fused, split) =
        (form == Form::Fused, if let Form::Split(split) = form { split } else { SplitK::NONE });
    let side = if aligned { 1024 } else { 1023 };
    let (rows, output) = (Layout::row_major([side, side]), factors.a.default_output());
    let operand =
        |slot, ty, row_major| Operand { slot, ty, layout: if row_major { rows } else { rows.t() } };
    let [a, b] =
        [operand(Slot::A, factors.a, k_major[0]), operand(Slot::B, factors.b, !k_major[1])];
    let terms = Terms {
        c: fused.then(|| operand(Slot::C, output, true)),
        bias: fused.then(|| operand(Slot::Bias, ElementType::F32, true)),
        activation: fused.then_some(Activation::Gelu),
        ..Terms::default()
    };
    let problem = Problem::new([a, b, operand(Slot::D, output, true)], terms, factors.precision);
    // So few leave the last wave part-filled.
    let caps = &Caps { processors: 14, ..caps.clone() };
    Schedule::product(&problem.unwrap(), kernel, split, caps).unwrap().specs
}

/// Every kernel in every layout and alignment, or else a sample of each family and kind of A.
fn chosen(caps: &Caps, seed: u64, all: bool) -> Vec<Spec> {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(seed), HashSet::new());
    let mut classes = BTreeMap::<_, Vec<Spec>>::new();
    // Hopper would only repeat what the older families are checked for on their own cards.
    // Blackwell imitates Volta's and Turing's instructions, so selection passes over those families.
    let is_new = |family| match caps.cuda_arch() {
        Some(90) => all || family == Family::Sm90,
        Some(100..) => !matches!(family, Family::Sm70 | Family::Sm75),
        _ => true,
    };
    for (kernel, factors) in shipped(caps).filter(|(kernel, _)| is_new(kernel.family)) {
        for (k_major, aligned) in LAYOUTS.into_iter().flat_map(|x| [(x, true), (x, false)]) {
            // Selection gives the largest warpgroups only the plainest epilogue.
            let crowded = kernel.family.is_crowded(kernel, factors);
            let forms = [
                Form::Plain,
                Form::Fused,
                Form::Split(SplitK::Parallel(2)),
                Form::Split(SplitK::Serial(2)),
                Form::Split(SplitK::Stream),
            ];
            let is_plain = |form| matches!(form, Form::Plain | Form::Split(SplitK::Stream));
            let forms = forms.into_iter().filter(|&form| !crowded || (aligned && is_plain(form)));
            for spec in
                forms.flat_map(|form| specs(caps, (kernel, factors), k_major, aligned, form))
            {
                let class = match spec {
                    Spec::Multiply(_) => {
                        Some((kernel.family, factors.a.bits(), factors.a.is_float()))
                    }
                    _ => None,
                };
                if seen.insert(spec.clone()) {
                    classes.entry(class).or_default().push(spec);
                }
            }
        }
    }
    let sample = if caps.cuda_arch() == Some(90) { 4 * SAMPLE } else { SAMPLE };
    let pick = |mut specs: Vec<_>| {
        random.shuffle(&mut specs);
        specs.truncate(if all { usize::MAX } else { sample });
        specs
    };
    classes.into_values().flat_map(pick).collect()
}

/// The kernels that the suite checks for rows, maps, other outputs, weights and attention, or a sample.
fn operators(caps: &Caps, topics: &[&str], seed: u64, all: bool) -> Vec<Spec> {
    let seen = Arc::new(Mutex::new(vec![]));
    let own = seen.clone();
    let sink = move |spec: &Spec, _: &Source| {
        own.lock().unwrap().push(spec.clone());
        Ok(())
    };
    let backend = Absent::new("a card".into(), "none".into(), caps.clone(), Box::new(sink));
    let device = Device::new(Box::new(backend), None);
    let mut specs = vec![];
    for topic in topics {
        let suite = if all { Suite::full() } else { Suite::quick() };
        suite.kernels(topic).compile(&device, |_, _| ()).unwrap();
        let mut own = std::mem::take(&mut *seen.lock().unwrap());
        // For huge angles, NVIDIA's sine has a table in local memory.
        own.retain(|spec| spec.interface().formula.operators().all(|x| x != Operator::Sin));
        // Selection gives the largest warpgroups no such output.
        own.retain(|spec| {
            !matches!(spec, Spec::Multiply(x) if x.kernel.family.is_crowded(x.kernel, x.factors))
        });
        own.sort_by_cached_key(Spec::signature);
        fastrand::Rng::with_seed(seed).shuffle(&mut own);
        specs.extend(own.into_iter().take(if all { usize::MAX } else { 2 * SAMPLE }));
    }
    specs
}

/// Headers have constants that only some kernels use (177), and NVRTC itself warns of Volta's age.
fn is_warning(line: &str) -> bool {
    let harmless = ["warning #177", "are deprecated", "can be suppressed"];
    line.contains("warning") && !harmless.iter().any(|text| line.contains(text))
}

/// What `source` takes on a card of `arch`, or what is wrong with it.
fn examine(nvrtc: &Nvrtc, source: &Source, arch: u32) -> Result<Resources, String> {
    let output = nvrtc.compile(source, Target::Cubin(arch)).map_err(|why| why.to_string())?;
    let resources = Resources::parse(&output.log);
    let Resources { registers, spilled_bytes, stack_bytes, static_shared_bytes } = resources;
    let shared_bytes = source.needs.shared_bytes + static_shared_bytes;
    // These numbers are ptxas's for a wait that it had to add, or a `setmaxnreg` that it dropped.
    if output.log.contains("(C75") {
        Err(format!("its wgmma is serialised:\n{}", output.log))
    } else if output.ptx.contains("setmaxnreg") && source.needs.threads * registers < 384 * 168 {
        // A warpgroup that asks for more than the block holds waits for ever.
        Err(format!("it starts with {registers} registers, too few to lend"))
    } else if spilled_bytes > 0 {
        Err(format!("it spills {spilled_bytes} bytes, with {registers} registers"))
    } else if stack_bytes > 0 {
        Err(format!("it keeps {stack_bytes} bytes in local memory"))
    } else if shared_bytes > Caps::typical_cuda(arch).shared_bytes {
        Err(format!("it needs {shared_bytes} bytes of shared memory"))
    } else if let Some(name) = source.instruction.as_ref().filter(|&x| !output.ptx.contains(x)) {
        Err(format!("it has no {name}"))
    } else if output.log.lines().any(is_warning) {
        Err(format!("it has warnings:\n{}", output.log))
    } else {
        Ok(resources)
    }
}

fn compiles_for(arch: u32) {
    let Some(nvrtc) = nvrtc(arch, "compiling the kernels") else { return };
    let caps = Caps::typical_cuda(arch);
    let seed = u64::from(arch) + 1000 * testing::seed() as u64;
    let all = testing::wants_all("WARPTILE_COMPILE_ALL");
    let only = env::var("WARPTILE_COMPILE_ONLY").ok();
    // A name with a topic is one of the suite's.
    let topic = only.as_deref().filter(|text| text.contains('/'));
    let topics = topic.map_or(
        vec!["rows/", "maps/", "outputs/", "quantized/", "attention/", "grouped/", "convolution/"],
        |topic| vec![topic],
    );
    let (mut specs, has_products) = (operators(&caps, &topics, seed, all), topic.is_none());
    specs.extend(if has_products { chosen(&caps, seed, all) } else { vec![] });
    assert!(
        specs.len() >= if has_products { 6 } else { 1 },
        "only {} kernels were found",
        specs.len()
    );
    if let Some(text) = only.filter(|_| has_products) {
        specs.retain(|spec| spec.source(&caps).unwrap().name.contains(&text));
        assert!(!specs.is_empty(), "no kernel for sm_{arch} has {text:?} in its name");
    }
    let checks = digest_of(&["src/backend/cuda/tests", "src/backend/cuda/nvrtc.rs"]) + &nvrtc.build;
    let fault = |spec: &Spec| {
        let source = spec.source(&caps).unwrap();
        let inputs = [&checks, &format!("{arch} {:?}", source.needs), &source.standalone()];
        let verdict = kept_text(&inputs.map(|x| x.as_bytes()), |_| {
            let resources = examine(&nvrtc, &source, arch).map_err(|why| error!(Internal, "{why}"));
            resources.map(|resources| format!("{resources:?}"))
        });
        let why = verdict.err()?;
        Some(format!("{}: {why}\n    {spec:?}", source.name))
    };
    let faults: Vec<_> = parallel_map(specs.iter(), fault).into_iter().flatten().collect();
    println!("{} kernels for sm_{arch}", specs.len());
    assert!(faults.is_empty(), "{} failed:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn sm_70() {
    compiles_for(70);
}

#[test]
fn sm_75() {
    compiles_for(75);
}

#[test]
fn sm_80() {
    compiles_for(80);
}

#[test]
fn sm_86() {
    compiles_for(86);
}

#[test]
fn sm_89() {
    compiles_for(89);
}

#[test]
fn sm_90a() {
    compiles_for(90);
}

#[test]
fn sm_100() {
    compiles_for(100);
}

#[test]
fn sm_120() {
    compiles_for(120);
}

#[test]
fn a_serialised_wgmma_is_noticed() {
    let Some(nvrtc) = nvrtc(90, "the check of wgmma") else { return };
    let (caps, factors) = (Caps::typical_cuda(90), Factors::all().next().unwrap());
    let kernel = "sm90_64x32x64_64x32_4".parse().unwrap();
    let sound =
        specs(&caps, (kernel, factors), [true; 2], true, Form::Plain)[0].source(&caps).unwrap();
    // Touching the sums while a multiply runs makes ptxas wait for each.
    let commit = "arch::commit_multiplies();";
    let text = sound.standalone().replace(commit, &format!("{commit} sums[0] *= 2;"));
    let why = examine(&nvrtc, &Source { text, ..sound }, 90).unwrap_err();
    assert!(why.contains("serialised"), "{why}");
}

#[test]
fn each_fault_is_noticed() {
    let Some(nvrtc) = nvrtc(75, "the checks of compiled code") else { return };
    let kernel = |body: &str| {
        let head = r#"extern "C" __global__ __launch_bounds__(1024) void warptile"#;
        source(&format!("{head}(volatile float *x, int i) {{ {body} }}"))
    };
    let each = r#"_Pragma("unroll") for (int j = 0; j < 99; j++)"#;
    let loaded = format!("float v[99]; {each} v[j] = x[j];");
    assert!(examine(&nvrtc, &kernel("*x = i;"), 75).is_ok());
    for (source, symptom) in [
        (kernel(&format!("{loaded} {each} x[j] = v[j];")), "it spills"),
        (
            kernel("float v[99]; for (int j = 0; j < i; j++) v[j] = x[j]; *x = v[int(*x)];"),
            "in local memory",
        ),
        (kernel("int unset; *x = unset;"), "warnings"),
        (
            Source { needs: Needs::new(32, (64 << 10) + 1), ..kernel("") },
            "65537 bytes of shared memory",
        ),
        (Source { instruction: Some("mma.sync".into()), ..kernel("") }, "no mma.sync"),
    ] {
        let why = examine(&nvrtc, &source, 75).expect_err(symptom);
        assert!(why.contains(symptom), "{why}");
    }
}

#[test]
#[ignore = "prints the table in docs/internals/testing.md"]
fn occupancy() {
    use ElementType::{F16, F32, I8};
    let nvrtc = Toolchain::for_arch(70).unwrap().nvrtc;
    println!("| Card | Kernel | Type | Threads | Shared KiB | Registers | Blocks | Occupancy |");
    println!("|---|---|---|--:|--:|--:|--:|--:|");
    for (card, processor, own) in [("V100", V100, Family::Sm70), ("T4", T4, Family::Sm75)] {
        let caps = Caps::typical_cuda(processor.arch);
        let shown = [(own, F16), (own, I8), (Family::CudaSimt, F32)];
        for (kernel, factors @ Factors { a, b, precision, .. }) in shipped(&caps) {
            if !shown.contains(&(kernel.family, a)) || a != b || precision != Precision::Full {
                continue;
            }
            let [spec] = &specs(&caps, (kernel, factors), [true; 2], true, Form::Plain)[..] else {
                panic!("{kernel} repacks aligned operands");
            };
            let source = spec.source(&caps).unwrap();
            let registers = examine(&nvrtc, &source, processor.arch).unwrap().registers;
            let (blocks, threads) =
                (processor.blocks_of(source.needs, registers), source.needs.threads);
            let kib = f64::from(source.needs.shared_bytes) / 1024.0;
            let percent = f64::from(blocks * threads / 32 * 100) / f64::from(processor.warps);
            println!(
                "| {card} | `{kernel}` | {a} | {threads} | {kib:.1} | {registers} | {blocks} | {percent:.0}% |"
            );
        }
    }
}
