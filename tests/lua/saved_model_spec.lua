--- `dptlua eval`, `predict` and `inspect`, on a model that another process trained.
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local process = require "support.process"
local runs = require "support.runs"

local CLASSES = { "<b>dark $(x)", "light" }
local root = files.temp_folder()

local function draw(path, class, side)
   files.make_folder(path:match "^(.*)/")
   dpt.image.write(path, (dpt.rand { side, side + 3, 3 } * 120 + 130 * (class - 1)):to "u8")
   return path
end

for class, name in ipairs(CLASSES) do
   for number = 1, 12 do
      local split = number <= 8 and "train" or "val"
      draw(("%s/data/%s/%s/%d.png"):format(root, split, name, number), class, 8 + number)
   end
end

local function dptlua(words, options)
   options = options or {}
   options.cwd = root
   return process.dptlua(words, options)
end

local function output(words, options)
   return (process.succeeded(dptlua(words, options)).stdout:gsub("\r", ""))
end

files.write(
   root .. "/train.lua",
   [[
   local dpt = require "dptlua"
   local nn, T = dpt.nn, dpt.transforms
   local train, valid = dpt.data.open "data"
   local steps = { T.channels(1), T.resize(6), T.normalize(128, 64) }
   local model = nn.Sequential {
      nn.Conv2d { 2 }, nn.BatchNorm { momentum = 0.5 }, nn.GlobalAvgPool(), nn.Dense { 2 } }
   dpt.fit { model = model, train = train:map(steps), valid = valid:map(steps),
      epochs = 10, batch = 8, out = "out",
      optimizer = dpt.optim.Adam { lr = 0.05 },
      loss = { "cross_entropy", label_smoothing = 0.1 } }]]
)
output({ "train.lua" }, { ranks = 2 })

local function evaluate(words, options)
   return json.decode(output({ "eval", table.unpack(words) }, options):match "([^\n]*)\n$")
end

describe("dptlua eval", function()
   it("repeats the run's last validation, from the model or a checkpoint, on any ranks", function()
      local summary = runs.json(root .. "/out", "summary")
      for path, ranks in pairs { ["out/model.h5"] = 1, ["out/checkpoints/step-00000020.h5"] = 3 } do
         local results = evaluate({ path, "--data", "data" }, { ranks = ranks })
         assert.same({ 8, 1 }, { results.count, results.accuracy })
         assert.near(summary.val_loss, results.loss, 1e-6)
      end
   end)

   it("numbers the classes as the model does, and names one that it lacks", function()
      draw(root .. "/part/light/1.png", 2, 9)
      assert.equal(1, evaluate({ "out/model.h5", "--data", "part" }).accuracy)
      draw(root .. "/part/dusk/1.png", 2, 9)
      assert.matches(
         "the class 'dusk'",
         dptlua({ "eval", "out/model.h5", "--data", "part" }).stderr
      )
   end)
end)

describe("dptlua predict", function()
   local dark, light = draw(root .. "/new/a b.png", 1, 40), draw(root .. "/new/c.png", 2, 7)

   it("names the classes of each image, the likeliest first", function()
      local lines = output { "predict", "out/model.h5", dark, light }
      assert.matches("a b.png: <b>dark $%(x%) [%d.]+%%, light [%d.]+%%\n.*c.png: light ", lines)
   end)

   it("gives a line of JSON for each", function()
      local found = {}
      for line in
         output({ "predict", "out/model.h5", light, dark, "--json" }, { ranks = 2 }):gmatch "[^\n]+"
      do
         local result = json.decode(line)
         assert.is_true(result.score > 0.5 and result.score <= 1)
         found[#found + 1] = { result.file, result.label, result.class }
      end
      assert.same({ { light, 1, "light" }, { dark, 0, CLASSES[1] } }, found)
   end)

   it("fits an image to a model that has no preprocessing, and one output", function()
      local model = dpt.nn.Sequential { dpt.nn.Flatten(), dpt.nn.Dense { 1 }, dpt.nn.Sigmoid() }
      model:initialize { 1, 2, 2, 1 }
      model[2].weight:assign(0.01)
      model[2].bias:assign(-5)
      model:save(root .. "/plain.h5")
      assert.matches(
         "png: 0 9.*png: 1 9",
         output { "predict", "plain.h5", dark, light, "--top", 1 }
      )
   end)

   it("says what is wrong with its arguments", function()
      local result = dptlua { "predict", "out/model.h5" }
      assert.equal(2, result.status)
      assert.matches("dptlua predict: FILES is missing", result.stderr)
      assert.matches("none.png", dptlua({ "predict", "out/model.h5", "none.png" }).stderr)
      result = dptlua { "predict", "out/model.h5", dark, "--top", 0 }
      assert.matches("--top must be a whole number from 1", result.stderr, 1, true)
      files.write(root .. "/model.pt", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")
      assert.matches("PyTorch pickle", dptlua({ "predict", "model.pt", dark }).stderr)
   end)
end)

describe("dptlua inspect", function()
   it("shows a model's layers and classes, and where a checkpoint stands", function()
      assert.matches(
         "a dptlua model, format version 1.*BatchNorm.*34 parameters.*2 classes: <b>dark",
         output { "inspect", "out/model.h5" }
      )
      assert.matches(
         "At step 20, after epoch 10, with the optimizer adam",
         output { "inspect", "out/checkpoints/step-00000020.h5" }
      )
   end)

   it("shows the counts and sizes of data", function()
      local text = output { "inspect", "data" }
      assert.matches(
         "Training: 16 samples.*9 to 16 %(median 12%) high.*Validation: 8 samples",
         text
      )
      assert.matches("1 +light +8 +4\n", text)
   end)

   it("lists the bad files, which --skip-bad leaves out", function()
      local folder = files.temp_folder()
      draw(folder .. "/a/good.png", 1, 8)
      files.write(folder .. "/a/empty.png", "")
      files.write(folder .. "/a/page.jpg", "<html>Not found</html>")
      files.write(folder .. "/a/half.png", files.read(folder .. "/a/good.png"):sub(1, 150))
      local result = dptlua { "inspect", folder, "--check" }
      assert.same({ 1, 3 }, { result.status, process.count(result.stdout, "Bad: " .. folder) })
      assert.matches("page.jpg.*HTML", result.stdout)
      result = process.succeeded(
         process.dptlua(
            { "-e", ("print(#dpt.data.open(%q, { skip_bad = true }))"):format(folder) },
            { ranks = 2 }
         )
      )
      assert.same({ 2, 1 }, {
         process.count(result.stdout, "1"),
         process.count(result.stderr, "skipping 3 of 4 samples"),
      })
   end)

   it("draws samples as a model will see them", function()
      output { "inspect", "data", "--preview", "grid.png", "--model", "out/model.h5" }
      local grid = dpt.image.read(root .. "/grid.png")
      assert.same({ 32, 32, 3 }, grid:shape())
      local means =
         grid:reshape({ 4, 8, 4, 8, 3 }):slice(2, 1, 6):slice(4, 1, 6):mean(5):mean(4):mean(2)
      assert.same({ 8, 8 }, { means:lt(100):sum():item(), means:gt(155):sum():item() })
   end)
end)
