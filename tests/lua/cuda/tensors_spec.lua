--- Tensors and models on the stand-in GPU and the CPU side by side, in one process.
local cases = require "op_table.cases"
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"

local nn = dpt.nn
local ON_CARD = { device = "cuda" }

before_each(function()
   dpt.set_device("cuda", { strict_f32 = true })
   dpt.set_device "cpu"
end)

describe("a tensor", function()
   it("goes to the card and back in every type", function()
      for _, dtype in ipairs { "f32", "bf16", "i32", "u8" } do
         local there = dpt.tensor({ { 1, 2, 3 }, { 4, 5, 200 } }, { dtype = dtype }):to "cuda"
         local back = there:to "cpu"
         assert.same({ "cuda:0", dtype }, { there:device(), there:dtype() })
         assert.same({ "cpu", dtype }, { back:device(), back:dtype() })
         assert.same({ { 1, 2, 3 }, { 4, 5, 200 } }, back:totable())
      end
      assert.same({ 0, 3 }, dpt.zeros({ 0, 3 }):to("cuda"):to("cpu"):shape())
   end)

   it("keeps the values that it had when it was sent", function()
      local here = dpt.ones { 1000 }
      local there = here:to "cuda"
      here:assign(2)
      assert.equal(1000, there:sum():item())
   end)

   it("takes gradients back across devices and types", function()
      local here = dpt.tensor({ 1, 2, 3 }, { requires_grad = true })
      local there = dpt.tensor({ 4, 5, 6 }, { requires_grad = true, device = "cuda" })
      local product = here:to("cuda"):to "bf16" * there;
      (product:to "cpu" * here):sum():backward()
      assert.same({ "cpu", { 8, 20, 36 } }, { here.grad:device(), here.grad:totable() })
      assert.same({ "cuda:0", { 1, 4, 9 } }, { there.grad:device(), there.grad:totable() })
   end)

   it("is refused beside one on another device", function()
      checks.refuses(function()
         return dpt.ones { 2 } + dpt.ones({ 2 }, ON_CARD)
      end, "add", "different devices", "cpu", "cuda:0")
      checks.refuses(function()
         dpt.concat { dpt.ones({ 2 }, ON_CARD), dpt.ones { 2 } }
      end, "concat", "different devices")
   end)

   it("that the card has no room for is refused, and the script goes on", function()
      checks.refuses(function()
         dpt.zeros({ 1 << 20, 1 << 20 }, ON_CARD)
      end, "out of memory", "cuda:0", "4194304 MB")
      assert.equal(3, dpt.ones({ 3 }, ON_CARD):sum():item())
   end)

   it("with a bad label fails at the next read, once", function()
      local labels = dpt.tensor({ 0, 7 }, { dtype = "i32", device = "cuda" })
      checks.refuses(function()
         dpt.losses.cross_entropy(dpt.zeros({ 2, 3 }, ON_CARD), labels):item()
      end, "label", "7", "3 classes")
      assert.equal(3, dpt.ones({ 3 }, ON_CARD):sum():item())
   end)
end)

describe("seeded draws on the card", function()
   local function on_both(draw)
      local values = {}
      for index, device in ipairs { "cpu", "cuda" } do
         dpt.seed(5)
         values[index] = { draw { device = device }:totable(), draw { device = device }:totable() }
      end
      assert.are_not.same(values[1][1], values[1][2])
      return values[1], values[2]
   end

   it("give the CPU's uniform numbers", function()
      assert.same(on_both(function(options)
         return dpt.rand({ 7, 301 }, options)
      end))
   end)

   for _, dtype in ipairs { "f32", "bf16" } do
      it("give the CPU's dropout masks in " .. dtype, function()
         assert.same(on_both(function(options)
            return dpt.ops.dropout(dpt.ones({ 7, 301 }, options):to(dtype), 0.5)
         end))
      end)
   end

   it("give the CPU's normal numbers, within rounding", function()
      local expected, actual = on_both(function(options)
         return dpt.randn({ 7, 301 }, options)
      end)
      checks.near(expected, actual, 1e-5)
   end)
end)

describe("a model", function()
   local function new_model()
      dpt.seed(3)
      local model = nn.Sequential { nn.Conv2d { 4 }, nn.BatchNorm(), nn.Flatten(), nn.Dense { 3 } }
      model:initialize { 2, 5, 5, 3 }
      return model, dpt.randn { 2, 5, 5, 3 }
   end

   local function step(model, x)
      local optimizer = dpt.optim.SGD { lr = 0.1 }:bind(model)
      model(x):tanh():sum():backward()
      optimizer:step()
   end

   it("moves to the card, trains there, and comes back with what it learnt", function()
      local stays, x = new_model()
      local moves = new_model()
      moves:to "cuda"
      for _, entry in ipairs(moves:state()) do
         assert.equal("cuda:0", entry.tensor:device())
      end
      step(stays, x)
      step(moves, x:to "cuda")
      moves:to "cpu"
      checks.near(stays:eval()(x), moves:eval()(x), 1e-4)
   end)

   it("on the card loads weights that the CPU saved", function()
      local saved, x = new_model()
      step(saved, x)
      local path = files.temp_folder() .. "/model.h5"
      saved:save(path)
      local loaded = new_model()
      loaded:to "cuda"
      loaded:load_weights(path)
      checks.near(saved:eval()(x), loaded:eval()(x:to "cuda"), 1e-4)
   end)

   it("refuses an input on another device", function()
      local model, x = new_model()
      checks.refuses(function()
         model(x:to "cuda")
      end, "conv2d", "different devices")
   end)
end)

describe("with TF32 allowed", function()
   before_each(function()
      dpt.set_device("cuda", { strict_f32 = false })
   end)

   for _, case in ipairs(cases("tf32", "cuda:0", true)) do
      it(case.name, case.run)
   end
end)
