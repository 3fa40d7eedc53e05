//! Every shader that a device can select passes naga and translates to its platform's language.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use naga::{back, valid};

use super::{
    MAJORS,
    fixtures::{self, Native},
    problem,
};
use crate::{
    backend::Absent,
    caps::Caps,
    device::Device,
    expr::Activation,
    kernel::{Family, Needs, Schedule, Source, Spec, SplitK, candidates},
    problem::Factors,
    verify::Suite,
};

/// What naga may assume of a device: nothing that its `Caps` do not promise.
fn capabilities(caps: &Caps) -> valid::Capabilities {
    use valid::Capabilities as C;
    let (wgsl, mut allowed) = (caps.wgsl().unwrap(), C::empty());
    allowed.set(C::FLOAT64, wgsl.f64);
    allowed
        .set(C::COOPERATIVE_MATRIX | C::SHADER_FLOAT16 | C::SUBGROUP, !wgsl.cooperative.is_empty());
    allowed
}

fn translate(
    Source { name, text, needs: Needs { threads, shared_bytes, .. }, .. }: &Source,
    native: Native,
    caps: &Caps,
) {
    let module = naga::front::wgsl::parse_str(text)
        .unwrap_or_else(|why| panic!("{name}: {}", why.emit_to_string(text)));
    let info = (valid::Validator::new(valid::ValidationFlags::all(), capabilities(caps)))
        .validate(&module)
        .unwrap_or_else(|why| panic!("{name}: {}", why.emit_to_string(text)));

    let in_workgroup =
        module.global_variables.iter().filter(|(_, v)| v.space == naga::AddressSpace::WorkGroup);
    let declared: u32 =
        in_workgroup.map(|(_, v)| module.types[v.ty].inner.size(module.to_ctx())).sum();
    assert_eq!(
        (declared, module.entry_points[0].workgroup_size),
        (*shared_bytes, [*threads, 1, 1])
    );
    assert!(declared <= caps.shared_bytes && *threads <= caps.threads, "{name} does not fit");
    let is_plain = !text.contains("@size") && !text.contains("@align");
    assert!(is_plain, "{name} has a layout that naga's GLSL would lose");
    // Threads of one subgroup keep step on a software adapter, and would hide the lack.
    assert!(declared == 0 || text.contains("workgroupBarrier()"), "{name} has no barrier");

    let length = match native {
        Native::SpirV => {
            let options = back::spv::Options { lang_version: (1, 6), ..Default::default() };
            back::spv::write_vec(&module, &info, &options, None).unwrap().len()
        }
        Native::Msl => {
            let options = back::msl::Options { lang_version: (3, 0), ..Default::default() };
            let (text, translation) =
                back::msl::write_string(&module, &info, &options, &Default::default()).unwrap();
            assert!(translation.entry_point_names[0].is_ok(), "{name}");
            text.len()
        }
        Native::Hlsl => {
            let (mut text, options, pipeline) =
                (String::new(), Default::default(), Default::default());
            let written =
                back::hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None);
            assert!(written.unwrap().entry_point_names[0].is_ok(), "{name}");
            text.len()
        }
    };
    assert!(length > 0);
}

/// Translates each kernel that `work` has a stand-in for `caps` compile, and returns their names.
fn translate_all(caps: &Caps, native: Native, work: impl FnOnce(&Device)) -> Vec<String> {
    let names = Arc::new(Mutex::new(vec![]));
    let (own, seen) = (caps.clone(), names.clone());
    let sink = move |_: &Spec, source: &Source| {
        translate(source, native, &own);
        seen.lock().unwrap().push(source.name.clone());
        Ok(())
    };
    let backend = Absent::new("a stand-in".into(), "none".into(), caps.clone(), Box::new(sink));
    work(&Device::new(Box::new(backend), None, vec![]));
    names.lock().unwrap().clone()
}

#[test]
fn selectable_shaders_validate_and_translate() {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(4), HashSet::new());
    for (device, native, caps) in fixtures::wgpu_devices() {
        let mut offered = 0;
        for (family, factors) in
            Family::ALL.into_iter().flat_map(|f| Factors::all().map(move |x| (f, x)))
        {
            for kernel in candidates(family, factors, &caps).unwrap_or_default() {
                offered += 1;
                // Devices of one language differ only in these, and signs only in a constant.
                let (wgsl, ty) = (caps.wgsl().unwrap(), factors.a);
                let lanes = wgsl.subgroup_sizes.filter(|_| family == Family::WgslCoop);
                let class = if ty.is_float() { Ok(ty) } else { Err((ty.bits(), wgsl.packed_dot)) };
                if !seen.insert((native as u8, kernel, class, lanes)) {
                    continue;
                }
                // Layout, alignment and epilogue swap whole files, whatever the tile, so they rotate.
                let size = if random.bool() { 256 } else { 255 };
                let activation = Activation::ALL.get(random.usize(..8)).copied();
                let problem =
                    problem(factors, [2, size, size, size], MAJORS[seen.len() % 4], activation);
                for spec in Schedule::new(&problem, kernel, SplitK::NONE, &caps).unwrap().specs {
                    println!("{device}: {spec:?}");
                    translate(&spec.source(&caps).unwrap(), native, &caps);
                }
            }
        }
        assert!(offered >= 20, "{device} has only {offered} kernels");
    }
}

/// SPIR-V is left to the devices that run the suite.
#[test]
fn passes_splits_and_expressions_translate() {
    for (card, native) in [("m2-metal", Native::Msl), ("iris-xe-dx12", Native::Hlsl)] {
        let names = translate_all(&Caps::named(card).unwrap(), native, |device| {
            for topic in ["copies", "expressions", "split-k", "custom", "complex", "interleaved"] {
                Suite::quick().kernels(topic).compile(device, |_, _| ()).unwrap();
            }
        });
        for kind in ["copy_", "transpose_", "reduce_", "_b"] {
            assert!(names.iter().any(|name| name.contains(kind)), "{card} had no {kind}");
        }
    }
}
