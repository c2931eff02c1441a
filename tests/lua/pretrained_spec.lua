--- Published weights in files and folders, against what PyTorch computes from them.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local process = require "support.process"
local published = require "support.published"

local FIXTURES = files.root .. "/tests/fixtures/pretrained"
local TIMM = FIXTURES .. "/timm.safetensors"
local TRANSFORMERS = FIXTURES .. "/transformers/model.safetensors"
local CONFIG = files.read(FIXTURES .. "/transformers/config.json")
local expected = dpt.io.load(FIXTURES .. "/expected.safetensors")

local function load(source, options)
   options = options or {}
   options.quiet = true
   return dpt.load(source:find "^/" and source or FIXTURES .. "/" .. source, options)
end

--- A file, by default the timm model's, after a change to its arrays.
local function changed(change, original)
   local arrays, path = dpt.io.load(original or TIMM), files.temp_folder() .. "/changed.safetensors"
   change(arrays)
   dpt.io.save(path, arrays)
   return path
end

local function folder_with(weights, config)
   local folder = files.temp_folder()
   files.write(folder .. "/model.safetensors", files.read(weights))
   files.write(folder .. "/config.json", type(config) == "table" and json.encode(config) or config)
   return folder
end

local function tiny_vit(changes)
   local design = { num_classes = 5, patch = 4, width = 12, depth = 2, heads = 3, mlp = 20 }
   for key, value in pairs(changes or {}) do
      design[key] = value
   end
   return dpt.models.vit(design)
end

describe("a published ViT gives PyTorch's logits", function()
   it("from transformers, with its class names and preprocessing", function()
      for _, source in ipairs { "transformers", "transformers/model.safetensors" } do
         local model, report = load(source)
         checks.near(expected.transformers, model(expected.x), 1e-5)
         assert.same({ loaded = 32, resized = {}, new = {}, skipped = {} }, report)
         assert.same({ "ant", "bee", "cat", "dog", "eel" }, model.classes)
         assert.same(
            dpt.transforms.resize({ 8, 8 }, { method = "antialias" }),
            model.preprocessing[2]
         )
         checks.near({ 102, 127.5, 153 }, model.preprocessing[3].mean, 1e-9)
         checks.near({ 51, 63.75, 127.5 }, model.preprocessing[3].std, 1e-9)
      end
   end)

   it("from timm, with its heads given or configured", function()
      checks.near(expected.timm, load("timm.safetensors", { heads = 3 })(expected.x), 1e-5)
      local model = load(folder_with(TIMM, {
         architecture = "vit_tiny_patch16_224",
         model_args = { num_heads = 3 },
         pretrained_cfg = { crop_pct = 0.8, interpolation = "bicubic", input_size = { 3, 8, 8 } },
      }))
      checks.near(expected.timm, model(expected.x), 1e-5)
      local resize = dpt.transforms.resize(10, { method = "bicubic", short_side = true })
      assert.same(resize, model.preprocessing[2])
      assert.same(dpt.transforms.center_crop { 8, 8 }, model.preprocessing[3])
   end)

   it("from timm, with the heads that its name implies", function()
      local model = load(folder_with(TIMM, { architecture = "vit_tiny_patch16_224" }))
      checks.near(expected.timm, model(expected.x), 1e-5)
   end)

   it("from the state_dict of transformers 5", function()
      local renames = {
         { "encoder%.layer", "layers" },
         { "attention%.attention%.(.)%l+", "attention.%1_proj" },
         { "attention%.output%.dense", "attention.o_proj" },
         { "intermediate%.dense", "mlp.fc1" },
         { "output%.dense", "mlp.fc2" },
      }
      local path = changed(function(arrays)
         for name, array in pairs(dpt.io.load(TRANSFORMERS)) do
            arrays[name] = nil
            for _, rename in ipairs(renames) do
               name = name:gsub(rename[1], rename[2])
            end
            arrays[name] = array
         end
      end, TRANSFORMERS)
      checks.near(expected.transformers, load(folder_with(path, CONFIG))(expected.x), 1e-5)
   end)

   it("from transformers, whose classifier passes over a pooler", function()
      local path = changed(function(arrays)
         arrays["vit.pooler.dense.weight"] = dpt.randn { 12, 12 }
         arrays["vit.pooler.dense.bias"] = dpt.randn { 12 }
      end, TRANSFORMERS)
      local model, report = load(folder_with(path, CONFIG))
      checks.near(expected.transformers, model(expected.x), 1e-5)
      assert.same({ "pooler.dense.bias", "pooler.dense.weight" }, report.skipped)
   end)

   it("from Google's npz", function()
      checks.near(expected.google, load "google.npz"(expected.x), 1e-5)
   end)

   it("at another size, with its positions resized as Google's code does", function()
      local model, report = load("timm.safetensors", { heads = 3, size = { 12, 20 } })
      checks.near(expected.larger, model(expected.larger_x), 1e-5)
      assert.same({ "positions.table" }, report.resized)
   end)

   it("up to pre_logits, when it has no classifier", function()
      local model, report = load("headless", { num_classes = 2 })
      local _, found = model:activations(expected.x, "^pre_logits$")
      checks.near(expected.headless, found.pre_logits:tanh(), 1e-5)
      assert.same({ "head.bias", "head.weight" }, report.new)
   end)

   it("in a model of the script's, and after a save", function()
      local model, path = tiny_vit():eval(), files.temp_folder() .. "/model.h5"
      model:load_weights(TIMM, { quiet = true })
      checks.near(expected.timm, model(expected.x), 1e-5)
      model:save(path)
      checks.near(expected.timm, dpt.load(path)(expected.x), 1e-5)
   end)

   it("under the prefix of a wrapper, and from bf16", function()
      local path = changed(function(arrays)
         for name, array in pairs(dpt.io.load(TIMM)) do
            arrays["module." .. name], arrays[name] = array:to "bf16", nil
         end
      end)
      checks.near(expected.timm, load(path, { heads = 3 })(expected.x), 0.05)
   end)
end)

for _, name in ipairs { "resnet18", "resnet34", "resnet50" } do
   it("a published " .. name .. " gives torchvision's logits", function()
      local path = published.write_resnet(FIXTURES, name, files.temp_folder() .. "/w.safetensors")
      local model = load(path)
      local _, difference, size = checks.compare(expected[name], model(expected.resnet_x))
      assert.is_true(difference < 1e-4 * size)
      assert.equal(256, model.preprocessing[2].size)
      checks.refuses(function()
         load(path, { dropout = 0.5 })
      end, "ResNet", "no option dropout")
   end)
end

describe("published preprocessing", function()
   local function with_channels(count)
      local path = changed(function(arrays)
         arrays["patch_embed.proj.weight"] = dpt.randn { 12, count, 4, 4 }
      end)
      local images = { mean = { 0.2, 0.4, 0.6 }, std = { 0.1, 0.1, 0.4 } }
      return load(
         folder_with(path, { architecture = "vit_tiny_patch4_8", pretrained_cfg = images })
      )
   end

   it("averages values for colours over a grey image", function()
      local normalize = table.remove(with_channels(1).preprocessing)
      checks.near({ 102, 51 }, { normalize.mean, normalize.std }, 1e-9)
   end)

   it("is absent when the input is no image", function()
      local model = with_channels(4)
      assert.is_nil(model.preprocessing)
      assert.same({ 1, 5 }, model(dpt.zeros { 1, 8, 8, 4 }):shape())
   end)

   it("keeps the whole of an image that has the model's oblong size", function()
      local model = load("google.npz", { size = { 8, 16 } })
      assert.same(
         dpt.transforms.resize({ 8, 16 }, { method = "antialias" }),
         model.preprocessing[2]
      )
   end)
end)

it("the name of a lone output is not given to the other class", function()
   local path = changed(function(arrays)
      arrays["head.weight"], arrays["head.bias"] = dpt.zeros { 1, 12 }, dpt.zeros { 1 }
   end)
   local config = { architecture = "vit_tiny_patch4_8", label_names = { "cat" } }
   assert.is_nil(load(folder_with(path, config)).classes)
end)

it("a load says what it replaced and resized", function()
   local code = ("dpt.load(%q, { num_classes = 3, size = 12 })"):format(FIXTURES .. "/transformers")
   local said = process.succeeded(process.dptlua { "-e", code }).stderr
   local report = "; resized: positions.table; left new: head.bias, head.weight; "
      .. "skipped: classifier.bias, classifier.weight\n"
   assert.equal("Loaded 30 arrays from " .. FIXTURES .. "/transformers" .. report, said)
   assert.is_nil(load("transformers", { num_classes = 3 }).classes)
end)

describe("a load refuses", function()
   local function refuses(source, options, ...)
      checks.refuses(function()
         load(source, options)
      end, ...)
   end

   it("a missing, misshapen, integer or unknown array", function()
      local cases = {
         { "blocks.1.norm2.bias", nil, "has no array" },
         {
            "blocks.1.attn.qkv.weight",
            dpt.zeros { 12, 36 },
            "{12, 36}, but the model needs {36, 12}",
         },
         { "pos_embed", dpt.zeros { 1, 6, 12 }, "6 positions" },
         { "patch_embed.proj.weight", dpt.zeros { 12, 48 }, "{12, 48}" },
         { "norm.weight", dpt.zeros({ 12 }, { dtype = "u8" }), "integers" },
         { "blocks.0.ls1.gamma", dpt.zeros { 12 }, "no place" },
      }
      for _, case in ipairs(cases) do
         local path = changed(function(arrays)
            arrays[case[1]] = case[2]
         end)
         refuses(path, { heads = 3 }, path, case[1], case[3])
      end
   end)

   it("a size that the patch does not divide", function()
      refuses("transformers", { size = 10 }, "patch size of 4", "10 x 10")
   end)

   it("oblong patches", function()
      local path = changed(function(arrays)
         arrays["patch_embed.proj.weight"] = dpt.zeros { 12, 3, 2, 4 }
      end)
      refuses(path, { heads = 3 }, "patches of 2 x 4")
   end)

   it("to guess the heads or the classes", function()
      refuses("timm.safetensors", {}, "give the option heads")
      refuses("headless", {}, "has no classifier", "classes")
   end)

   it("options for a model that dptlua saved, but first a wrong path", function()
      refuses("../model_v1.h5", { num_classes = 3 }, "saved by dptlua", "published weights")
      refuses("typo.npz", { num_classes = 3 }, "typo.npz", "No such file")
   end)

   it("other kinds of model", function()
      refuses("expected.safetensors", {}, "neither a ViT nor a ResNet")
      refuses(folder_with(TIMM, { model_type = "dinov2" }), {}, "dinov2")
      refuses(folder_with(TIMM, { architecture = "resnet50d" }), {}, "resnet50d")
      refuses(folder_with(TIMM, { model_type = "vit", hidden_act = "relu" }), {}, "hidden_act")
      local pooled = { architecture = "vit_tiny_patch16_224", global_pool = "avg" }
      refuses(folder_with(TIMM, pooled), {}, "global_pool")
   end)

   it("a damaged configuration, a cut file and pickles", function()
      refuses(folder_with(TIMM, '{"model_type": '), {}, "config.json", "JSON")
      refuses(folder_with(TIMM, CONFIG .. "}"), {}, "config.json", "more after its end")
      refuses(folder_with(TIMM, { model_type = "vit", image_size = "big" }), {}, "image_size")
      local folder = files.temp_folder()
      local cut = files.write(folder .. "/cut.safetensors", files.read(TIMM):sub(1, -100))
      refuses(cut, {}, cut)
      files.remove(cut)
      files.write(folder .. "/pytorch_model.bin", "PK")
      refuses(folder, {}, "pickled", "safetensors")
   end)

   it("a model of another shape, and leaves it as it was", function()
      local model = tiny_vit { depth = 1 }
      local before = model:eval()(expected.x)
      checks.refuses(function()
         model:load_weights(TIMM)
      end, "blocks.1", "no place")
      checks.near(before, model(expected.x), 0)
      checks.refuses(function()
         tiny_vit({ heads = 2 }):load_weights(FIXTURES .. "/transformers")
      end, "3 attention heads")
   end)
end)
