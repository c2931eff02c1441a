--- What holds without a GPU, whether or not the build has the CUDA plug-in.
local dpt = require "dptlua"
local process = require "support.process"
local resnet = require "support.resnet"

describe("without a GPU", function()
   it("a script trains on the CPU", function()
      local result = resnet.train ""
      assert.matches("The logits were f32 on cpu", result.stdout, 1, true)
      assert.is_true(result.losses[4] < result.losses[1])
   end)

   it("--device cuda fails, and does not train on the CPU instead", function()
      local result = resnet.start "--device cuda"
      assert.same({ 1, "" }, { result.status, result.stdout })
      assert.matches('"cuda" is not available: %S', result.stderr)
   end)

   it("a mistyped DPTLUA_POOL is refused, and not taken for a card that is absent", function()
      local result = resnet.start("", { env = { DPTLUA_POOL = "exakt" } })
      assert.equal(1, result.status)
      assert.matches('DPTLUA_POOL must be exact or unset, not "exakt"', result.stderr, 1, true)
   end)

   it("dptlua doctor reports on the machine, and succeeds", function()
      local stdout = process.succeeded(process.dptlua { "doctor" }).stdout
      for _, text in ipairs { dpt.version, "Lua 5.4", "OpenBLAS", "MPI", "Threads", "CUDA" } do
         assert.matches(text, stdout, 1, true)
      end
   end)
end)
