--- Frozen layers, groups of parameters, and penalties.
local checks = require "support.checks"
local dpt = require "dptlua"
local nn = dpt.nn

require "support.device"

local function new_model()
   dpt.seed(1)
   return nn.Sequential {
      nn.Sequential { name = "body", nn.Dense { 4, l1 = 0.5 }, nn.BatchNorm { momentum = 0.5 } },
      nn.Dense { 2, name = "head", l1 = 0.125, l2 = 0.25 },
   }
end

local X = dpt.tensor { { 1, 2, 3 }, { -1, 0, 2 }, { 4, 1, -2 } }

local function arrays(model)
   local values = {}
   for _, entry in ipairs(model:state()) do
      values[entry.name] = checks.flatten(entry.tensor)
   end
   return values
end

--- How far one step moves each element of each array.
local function step(model, optimizer)
   model:initialize(X:shape())
   local moves = arrays(model)
   optimizer:bind(model)
   local output = model(X);
   (output * output * X:slice(2, 1, 2)):sum():backward()
   optimizer:step()
   for name, values in pairs(arrays(model)) do
      for index, value in ipairs(values) do
         moves[name][index] = value - moves[name][index]
      end
   end
   return moves
end

local function has_moved(move)
   return math.max(table.unpack(move)) > 0 or math.min(table.unpack(move)) < 0
end

local function times(factor, values)
   return checks.flatten(dpt.tensor(values) * factor)
end

describe("a frozen layer", function()
   it("keeps its parameters and statistics, even if frozen before it was built", function()
      local model, optimizer = new_model(), dpt.optim.AdamW { weight_decay = 0.5 }
      model[1]:freeze()
      for name, move in pairs(step(model, optimizer)) do
         assert.equal(name:find "^head" ~= nil, has_moved(move), name)
      end
      assert.same({ 42, 10 }, { model:count_parameters() })
      assert.equal(2, #model:parameters())
   end)

   it("trains again under the same optimizer once it is unfrozen", function()
      local model, optimizer = new_model(), dpt.optim.SGD()
      model[1]:freeze()
      step(model, optimizer)
      model:unfreeze()
      local moves = step(model, optimizer)
      assert.is_true(has_moved(moves["body.1.weight"]) and has_moved(moves["body.2.moving_mean"]))
   end)

   it("passes gradients to the layers before it", function()
      local model = new_model()
      model[2]:freeze()
      local moves, unfrozen = step(model, dpt.optim.SGD()), step(new_model(), dpt.optim.SGD())
      checks.near(unfrozen["body.1.weight"], moves["body.1.weight"])
      assert.is_false(has_moved(moves["head.weight"]))
   end)
end)

describe("a group", function()
   it("scales the rate of a layer's parameters, or of those that a pattern names", function()
      local plain, model = step(new_model(), dpt.optim.SGD()), new_model()
      local groups = { { model[2], lr_factor = 3 }, { "bias$", lr_factor = 0 } }
      local moves = step(model, dpt.optim.SGD { groups = groups })
      checks.near(times(3, plain["head.weight"]), moves["head.weight"], 1e-5)
      checks.near(plain["body.1.weight"], moves["body.1.weight"])
      assert.is_true(has_moved(plain["head.bias"]))
      assert.is_false(has_moved(moves["head.bias"]))
   end)

   it("has a weight decay of its own", function()
      local plain, groups = step(new_model(), dpt.optim.SGD()), { { "^head", weight_decay = 0 } }
      local moves = step(new_model(), dpt.optim.SGD { weight_decay = 2, groups = groups })
      checks.near(plain["head.weight"], moves["head.weight"])
      checks.near({ plain["body.2.scale"][1] - 0.02 }, { moves["body.2.scale"][1] })
   end)

   it("is refused if it is empty or misspelt, as are two kinds of clipping", function()
      checks.refuses(function()
         step(new_model(), dpt.optim.SGD { groups = { { "haed", lr_factor = 2 } } })
      end, "groups[1] has none of the parameters")
      checks.refuses(function()
         step(new_model(), dpt.optim.SGD { groups = { { "^head[", lr_factor = 2 } } })
      end, '"^head[", which is no Lua pattern')
      checks.refuses(function()
         dpt.optim.SGD { groups = { { "head", lr_facter = 2 } } }
      end, "lr_factor")
      checks.refuses(function()
         dpt.optim.Adam { clipnorm = 1, clipvalue = 1 }
      end, "only one of")
   end)
end)

describe("a model's penalty", function()
   it("is the sum over the kernels, and has their gradients", function()
      local model, expected = new_model(), 0
      model:initialize(X:shape())
      local penalty = model:penalty()
      penalty:backward()
      for _, layer in ipairs { model[1][1], model[2] } do
         local l1, l2, slopes = layer.settings.l1, layer.settings.l2 or 0, {}
         for index, w in ipairs(checks.flatten(layer.weight)) do
            expected = expected + l1 * math.abs(w) + l2 * w * w
            slopes[index] = (w > 0 and l1 or -l1) + 2 * l2 * w
         end
         checks.near(slopes, layer.weight.grad)
         assert.is_nil(layer.bias.grad)
      end
      checks.near({ expected }, { penalty }, 1e-5)
   end)

   it("is the same when frozen, and nil when no layer has one", function()
      local model = new_model()
      model:initialize(X:shape())
      assert.equal(model:penalty():item(), model:freeze():penalty():item())
      assert.is_nil(nn.Dense({ 1 }):penalty())
   end)
end)
