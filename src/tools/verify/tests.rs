//! The suite is itself tested: it must notice each kind of fault that it claims to look for.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use super::{altered::altered, *};
use crate::{
    backend::{Absent, BackendKind, Dispatch},
    base::{
        caps::Caps,
        layout::COLUMN,
        numeric::ElementType::{self, F32},
    },
    codegen::{interface::Word, source::Source},
    ops::Spec,
};

fn cpu() -> Device {
    Device::options().backend(BackendKind::Cpu).open().unwrap()
}

/// The report of the quick suite's cases of one name, on a CPU whose launches `fault` spoils.
fn spoiled(name: &str, fault: impl Fn(&mut Vec<Dispatch>) + Send + Sync + 'static) -> Report {
    spoiled_in("sweep", name, fault)
}

fn spoiled_in(
    topic: &str,
    name: &str,
    fault: impl Fn(&mut Vec<Dispatch>) + Send + Sync + 'static,
) -> Report {
    let edit = move |dispatches: &mut Vec<Dispatch>| {
        if !dispatches.is_empty() {
            fault(dispatches);
        }
        Ok(())
    };
    let device = altered(&cpu(), cpu().backend().caps().clone(), Box::new(edit));
    let mut groups = Suite::quick().kernels(topic).groups(&device).unwrap();
    groups.iter_mut().for_each(|group| group.cases.retain(|case| case.name() == name));
    run_groups(&device, &groups, 1, |_, _| ())
}

#[track_caller]
fn assert_caught(report: Report, symptom: &str) {
    assert!(!report.passed() && report.to_string().contains(symptom), "{report}");
}

/// A dispatch that writes only the element `distance` past D's first, from an empty sum.
fn stray(dispatch: &Dispatch, distance: isize) -> Dispatch {
    let mut stray = Dispatch { grid: [1; 3], ..dispatch.clone() };
    for (word, size) in [(Word::M, 1), (Word::N, 1), (Word::K, 0)] {
        stray.params.words[word] = size;
    }
    stray.tensors.iter_mut().for_each(|x| x.layout = x.layout.window([0; 3], [1; 3]));
    stray.tensors[2].layout.offset = stray.tensors[2].layout.offset.strict_add_signed(distance);
    stray
}

#[test]
fn an_unspoiled_device_passes() {
    let report = spoiled("a batch", |_| ());
    assert!(report.passed() && report.cases(Family::Cpu) >= 24, "{report}");
}

#[test]
fn one_wrong_element_is_caught() {
    let report = spoiled("a batch", |all| all.push(stray(&all[0], 0)));
    assert_caught(report, "elements are wrong; D[0, 0, 0] is");
}

#[test]
fn a_write_outside_d_is_caught() {
    let report = spoiled("a batch", |all| all.push(stray(&all[0], -1)));
    assert_caught(report, "1 elements outside D were changed");
}

#[test]
fn a_dropped_step_of_k_is_caught_in_every_form() {
    let report = spoiled("many tiles of K", |all| {
        all[0].params.words[Word::K] -= 1;
        all[0].tensors[..2].iter_mut().for_each(|factor| factor.layout.extents[COLUMN] -= 1);
    });
    let text = report.to_string();
    // Outputs of four bits or fewer may round one step of a thousand away.
    assert!(text.matches("FAILED").count() >= 21, "{text}");
}

#[test]
fn a_read_past_k_is_caught() {
    let report = spoiled("random data, short K", |all| {
        all[0].params.words[Word::K] += 1;
        all[0].tensors[..2].iter_mut().for_each(|factor| factor.layout.extents[COLUMN] += 1);
    });
    assert_caught(report, "is NaN, not");
}

#[test]
fn reading_c_when_beta_is_zero_is_caught() {
    let report = spoiled("beta = 0 over poison", |all| all[0].tensors[3].used = true);
    assert_caught(report, "is NaN, not");
}

#[test]
fn a_skipped_matrix_is_caught() {
    assert_caught(spoiled("one B for a batch", |all| all[0].grid[1] -= 1), "D[2, 0, 0] is");
}

#[test]
fn a_scale_rounded_to_half_precision_is_caught() {
    let report = spoiled("random data, short K", |all| {
        let alpha = &mut all[0].params.scalars[0].1;
        *alpha = ElementType::F16.round(*alpha);
    });
    assert_caught(report, "elements are wrong");
}

#[test]
fn a_last_bit_that_changes_between_runs_is_caught() {
    let odd_run = AtomicBool::new(false);
    let report = spoiled("random data, twice", move |all| {
        if let (true, (F32, alpha)) =
            (odd_run.fetch_not(Ordering::Relaxed), &mut all[0].params.scalars[0])
        {
            *alpha = (*alpha as f32).next_up().into();
        }
    });
    assert_caught(report, "run 2 differs from the first");
}

#[test]
fn a_wrong_number_in_an_expression_is_caught() {
    for kind in ["an integer", "an exact", "an inexact", "a complex"] {
        let report = spoiled_in("expressions", &format!("{kind} expression"), |all| {
            let scalars = all.iter_mut().flat_map(|dispatch| &mut dispatch.params.scalars);
            scalars.for_each(|(ty, value)| *value = ty.round((*value * 1.01).ceil()));
        });
        // A program may happen to use none of its numbers.
        assert!(report.to_string().matches("FAILED").count() >= 8, "{report}");
    }
}

#[test]
fn a_lost_slice_is_caught() {
    let report = spoiled_in("split-k", "nine slices", |all| all[0].grid[2] -= 1);
    assert_caught(report, "elements are wrong");
}

#[test]
fn a_copy_that_misses_a_column_is_caught() {
    for name in ["along rows", "transposing", "filling"] {
        let report = spoiled_in("copies", name, |all| all[0].params.words[Word::N] -= 1);
        assert_caught(report, "elements are wrong");
    }
}

#[test]
fn shards_share_out_every_group_once() {
    let names = |suite: Suite| -> Vec<String> {
        let cases = |group: &Group| group.cases.iter().map(ToString::to_string).collect::<String>();
        suite.groups(&cpu()).unwrap().iter().map(|group| group.name() + &cases(group)).collect()
    };
    let mut parts: Vec<_> = (1..=3).flat_map(|i| names(Suite::full().shard(i, 3))).collect();
    let mut whole = names(Suite::full());
    parts.sort();
    whole.sort();
    assert!(parts == whole);
}

#[test]
fn running_nothing_is_an_error() {
    let quick = Suite::quick;
    let empty =
        [quick().kernels("sm80"), quick().shard(0, 2), quick().shard(999, 999), Suite::repeats(0)];
    for suite in empty {
        assert!(suite.run(&cpu(), |_, _| ()).is_err(), "{suite:?}");
    }
}

/// A stand-in for each API, and what it is asked to compile.
fn stand_ins() -> [(Device, Arc<Mutex<Vec<String>>>); 2] {
    ["nvidia-vulkan", "h100"].map(|card| {
        let names = Arc::new(Mutex::new(vec![]));
        let (caps, seen) = (Caps::named(card).unwrap(), names.clone());
        let record = move |_: &Spec, source: &Source| {
            seen.lock().unwrap().push(source.name.clone());
            Ok(())
        };
        let backend = Absent::new(card.into(), "none".into(), caps, Box::new(record));
        (Device::new(Box::new(backend), None), names)
    })
}

/// The suite's time is that of its compilations, so a case must not stray from its group's kernel.
#[test]
fn the_cases_of_a_sweep_share_a_kernel() {
    for (device, names) in stand_ins() {
        let suite = Suite::quick().kernels("sweep").shard(1, 2);
        suite.compile(&device, |_, _| ()).unwrap();
        // `sm90` is compiled for the alignment of D, which its sweeps vary on purpose.
        let groups = suite.groups(&device).unwrap();
        // A skinny or tiny kernel swaps its factors in one case, whose N is the small extent.
        for (streams, eighths) in [(false, 9), (true, 14)] {
            let counts = |family: Family| family != Family::Sm90 && family.streams() == streams;
            let forced = groups.iter().flat_map(Group::family).filter(|&x| counts(x)).count();
            let names = names.lock().unwrap();
            let families = names.iter().flat_map(|name| name.split('_').next()?.parse().ok());
            let compiled = families.filter(|&x| counts(x)).count();
            assert!(compiled <= forced * eighths / 8, "{forced} groups compile {compiled} kernels");
        }
    }
}

#[test]
fn every_family_has_every_topic_and_slices_k_among_its_warps() {
    for (device, _) in stand_ins() {
        let groups = Suite::full().groups(&device).unwrap();
        // That is `sm80` with another instruction.
        for family in device.families().into_iter().filter(|&family| family != Family::Sm89) {
            let of = |topic| {
                groups.iter().filter(move |x| (x.topic, x.family()) == (topic, Some(family)))
            };
            for topic in [Topic::Cutlass, Topic::Expressions, Topic::SplitK, Topic::Interleaved] {
                assert!(of(topic).count() > 0, "{family} has no {topic:?}");
            }
            let mut kernels = of(Topic::Custom).flat_map(|group| group.kernel);
            // Hopper's instruction takes a whole tile of K from shared memory.
            let slices = kernels.any(|kernel| kernel.warp[2] < kernel.block[2]);
            assert!(slices || family > Family::Sm80, "{family} has no sliced-K");
        }
    }
}

#[test]
#[ignore = "prints what each topic compiles"]
fn compilations() {
    for suite in [Suite::quick(), Suite::full()] {
        for (device, names) in stand_ins() {
            for topic in
                ["cutlass", "expressions", "split-k", "custom", "complex", "interleaved", "copies"]
            {
                suite.clone().kernels(topic).compile(&device, |_, _| ()).unwrap();
                let names = std::mem::take(&mut *names.lock().unwrap());
                let products = names.iter().filter(|name| name.contains('x')).count();
                println!(
                    "{device:?} {topic}: {products} products, {} passes",
                    names.len() - products
                );
            }
        }
    }
}
