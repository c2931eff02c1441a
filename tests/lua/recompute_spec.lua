--- Blocks that work their activations out again in backward.
local checks = require "support.checks"
local core = require "dptlua.core"
local dpt = require "dptlua"

local nn = dpt.nn

--- A layer of a script's, with a random draw, a list of inputs, a view and a result used twice.
local Own = nn.module "Own"

function Own:forward(x)
   self.calls = (self.calls or 0) + 1
   local noisy = (x * dpt.rand(x:shape()):to(x:dtype())):tanh()
   local wide = dpt.concat({ noisy, noisy * noisy }, -1)
   return wide:reshape(wide:shape()):slice(-1, 2, x:size(-1) + 1):sigmoid()
end

local function mixed(recompute)
   return nn.Sequential {
      nn.Sequential {
         recompute = recompute,
         nn.Conv2d { 8, padding = "same" },
         nn.BatchNorm(),
         nn.ReLU(),
         nn.MaxPool(),
         nn.Residual { recompute = recompute, nn.Dropout { 0.25 }, Own(), nn.BatchNorm() },
         nn.ReLU(),
      },
      nn.Residual { recompute = recompute, nn.Conv2d { 8, padding = "same" }, nn.BatchNorm() },
      nn.ReLU(),
   }
end

local function vit(recompute)
   return dpt.models.vit { 3, patch = 2, width = 16, depth = 8, heads = 2, recompute = recompute }
end

--- The loss, gradients and buffers of two forward passes and one backward.
local function outcome(model, dtype)
   dpt.seed(1)
   local x = dpt.randn({ 3, 8, 8, 2 }):to(dtype)
   local loss = (model(x) * model(x * 2)):mean()
   loss:backward()
   local values = { loss:item() }
   for _, entry in ipairs(model:state()) do
      checks.flatten(entry.tensor.grad or entry.tensor, values)
   end
   return values
end

describe("recomputation", function()
   for name, make in pairs { ["a mix of layers"] = mixed, ["a ViT"] = vit } do
      for _, dtype in ipairs { "f32", "bf16" } do
         it(("changes no bit for %s in %s"):format(name, dtype), function()
            checks.near(outcome(make(false), dtype), outcome(make(true), dtype), 0)
         end)
      end
   end

   it("does not run a script's layer again", function()
      local model = mixed(true)
      outcome(model, "f32")
      assert.equal(2, model[1][5][2].calls)
   end)

   it("keeps little more than each block's input, and a dry run knows it", function()
      local shape, kept, predicted = { 8, 32, 32, 1 }, {}, {}
      for _, recompute in ipairs { false, true } do
         local model = vit(recompute)
         model:initialize(shape)
         collectgarbage()
         local before = core.memory().live
         local _ <close> = model(dpt.randn(shape))
         collectgarbage()
         kept[recompute] = core.memory().live - before
         predicted[recompute] = require("dptlua.nn.costs").of(model, shape).activations
      end
      assert.is_true(kept[true] < kept[false] / 8)
      assert.near(1, predicted[false] / kept[false], 0.1)
      assert.near(1, predicted[true] / kept[true], 0.35)
   end)

   it("keeps a result that the script has assigned to", function()
      local Assigning = nn.module "Assigning"
      function Assigning.forward(_, x)
         local doubled = x * 2
         doubled:assign(5)
         return doubled * x
      end
      local x = dpt.ones({ 2 }, { requires_grad = true })
      nn.Sequential { recompute = true, Assigning() }(x):sum():backward()
      checks.near({ 7, 7 }, x.grad, 0)
   end)

   it("refuses an input that has changed since", function()
      local x = dpt.ones({ 2, 3 }, { requires_grad = true })
      local loss = nn.Sequential { recompute = true, nn.Tanh(), nn.Tanh() }(x):sum()
      x:assign(2)
      checks.refuses(function()
         loss:backward()
      end, "changed afterwards")
   end)

   it("goes through a long chain, and ends with a failed block", function()
      local Chain = nn.module "Chain"
      function Chain.forward(_, x)
         for _ = 1, 100000 do
            x = -x
         end
         return x * x
      end
      local x = dpt.full({ 1 }, 3, { requires_grad = true })
      nn.Sequential { recompute = true, Chain() }(x):backward()
      assert.equal(6, x.grad:item())
      assert.is_false(pcall(nn.Sequential { recompute = true, nn.Conv2d { 1 } }, x))
      assert.is_false(core.set_recomputing(false))
   end)
end)
