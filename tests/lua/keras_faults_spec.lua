local checks = require "support.checks"
local core = require "dptlua.core"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local keras = require "support.keras"

local fixtures, object = keras.fixtures, keras.object

local function refuses(path, ...)
   checks.refuses(function()
      dpt.load(path)
   end, path, ...)
end

local function architecture(file)
   return json.decode(files.read(fixtures .. file), 1, json.null)
end

describe("what dptlua lacks", function()
   local function conv(more)
      more.filters, more.kernel_size, more.name = 2, { 1, 1 }, "first"
      return object("Conv2D", more)
   end

   for text, layer in pairs {
      ['LSTM "memory": dptlua has no such layer'] = object("LSTM", { name = "memory" }),
      ["a class of its user's"] = { class_name = "Add", module = json.null, config = {} },
      ['Conv2D "first": dptlua does not support data_format = "channels_first"'] = conv {
         data_format = "channels_first",
      },
      ["not axis = [1] (channels_first)"] = object("BatchNormalization", { axis = { 1 } }),
      ["not axis = [2,3]"] = object("LayerNormalization", { axis = { 2, 3 } }),
      ["not axis = 2"] = object("Softmax", { axis = 2 }),
      ['activation = "selu"'] = conv { activation = "selu" },
      ['kernel_constraint = "MaxNorm"'] = conv { kernel_constraint = object "MaxNorm" },
      ['bias_regularizer = "L2"'] = conv { bias_regularizer = object("L2", { l2 = 1 }) },
      ['activity_regularizer = "L1"'] = conv { activity_regularizer = object("L1", { l1 = 1 }) },
      ['kernel_regularizer = "Mine"'] = conv { kernel_regularizer = object "Mine" },
      ['kernel_initializer = "Orthogonal"'] = conv { kernel_initializer = object "Orthogonal" },
      ["bias_initializer that gives 0"] = conv { bias_initializer = "ones" },
      ['dtype = "float64"'] = conv { dtype = object("DTypePolicy", { name = "float64" }) },
      ["lora_rank = 4"] = conv { lora_rank = 4 },
      ["noise_shape = [1,1]"] = object("Dropout", { rate = 0.5, noise_shape = { 1, 1 } }),
      ["threshold = 0.5"] = object("ReLU", { threshold = 0.5 }),
      ["renorm = true"] = object("BatchNormalization", { renorm = true }),
      ["units must be a whole number from 1"] = object("Dense", { units = "ten" }),
      ["is too small"] = object("MaxPooling2D", { pool_size = { 9, 9 } }),
      ["Odd\\27[2J"] = object "Odd\27[2J",
   } do
      it("is named: " .. text, function()
         refuses(keras.sequential({ 4, 4, 3 }, layer), text)
      end)
   end

   it("does no harm in an initializer whose weights are replaced", function()
      local model = architecture "2/plain.json"
      model.config.layers[2].config.kernel_initializer = object "Orthogonal"
      local given = { weights = fixtures .. "2/plain_weights.h5" }
      keras.agrees(dpt.load(keras.write(model), given), "2/plain")
   end)

   it("includes a call that Keras 2 would keep out of training mode", function()
      local model = architecture "2/branches.json"
      local tower = model.config.layers[2]
      tower.inbound_nodes[1][1][4] = { training = true }
      refuses(keras.write(model), '"training" = true')
      tower.inbound_nodes[1][1][4] = { training = false }
      refuses(keras.write(model), 'Sequential "sequential"', "training = false")
      tower.config.trainable = false
      assert.same({}, dpt.load(keras.write(model))[1]:parameters())
   end)

   it("includes other kinds of model", function()
      refuses(keras.write(object "MyModel"), '"MyModel" is neither')
      refuses(keras.write { class_name = "Sequential", keras_version = "1.2.2" }, "not Keras 1")
      local folder = files.temp_folder()
      refuses(
         files.write(folder .. "/model.pt", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"),
         "PyTorch pickle"
      )
      files.write(folder .. "/saved_model.pb", "")
      refuses(folder, "SavedModel")
   end)

   it("includes the flipped kernels of Theano", function()
      local path = files.temp_folder() .. "/theano.h5"
      local file <close> = core.hdf5_create(path)
      file:put("backend", "theano")
      file:put_texts("/", "layer_names", { "a" })
      file:put_texts("a", "weight_names", { "kernel" })
      file:put("a/kernel", dpt.ones { 3, 3, 1, 1 })
      file:commit()
      checks.refuses(function()
         dpt.nn.Conv2d({ 1, bias = false }):load_weights(path)
      end, "Theano")
   end)
end)

describe("a bad Keras file", function()
   it("of malformed JSON is refused with the place or the limit", function()
      local text = files.read(fixtures .. "2/plain.json")
      refuses(keras.write(text:sub(1, 300)), "malformed", "line 1")
      refuses(keras.write(text .. text), "more after its end")
      refuses(keras.write "", "malformed")
      refuses(keras.write(("["):rep(1000000)), "limit of 100")
      refuses(keras.write '{"loss": [1, 2]}', "not a Keras architecture")
   end)

   it("with a loop, or a missing layer, names both ends", function()
      for _, source in ipairs { "dense_5", "absent" } do
         local model = architecture "2/branches.json"
         model.config.layers[7].inbound_nodes[1][1][1] = source
         refuses(keras.write(model), ('"dense_4" takes an output of "%s"'):format(source))
      end
   end)

   it("that would run for ever is refused", function()
      local model = object("ReLU", { name = "twice" })
      for depth = 1, 25 do
         local again = object("ReLU", { name = model.config.name })
         model = object("Sequential", { name = "s" .. depth, layers = { model, again } })
      end
      refuses(keras.write(model), "limit of 100,000 layers")
   end)

   it("never fails inside the importer, whichever value is wrong", function()
      local ODD = { json.null, true, -1, 0.5, "x", {}, { 1 }, { { "x" } }, { class_name = 1 } }
      math.randomseed(7)
      local path, refused = keras.write "", 0
      for _, file in ipairs { "2/plain.json", "2/branches.json", "3/branches.json" } do
         local model, places = architecture(file), {}
         local function list(parent)
            for key, value in pairs(parent) do
               places[#places + 1] = { parent, key }
               list(type(value) == "table" and value or {})
            end
         end
         list(model)
         for _ = 1, 100 do
            local parent, key = table.unpack(places[math.random(#places)])
            local former = parent[key]
            parent[key] = ODD[math.random(#ODD)]
            local is_loaded, message = pcall(dpt.load, files.write(path, json.encode(model)))
            assert.is_true(is_loaded or message:find(path, 1, true) ~= nil, message)
            parent[key], refused = former, refused + (is_loaded and 0 or 1)
         end
      end
      assert.is_true(refused > 100)
   end)

   it("that is cut short or has a flipped byte is called damaged", function()
      local folder = keras.copies { ["model.json"] = "2/plain.json" }
      local archive = files.read(fixtures .. "3/plain.keras")
      refuses(files.write(folder .. "/cut.keras", archive:sub(1, #archive // 2)), "damaged")
      local flipped = archive:sub(1, 20000)
         .. string.char(~archive:byte(20001) & 255)
         .. archive:sub(20002)
      refuses(files.write(folder .. "/flipped.keras", flipped), "damaged", "CRC")
      files.write(folder .. "/model.h5", files.read(fixtures .. "2/plain_weights.h5"):sub(1, 9000))
      checks.refuses(function()
         dpt.load(folder .. "/model.json")
      end, "model.h5 is cut short or damaged")
   end)

   it("of weights alone, or a folder of several, says what to give", function()
      local folder = keras.copies { ["a.h5"] = "2/plain_weights.h5", ["b.keras"] = "3/plain.keras" }
      refuses(folder .. "/a.h5", "holds only weights", "load_weights")
      refuses(folder, "several Keras files")
   end)
end)
