//! Finding an adapter, and saying what it can do.

use wgpu::{Adapter, AdapterInfo, CooperativeScalarType, DeviceType, Features, Limits};

use crate::{
    backend::{BackendKind, DeviceInfo, Options},
    base::{
        caps::{Caps, CooperativeMatrix, GpuClass, ShaderCompiler, WgslCaps},
        error::{Result, ensure},
        numeric::ElementType,
    },
};

const NVIDIA: u32 = 0x10de;
const QUALCOMM: u32 = 0x5143;
const ARM: u32 = 0x13b5;
const IMAGINATION: u32 = 0x1010;
const BROADCOM: u32 = 0x14e4;

/// Every adapter, best first: real GPUs before software, and OpenGL after the other interfaces.
pub(super) async fn adapters() -> Result<Vec<Adapter>> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let mut adapters = instance.enumerate_adapters(wgpu::Backends::all()).await;
    adapters.retain(has_compute_shaders);
    adapters.sort_by_cached_key(|adapter| {
        let AdapterInfo { device_type, backend, .. } = adapter.get_info();
        let discrete = device_type == DeviceType::DiscreteGpu;
        (device_type == DeviceType::Cpu, backend == wgpu::Backend::Gl, !discrete)
    });
    ensure!(
        !adapters.is_empty(),
        Unavailable,
        "no Vulkan, Metal, Direct3D 12, OpenGL or WebGPU adapter with compute shaders was found"
    );
    Ok(adapters)
}

pub(super) fn has_compute_shaders(adapter: &Adapter) -> bool {
    adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
}

pub(super) fn describe(index: usize, adapter: &Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    let driver = [info.backend.to_str(), &info.driver, &info.driver_info];
    DeviceInfo {
        backend: BackendKind::Wgpu,
        index,
        driver: driver.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", "),
        pci_address: Some(info.device_pci_bus_id).filter(|address| !address.is_empty()),
        software: info.device_type == DeviceType::Cpu,
        // Browsers may keep the name to themselves.
        name: if info.name.is_empty() { "an unnamed GPU".into() } else { info.name },
    }
}

/// The features and limits to ask for.
pub(super) fn requirements(adapter: &Adapter, minimum: bool, matrices: bool) -> (Features, Limits) {
    let mut wanted = Features::TIMESTAMP_QUERY;
    if minimum {
        return (
            adapter.features() & wanted,
            Limits::defaults().or_worse_values_from(&adapter.limits()),
        );
    }
    wanted |= Features::SHADER_F16 | Features::SHADER_F64 | Features::SUBGROUP;
    wanted.set(Features::EXPERIMENTAL_COOPERATIVE_MATRIX, matrices);
    (adapter.features() & wanted, adapter.limits())
}

pub(super) fn caps(adapter: &Adapter, device: &wgpu::Device, options: &Options) -> Caps {
    // A caller's device may have more than the options allow.
    let (allowed, ceiling) =
        requirements(adapter, options.minimum_limits, !options.no_cooperative_matrices);
    let (info, features) = (adapter.get_info(), device.features() & allowed);
    let limits = device.limits().or_worse_values_from(&ceiling);
    let class = match (info.device_type, vendor(adapter, device)) {
        (DeviceType::DiscreteGpu, _) | (_, NVIDIA) => GpuClass::Discrete,
        (_, QUALCOMM | ARM | IMAGINATION | BROADCOM) => GpuClass::Mobile,
        _ => GpuClass::Integrated,
    };
    // Metal reports the range of every Mac, but Apple's own GPUs always have 32 lanes.
    let apple = info.backend == wgpu::Backend::Metal && info.name.starts_with("Apple");
    let subgroups = if apple { [32; 2] } else { [info.subgroup_min_size, info.subgroup_max_size] };
    let wgsl = WgslCaps {
        class,
        compiler: compiler(adapter),
        f64: features.contains(Features::SHADER_F64),
        // naga uses the instruction where there is one, and spells it out elsewhere.
        packed_dot: !options.minimum_limits && info.backend != wgpu::Backend::BrowserWebGpu,
        // A driver may round each shader in its own way, so the probe is trusted only on those that
        // have passed `verify`.
        packs_halves: !options.minimum_limits
            && info.backend == wgpu::Backend::Vulkan
            && (info.driver == "NVIDIA" || info.driver == "llvmpipe"),
        unpacks_halves: !options.minimum_limits,
        subgroup_sizes: features.contains(Features::SUBGROUP).then_some(subgroups),
        cooperative: cooperative_matrices(adapter, features),
    };
    let typical = Caps::webgpu(wgsl);
    Caps {
        processors: processors(adapter).unwrap_or(typical.processors),
        shared_bytes: limits.max_compute_workgroup_storage_size,
        threads: limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x),
        grid: [limits.max_compute_workgroups_per_dimension; 2],
        buffer_bytes: limits.max_buffer_size,
        binding_bytes: limits.max_storage_buffer_binding_size,
        binding_alignment: limits.min_storage_buffer_offset_alignment.max(16),
        bindings: limits.max_storage_buffers_per_shader_stage,
        ..typical
    }
}

/// wgpu does not say how many multiprocessors there are, but NVIDIA's and AMD's Vulkan drivers do.
/// A timed guess could differ from run to run, and the last bits of results with it.
#[cfg(any(windows, target_os = "linux", target_os = "android"))]
fn processors(adapter: &Adapter) -> Option<u32> {
    use ash::{amd, nv, vk};
    // SAFETY: the adapter is only asked for its properties.
    let vulkan = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (vulkan.shared_instance(), vulkan.physical_device_capabilities());
    let mut of_nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
    let mut of_amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
    let all = vk::PhysicalDeviceProperties2::default();
    let mut all = if instance.instance_api_version() < vk::API_VERSION_1_1 {
        return None;
    } else if device.supports_extension(nv::shader_sm_builtins::NAME) {
        all.push_next(&mut of_nvidia)
    } else if device.supports_extension(amd::shader_core_properties2::NAME) {
        all.push_next(&mut of_amd)
    } else {
        return None;
    };
    // SAFETY: Vulkan 1.1 has this function, and the device has the extension that is asked about.
    unsafe {
        let device = vulkan.raw_physical_device();
        instance.raw_instance().get_physical_device_properties2(device, &mut all);
    }
    Some(of_nvidia.shader_sm_count.max(of_amd.active_compute_unit_count)).filter(|&count| count > 0)
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android")))]
fn processors(_: &Adapter) -> Option<u32> {
    None
}

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
fn vendor(adapter: &Adapter, _: &wgpu::Device) -> u32 {
    adapter.get_info().vendor
}

/// A browser hides the adapter's kind. It does name the maker, but wgpu does not pass that on.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
fn vendor(_: &Adapter, device: &wgpu::Device) -> u32 {
    let get = |object: &_, name: &str| js_sys::Reflect::get(object, &name.into()).ok();
    let name =
        device.as_webgpu().and_then(|gpu| get(&get(gpu, "adapterInfo")?, "vendor")?.as_string());
    match name.as_deref() {
        Some("nvidia") => NVIDIA,
        Some("qualcomm") => QUALCOMM,
        Some("arm") => ARM,
        Some("img-tec") => IMAGINATION,
        Some("broadcom") => BROADCOM,
        _ => 0,
    }
}

fn compiler(adapter: &Adapter) -> ShaderCompiler {
    match adapter.get_info().backend {
        wgpu::Backend::Vulkan => ShaderCompiler::Vulkan,
        wgpu::Backend::Metal => ShaderCompiler::Metal,
        // wgpu does not say which it found, but only DXC has subgroups.
        wgpu::Backend::Dx12 if adapter.features().contains(Features::SUBGROUP) => {
            ShaderCompiler::Dxc
        }
        wgpu::Backend::Dx12 => ShaderCompiler::Fxc,
        wgpu::Backend::Gl => ShaderCompiler::OpenGl,
        wgpu::Backend::BrowserWebGpu | wgpu::Backend::Noop => ShaderCompiler::Browser,
    }
}

/// The square shapes that WGSL can spell, summing in f32.
fn cooperative_matrices(adapter: &Adapter, features: Features) -> Vec<CooperativeMatrix> {
    if !features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX) {
        return vec![];
    }
    let usable = |shape: wgpu::CooperativeMatrixProperties| {
        let ty = match shape.ab_type {
            CooperativeScalarType::F16 if features.contains(Features::SHADER_F16) => {
                ElementType::F16
            }
            CooperativeScalarType::F32 => ElementType::F32,
            _ => return None,
        };
        let size = shape.m_size;
        let square = matches!(size, 8 | 16) && [shape.n_size, shape.k_size] == [size; 2];
        (square && shape.cr_type == CooperativeScalarType::F32)
            .then_some(CooperativeMatrix { size, ty })
    };
    adapter.cooperative_matrix_properties().into_iter().filter_map(usable).collect()
}
