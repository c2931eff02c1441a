local dpt = require "dptlua"
local process = require "support.process"

local function doctor(env, ...)
   return process.dptlua({ "doctor", ... }, { env = env })
end

describe("dptlua doctor", function()
   it("lists the cards, and compares every op with the CPU", function()
      local stdout = process.succeeded(doctor { STAND_IN_CARDS = "2" }).stdout
      for _, pattern in ipairs { "cuDNN 9", "NCCL 2", "GPU 0[^\n]*sm_", "GPU 1[^\n]*sm_" } do
         assert.matches(pattern, stdout)
      end
      assert.matches("forward: fused by cuDNN\n[^\n]*backward: fused by cuDNN", stdout)
      local report = assert(stdout:match "cuda:0 against the CPU[^\n]*all agree(.*)", stdout)
      for name in pairs(dpt.ops) do
         assert.matches("\n  " .. name .. "%f[^%w_]", report)
      end
   end)

   it("says why attention is not fused, which is no failure", function()
      local stdout = process.succeeded(doctor { STAND_IN_WRONG = "attention" }).stdout
      assert.matches("forward: matrix products, since cuDNN's fused form is off by", stdout)
   end)

   it("fails, and names the op, when the card computes wrongly", function()
      local result = doctor { STAND_IN_WRONG = "convolution" }
      assert.equal(1, result.status)
      assert.matches("conv2d[^\n]*WRONG", result.stdout)
      assert.not_matches("softmax[^\n]*WRONG", result.stdout)
   end)

   it("says why there is no card, which is a failure only if one was asked for", function()
      local env = { STAND_IN_DRIVER = "old" }
      assert.matches("too old", process.succeeded(doctor(env)).stdout)
      assert.equal(1, doctor(env, "--device", "cuda").status)
   end)
end)
