--- conv2d with max_pool against the two ops apart, which the op table holds to plain loops.
local dpt = require "dptlua"
local device = require "support.device"

local nn, ops = dpt.nn, dpt.ops

local function gap(expected, actual)
   assert.same(expected:shape(), actual:shape())
   if expected:numel() == 0 then
      return 0
   end
   return (expected - actual):abs():max():item() / math.max(expected:abs():max():item(), 1e-30)
end

local function fused(x, weight, bias, options)
   return ops.conv2d(x, weight, bias, { padding = options.padding, max_pool = true })
end

local function apart(x, weight, bias, options)
   return ops.max_pool(ops.conv2d(x, weight, bias, { padding = options.padding }))
end

--- The result, and the gradient of each input that wants one.
local function results(compute, case)
   dpt.seed(1)
   local x = dpt.randn(case.x, { requires_grad = case.wants_dx })
   local kernel = case.kernel or 3
   local weight = dpt.randn({ case.filters, kernel, kernel, case.x[4] }, { requires_grad = true })
   local bias = dpt.randn({ case.filters }, { requires_grad = true })
   local input = (case.is_flat and x * 0 + 1 or x):to(case.dtype or "f32")
   local y = compute(input, weight, not case.lacks_bias and bias or nil, case)
   local loss = (y * dpt.randn(y:shape())):sum()
   loss:backward()
   return { y = y:to "f32", weight = weight.grad, bias = bias.grad, x = x.grad }
end

describe("conv2d with max_pool on " .. device, function()
   for _, case in ipairs {
      { "RGB", x = { 3, 12, 14, 3 }, filters = 16, padding = "same" },
      { "RGB with odd sides", x = { 2, 9, 17, 3 }, filters = 21 },
      { "RGB with wide padding", x = { 1, 2, 3, 3 }, filters = 5, padding = { 5, 9 } },
      { "RGB to one cell", x = { 5, 4, 4, 3 }, filters = 3, lacks_bias = true },
      { "RGB that wants a gradient", x = { 2, 7, 8, 3 }, filters = 9, wants_dx = true },
      { "RGB with ties", x = { 2, 8, 8, 3 }, filters = 4, is_flat = true, wants_dx = true },
      { "gray", x = { 7, 11, 10, 1 }, filters = 19, padding = "same" },
      { "whole tiles", x = { 4, 8, 8, 16 }, filters = 32, padding = "same", wants_dx = true },
      { "ragged tiles", x = { 3, 9, 13, 9 }, filters = 19, wants_dx = true },
      { "many channels", x = { 2, 7, 6, 130 }, filters = 131, padding = 1, wants_dx = true },
      { "another kernel", x = { 2, 9, 9, 2 }, filters = 6, kernel = 5, wants_dx = true },
      { "no images", x = { 0, 8, 8, 3 }, filters = 4 },
      { "bf16", x = { 2, 8, 8, 8 }, filters = 8, dtype = "bf16", wants_dx = true },
   } do
      it("equals the two ops for " .. case[1], function()
         local expected, actual = results(apart, case), results(fused, case)
         for name, tensor in pairs(expected) do
            assert.is_true(gap(tensor, actual[name]) < 1e-5, name)
         end
      end)
   end

   it("passes a NaN on", function()
      local x = dpt.tensor { { { { 0 }, { 0 } }, { { 0 }, { 0 / 0 } } } }
      local y = fused(x, dpt.ones { 1, 3, 3, 1 }, nil, { padding = "same" }):item()
      assert.is_true(y ~= y)
   end)

   it("refuses a result that is too small to pool", function()
      assert.error_matches(function()
         fused(dpt.ones { 1, 3, 8, 3 }, dpt.ones { 4, 3, 3, 3 }, nil, {})
      end, "{1, 1, 6, 4} is too small for the 2x2 max pooling")
   end)
end)

describe("a container gives what its layers give one by one", function()
   for _, case in ipairs {
      { "with ReLU", nn.ReLU(), nn.MaxPool { 2 } },
      { "without ReLU", nn.MaxPool { kernel = { 2, 2 }, stride = 2 } },
      { "with overlapping windows", nn.ReLU(), nn.MaxPool { 2, stride = 1 } },
      { "with padded windows", nn.ReLU(), nn.MaxPool { 2, padding = "same" } },
      { "with a wide window", nn.ReLU(), nn.MaxPool { kernel = { 2, 3 } } },
   } do
      it(case[1], function()
         dpt.seed(2)
         local model = nn.Sequential { nn.Conv2d { 5 }, table.unpack(case, 2) }
         local x = dpt.randn { 2, 9, 11, 3 }
         local together, one_by_one = model(x), x
         for _, layer in ipairs(model) do
            one_by_one = layer(one_by_one)
         end
         assert.is_true(gap(one_by_one, together) < 1e-6)
         together:sum():backward()
         local once = model[1].weight.grad * 1
         one_by_one:sum():backward()
         assert.is_true(gap(once * 2, model[1].weight.grad) < 1e-5)
      end)
   end
end)
