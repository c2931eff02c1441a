--- Which form attention takes on the stand-in GPU. The op table checks each form's numbers.
local process = require "support.process"
local stand_in = require "support.stand_in"

-- Runs attention twice beside the CPU, and prints the larger relative error and the forms taken.
local SCRIPT = [[
   local core, dpt = require "dptlua.core", require "dptlua"
   local dtype, batch, tokens, head_size, is_deterministic = ...
   dpt.set_device("cuda", { strict_f32 = true, deterministic = is_deterministic ~= nil })
   local shape = { tonumber(batch), tonumber(tokens), 2 * tonumber(head_size) }
   local dy = dpt.randn(shape, { device = "cpu" })
   local qkv = dpt.randn({ shape[1], shape[2], 3 * shape[3] }, { device = "cpu" })
   local function attend(device)
      local leaf = core.copy(qkv:to(device), "qkv", true)
      local y = dpt.ops.self_attention(leaf:to(dtype), 2)
      ;(y * dy:to(device)):sum():backward()
      return { y:detach():to("cpu"):to "f32", leaf.grad:to "cpu" }
   end
   local expected, worst = attend "cpu", 0
   for _ = 1, 2 do
      for index, found in ipairs(attend "cuda") do
         local share = (found - expected[index]):abs():max() / expected[index]:abs():max()
         assert(share:item() < math.huge, "a result is not finite")
         worst = math.max(worst, share:item())
      end
   end
   print(worst, core.cards().libraries)
]]

local TOLERANCE = { f32 = 1e-5, bf16 = 2 ^ -6 }
local FUSABLE = { "bf16", 3, 37, 16 }
local FUSED = "fused by cuDNN"

--- Asserts that the results are the CPU's.
---@return table<string, string> forms of each pass
---@return fun(event: string): integer count
local function attend(words, env)
   local options = { env = env }
   local count = stand_in.trace(options)
   local stdout = process.succeeded(process.script(SCRIPT, words, options)).stdout
   assert.near(0, tonumber(stdout:match "%S+"), TOLERANCE[words[1]])
   local forms = {}
   for pass, form in stdout:gmatch "Attention in bf16, (%a+): ([^\n]+)" do
      forms[pass] = form
   end
   return forms, count
end

local function assert_products(form, reason)
   assert.matches("^matrix products, since .*" .. reason, form)
end

describe("attention in bf16", function()
   it("is fused, after one compilation and one trial of each pass", function()
      local forms, count = attend(FUSABLE, {})
      assert.same({ forward = FUSED, backward = FUSED }, forms)
      assert.equal(2, count "compile")
      assert.equal(2 + 2 * 2, count "attention")
   end)

   it("is fused by engines whose bits repeat, when that is asked for", function()
      local env = { STAND_IN_ENGINES = "deterministic" }
      local forms = attend({ "bf16", 3, 37, 16, "deterministic" }, env)
      assert.same({ forward = FUSED, backward = FUSED }, forms)
      assert.matches("NONDETERMINISTIC", process.script(SCRIPT, FUSABLE, { env = env }).stderr)
   end)

   it("leaves forward to the products if cuDNN's counts keys beyond the last", function()
      -- One such key moves the result by less than its rounding.
      local forms, count = attend({ "bf16", 1, 191, 8 }, { STAND_IN_WRONG = "attention" })
      assert_products(forms.forward, "off by .* in the log sums")
      assert.equal(FUSED, forms.backward)
      assert.equal(2 + 2, count "attention")
   end)

   it("leaves forward to the products if cuDNN's result is wrong", function()
      local forms = attend(FUSABLE, { STAND_IN_WRONG = "attention" })
      assert_products(forms.forward, "off by .* in the result")
   end)

   it("leaves backward to the products if one element of cuDNN's is wrong", function()
      local forms = attend(FUSABLE, { STAND_IN_WRONG = "attention_gradient" })
      assert.equal(FUSED, forms.forward)
      assert_products(forms.backward, "off by .* in the gradient")
   end)

   local OBSTACLES = {
      { "there is no engine", { STAND_IN_ATTENTION = "no_engine" }, "no fused engine", 0 },
      { "there is no NVRTC", { STAND_IN_ATTENTION = "no_nvrtc" }, "no NVRTC", 4 },
      { "the engine cannot run", { STAND_IN_ATTENTION = "no_launch" }, "EXECUTION_FAILED", 2 },
      { "it is told to", { DPTLUA_FUSED_ATTENTION = "off" }, "DPTLUA_FUSED_ATTENTION is off", 0 },
      { "there are few tokens", {}, "the shape", 0, words = { "bf16", 3, 31, 16 } },
      { "heads are not aligned", {}, "the shape", 0, words = { "bf16", 3, 37, 12 } },
   }
   for _, obstacle in ipairs(OBSTACLES) do
      local name, env, reason, compilations = table.unpack(obstacle)
      it("uses the products when " .. name, function()
         local forms, count = attend(obstacle.words or FUSABLE, env)
         assert_products(forms.forward, reason)
         assert_products(forms.backward, reason)
         assert.same({ compilations, 0 }, { count "compile", count "attention" })
      end)
   end

   it("refuses a switch that is neither on nor off", function()
      local options = { env = { DPTLUA_FUSED_ATTENTION = "no" } }
      stand_in.failed(process.script(SCRIPT, FUSABLE, options), 'must be on or off, not "no"')
   end)
end)

describe("attention in f32", function()
   it("is never fused", function()
      local _, count = attend({ "f32", 3, 37, 16 }, {})
      assert.same({ 0, 0 }, { count "compile", count "attention" })
   end)

   it("works through a batch whose scores would not fit the card", function()
      -- Backward's four matrices for each of 26 heads would take 16.6 MB.
      attend({ "f32", 13, 197, 8 }, { STAND_IN_MEMORY_MB = "12" })
   end)
end)
