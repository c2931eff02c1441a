local checks = require "support.checks"
local core = require "dptlua.core"
local dpt = require "dptlua"
local files = require "support.files"

local nn = dpt.nn

describe("a Graph", function()
   it("gives the values and gradients of the same layers called by hand", function()
      local tower, norm, head = nn.Dense { 3 }, nn.BatchNorm(), nn.Dense { 2, name = "head" }
      local graph = nn.Graph {
         inputs = { "left", "right" },
         { tower, from = "left", as = "x" },
         { tower, from = "right", as = "y" },
         { nn.Add(), from = { "x", "y", "x" } },
         norm,
         { nn.ReLU(), as = "x" },
         { nn.Concat(), from = { "x", "y" } },
         head,
         outputs = { "head", "y" },
      }
      local left, right = dpt.randn { 5, 4 }, dpt.randn { 5, 4 }
      local function measure(first, second)
         tower.weight.grad = nil
         ((first * first):sum() + second:sum()):backward()
         return checks.flatten { first, second, tower.weight.grad }
      end
      local ours = measure(table.unpack(graph { left, right }))
      local x, y = tower(left), tower(right)
      checks.near(measure(head(dpt.concat({ norm(x + y + x):relu(), y }, 2)), y), ours, 1e-4)
      assert.equal(4, #graph:parameters() - #norm:parameters())
   end)

   it("does not fuse a ReLU into a batch norm whose result is used elsewhere", function()
      local graph =
         nn.Graph { { nn.BatchNorm(), as = "x" }, { nn.ReLU(), as = "y" }, outputs = { "x", "y" } }
      checks.near({ -1, 1, 0, 1 }, graph(dpt.tensor { { -9 }, { 9 } }), 1e-4)
   end)

   it("frees what passes between built-in layers, and nothing that a script has seen", function()
      local x = dpt.ones { 256, 256 }
      collectgarbage()
      collectgarbage "stop"
      finally(function()
         collectgarbage "restart"
      end)
      local before = core.memory().live
      local y =
         nn.Graph { nn.Tanh(), nn.Sequential {}, nn.Tanh(), nn.Graph { nn.Tanh() }, nn.Tanh() }(x)
      assert.near(1, (core.memory().live - before) / (4 * y:numel()), 0.01)

      local Keep = nn.module "Keep"
      function Keep:forward(input)
         self.seen = input
         return input
      end
      local graph = nn.Graph {
         { nn.ReLU(), as = "a" },
         nn.Graph {},
         Keep(),
         { nn.Tanh(), as = "b" },
         { nn.Add(), from = { "a", "b" } },
      }
      assert.near(1 + 0.7615942, graph(x):mean():item(), 1e-5)
      assert.equal(1, graph[3].seen:mean():item())
      assert.equal(1, x:mean():item())
   end)

   it("names its slips", function()
      for text, body in pairs {
         ['nothing before entry 1 is named "inptu"; did you mean "input"'] = function()
            nn.Graph { { nn.ReLU(), from = "inptu" } }
         end,
         ['inputs has "a" twice'] = function()
            nn.Graph { inputs = { "a", "a" } }
         end,
         ["entry 1: layer must be a layer"] = function()
            nn.Graph { 3 }
         end,
         ["the input must be a list of 2 tensors"] = function()
            nn.Graph { inputs = { "a", "b" }, nn.Add() }(dpt.ones { 2 })
         end,
         ["a list of two or more tensors"] = function()
            nn.Graph { nn.Add() }(dpt.ones { 2 })
         end,
      } do
         checks.refuses(body, text)
      end
   end)
end)

it("a layer that is used twice is still one after saving", function()
   local twice, path = nn.Dense { 2 }, files.temp_folder() .. "/model.h5"
   local model, x =
      nn.Residual { twice, shortcut = nn.Sequential { nn.ReLU(), twice } }, dpt.randn { 3, 2 }
   local y = model(x)
   model:save(path)
   local loaded = dpt.load(path)
   assert.equal(loaded[1], loaded.shortcut[2])
   checks.near(y, loaded(x))
end)

describe("the layers that are composed of other ops", function()
   local function make_model()
      return nn.Graph {
         nn.Rescale { { 0.5, 2 }, offset = 1 },
         nn.ZeroPad { { { 1, 0 }, 1 } },
         nn.DepthwiseConv2d { 2, multiplier = 2 },
         { nn.Clamp { min = -50 }, as = "images" },
         { nn.GlobalMaxPool(), as = "a" },
         { nn.Reshape { -1, 4 }, from = "images" },
         nn.Conv1d { 4, padding = "causal" },
         nn.MaxPool1d { 2, stride = 1 },
         { nn.AvgPool1d(), as = "steps" },
         { nn.GlobalMaxPool1d(), as = "b" },
         { nn.Multiply(), from = { "steps", "a" } },
         { nn.GlobalAvgPool1d(), as = "c" },
         { nn.Concat(), from = { "b", "c" } },
      }
   end

   it("have the gradients of finite differences", function()
      dpt.seed(3)
      local model, x = make_model(), dpt.randn { 2, 2, 2, 2 }
      model(x):sum():backward()
      for _, parameter in ipairs(model:parameters()) do
         local step, middle = 1e-3 * dpt.randn(parameter:shape()), parameter:detach() + 0
         local function at(values)
            parameter:assign(values)
            return dpt.no_grad(model, x):sum():item()
         end
         local rise = (at(middle + step) - at(middle - step)) / 2
         parameter:assign(middle)
         assert.near((parameter.grad * step):sum():item(), rise, 2e-5 + math.abs(rise) / 100)
      end
   end)

   it("take an empty share of a batch, bytes and bf16", function()
      local model = make_model()
      assert.same({ 0, 8 }, model(dpt.zeros { 0, 2, 2, 2 }):shape())
      model(dpt.zeros { 0, 2, 2, 2 }):sum():backward()
      local x = dpt.full({ 1, 2, 2, 2 }, 3)
      checks.near(model(x), model(x:to "u8"))
      assert.equal("bf16", model(x:to "bf16"):dtype())
   end)

   it("say which input they need", function()
      checks.refuses(function()
         nn.Conv1d { 2 }(dpt.ones { 1, 4, 4, 2 })
      end, "{batch, steps, channels}")
      checks.refuses(function()
         nn.ZeroPad { -1 }
      end, "{{top, bottom}, {left, right}}")
   end)
end)
