local checks = require "support.checks"
local core = require "dptlua.core"
local dpt = require "dptlua"
local files = require "support.files"
local keras = require "support.keras"
local process = require "support.process"

local nn, fixtures, object = dpt.nn, keras.fixtures, keras.object

local FILES = {
   "2/plain.h5",
   "2/plain_weights.h5",
   "2/image.h5",
   "2/signal.keras",
   "2/branches.json",
   "3/plain.keras",
   "3/image.keras",
   "3/signal.h5",
   "3/branches.weights.h5",
   "3/tied.keras",
}

local function plain_in_lua(classes)
   return nn.Sequential {
      nn.Sequential { nn.Conv2d { 3, kernel = { 3, 2 } }, nn.ReLU(), nn.BatchNorm() },
      nn.Flatten(),
      nn.Dense { 4 },
      nn.Tanh(),
      nn.Dense { 4 },
      nn.Dense { classes or 3 },
      nn.Softmax(),
   }
end

describe("a Keras model", function()
   for _, file in ipairs(FILES) do
      it(file .. " predicts as Keras does, and again from our own file", function()
         local model, path = dpt.load(fixtures .. file), files.temp_folder() .. "/model.h5"
         keras.agrees(model, file)
         model:save(path)
         local loaded = dpt.load(path)
         keras.agrees(loaded, file)
         assert.same({ model:count_parameters() }, { loaded:count_parameters() })
      end)
   end

   for _, file in ipairs { "2/branches.json", "3/branches.json", "3/tied.keras" } do
      it(file .. " learns as in Keras, with its shared, frozen and penalised layers", function()
         local model, optimizer = dpt.load(fixtures .. file):train(), dpt.optim.SGD { lr = 0.05 }
         optimizer:bind(model)
         local x, facts = keras.recorded(file)
         local output, loss = model(x), model:penalty() or 0
         for _, y in ipairs(dpt.is_tensor(output) and { output } or output) do
            loss = loss + (y * y):mean()
         end
         loss:backward()
         optimizer:step()
         assert.is_true(checks.compare(facts.outputs, facts.after_a_step) > 0.01)
         checks.near(facts.after_a_step, model:eval()(x), 1e-5)
      end)
   end

   it("is found by content, whatever its name", function()
      local folder = keras.copies { a = "3/plain.keras", ["b.keras"] = "2/plain.h5" }
      keras.agrees(dpt.load(folder .. "/a"), "3/plain")
      keras.agrees(dpt.load(folder .. "/b.keras"), "2/plain")
   end)

   it("is found in a folder, and takes the only weights beside its JSON with a warning", function()
      local folder =
         keras.copies { ["net.json"] = "3/branches.json", ["best.h5"] = "3/branches.weights.h5" }
      files.write(folder .. "/history.json", '{"loss": [1]}')
      dpt.io.save(folder .. "/data.h5", { layers = dpt.ones { 2 } })
      keras.agrees(dpt.load(folder), "3/branches")
      local code = "print(dpt.load 'net.json':parameters()[1]:sum():item())"
      local result = process.succeeded(process.dptlua({ "-e", code }, { cwd = folder }))
      assert.near(dpt.load(folder):parameters()[1]:sum():item(), tonumber(result.stdout), 1e-6)
      assert.matches("gets the weights in best.h5", result.stderr, 1, true)
   end)

   it(
      "is fresh beside a model of ours, or when told, and takes the weights that it is given",
      function()
         local folder = keras.copies { ["model.json"] = "2/plain.json" }
         dpt.load(fixtures .. "2/plain.h5"):save(folder .. "/model.h5")
         local path = folder .. "/model.json"
         assert.equal(0, dpt.load(path)[1].bias:abs():max():item())
         assert.equal(
            0,
            dpt.load(fixtures .. "2/plain.h5", { weights = false })[1].bias:sum():item()
         )
         keras.agrees(dpt.load(path, { weights = fixtures .. "3/plain.keras" }), "3/plain")
      end
   )

   it("has its final softmax or sigmoid folded into the loss", function()
      for file, loss in pairs {
         ["3/signal.h5"] = dpt.losses.cross_entropy,
         ["3/image.keras"] = dpt.losses.binary_cross_entropy,
      } do
         local model = dpt.load(fixtures .. file)
         local bias = model[#model - 1].bias
         bias:assign(dpt.tensor({ -100, 0, 0 }):slice(1, 1, bias:numel()))
         local labels = dpt.full({ 3 }, bias:numel() == 1 and 1 or 0, { dtype = "i32" })
         -- Probabilities would be clamped, at a loss of 16.
         assert.near(100, loss(model((keras.recorded(file))), labels):item(), 10)
      end
   end)

   it("is scored with the loss that it was compiled with", function()
      local wanted =
         { name = "categorical_crossentropy", label_smoothing = 0.125, probabilities = true }
      assert.same(wanted, dpt.load(fixtures .. "2/plain.h5").scores.loss)
      assert.same(wanted, dpt.load(fixtures .. "3/plain.keras").scores.loss)
      assert.equal("binary_cross_entropy", dpt.load(fixtures .. "2/image.h5").scores.loss.name)
   end)

   it("starts from the weights that its initializers ask for", function()
      local scaling = { scale = 2, mode = "fan_in", distribution = "uniform", seed = 1 }
      for initializer, moments in pairs {
         [object "GlorotNormal"] = { 0, math.sqrt(2 / 300) },
         ["lecun_uniform"] = { 0, math.sqrt(1 / 200), math.sqrt(3 / 200) },
         [object("VarianceScaling", scaling)] = { 0, 0.1, math.sqrt(0.03) },
         [object("RandomUniform", { minval = 1, maxval = 2 })] = { 1.5, math.sqrt(1 / 12), 2 },
         [object("RandomNormal", { mean = -1, stddev = 0.5 })] = { -1, 0.5 },
         [object("TruncatedNormal", { stddev = 0.5 })] = { 0, 0.44, 1 },
         [object("Constant", { value = 3 })] = { 3, 0, 3 },
      } do
         local dense = object("Dense", { units = 100, kernel_initializer = initializer })
         local weight = dpt.load(keras.sequential({ 200 }, dense))[1].weight
         local mean = weight:mean():item()
         assert.near(moments[1], mean, moments[2] / 30)
         assert.near(moments[2], math.sqrt(((weight - mean) ^ 2):mean():item()), moments[2] / 30)
         assert.is_true(not moments[3] or math.abs(weight:max():item() / moments[3] - 1) < 0.01)
      end
   end)

   it("has Keras's own factor in a regularizer that gives none", function()
      local function penalty(regularizer)
         local dense = { units = 2, kernel_initializer = object("Constant", { value = 2 }) }
         dense.kernel_regularizer = regularizer
         return dpt.load(keras.sequential({ 3 }, object("Dense", dense))):penalty()
      end
      assert.near(0.01 * 6 * 2, penalty("L1"):item(), 1e-6)
      assert.near(0.01 * 6 * 4, penalty(object "L2"):item(), 1e-6)
      assert.is_nil(penalty(object("L2", { l2 = 0 })))
      assert.is_nil(penalty(object "L1L2"))
   end)

   it("may leave its height and width open, or its whole shape", function()
      local conv = object("Conv2D", { filters = 2, kernel_size = { 3, 3 } })
      local null = require("dkjson").null
      local model = dpt.load(keras.sequential({ null, null, 3 }, conv))
      assert.same({ 1, 3, 5, 2 }, model(dpt.ones { 1, 5, 7, 3 }):shape())
      model = dpt.load(keras.write(object("Sequential", { conv })))
      assert.same({ 1, 3, 5, 2 }, model(dpt.ones { 1, 5, 7, 1 }):shape())
   end)
end)

describe("load_weights", function()
   for _, file in ipairs { "2/plain_weights.h5", "2/plain.h5", "3/plain.keras" } do
      it("takes " .. file .. " by position, whether or not the model has run", function()
         keras.agrees(plain_in_lua():load_weights(fixtures .. file):eval(), file)
         local model = plain_in_lua()
         model:initialize { 1, 4, 4, 3 }
         keras.agrees(model:load_weights(fixtures .. file):eval(), file)
      end)
   end

   it("cannot tell the input's shape, which saving and loading then point out", function()
      local code = "dpt.nn.Sequential{ dpt.nn.Dense{2} }:load_weights('keras.h5'):save 'ours.h5'"
      local folder, dense = files.temp_folder(), nn.Dense { 2 }
      dense:initialize { 1, 3 }
      dense:save_keras_weights(folder .. "/keras.h5")
      local result = process.succeeded(process.dptlua({ "-e", code }, { cwd = folder }))
      assert.matches("lacks the input shape", result.stderr)
      checks.refuses(function()
         dpt.load(folder .. "/ours.h5")
      end, "saved before it had run", "load_weights")
   end)

   it("goes by name where the script's layers have the file's names", function()
      local Net = nn.module "Net"
      function Net:forward(x)
         x = self.batch_normalization(self.conv2d(x):relu()):reshape { 3, -1 }
         return self.dense_2(self.dense_1(self.dense(x):tanh())):softmax()
      end
      local layers = plain_in_lua()
      local model = Net {
         conv2d = layers[1][1],
         batch_normalization = layers[1][3],
         dense = layers[3],
         dense_1 = layers[5],
         dense_2 = layers[6],
      }
      keras.agrees(model:load_weights(fixtures .. "2/plain_weights.h5"):eval(), "2/plain")
   end)

   it("reads a list of names that Keras has split", function()
      local path = files.temp_folder() .. "/split.h5"
      local file <close> = core.hdf5_create(path)
      for index, name in ipairs { "z", "a" } do
         file:put_texts("/", "layer_names" .. index - 1, { name })
         file:put_texts(name, "weight_names", { "kernel" })
         file:put(name .. "/kernel", dpt.full({ index, index + 1 }, index))
      end
      file:commit()
      local model = nn.Sequential { nn.Dense { 2, bias = false }, nn.Dense { 3, bias = false } }
      assert.same({ { 4, 4, 4 } }, model:load_weights(path)(dpt.ones { 1, 1 }):totable())
   end)

   it("names what does not fit, and changes nothing", function()
      local function refuses(model, file, ...)
         checks.refuses(function()
            model:load_weights(fixtures .. file)
         end, file, ...)
      end
      local wide = plain_in_lua(5)
      refuses(wide, "3/plain.keras", '"dense_2" has an array of shape {4, 3}', "layer 6", "{4, 5}")
      assert.is_false(wide[3].built)
      local x = dpt.randn { 1, 4, 4, 3 }
      local before = wide:eval()(x):totable()
      refuses(wide, "2/plain.h5", "{4, 3}", "{4, 5}")
      assert.same(before, wide(x):totable())

      refuses(nn.Dense { 2 }, "2/plain.h5", "5 layers with weights, but the model has 1")
      refuses(nn.Conv1d { 2 }, "3/plain.keras", 'has no "layers/conv1d/vars"')
      refuses(nn.BatchNorm(), "3/plain.keras", 'no place for "layers/conv2d/vars"')
      wide[3] = nn.Dense { 4, bias = false }
      refuses(wide, "2/plain.h5", '"dense" has 2 arrays, but layer 3 (Dense) has 1')
      wide[3] = nn.module "Gain" { gain = nn.parameter(dpt.ones { 1 }) }
      refuses(wide, "2/plain.h5", "layer 3 (Gain) has arrays")
   end)
end)

describe("save_keras_weights", function()
   local function arrays_of(path)
      local lists = {}
      for name, array in pairs(dpt.io.load(path)) do
         lists[name] = array:totable()
      end
      return lists
   end

   it("writes Keras 3's own arrays in Keras 3's own places", function()
      local original, path =
         fixtures .. "3/branches.weights.h5", files.temp_folder() .. "/a.weights.h5"
      dpt.load(original):save_keras_weights(path)
      assert.same(arrays_of(original), arrays_of(path))
   end)

   it("lists Keras 2's own arrays in Keras 2's own order", function()
      local function listed(path)
         local file <close>, groups = core.hdf5_open(path), {}
         for _, layer in ipairs(file:texts("/", "layer_names")) do
            local arrays = {}
            for index, name in ipairs(file:texts(layer, "weight_names")) do
               arrays[index] = file:array(layer .. "/" .. name):totable()
            end
            groups[#groups + 1] = arrays[1] and arrays
         end
         return groups
      end
      local original, path = fixtures .. "2/branches_weights.h5", files.temp_folder() .. "/a.h5"
      dpt.load(original):save_keras_weights(path)
      assert.equal(5, #listed(original))
      assert.same(listed(original), listed(path))
   end)

   for _, file in ipairs { "2/image.h5", "3/signal.h5", "3/tied.keras" } do
      it("gives back all of " .. file, function()
         for _, name in ipairs { "/out.h5", "/out.weights.h5" } do
            local path = files.temp_folder() .. name
            dpt.load(fixtures .. file):save_keras_weights(path)
            keras.agrees(dpt.load(fixtures .. file, { weights = path }), file)
         end
      end)
   end

   it("refuses what Keras could misread, and writes nothing", function()
      local folder, block = files.temp_folder(), nn.Residual { nn.Dense { 2 } }
      local function refuses(name, text)
         checks.refuses(function()
            block:save_keras_weights(folder .. name)
         end, text)
      end
      refuses("/a.keras", "must end in .weights.h5")
      refuses("/a.h5", "has never run")
      block:initialize { 1, 2 }
      refuses("/a.h5", "not for a Residual")
      assert.same({}, files.list(folder))
   end)
end)
