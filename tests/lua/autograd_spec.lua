local checks = require "support.checks"
local dpt = require "dptlua"
local noise = require "support.noise"

local function leaf(values)
   return dpt.tensor(values, { requires_grad = true })
end

describe("backward", function()
   it("adds to the gradient until it is cleared", function()
      local w = leaf { 1, 2 }
      for _ = 1, 2 do
         (w * w):sum():backward()
      end
      checks.near({ 4, 8 }, w.grad)
      w.grad = nil
      assert.is_nil(w.grad)
      w:sum():backward()
      checks.near({ 1, 1 }, w.grad)
   end)

   it("keeps apart gradients that one sum handed to two tensors", function()
      local a, b = leaf { 1, -2 }, leaf { 3, 4 }
      local left, right = a:relu(), b * 2
      local again = left * 5
      local total = ((left + right) * dpt.tensor { 2, 3 }):sum() + again:sum()
      total:backward()
      checks.near({ 7, 0 }, a.grad)
      checks.near({ 4, 6 }, b.grad)
   end)

   it("gives two leaves gradients of their own", function()
      local a, b = leaf { 1 }, leaf { 2 }
      local sum = a + b
      sum:backward()
      a:backward()
      checks.near({ 2 }, a.grad)
      checks.near({ 1 }, b.grad)
   end)

   it("stops at a detached tensor", function()
      local w = leaf { 3 }
      local product = w * w:detach()
      product:backward()
      checks.near({ 3 }, w.grad)
   end)

   it("follows and frees a chain too long for recursion", function()
      local w = leaf { 1 }
      for _, runs_backward in ipairs { true, false } do
         local y = w
         for _ = 1, 100000 do
            local previous <close> = y ~= w and y or nil
            y = (previous or w):reshape { 1 }
         end
         if runs_backward then
            y:backward()
         end
         local _ <close> = y
      end
      checks.near({ 1 }, w.grad)
   end)

   it("refuses a second pass, leaving the gradients as they were", function()
      local w = leaf { 2 }
      local square = w * w
      square:backward()
      checks.refuses(function()
         (square + w):backward()
      end, "earlier backward pass", "mul")
      checks.near({ 4 }, w.grad)
   end)

   it("refuses a tensor that changed after it was used", function()
      local w = leaf { 2 }
      local square = w * w
      w:assign(5)
      checks.refuses(function()
         square:backward()
      end, "changed afterwards")
   end)

   it("takes a refused assignment for no change", function()
      local w = leaf { 2 }
      local square = w * w
      checks.refuses(function()
         w:assign(dpt.ones { 3 })
      end, "the values have")
      checks.refuses(function()
         w:assign "3"
      end, "must be a tensor")
      square:backward()
      assert.same({ 4 }, w.grad:totable())
   end)

   it("keeps nothing of a tensor that is only divided by a number", function()
      local w = leaf { 3 }
      local half = w / 2
      w:assign(5)
      half:backward()
      checks.near({ 0.5 }, w.grad)
   end)

   it("refuses what has no gradient, or several elements", function()
      checks.refuses(function()
         dpt.ones({ 1 }):backward()
      end, "requires_grad")
      checks.refuses(function()
         leaf({ 1, 2 }):backward()
      end, "one element", "{2}")
   end)
end)

it("dropout draws a new mask after a loader's loop inside the batch", function()
   local data, masks = dpt.data.open(noise(2)), {}
   for x in data:loader({ batch = 2 }):epoch(1) do
      masks[1] = dpt.ops.dropout(x, 0.5):totable()
      for _, labels in data:loader({ batch = 1 }):epoch(1) do
         assert.equal(1, labels:numel())
      end
      masks[2] = dpt.ops.dropout(x, 0.5):totable()
   end
   assert.are_not.same(masks[1], masks[2])
end)

describe("no_grad", function()
   it("passes arguments and results, and records nothing", function()
      local result, extra = dpt.no_grad(function(w, factor)
         return w * factor, "extra"
      end, leaf { 2 }, 3)
      assert.same({ 6, false, "extra" }, { result:item(), result.requires_grad, extra })
   end)

   it("restores recording after an error, and when nested", function()
      local w = leaf { 1 }
      assert.is_false(pcall(dpt.no_grad, error, "stop"))
      assert.is_true((w * 2).requires_grad)
      dpt.no_grad(function()
         dpt.no_grad(function() end)
         assert.is_false((w * 2).requires_grad)
      end)
   end)
end)
