--- examples/vit.lua, from published weights and TFRecord shards.
local checks = require "support.checks"
local dpt = require "dptlua"
local event_file = require "support.event_file"
local files = require "support.files"
local process = require "support.process"
local records = require "support.records"
local runs = require "support.runs"

local FIXTURES = files.root .. "/tests/fixtures/"
local WEIGHTS = "--weights " .. FIXTURES .. "pretrained/headless "

--- 24 samples for training and 8 for validation, with labels 1 to 3 under ImageNet's keys.
local function write_shards(train, valid)
   local folder = files.temp_folder()
   local pictures = { "rgb.jpg", "gray.jpg", "photo.jpg" }
   for subset, count in pairs { [train] = 3, [valid] = 1 } do
      for shard = 1, count do
         local examples = {}
         for index = 1, 8 do
            local label = (index + shard) % 3 + 1
            local picture = files.read(FIXTURES .. "images/" .. pictures[label])
            examples[index] = { ["image/encoded"] = picture, ["image/class/label"] = label }
         end
         records.write(("%s/%s-%05d-of-%05d"):format(folder, subset, shard - 1, count), examples)
      end
   end
   return folder
end

local shards = write_shards("train/train", "validation/validation")

local function run(flags, options)
   local words = { files.root .. "/examples/vit.lua" }
   flags = ("--data %s --size 12 --batch 4 --grad-accum-steps 2 --threads 1 %s"):format(
      shards,
      flags
   )
   for word in flags:gmatch "%S+" do
      words[#words + 1] = word
   end
   return process.dptlua(words, options)
end

local function train(flags, options)
   local out = files.temp_folder()
   process.succeeded(run(("%s --out %s %s"):format(WEIGHTS, out, flags), options))
   return out
end

local function weights_in(out)
   return checks.flatten(dpt.load(out .. "/model.h5"):parameters())
end

describe("examples/vit.lua", function()
   it("fine-tunes on two ranks, resumes, evaluates and tracks", function()
      local flags, two = "--epochs 2 --warmup-steps 4 ", { ranks = 2 }
      local whole, out = train(flags, two), train(flags .. "--steps 4", two)
      local resumed = process.succeeded(run(WEIGHTS .. flags .. "--recompute --out " .. out, two))
      assert.matches("Resuming from .* at step 4", resumed.stdout)
      checks.near(weights_in(whole), weights_in(out), 0)

      local summary = runs.json(out, "summary")
      local newest = out .. "/checkpoints/" .. table.remove(files.list(out .. "/checkpoints"))
      local scored = process.succeeded(run("--evaluate " .. newest)).stdout
      local line = "8 samples  loss %.4f  accuracy %.4f"
      assert.matches(line:format(summary.val_loss, summary.val_accuracy), scored, 1, true)

      local events = event_file.read_all(whole)[1]
      local tags = "train/loss train/accuracy train/lr examples/sec global_step/sec "
         .. "ttt/train/begin ttt/train/end ttt/train/epoch/begin ttt/train/epoch/end "
         .. "ttt/eval/begin ttt/eval/end"
      for tag in tags:gmatch "%S+" do
         assert.is_table(events.scalars[tag], tag)
      end
      assert.same({ "WarmupCosine", 4 }, { events.settings.lr_sched, events.settings.warmup_steps })
   end)

   it("follows each schedule's formula", function()
      local function by_epoch(first, second, third)
         return { first, first, first, second, second, second, third, third, third }
      end
      local cosine = { 0.5 * 1 / 4, 0.5 * 3 / 4 }
      for batch = 5, 17, 2 do
         cosine[#cosine + 1] = 0.25 * (1 + math.cos(math.pi * (batch - 4) / (18 - 4)))
      end
      local cases = {
         ["WarmupCosine --warmup-steps 4"] = cosine,
         ["linear --optimizer adam"] = by_epoch(0.5, 0.26, 0.02),
         ["exp --optimizer rmsprop"] = by_epoch(0.5, 0.1, 0.02),
         ["steps --epochs 31 --initial-epoch 29"] = { 0.5, 0.5, 0.5, 0.05, 0.05, 0.05 },
         ["constant --steps-per-epoch 2"] = { 0.5, 0.5, 0.5 },
      }
      for flags, rates in pairs(cases) do
         local out = train("--epochs 3 --initial-lr 0.5 --final-lr 0.02 --lr-sched " .. flags)
         checks.near(rates, runs.of_steps(out, "lr"), 1e-9)
      end
   end)

   it("counts on from --initial-epoch, and thins out and cuts short as told", function()
      local other = write_shards("a/first", "second")
      local out = train(
         ("--data %s --train-subset a/first --val-subset second "):format(other)
            .. "--epochs 3 --initial-epoch 1 --save-summary-steps 2 --validation-steps 1"
      )
      assert.same({ 4, 5, 6, 7, 8, 9 }, runs.of_steps(out, "step"))
      assert.equal(4, runs.json(out, "summary").val_count)
      local steps = {}
      for index, point in ipairs(event_file.read_all(out)[1].scalars["train/loss"]) do
         steps[index] = point[1]
      end
      assert.same({ 4, 6, 8 }, steps)
      assert.same({ 3 }, dpt.io.load(out .. "/model.h5")["weights/head.bias"]:shape())
   end)

   it("dumps matching tensors, without dropout", function()
      local function dump(seed)
         local result = run(WEIGHTS .. "--dump block2.mlp --dropout 0.5 --seed " .. seed)
         return dpt.io.load(process.succeeded(result).cwd .. "/dump.h5")
      end
      local first, second = dump(1), dump(2)
      assert.same({ 4, 10, 20 }, first["block2.mlp.expand"]:shape())
      assert.same({ 20, 12 }, first["block2.mlp.expand.weight.grad"]:shape())
      assert.is_nil(first["block1.mlp"])
      checks.near(first["block2.mlp"], second["block2.mlp"], 0)
   end)

   it("trains grey weights, and scores a folder that lacks some of their classes", function()
      local arrays = dpt.io.load(FIXTURES .. "pretrained/google.npz")
      arrays["embedding/kernel"] = dpt.randn { 4, 4, 1, 12 }
      local weights = files.temp_folder() .. "/grey.safetensors"
      dpt.io.save(weights, arrays)
      local function photos(names)
         local folder = files.temp_folder()
         for name in names:gmatch "%S+" do
            assert(require("lfs").mkdir(folder .. "/" .. name))
            files.write(folder .. "/" .. name .. "/1.jpg", files.read(FIXTURES .. "images/rgb.jpg"))
         end
         return folder
      end
      local out = train(("--epochs 1 --weights %s --data %s"):format(weights, photos "a b c d"))
      local model, few = out .. "/model.h5", photos "d"
      local scored = process.succeeded(run(("--evaluate %s --data %s"):format(model, few))).stdout
      local evaluated = process.succeeded(process.dptlua { "eval", model, "--data", few }).stdout
      assert.equal(assert(evaluated:match "loss [%d.]+"), scored:match "loss [%d.]+")
      assert.matches(
         "keeps its own --dropout",
         run("--dropout 0 --weights " .. model).stderr,
         1,
         true
      )
   end)

   it("refuses what cannot work", function()
      local cases = {
         ["--model ViT-X"] = "no model ViT-X",
         [WEIGHTS .. "--model ViT-L_16"] = "is not a ViT-L_16",
         [WEIGHTS .. "--size 10"] = "patch size of 4 must divide",
         ["--model mini --initial-epoch 2"] = "needs --weights",
         [WEIGHTS .. "--initial-epoch 10"] = "leaves none of the 10 epochs",
         [WEIGHTS .. "--dump absent"] = "matches no layer or array",
         ["--model mini --train-subset absent"] = "absent-*",
      }
      for flags, complaint in pairs(cases) do
         local result = run(flags)
         assert.equal(1, result.status)
         assert.matches(complaint, result.stderr, 1, true)
      end
   end)
end)
