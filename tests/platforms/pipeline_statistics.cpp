// pipeline_statistics FILE.spv: compiles a shader on the first Vulkan device, and prints what the
// driver says of it, as lines of "name: number". RADV does this for any card, with none present.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>
#include <vulkan/vulkan.h>

namespace {

// The parameters, and as many tensors as a stand-in allows.
constexpr unsigned BINDINGS = 17;

void check(VkResult result, const char *what) {
    if (result == VK_SUCCESS || result == VK_INCOMPLETE) return;
    std::fprintf(stderr, "cannot %s: error %d\n", what, result);
    std::exit(1);
}

#define INFO(Type, NAME, variable)                                                                 \
    Vk##Type variable{};                                                                           \
    variable.sType = VK_STRUCTURE_TYPE_##NAME

// With the robust buffers that wgpu asks for, as they cost registers.
VkDevice open_device() {
    INFO(ApplicationInfo, APPLICATION_INFO, application);
    application.apiVersion = VK_API_VERSION_1_3;
    INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO, instance_info);
    instance_info.pApplicationInfo = &application;
    VkInstance instance{};
    check(vkCreateInstance(&instance_info, nullptr, &instance), "start Vulkan");
    VkPhysicalDevice card{};
    unsigned count = 1;
    check(vkEnumeratePhysicalDevices(instance, &count, &card), "find a card");

    INFO(PhysicalDevicePipelineExecutablePropertiesFeaturesKHR,
         PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, statistics);
    statistics.pipelineExecutableInfo = true;
    INFO(PhysicalDeviceRobustness2FeaturesEXT, PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT, robust);
    robust.robustBufferAccess2 = true;
    robust.pNext = &statistics;
    VkPhysicalDeviceFeatures features{};
    features.robustBufferAccess = true;
    const char *extensions[] = {"VK_KHR_pipeline_executable_properties", "VK_EXT_robustness2"};
    const float priority = 1;
    INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, queue);
    queue.queueCount = 1;
    queue.pQueuePriorities = &priority;

    INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, info);
    info.pNext = &robust;
    info.pEnabledFeatures = &features;
    info.enabledExtensionCount = std::size(extensions);
    info.ppEnabledExtensionNames = extensions;
    info.queueCreateInfoCount = 1;
    info.pQueueCreateInfos = &queue;
    VkDevice device{};
    check(vkCreateDevice(card, &info, nullptr, &device), "open the card");
    return device;
}

VkPipelineLayout make_layout(VkDevice device) {
    std::vector<VkDescriptorSetLayoutBinding> bindings;
    for (unsigned i = 0; i < BINDINGS; i++) {
        const auto type = i ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
        bindings.push_back({i, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
    }
    INFO(DescriptorSetLayoutCreateInfo, DESCRIPTOR_SET_LAYOUT_CREATE_INFO, set_info);
    set_info.bindingCount = BINDINGS;
    set_info.pBindings = bindings.data();
    VkDescriptorSetLayout set{};
    check(vkCreateDescriptorSetLayout(device, &set_info, nullptr, &set), "lay out the bindings");
    INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO, info);
    info.setLayoutCount = 1;
    info.pSetLayouts = &set;
    VkPipelineLayout layout{};
    check(vkCreatePipelineLayout(device, &info, nullptr, &layout), "lay out the pipeline");
    return layout;
}

VkPipeline compile(VkDevice device, const std::vector<char> &code) {
    INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, module);
    module.codeSize = code.size();
    module.pCode = reinterpret_cast<const unsigned *>(code.data());
    INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, stage);
    check(vkCreateShaderModule(device, &module, nullptr, &stage.module), "read the shader");
    stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_ALLOW_VARYING_SUBGROUP_SIZE_BIT;
    stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    stage.pName = "warptile";
    INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO, info);
    info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    info.stage = stage;
    info.layout = make_layout(device);
    VkPipeline pipeline{};
    check(vkCreateComputePipelines(device, nullptr, 1, &info, nullptr, &pipeline), "compile");
    return pipeline;
}

} // namespace

int main(int count, char **arguments) {
    std::ifstream file(count == 2 ? arguments[1] : "", std::ios::binary);
    const std::vector<char> code(std::istreambuf_iterator<char>(file), {});
    check(code.empty() ? VK_ERROR_UNKNOWN : VK_SUCCESS, "read the file");
    const VkDevice device = open_device();
    INFO(PipelineExecutableInfoKHR, PIPELINE_EXECUTABLE_INFO_KHR, executable);
    executable.pipeline = compile(device, code);

    INFO(PipelineExecutableStatisticKHR, PIPELINE_EXECUTABLE_STATISTIC_KHR, blank);
    unsigned found = 64;
    std::vector statistics(found, blank);
    const auto get = reinterpret_cast<PFN_vkGetPipelineExecutableStatisticsKHR>(
        vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR"));
    check(get(device, &executable, &found, statistics.data()), "get the statistics");
    statistics.resize(found);
    for (const auto &statistic : statistics)
        std::printf("%s: %llu\n", statistic.name, (unsigned long long)statistic.value.u64);
}
