"""Tint, Chromium's WGSL compiler. `errors(sources)` gives each source's errors, or ""."""

import os
import shutil
from pathlib import Path

OPEN_DEVICE = """async () => {
  const adapter = await navigator.gpu.requestAdapter();
  window.device = await adapter.requestDevice({requiredFeatures: [...adapter.features]});
}"""

COMPILE = """sources => Promise.all(sources.map(async code => {
  device.pushErrorScope("validation");
  device.createShaderModule({code});
  return (await device.popErrorScope())?.message ?? "";
}))"""


class Chromium:
    def __init__(self):
        from playwright.sync_api import sync_playwright

        executable = shutil.which("chromium")
        assert executable, "Chromium is not installed; install it or pass --without=chromium"
        self._playwright = sync_playwright().start()
        self._browser = self._playwright.chromium.launch(
            executable_path=executable,
            args=["--enable-unsafe-webgpu"],
            # The browser brings its own Vulkan driver.
            env={name: value for name, value in os.environ.items() if not name.startswith("VK_")},
        )
        self._page = self._browser.new_page()
        # WebGPU needs a secure context, which any local page is.
        self._page.goto(Path(__file__).parent.as_uri())
        self._page.evaluate(OPEN_DEVICE)

    def errors(self, sources):
        return self._page.evaluate(COMPILE, sources)

    def new_page(self):
        return self._browser.new_page()

    def close(self):
        self._browser.close()
        self._playwright.stop()


class Dawn:
    def __init__(self):
        import wgpudawn

        self._error = wgpudawn.GPUError
        adapters = wgpudawn.gpu.enumerate_adapters_sync()
        adapter = next(adapter for adapter in adapters if "shader-f16" in adapter.features)
        features = {"shader-f16", "subgroups"} & set(adapter.features)
        self._device = adapter.request_device_sync(required_features=sorted(features))

    def errors(self, sources):
        return [self._errors_of(source) for source in sources]

    def _errors_of(self, source):
        try:
            self._device.create_shader_module(code=source)
        except self._error as error:
            return str(error)
        return ""

    def close(self):
        self._device.destroy()
