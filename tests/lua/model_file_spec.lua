local checks = require "support.checks"
local core = require "dptlua.core"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"

local nn = dpt.nn

local function make_model()
   return nn.Sequential {
      nn.Conv2d { 4, kernel = { 3, 1 }, padding = { 1, 0 }, groups = 2, dilation = 1, name = "in" },
      nn.Residual { nn.Conv2d { 3, padding = "same" }, nn.BatchNorm(), shortcut = nn.Dense { 3 } },
      nn.ReLU(),
      nn.MaxPool { 2, stride = 1 },
      nn.AvgPool { 2, padding = "same" },
      nn.Sigmoid(),
      nn.Dropout { 0.25 },
      nn.GlobalAvgPool(),
      nn.Flatten(),
      nn.Tanh(),
      nn.Dense { 2, bias = false },
      nn.Softmax(),
   }
end

local function saved_model(facts)
   local model, path = make_model(), files.temp_folder() .. "/model.h5"
   model(dpt.randn { 3, 4, 4, 2 })
   model:save(path, facts)
   return model:eval(), path
end

local function refuses_to_load(path, ...)
   checks.refuses(function()
      dpt.load(path)
   end, path, ...)
end

local function write_by_hand(fields)
   local path = files.temp_folder() .. "/other.h5"
   local file <close> = core.hdf5_create(path)
   for name, value in pairs(fields) do
      file:put(name, value)
   end
   file:commit()
   return path
end

describe("a saved model", function()
   local x = dpt.randn { 2, 5, 4, 2 }

   it("comes back with every layer, its classes and its preprocessing", function()
      local facts =
         { classes = { '<a href="x">', "é" }, preprocessing = { dpt.transforms.resize(4) } }
      local model, path = saved_model(facts)
      local loaded = dpt.load(path)
      assert.same(model(x):totable(), loaded(x):totable())
      assert.same(facts, { classes = loaded.classes, preprocessing = loaded.preprocessing })

      local again = files.temp_folder() .. "/again.h5"
      loaded:save(again)
      assert.is_true(files.read(path) == files.read(again))
   end)

   it("of format version 1 still opens", function()
      local model = dpt.load(files.root .. "/tests/fixtures/model_v1.h5")
      assert.same({ "left", "right" }, model.classes)
      assert.same({ { type = "scale", factor = 0.5 } }, model.preprocessing)
      local expected =
         require "dkjson".decode(files.read(files.root .. "/tests/fixtures/model_v1.json"))
      checks.near(expected.output, model(dpt.tensor(expected.input)))
   end)

   it("with a layer written in Lua loads through its script", function()
      local Scaled = nn.module "Scaled"
      function Scaled:build()
         self.factor = nn.parameter(dpt.randn {})
      end
      function Scaled:forward(input)
         return input * self.factor
      end
      local model, path = nn.Sequential { Scaled() }, files.temp_folder() .. "/model.h5"
      local expected = model(x)
      model:save(path)
      refuses_to_load(path, "Scaled is written in Lua", "load_weights")
      checks.near(expected, nn.Sequential({ Scaled() }):load_weights(path)(x), 0)
   end)

   it("leaves a model that it does not fit unchanged", function()
      local _, path = saved_model()
      local changes = {
         ['"11.weight" has shape {2, 3}, but the model has {5, 3}'] = nn.Dense { 5, bias = false },
         ['has no array "11.bias"'] = nn.Dense { 2 },
         ['has an array "11.weight"'] = nn.ReLU(),
      }
      for text, layer in pairs(changes) do
         local model = make_model()
         model[11] = layer
         local before = model:eval()(x)
         checks.refuses(function()
            model:load_weights(path)
         end, text)
         checks.near(before, model(x), 0)
      end
   end)
end)

describe("loading refuses", function()
   it("a newer format, by its version", function()
      refuses_to_load(
         write_by_hand { format = "dptlua model", format_version = 2 },
         "version 2",
         "up to 1"
      )
   end)

   it("files that are not models", function()
      local folder = files.temp_folder()
      refuses_to_load(folder .. "/absent.h5", "No such file")
      refuses_to_load(folder, "a folder")
      refuses_to_load(files.write(folder .. "/text.h5", "hello"), "not an HDF5 file")
      refuses_to_load(write_by_hand { x = dpt.ones { 2 } }, "not a model")
      for description, text in pairs {
         ["{"] = "damaged",
         [("["):rep(300000)] = "damaged",
         ['{"architecture":{"type":"Lambda"}}'] = 'no layer "Lambda"',
         ['{"architecture":{"type":"Dense","units":-1}}'] = "units must be",
      } do
         local fields = { format = "dptlua model", format_version = 1, description = description }
         refuses_to_load(write_by_hand(fields), text)
      end
   end)

   it("a file that is cut short, or has a flipped bit among its weights", function()
      local model, path = saved_model()
      local bytes = files.read(path)
      refuses_to_load(files.write(path, bytes:sub(1, #bytes // 2)), "cut short")
      local at = bytes:find(string.pack("ff", table.unpack(model[11].weight:totable()[1])), 1, true)
      local flipped = bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 1) .. bytes:sub(at + 1)
      refuses_to_load(files.write(path, flipped), "11.weight", "damaged")
   end)
end)

it("a full disk gives the path and the cause, and spares the earlier file", function()
   local cwd = files.temp_folder()
   files.write(cwd .. "/model.h5", "earlier")
   local code = 'local m = dpt.nn.Dense { 999 }; m:initialize { 1, 999 }; m:save "model.h5"'
   local limited =
      { "sh", "-c", 'ulimit -f 100 && exec "$@"', "sh", process.executable, "-e", code }
   -- A missing time zone, as in a minimal system, must not be taken for the cause.
   local result = process.run(limited, { cwd = cwd, env = { TZ = "/absent/zone" } })
   assert.equal(1, result.status)
   assert.matches("cannot write model.h5: File too large", result.stderr, 1, true)
   assert.same({ "model.h5" }, files.list(cwd))
   assert.equal("earlier", files.read(cwd .. "/model.h5"))
end)
