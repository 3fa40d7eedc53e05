// direct3d.exe COMPILER.dll PROFILE FILE [OPTION...]: compiles HLSL with the flags that wgpu gives
// Microsoft's compilers. Shader model 5.1 goes to FXC, and later ones to DXC with the options.
#include <cstdio>
#include <cstdlib>
#include <d3dcompiler.h>
#include <string>
#include <vector>

namespace {

// What is needed of dxcapi.h, which MinGW lacks. A result begins as the older interface does.
struct DxcBuffer {
    const void *data;
    SIZE_T size;
    UINT encoding;
};
struct DxcResult : IUnknown {
    virtual HRESULT GetStatus(HRESULT *) = 0;
    virtual HRESULT GetResult(ID3DBlob **) = 0;
    virtual HRESULT GetErrorBuffer(ID3DBlob **) = 0;
};
struct DxcCompiler : IUnknown {
    virtual HRESULT Compile(const DxcBuffer *, const wchar_t *const *, UINT32, void *, REFIID,
                            DxcResult **) = 0;
};

GUID guid(const wchar_t *text) {
    GUID parsed{};
    IIDFromString(text, &parsed);
    return parsed;
}

void require(bool condition, const char *what) {
    if (condition) return;
    std::fprintf(stderr, "cannot %s\n", what);
    std::exit(2);
}

template <typename Function> Function find(HMODULE library, const char *name) {
    const auto found = reinterpret_cast<void *>(GetProcAddress(library, name));
    require(found != nullptr, "find the compiler's entry");
    return reinterpret_cast<Function>(found);
}

std::string read(const wchar_t *path) {
    std::FILE *file = _wfopen(path, L"rb");
    require(file != nullptr, "open the shader");
    std::string text;
    for (int byte; (byte = std::getc(file)) != EOF;) text += char(byte);
    std::fclose(file);
    return text;
}

HRESULT fxc(HMODULE library, const std::string &text, ID3DBlob **log) {
    ID3DBlob *code = nullptr;
    return find<pD3DCompile>(library, "D3DCompile")(text.data(), text.size(), "shader", nullptr,
                                                    nullptr, "warptile", "cs_5_1",
                                                    D3DCOMPILE_ENABLE_STRICTNESS, 0, &code, log);
}

HRESULT dxc(HMODULE library, const std::string &text, std::vector<const wchar_t *> options,
            ID3DBlob **log) {
    DxcCompiler *compiler = nullptr;
    find<HRESULT (*)(REFCLSID, REFIID, DxcCompiler **)>(library, "DxcCreateInstance")(
        guid(L"{73e22d93-e6ce-47f3-b5bf-f0664f39c1b0}"),
        guid(L"{228b4687-5a6a-4730-900c-9702b2203f54}"), &compiler);
    require(compiler != nullptr, "start DXC");
    options.insert(options.end(), {L"-E", L"warptile", L"-HV", L"2018", L"-no-warnings", L"-Ges"});
    const DxcBuffer source = {text.data(), text.size(), CP_UTF8};
    DxcResult *result = nullptr;
    compiler->Compile(&source, options.data(), UINT32(options.size()), nullptr,
                      guid(L"{58346cda-dde7-4497-9461-6f87af5e0659}"), &result);
    require(result != nullptr, "run DXC");
    HRESULT status = E_FAIL;
    result->GetStatus(&status);
    result->GetErrorBuffer(log);
    return status;
}

} // namespace

int wmain(int count, wchar_t **arguments) {
    require(count >= 4, "do without a compiler, a profile and a file");
    const HMODULE library = LoadLibraryW(arguments[1]);
    require(library != nullptr, "load the compiler");
    const std::string text = read(arguments[3]);
    std::vector<const wchar_t *> options = {L"-T", arguments[2]};
    options.insert(options.end(), arguments + 4, arguments + count);

    ID3DBlob *log = nullptr;
    const bool is_old = std::wstring(arguments[2]) == L"cs_5_1";
    const HRESULT status = is_old ? fxc(library, text, &log) : dxc(library, text, options, &log);
    if (log) std::fwrite(log->GetBufferPointer(), 1, log->GetBufferSize(), stderr);
    return FAILED(status);
}
