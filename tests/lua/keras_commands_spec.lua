local checks = require "support.checks"
local datasets = require "support.datasets"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local keras = require "support.keras"
local process = require "support.process"

local fixtures = keras.fixtures

local function run(...)
   return process.succeeded(process.dptlua { ... })
end

describe("with a Keras model", function()
   it("inspect lists the layers, or the arrays of weights alone", function()
      local text = run("inspect", fixtures .. "2/plain.json").stdout
      assert.matches("with the weights in [^\n]*plain_weights.h5\n", text)
      assert.matches("\ndense_2 +Dense +{1, 3} +15\n", text)
      assert.matches(
         "\ndense_5 +Dense +{1, 3} +21\n",
         run("inspect", fixtures .. "3/branches.json").stdout
      )
      local folder = keras.copies { ["alone.h5"] = "3/branches.weights.h5" }
      assert.matches("\ndense_5 {6, 3} {3}\n", run("inspect", folder).stdout, 1, true)
   end)

   it("eval scores it with its own loss", function()
      local x, facts = keras.recorded "3/plain"
      local data, loss = files.temp_folder() .. "/data.npz", 0
      dpt.io.save(data, { features = x, labels = dpt.tensor({ 0, 1, 2 }, { dtype = "i32" }) })
      for row, scores in ipairs(facts.outputs[1]) do
         for class, score in ipairs(scores) do
            loss = loss - ((class == row and 0.875 or 0) + 0.125 / 3) * math.log(score) / 3
         end
      end
      local text = run("eval", fixtures .. "3/plain.keras", "--data", data, "--quiet").stdout
      assert.near(loss, json.decode(text).loss, 1e-5)
   end)

   it("predict names the class that it names for the same model in our own file", function()
      local theirs, ours = fixtures .. "2/image.h5", files.temp_folder() .. "/model.h5"
      dpt.load(theirs):save(ours)
      local photo = datasets.fixtures .. "rgb.png"
      local line = run("predict", theirs, photo, "--json").stdout
      assert.is_true(json.decode(line).score >= 0.5)
      assert.equal(run("predict", ours, photo, "--json").stdout, line)
   end)

   it("predict warns that an architecture alone is untrained", function()
      local path = keras.copies { ["net.json"] = "2/plain.json" } .. "/net.json"
      assert.matches("untrained", run("predict", path, datasets.fixtures .. "rgb.png").stderr)
   end)

   it("training gives the same weights on one rank and on two", function()
      local script = [[
         local dpt = require "dptlua"
         local model = dpt.load(arg[1], { weights = false })
         dpt.io.save(("data%d.npz"):format(dpt.dist.rank()), {
            features = dpt.randn { 9, 13, 2 },
            labels = (3 * dpt.rand { 9 }):to "i32",
         })
         dpt.dist.barrier()
         dpt.fit {
            model = model,
            train = dpt.data.open "data0.npz",
            optimizer = dpt.optim.SGD { lr = 0.1 },
            batch = 4,
            sync_bn = true,
            out = "run",
         }
      ]]
      local function trained(ranks)
         local result = process.script(script, { fixtures .. "3/signal.h5" }, { ranks = ranks })
         return dpt.load(process.succeeded(result).cwd .. "/run/model.h5"):parameters()
      end
      local alone = trained()
      assert.is_true(alone[#alone - 1]:abs():max():item() > 0.01) -- a bias, which started at 0
      checks.near(alone, trained(2), 1e-4)
   end)
end)
