local checks = require "support.checks"
local dpt = require "dptlua"

local nn, ops = dpt.nn, dpt.ops

local function names(model)
   local list = {}
   for index, entry in ipairs(model:state()) do
      list[index] = entry.name
   end
   return list
end

local function conv(filters, stride)
   return nn.Conv2d { filters, stride = stride, padding = "same" }
end

describe("layers", function()
   it("infer their input size, and start as Keras's do", function()
      dpt.seed(1)
      local glorot, he = nn.Conv2d { 40, kernel = 5 }, nn.Dense { 300, init = "he_normal" }
      assert.same({ 2, 4, 4, 40 }, glorot:initialize { 2, 8, 8, 30 })
      he:initialize { 1, 200 }
      assert.same({ 40, 5, 5, 30 }, glorot.weight:shape())
      assert.equal(0, glorot.bias:abs():max():item())

      local limit = math.sqrt(6 / (25 * 30 + 25 * 40))
      assert.near(limit, glorot.weight:max():item(), limit / 100)
      assert.near(-limit, glorot.weight:min():item(), limit / 100)
      assert.near(limit ^ 2 / 3, (glorot.weight ^ 2):mean():item(), limit ^ 2 / 100)
      assert.near(2 / 200, (he.weight ^ 2):mean():item(), 2e-4)
      assert.near(2 * math.sqrt(2 / 200) / 0.87962566, he.weight:abs():max():item(), 1e-3)
   end)

   it("leave statistics and dropout alone in evaluation, and while working out shapes", function()
      local model = nn.Sequential { nn.Dropout { 0.5 }, nn.BatchNorm { epsilon = 3 } }
      model:initialize { 4, 2 }
      checks.near({ 4, 4 }, model:eval()(dpt.full({ 1, 2 }, 8)))
      checks.near({ 0, 0 }, model[2].moving_mean)
      model:train()(dpt.full({ 64, 2 }, 8))
      assert.is_true(model[2].moving_mean:min():item() > 0)
   end)

   it("take a batch with no rows", function()
      local model =
         nn.Sequential { conv(8), nn.BatchNorm(), nn.MaxPool(), nn.Flatten(), nn.Dense { 3 } }
      local output = model(dpt.zeros { 0, 4, 4, 1 })
      assert.same({ 0, 3 }, output:shape())
      assert.same({ 3, 32 }, model[5].weight:shape())
   end)

   it("name a wrong option, and the layer that an input does not fit", function()
      checks.refuses(function()
         nn.Conv2d { 8, kernal = 3 }
      end, 'unknown option "kernal"; did you mean "kernel"?')
      checks.refuses(function()
         nn.Dense { 0 }
      end, "nn.Dense: units must be a whole number from 1, not 0")
      checks.refuses(function()
         nn.Dense(10)
      end, "nn.Dense takes a table")
      checks.refuses(function()
         nn.Sequential { nn.ReLU(), nn.ReLU }
      end, "entry 2 must be a layer")
      checks.refuses(function()
         nn.Sequential { nn.ReLU(), nil, nn.ReLU() }
      end, "entry 2 must be a layer")

      local model =
         nn.Sequential { nn.Sequential { name = "stem", nn.Conv2d { 4, name = "conv" } } }
      model:initialize { 1, 8, 8, 3 }
      checks.refuses(function()
         model(dpt.zeros { 1, 8, 8, 1 })
      end, "conv2d: input has 1 channel but the weights expect 3 (layer stem.conv")
   end)
end)

describe("containers", function()
   --- The same layers one by one, with nothing fused or freed.
   local function by_hand(layer, x)
      if layer.type ~= "Sequential" and layer.type ~= "Residual" then
         return layer(x)
      end
      local y = x
      for _, child in ipairs(layer) do
         y = by_hand(child, y)
      end
      return layer.type == "Residual" and y + (layer.shortcut and by_hand(layer.shortcut, x) or x)
         or y
   end

   local function compare_fused(mode)
      local model = nn.Sequential {
         conv(8),
         nn.BatchNorm(),
         nn.ReLU(),
         nn.Residual { conv(8), nn.BatchNorm(), nn.ReLU(), conv(8), nn.BatchNorm() },
         nn.ReLU(),
         nn.Residual { conv(4, 2), nn.BatchNorm(), shortcut = conv(4, 2) },
         nn.Residual { conv(4), nn.Tanh() },
         nn.ReLU(),
         nn.Residual { nn.BatchNorm() },
         nn.Residual {},
      }
      local x, upstream = dpt.randn { 3, 6, 6, 2 }, dpt.randn { 3, 3, 3, 4 }
      model:initialize(x:shape())
      model[mode](model)
      for _, parameter in ipairs(model:parameters()) do
         parameter:assign(dpt.randn(parameter:shape()) / 4) -- biases start as zeros
      end
      local results = {}
      for index, forward in ipairs { model.__call, by_hand } do
         local y = forward(model, x)
         local loss = (y * upstream):sum()
         loss:backward()
         results[index] = { y }
         for _, parameter in ipairs(model:parameters()) do
            table.insert(results[index], parameter.grad)
            parameter.grad = nil
         end
      end
      local _, difference, size = checks.compare(results[2], results[1])
      assert.is_true(size > 1 and difference < 1e-5 * size)
   end

   for _, mode in ipairs { "train", "eval" } do
      it("compute the same results and gradients fused as one by one, after " .. mode, function()
         compare_fused(mode)
      end)
   end

   it("never free a tensor that a script has seen", function()
      local seen = {}
      local Spy = nn.module "Spy"
      function Spy.forward(_, x)
         seen[#seen + 1] = x
         return x
      end
      local hooked = nn.Tanh()
      function hooked.forward(_, x)
         seen[#seen + 1] = x:tanh()
         return seen[#seen]
      end
      local model = nn.Sequential {
         nn.Dropout { 0 },
         nn.ReLU(),
         Spy(),
         nn.ReLU(),
         nn.Sequential { Spy(), nn.ReLU(), Spy() },
         nn.Residual { nn.ReLU(), Spy(), shortcut = Spy() },
         hooked,
         nn.ReLU(),
      }
      local x = dpt.ones { 2 }
      model(x)
      seen[#seen + 1] = x
      assert.equal(7, #seen)
      for _, tensor in ipairs(seen) do
         assert.is_true(tensor:min():item() > 0.9)
      end
   end)

   it("refuse a residual sum that would only broadcast", function()
      checks.refuses(function()
         nn.Residual { nn.Dense { 1 } }(dpt.ones { 2, 3 })
      end, "{2, 1}", "shortcut", "{2, 3}")
   end)
end)

describe("a layer of your own", function()
   local Block = nn.module "Block"

   function Block:build(shape)
      self.gain = nn.parameter(dpt.full({ shape[2] }, 2))
      self.calls = nn.buffer(dpt.zeros {})
   end

   function Block:forward(x)
      self.calls:assign(self.calls + x:mean() * 0 + 1)
      return self.zeta(self.parts[2](self.parts[1](self.alpha(x * self.gain))))
   end

   local function make()
      local shared = nn.Dense { 3, bias = false }
      return Block {
         zeta = shared,
         parts = { nn.Dense { 3, bias = false }, nn.Dense { 3, bias = false } },
         alpha = shared,
      }
   end

   it("lists each array once, by position and then by name", function()
      local model = make()
      model:initialize { 5, 3 }
      assert.same(
         { "alpha.weight", "calls", "gain", "parts.1.weight", "parts.2.weight" },
         names(model)
      )
      assert.same({ 31, 30 }, { model:count_parameters() })
      assert.equal(0, model.calls:item())
   end)

   it("is trained like any other", function()
      dpt.seed(3)
      local model, x = make(), dpt.randn { 16, 3 }
      model:initialize(x:shape())
      local optimizer, losses = dpt.optim.Adam({ lr = 0.03 }):bind(model), {}
      for step = 1, 200 do
         local loss = ((model(x) - x) ^ 2):mean()
         loss:backward()
         optimizer:step()
         losses[step] = loss:item()
      end
      assert.is_true(losses[200] < losses[1] / 5)
      assert.equal(200, model.calls:item())
   end)

   it("cannot use a tensor kept from the pass over shapes", function()
      local Cache = nn.module "Cache"
      function Cache:forward(x)
         self.first = self.first or x
         return ops.add(x, self.first)
      end
      local model = Cache()
      model:initialize { 2 }
      checks.refuses(function()
         model(dpt.ones { 2 })
      end, "has no data")
   end)

   it("needs a forward, and names that differ", function()
      checks.refuses(function()
         nn.module "Empty"()(dpt.ones { 1 })
      end, "Empty has no forward")
      local twins = nn.Sequential { nn.Dense { 1, name = "a" }, nn.Dense { 1, name = "a" } }
      twins:initialize { 1, 1 }
      checks.refuses(function()
         twins:state()
      end, 'two arrays are named "a.bias"')
   end)
end)

it("the summary has a row for each layer, and the totals", function()
   local model = nn.Sequential {
      nn.Conv2d { 64, name = "conv" },
      nn.Residual { nn.BatchNorm() },
      nn.ReLU(),
      nn.GlobalAvgPool(),
   }
   assert.equal(
      table.concat({
         "Layer  Type           Output         Parameters",
         "conv   Conv2d         {2, 3, 3, 64}       1,792",
         "2.1    BatchNorm      {2, 3, 3, 64}         256",
         "3      ReLU           {2, 3, 3, 64}           0",
         "4      GlobalAvgPool  {2, 64}                 0",
         "2,048 parameters, 1,920 trainable",
      }, "\n"),
      model:summary { 2, 5, 5, 3 }
   )
end)

it("a tensor prints its type, its shape and the elements at its edges", function()
   assert.equal("tensor f32 {} 0.5", tostring(dpt.tensor(0.5)))
   assert.equal(
      "tensor i32 {2, 2}\n{{  1, -20},\n {  3,   4}}",
      tostring(dpt.tensor({ { 1, -20 }, { 3, 4 } }, { dtype = "i32" }))
   )
   assert.equal("tensor f32 {1000}\n{1, 1, 1, 1, ..., 1, 1, 1, 1}", tostring(dpt.ones { 1000 }))
   assert.equal("tensor f32 {0, 3}", tostring(dpt.ones { 0, 3 }))
end)
