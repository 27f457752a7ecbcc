// tint.cjs FILE.wgsl…: fails if Tint, the WGSL compiler of Dawn and Chrome, refuses a file or warns of it.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

async function main(paths) {
  const { create } = await import(pathToFileURL(require.resolve("webgpu")));
  // Dawn ends once this is collected.
  globalThis.gpu = create(["backend=null"]);
  const adapter = await gpu.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  let refused = 0;
  for (const path of paths) {
    // wgpu refuses this line, and Tint needs it.
    const code = (path.endsWith("subgroups.wgsl") ? "enable subgroups; " : "") + readFileSync(path, "utf8");
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code });
    device.createComputePipeline({ layout: "auto", compute: { module } });
    const error = await device.popErrorScope();
    const warnings = (await module.getCompilationInfo()).messages;
    if (error || warnings.length > 0) {
      console.error(`${path}: ${(error ?? warnings[0]).message}`);
      refused += 1;
    }
  }
  console.log(`Tint accepts ${paths.length - refused} of ${paths.length} variants.`);
  process.exit(refused > 0 ? 1 : 0);
}

main(process.argv.slice(2));
